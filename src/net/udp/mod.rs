//! The sockets of the datagram workers: batched on Linux, and one datagram at a time elsewhere.

#[cfg(all(target_os = "linux", not(feature = "portable-udp")))]
mod batched;
mod datagram;
#[cfg(any(not(target_os = "linux"), feature = "portable-udp"))]
mod portable;

#[cfg(all(target_os = "linux", not(feature = "portable-udp")))]
pub(crate) use self::batched::{Inbox, Outbox, Socket, for_workers, prepare};
pub(crate) use self::datagram::{BATCH, Datagram, Path};
#[cfg(any(not(target_os = "linux"), feature = "portable-udp"))]
pub(crate) use self::portable::{Inbox, Outbox, Socket, for_workers, prepare};
