//! What the public HTTP listeners ask of a protocol that has routes of its own.

use async_trait::async_trait;
use bytes::Bytes;
use http::Uri;
use http::request::Parts;

use crate::directory::Query;
use crate::gate::Allowance;
use crate::metrics::RequestCounter;
use crate::model::{Ip, Refusal};
use crate::net::http::reply::Reply;

#[async_trait]
pub(crate) trait HttpAdapter: Send + Sync {
    /// `None` if the URL is not one of this protocol's.
    fn route(&self, uri: &Uri) -> Option<HttpRoute<'_>>;

    /// Called for a URL that has a route, once the gate has let the client in.
    async fn answer(&self, request: HttpRequest<'_>) -> Result<HttpAnswer, Refusal>;

    /// Whether a refusal is sent as one line of text, and not as JSON.
    fn refuses_in_text(&self) -> bool {
        false
    }
}

pub(crate) struct HttpRequest<'a> {
    pub client: Ip,
    pub head: &'a Parts,
    /// Empty unless the route has one.
    pub body: Bytes,
}

/// How a request is limited and counted.
#[derive(Clone, Copy)]
pub(crate) struct HttpRoute<'a> {
    pub allowance: Allowance,
    pub counter: &'a RequestCounter,
    pub has_body: bool,
}

pub(crate) enum HttpAnswer {
    Reply(Reply),
    /// The listener sends this list as JSON, with the caching and compression of any other.
    List(Query),
}
