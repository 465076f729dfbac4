//! What the public HTTP listeners ask of a protocol that has routes of its own.

use async_trait::async_trait;
use http::Uri;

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
    async fn answer(&self, uri: &Uri, client: Ip) -> Result<HttpAnswer, Refusal>;
}

/// How a request is limited and counted.
#[derive(Clone, Copy)]
pub(crate) struct HttpRoute<'a> {
    pub allowance: Allowance,
    pub counter: &'a RequestCounter,
}

pub(crate) enum HttpAnswer {
    Reply(Reply),
    /// The listener sends this list as JSON, with the caching and compression of any other.
    List(Query),
}
