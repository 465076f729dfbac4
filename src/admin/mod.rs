//! The admin listener.

mod scrape;

use std::sync::Arc;

use http::Request;

use crate::frontend::http::body::RequestBody;
use crate::frontend::http::reply::{self, Reply};
use crate::frontend::http::{Handler, Peer, health};
use crate::tracker::Tracker;

pub(crate) struct Admin(pub Arc<Tracker>);

impl Handler for Admin {
    async fn handle(&self, _: &Peer, request: Request<impl RequestBody>) -> Reply {
        match request.uri().path() {
            "/metrics" => scrape::metrics(&self.0),
            "/healthz" => health::alive(),
            "/readyz" => health::ready(&self.0),
            _ => reply::problem(&reply::not_found()),
        }
    }
}
