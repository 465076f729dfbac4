//! The routes that balancers and orchestrators ask.

use http::StatusCode;

use super::reply::{self, Reply, TEXT};

pub(crate) fn alive() -> Reply {
    reply::bytes(StatusCode::OK, TEXT, "ok\n")
}

/// The error is the reason for not being ready.
pub(crate) fn ready(readiness: Result<(), &str>) -> Reply {
    match readiness {
        Ok(()) => reply::bytes(StatusCode::OK, TEXT, "ready\n"),
        Err(reason) => reply::bytes(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{reason}\n")),
    }
}
