//! Includes the tracker's source files for batched UDP system calls, so that the load generator needs no
//! `unsafe` code of its own.

#![allow(dead_code)]

#[path = "../../src/net/udp/batched.rs"]
mod batched;
#[path = "../../src/net/udp/datagram.rs"]
mod datagram;

pub(crate) use self::batched::{Inbox, Outbox, prepare};
pub(crate) use self::datagram::{BATCH, DatagramPath};
