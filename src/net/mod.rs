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

use ::http::HeaderName;

/// In the reply to a registration: the UDP port on which that front end takes pings.
pub(crate) const PING_PORT_HEADER: HeaderName = HeaderName::from_static("muster-ping-port");
/// In a registration: a publisher's token.
pub(crate) const PUBLISHER_HEADER: HeaderName = HeaderName::from_static("muster-publisher");
