//! The public listeners, which game servers and players connect to.
//!
//! `tcp` accepts HTTP and HTTPS connections, and `quic` accepts HTTP/3 connections. Both apply the per-host
//! connection limit through `admission`, and pass requests to `http`, which serves the `/v1` API and the
//! server browser. `udp` runs the worker threads that pass each datagram to its protocol's adapter.

mod admission;
pub(crate) mod http;
pub(crate) mod quic;
pub(crate) mod tcp;
pub(crate) mod udp;
