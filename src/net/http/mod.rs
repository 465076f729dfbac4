//! HTTP's plumbing, for the public listeners and the admin listener alike.

pub(crate) mod assets;
pub(crate) mod body;
mod hang_up;
pub(crate) mod health;
mod http1_stream;
pub(crate) mod openapi;
mod peer;
pub(crate) mod reply;
pub(crate) mod server;
pub(crate) mod typed;

pub(crate) use self::peer::{IdleDeadline, Origin, Peer};

/// The most that a request's line and headers may take.
pub(crate) const MAX_HEADER_BYTES: usize = 32 << 10;

/// The host and port that the client says it dialled.
pub(crate) fn authority(head: &http::request::Parts) -> Option<http::uri::Authority> {
    let host = || head.headers.get(http::header::HOST)?.as_bytes().try_into().ok();
    head.uri.authority().cloned().or_else(host)
}
