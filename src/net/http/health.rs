//! The routes that balancers and orchestrators ask.

use http::{StatusCode, Uri};

use super::reply::{self, Reply, TEXT};
use crate::model::Refusal;

pub(crate) fn alive() -> Reply {
    reply::bytes(StatusCode::OK, TEXT, "ok\n")
}

/// `readiness` is told whether the caller wants the store up too. Its error is the reason for not
/// being ready.
pub(crate) fn ready(
    uri: &Uri,
    readiness: impl FnOnce(bool) -> Result<(), &'static str>,
) -> Result<Reply, Refusal> {
    let mut parameters = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let store = parameters.find(|(name, _)| name == "store").map(|(_, value)| value.parse());
    let wrong = |_| Refusal::invalid("the parameter \"store\" must be true or false");
    Ok(match readiness(store.transpose().map_err(wrong)?.unwrap_or(false)) {
        Ok(()) => reply::bytes(StatusCode::OK, TEXT, "ready\n"),
        Err(reason) => reply::bytes(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{reason}\n")),
    })
}
