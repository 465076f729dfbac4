//! Lists, with their ETags and compression.

use http::header::{ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, ETAG, IF_NONE_MATCH, VARY};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::directory::{Document, Format, Freshness, Query, parameters};
use crate::model::{Game, Refusal};
use crate::net::http::reply::{self, JSON, Reply};
use crate::tracker::Tracker;

pub(super) async fn servers(tracker: &Tracker, game: Game, head: &Parts) -> Result<Reply, Refusal> {
    let query = Query::new(game).with_parameters(head.uri.query().unwrap_or_default())?;
    send(tracker, Document::Servers(query), &head.headers).await
}

pub(super) async fn games(tracker: &Tracker, head: &Parts) -> Result<Reply, Refusal> {
    let limit = parameters::limit_alone(head.uri.query().unwrap_or_default())?;
    send(tracker, Document::Games { limit }, &head.headers).await
}

pub(super) async fn send(
    tracker: &Tracker,
    document: Document,
    headers: &HeaderMap,
) -> Result<Reply, Refusal> {
    let content_type = match document {
        Document::Servers(Query { format: Format::Compact, .. }) => "application/octet-stream",
        _ => JSON,
    };
    let gzip = accepts_gzip(headers);
    let list = tracker.directory().encoded(document, gzip, Freshness::Recent).await?;
    let mut reply = if is_cached(headers, &list.etag) {
        reply::empty(StatusCode::NOT_MODIFIED)
    } else if gzip {
        reply::with(
            reply::bytes(StatusCode::OK, content_type, list.body),
            [(CONTENT_ENCODING, "gzip")],
        )
    } else {
        reply::bytes(StatusCode::OK, content_type, list.body)
    };
    reply.headers_mut().extend(HeaderValue::from_maybe_shared(list.etag).map(|etag| (ETAG, etag)));
    Ok(reply::with(reply, [(CACHE_CONTROL, "no-cache"), (VARY, "Accept-Encoding")]))
}

fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(','))
        .map(str::trim)
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    items(headers, ACCEPT_ENCODING).any(|item| {
        let (coding, weight) = item.split_once(';').unwrap_or((item, ""));
        let is_refused =
            weight.trim().strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0));
        coding.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}

/// RFC 9110's weak comparison.
fn is_cached(headers: &HeaderMap, etag: &[u8]) -> bool {
    let opaque = etag.strip_prefix(b"W/").unwrap_or(etag);
    items(headers, IF_NONE_MATCH)
        .any(|held| held == "*" || held.trim_start_matches("W/").as_bytes() == opaque)
}
