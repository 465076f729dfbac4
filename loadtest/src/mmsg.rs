//! The tracker's own batched socket calls, so that the workspace has one module of `unsafe`.

#![allow(dead_code)]

#[path = "../../src/net/udp/batched.rs"]
mod batched;
#[path = "../../src/net/udp/datagram.rs"]
mod datagram;

pub(crate) use self::batched::{Inbox, Outbox, prepare};
pub(crate) use self::datagram::{BATCH, Path};
