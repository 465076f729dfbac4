//! What the listeners and the client share: sockets, batched UDP, TLS, the QUIC guard and HTTP's
//! plumbing. Nothing here knows about servers or lists.

pub(crate) mod crypto;
#[cfg(feature = "http3")]
pub(crate) mod guarded_quic;
#[cfg(feature = "server")]
pub(crate) mod http;
#[cfg(feature = "server")]
pub(crate) mod sockets;
#[cfg(feature = "server")]
pub(crate) mod tls;
#[cfg(feature = "server")]
pub(crate) mod udp;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;

use ::http::HeaderName;

/// In the reply to a registration: the UDP port on which that front end takes pings.
pub(crate) const PING_PORT_HEADER: HeaderName = HeaderName::from_static("muster-ping-port");
/// In a registration: a publisher's token.
pub(crate) const PUBLISHER_HEADER: HeaderName = HeaderName::from_static("muster-publisher");
/// Of a server's key or identity, in characters.
pub(crate) const SECRET_LENGTHS: RangeInclusive<usize> = 16..=256;

pub(crate) fn has_secret_length(text: &str) -> bool {
    SECRET_LENGTHS.contains(&text.chars().count())
}

/// Where to bind a socket that is to reach `peer`: a free port of `local`, or of any address.
pub(crate) fn source_for(peer: SocketAddr, local: Option<IpAddr>) -> SocketAddr {
    let any =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    (local.unwrap_or(any), 0).into()
}
