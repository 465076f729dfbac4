//! The interface between the public HTTP listeners and the protocols that have their own HTTP routes.

use async_trait::async_trait;
use bytes::Bytes;
use http::Uri;
use http::request::Parts;

use crate::directory::ListQuery;
use crate::gate::RateLimitKind;
use crate::metrics::RequestCounter;
use crate::model::{Ip, Refusal};
use crate::net::http::reply::Reply;

/// The handler of one game-specific HTTP protocol.
#[async_trait]
pub(crate) trait HttpAdapter: Send + Sync {
    /// Returns the route for `uri`, or `None` if the URL does not belong to this protocol.
    fn route(&self, uri: &Uri) -> Option<HttpRoute<'_>>;

    /// Handles a request. It is called only if [`Self::route`] matched the URL, and the client has passed the
    /// gate's bans and rate limits.
    async fn answer(&self, request: HttpRequest<'_>) -> Result<HttpAnswer, Refusal>;

    /// Returns true if this protocol's errors are sent as one line of plain text instead of JSON.
    fn refuses_in_text(&self) -> bool {
        false
    }
}

pub(crate) struct HttpRequest<'a> {
    pub client: Ip,
    pub head: &'a Parts,
    /// The request's body. It is empty unless the route sets `has_body`.
    pub body: Bytes,
}

/// Tells the listener which rate limit and which counter apply to a request, and whether to read its body.
#[derive(Clone, Copy)]
pub(crate) struct HttpRoute<'a> {
    pub limit_kind: RateLimitKind,
    pub counter: &'a RequestCounter,
    pub has_body: bool,
}

pub(crate) enum HttpAnswer {
    Reply(Reply),
    /// A query for the listener to run. It sends the result as JSON, cached and compressed like any other
    /// list.
    List(Box<ListQuery>),
}
