//! Sends and receives datagrams for the UDP worker threads.
//!
//! There are two implementations of one interface, chosen at compile time. `batched` handles many datagrams
//! per system call, and needs Linux. `portable` handles one at a time, and is used on other systems or with
//! the `portable-udp` feature. `datagram` has the types that they share. `polled` uses either of them for a
//! thread that serves many sockets.

#[cfg(all(target_os = "linux", not(feature = "portable-udp")))]
mod batched;
mod datagram;
mod polled;
#[cfg(any(not(target_os = "linux"), feature = "portable-udp"))]
mod portable;

#[cfg(all(target_os = "linux", not(feature = "portable-udp")))]
pub(crate) use self::batched::{Inbox, Outbox, Socket, for_workers, prepare};
pub(crate) use self::datagram::{BATCH, Datagram, DatagramPath};
pub(crate) use self::polled::PolledIo;
#[cfg(any(not(target_os = "linux"), feature = "portable-udp"))]
pub(crate) use self::portable::{Inbox, Outbox, Socket, for_workers, prepare};
