//! The routes that balancers and orchestrators ask.

use http::StatusCode;

use super::reply::{self, Reply, TEXT};
use crate::tracker::Tracker;

pub(crate) fn alive() -> Reply {
    reply::bytes(StatusCode::OK, TEXT, "ok\n")
}

/// Losing the store does not make a front end unready: the others have lost it too.
pub(crate) fn ready(tracker: &Tracker) -> Reply {
    if tracker.draining.is_cancelled() {
        reply::bytes(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n")
    } else if !tracker.mirror.is_loaded() {
        reply::bytes(StatusCode::SERVICE_UNAVAILABLE, TEXT, "loading\n")
    } else {
        reply::bytes(StatusCode::OK, TEXT, "ready\n")
    }
}
