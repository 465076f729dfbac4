//! The relay, which forwards a game's datagrams between a host and a player who cannot reach each other directly.
//! A *session* is one player's UDP port on a relay. Each side shows a *pass* on that port, and from then on every
//! datagram from one side goes to the other unchanged.
//!
//! ```text
//! front end:  pool ─ link ══ channel (TCP) ══ server ─ forwarder ─ session :relay
//! ```
//!
//! A relay needs no store. Its `server` accepts front ends' connections, and its `forwarder` thread owns the
//! ports, counts them in `quotas`, and asks `session` where each datagram goes. In a front end, `pool` picks a
//! relay for a join, and each `link` keeps a connection to one relay and ends its banned sessions. `message`
//! defines what the two say to each other, `channel` signs it, and `pass` derives the passes.

mod channel;
mod forwarder;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod link;
mod message;
mod pass;
mod pool;
mod quotas;
mod server;
mod session;

pub(crate) use self::link::RelayStatus;
pub(crate) use self::pass::{Pass, RelayPort};
pub(crate) use self::pool::RelayPool;
pub(crate) use self::server::Relay;
