//! What both kinds of socket give and take.

use std::net::{IpAddr, SocketAddr};

pub(crate) const BATCH: usize = 64;
/// An Ethernet frame's payload and a PROXY header. Anything longer is reported as truncated.
pub(super) const LONGEST: usize = 1728;

/// The two ends of a datagram.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Path {
    pub peer: SocketAddr,
    /// `None` if the socket is bound to one address.
    pub local: Option<IpAddr>,
}

pub(crate) struct Datagram<'a> {
    pub path: Path,
    /// `None` if it was too long.
    pub payload: Option<&'a [u8]>,
}
