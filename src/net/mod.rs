//! Networking code that knows nothing about game servers or lists. The listeners and the client share it.
//!
//! `sockets` binds the ports, `udp` sends and receives datagrams, and `http` serves HTTP connections. `tls`
//! loads the certificate, `crypto` selects the TLS provider, and `guarded_quic` makes the HTTP/3 library safe
//! to use with untrusted peers. This file holds the constants and helpers that both client and server use.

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

/// The header in a registration or join reply that gives the UDP port on which the front end receives pings.
pub(crate) const PING_PORT_HEADER: HeaderName = HeaderName::from_static("muster-ping-port");
/// The header beside [`PING_PORT_HEADER`] that gives the host of that port, if it is not the URL's host.
pub(crate) const PING_HOST_HEADER: HeaderName = HeaderName::from_static("muster-ping-host");
/// The header with which a registration says `false` to replacing another server that has the same identity.
pub(crate) const REPLACE_HEADER: HeaderName = HeaderName::from_static("muster-replace");
/// The header in which a registration request carries a publisher's token.
pub(crate) const PUBLISHER_HEADER: HeaderName = HeaderName::from_static("muster-publisher");
/// The request header in which a publisher names the IP to list, if that is not the request's own.
pub(crate) const SERVER_IP_HEADER: HeaderName = HeaderName::from_static("muster-server-ip");
/// The request header that has the token of the host's account.
pub(crate) const ACCOUNT_HEADER: HeaderName = HeaderName::from_static("muster-account");
/// The allowed lengths of a server's key or identity, in characters.
pub(crate) const SECRET_LENGTHS: RangeInclusive<usize> = 16..=256;

pub(crate) fn has_secret_length(text: &str) -> bool {
    SECRET_LENGTHS.contains(&text.chars().count())
}

/// Returns the address to bind a socket to in order to reach `peer`. The port is 0, so the OS picks one. The
/// IP is `local` if given, and otherwise the wildcard address of the peer's family.
pub(crate) fn source_for(peer: SocketAddr, local: Option<IpAddr>) -> SocketAddr {
    let any =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    (local.unwrap_or(any), 0).into()
}
