//! HTTP over TCP, and the routes that HTTP/3 shares with it.

mod api;
pub(crate) mod assets;
pub(crate) mod body;
mod browser;
mod document;
mod events;
pub(crate) mod fields;
pub(crate) mod health;
mod lists;
pub(crate) mod openapi;
mod peer;
pub(crate) mod reply;
pub(crate) mod routes;
mod servers;
pub(crate) mod skullrush;
pub(crate) mod tcp;

use http::Request;

pub(crate) use self::api::Api;
use self::body::RequestBody;
pub(crate) use self::peer::{Origin, Patience, Peer};
use self::reply::Reply;
pub(crate) use self::servers::parse_port;

/// The most that a request's line and headers may take.
pub(crate) const MAX_HEADER_BYTES: usize = 32 << 10;

/// Answers requests, whatever carries them.
pub(crate) trait Handler: Send + Sync + 'static {
    fn handle(
        &self,
        peer: &Peer,
        request: Request<impl RequestBody>,
    ) -> impl Future<Output = Reply> + Send;
}
