//! What the HTTP listener does for a certificate that Muster orders by itself: it answers the authority's challenge, and
//! sends browsers to HTTPS.

use http::StatusCode;
use http::request::Parts;

use crate::config::Settings;
use crate::gate;
use crate::model::Refusal;
use crate::net::http::reply::{self, Reply};
use crate::net::http::{Peer, authority};
use crate::net::tls::CertificateResolver;

pub(super) fn answer(
    certificate: Option<&CertificateResolver>,
    token: &str,
) -> Result<Reply, Refusal> {
    let answer = certificate.and_then(|it| it.answer_to(token)).ok_or_else(reply::not_found)?;
    Ok(reply::uncached(reply::bytes(StatusCode::OK, "application/octet-stream", answer)))
}

/// Returns the HTTPS URL of a page that was asked for over plain HTTP, if the certificate is good for it.
pub(super) fn secure_url(
    certificate: &CertificateResolver,
    settings: &Settings,
    peer: &Peer,
    head: &Parts,
) -> Option<String> {
    let asked = authority(head).filter(|_| !gate::used_tls(peer, &head.headers))?;
    let domain = settings
        .tls
        .acme
        .domains
        .iter()
        .find(|domain| domain.eq_ignore_ascii_case(asked.host()))?;
    let domain = Some(domain).filter(|domain| certificate.is_good_for(domain))?;
    // A browser that came to port 80 finds HTTPS on 443, whatever ports a balancer forwards those to.
    let port =
        asked.port().and(settings.listen.https.0).map(|listener| format!(":{}", listener.port()));
    Some(format!("https://{domain}{}{}", port.unwrap_or_default(), head.uri.path_and_query()?))
}
