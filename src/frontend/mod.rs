//! The public listeners: `/v1`, the server browser and the datagram workers.

pub(crate) mod http;
pub(crate) mod quic;
pub(crate) mod tcp;
pub(crate) mod udp;
