//! Thin adapters between sockets and the tracker.

pub(crate) mod http;
pub(crate) mod quic;
pub(crate) mod sockets;
pub(crate) mod tls;
pub(crate) mod udp;
