//! The replies to `/healthz` and `/readyz`, which load balancers and orchestrators poll.

use http::{StatusCode, Uri};

use super::reply::{self, Reply, TEXT};
use crate::model::Refusal;

pub(crate) fn alive() -> Reply {
    reply::uncached(reply::bytes(StatusCode::OK, TEXT, "ok\n"))
}

/// Answers `/readyz`. The argument to `readiness` is true if the request has `?store=true`, which means that
/// the store must be reachable too. If `readiness` fails, its error is sent as the body of a 503.
pub(crate) fn ready(
    uri: &Uri,
    readiness: impl FnOnce(bool) -> Result<(), &'static str>,
) -> Result<Reply, Refusal> {
    let mut parameters = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let store = parameters.find(|(name, _)| name == "store").map(|(_, value)| value.parse());
    let wrong = |_| Refusal::invalid("the parameter \"store\" must be true or false");
    Ok(reply::uncached(match readiness(store.transpose().map_err(wrong)?.unwrap_or(false)) {
        Ok(()) => reply::bytes(StatusCode::OK, TEXT, "ready\n"),
        Err(reason) => reply::bytes(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{reason}\n")),
    }))
}
