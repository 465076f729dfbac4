//! The types and constants that the batched and portable UDP implementations share.

use std::net::{IpAddr, SocketAddr};

/// The maximum number of datagrams that one call to `Inbox::receive` returns.
pub(crate) const BATCH: usize = 64;
/// The longest datagram that is accepted, in bytes: enough for an Ethernet frame's payload plus a PROXY
/// header. A longer datagram is reported without its payload.
pub(super) const LONGEST: usize = 1728;

/// The remote and local addresses of a datagram. A reply is sent between the same two addresses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DatagramPath {
    pub peer: SocketAddr,
    /// The local IP on which the datagram arrived. It is `None` if the socket is bound to one specific
    /// address.
    pub local: Option<IpAddr>,
}

pub(crate) struct Datagram<'a> {
    pub path: DatagramPath,
    /// `None` if the datagram was longer than [`LONGEST`].
    pub payload: Option<&'a [u8]>,
}
