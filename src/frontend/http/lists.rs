//! Serves the lists of servers, games and facets, with ETags, caching headers and gzip compression.

use std::time::Duration;

use http::header::{ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, ETAG, IF_NONE_MATCH, VARY};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::player::Player;
use crate::directory::{Freshness, ListFormat, ListQuery, ListRequest, Sort, parameters};
use crate::model::{Game, Refusal};
use crate::net::http::assets::HTML;
use crate::net::http::reply::{self, JSON, Reply};

pub(super) async fn servers(
    player: &Player<'_>,
    game: Game,
    head: &Parts,
) -> Result<Reply, Refusal> {
    let query = player.query(game, head.uri.query()).await?;
    send(player, ListRequest::Servers(query), &head.headers).await
}

pub(super) async fn facets(
    player: &Player<'_>,
    game: Game,
    head: &Parts,
) -> Result<Reply, Refusal> {
    if head.uri.query().is_some_and(|parameters| !parameters.is_empty()) {
        return Err(Refusal::invalid("facets count the whole game, and take no parameters"));
    }
    send(player, ListRequest::Facets(game), &head.headers).await
}

pub(super) async fn games(player: &Player<'_>, head: &Parts) -> Result<Reply, Refusal> {
    let limit = parameters::limit_alone(head.uri.query().unwrap_or_default())?;
    send(player, ListRequest::Games { limit }, &head.headers).await
}

pub(super) async fn send(
    player: &Player<'_>,
    request: ListRequest,
    headers: &HeaderMap,
) -> Result<Reply, Refusal> {
    let content_type = match request {
        ListRequest::Servers(ListQuery { format: ListFormat::Compact, .. }) => {
            "application/octet-stream"
        }
        ListRequest::Rendered(..) => HTML,
        _ => JSON,
    };
    let max_age = player.tracker.gate().policy().settings.lists.max_age;
    let (caching, gzip) = (caching(request.sort(), max_age), accepts_gzip(headers));
    let (directory, requester) = (player.tracker.directory(), player.requester());
    let list = directory.encoded(&requester, request, gzip, Freshness::Recent).await?;
    let mut reply = if is_cached(headers, list.etag.as_bytes()) {
        reply::empty(StatusCode::NOT_MODIFIED)
    } else {
        let reply =
            reply::bytes(StatusCode::OK, content_type, directory.send(&requester, list.body)?);
        if gzip { reply::with(reply, [(CONTENT_ENCODING, "gzip")]) } else { reply }
    };
    reply.headers_mut().insert(ETAG, list.etag);
    reply.headers_mut().insert(CACHE_CONTROL, caching);
    Ok(reply::with(reply, [(VARY, "Accept-Encoding")]))
}

/// Returns a list's `Cache-Control` value. Shared caches must not store a list in random order, or a list
/// sorted by distance, which depends on the caller's location.
fn caching(sort: Option<Sort>, max_age: Duration) -> HeaderValue {
    match (sort, max_age.as_secs()) {
        (Some(Sort::Random), _) => HeaderValue::from_static("no-store"),
        (Some(Sort::Near), _) => HeaderValue::from_static("private, no-cache"),
        (_, 0) => HeaderValue::from_static("no-cache"),
        (_, seconds) => format!("public, max-age={seconds}").try_into().expect("it is ASCII"),
    }
}

fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(','))
        .map(str::trim_ascii)
}

pub(super) fn accepts_gzip(headers: &HeaderMap) -> bool {
    items(headers, ACCEPT_ENCODING).any(|item| {
        let (coding, weight) = item.split_once(';').unwrap_or((item, ""));
        let is_refused = weight.split_once('=').is_some_and(|(name, weight)| {
            name.trim().eq_ignore_ascii_case("q") && weight.trim().parse() == Ok(0.0)
        });
        coding.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}

/// Returns true if `If-None-Match` matches `etag`. It uses RFC 9110's weak comparison, which ignores `W/`.
pub(super) fn is_cached(headers: &HeaderMap, etag: &[u8]) -> bool {
    fn opaque(etag: &[u8]) -> &[u8] {
        etag.strip_prefix(b"W/").unwrap_or(etag)
    }
    items(headers, IF_NONE_MATCH).any(|held| held == "*" || opaque(held.as_bytes()) == opaque(etag))
}
