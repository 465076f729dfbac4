//! The HTTP server code that the public listeners and the admin listener share.
//!
//! `server` runs HTTP/1.1 and HTTP/2 connections, and passes each request to a handler. `peer`, `activity`,
//! `client_closed` and `http1_stream` track the state of a connection. Handlers use `body` to read requests,
//! `reply` to build responses, and `typed` and `openapi` to parse and document their routes. `health` and
//! `assets` have the health checks and static files that both kinds of listener serve.

mod activity;
pub(crate) mod assets;
pub(crate) mod body;
mod client_closed;
pub(crate) mod health;
mod http1_stream;
pub(crate) mod openapi;
mod peer;
pub(crate) mod reply;
pub(crate) mod server;
pub(crate) mod typed;

pub(crate) use self::activity::ConnectionActivity;
pub(crate) use self::peer::{IdleDeadline, Peer, PeerOrigin};

/// The maximum combined size of a request's first line and headers.
pub(crate) const MAX_HEADER_BYTES: usize = 32 << 10;

/// Returns the host and port that the client says it connected to, from the URI or else the `Host` header.
pub(crate) fn authority(head: &http::request::Parts) -> Option<http::uri::Authority> {
    let host = || head.headers.get(http::header::HOST)?.as_bytes().try_into().ok();
    head.uri.authority().cloned().or_else(host)
}
