//! The table of public routes. Both the routing of requests and the OpenAPI document are made from it.
//!
//! Every heartbeat and every list request is routed here. The table therefore borrows from the URL and
//! allocates nothing, unlike the admin API's router, which boxes each request's future and body.

use std::num::NonZeroU16;
use std::sync::LazyLock;

use arrayvec::ArrayVec;
use bytes::Bytes;
use http::{Method, Uri};

use super::document;
use super::routes::{BrowserPage, GatedRoute, ReadRoute, Route, WriteVerb};
use crate::model::{Game, ReservationId};
use crate::net::http::openapi::{OpenApiDocument, OpenApiOperation, request_schema};
use crate::net::http::reply::{not_found, wrong_method};

/// The methods that a read route accepts: GET, HEAD, and OPTIONS for a browser's CORS preflight.
const READ: &[&str] = &["GET", "HEAD", "OPTIONS"];
/// An empty list accepts any method. The health routes use it, because HAProxy checks with OPTIONS by
/// default.
const ANY: &[&str] = &[];

/// The routes are tried in this order, so the most frequent ones come first.
#[rustfmt::skip]
static ROUTES: &[RouteSpec] = &[
    RouteSpec::new(&["POST"], &["v1", "games", "{game}", "servers", "{port}", "heartbeat"], |it| write(WriteVerb::Heartbeat, it))
        .documented("Stay listed", document::heartbeat),
    RouteSpec::new(READ, &["v1", "games", "{game}", "servers"], |[game, _]| read(ReadRoute::Servers { game }))
        .documented("List a game's servers", document::list),
    RouteSpec::new(&["PUT"], SERVER_PATH, |it| write(WriteVerb::Register, it))
        .documented("Register, or replace the fields", document::register),
    RouteSpec::new(&["POST"], SERVER_PATH, |it| write(WriteVerb::Register, it))
        .documented("The same as PUT, for an engine that lacks it", document::register),
    RouteSpec::new(&["PATCH"], SERVER_PATH, |it| write(WriteVerb::Update, it))
        .documented("Change the fields given", document::update),
    RouteSpec::new(&["DELETE"], SERVER_PATH, |it| write(WriteVerb::Remove, it))
        .documented("Unlist at once", document::remove),
    RouteSpec::new(&["GET"], &["v1", "games", "{game}", "servers", "{port}", "joins"], |[game, port]| Route::Gated(GatedRoute::AwaitJoins { game, port }))
        .documented("Wait for players", document::await_joins),
    RouteSpec::new(&["POST"], &["v1", "games", "{game}", "joins"], |[game, _]| Route::Gated(GatedRoute::Join { game }))
        .documented("Ask to be introduced to a host", document::join),
    RouteSpec::new(&["POST"], &["v1", "games", "{game}", "reservations"], |[game, _]| Route::Gated(GatedRoute::Reserve { game }))
        .documented("Pick a server for a party, and hold its seats", document::reserve),
    RouteSpec::new(&["DELETE"], &["v1", "games", "{game}", "reservations", "{id}"], |[game, reservation]| Route::Gated(GatedRoute::Release { game, reservation }))
        .documented("Release held seats", document::release),
    RouteSpec::new(&["POST"], &["v1", "games", "{game}", "submissions"], |[game, _]| Route::Gated(GatedRoute::Submit { game, code: None }))
        .documented("Submit a server, and get the code for its name", document::submit),
    RouteSpec::new(&["POST"], &["v1", "games", "{game}", "submissions", "{code}"], |[game, code]| Route::Gated(GatedRoute::Submit { game, code: Some(code) }))
        .documented("Query a submitted server, and watch it if its name shows the code", document::verify),
    RouteSpec::new(READ, &["v1", "games", "{game}", "events"], |[game, _]| read(ReadRoute::Events { game }))
        .documented("Follow a game's servers", document::events),
    RouteSpec::new(READ, &["v1", "games", "{game}", "facets"], |[game, _]| read(ReadRoute::Facets { game }))
        .documented("Count a game's maps, modes, versions, tags and countries", document::facets),
    RouteSpec::new(READ, &["v1", "games", "{game}", "lookup", "{server}"], |[game, server]| read(ReadRoute::LookUp { game, server }))
        .documented("Find a server by its `id`, join code or `IP:PORT`", document::look_up),
    RouteSpec::new(READ, &["v1", "games", "{game}", "history"], |[game, _]| read(ReadRoute::GameHistory { game }))
        .documented("A game's servers and players over time", document::game_history),
    RouteSpec::new(READ, &["v1", "games", "{game}", "lookup", "{server}", "history"], |[game, server]| read(ReadRoute::ServerHistory { game, server }))
        .documented("A server's players and uptime over time, by its `id` or `IP:PORT`", document::server_history),
    RouteSpec::new(READ, &["games", "{game}", "servers", "{server}", "badge.svg"], |[game, server]| read(ReadRoute::Badge { game, server }))
        .documented("An image of a server's name, state and players", document::badge),
    RouteSpec::new(READ, &["v1", "me"], |_| read(ReadRoute::Me))
        .documented("The caller's address and country", document::me),
    RouteSpec::new(READ, &["v1", "games"], |_| read(ReadRoute::Games))
        .documented("List the games, the largest first", document::games),
    RouteSpec::new(ANY, &["healthz"], |_| Route::Alive)
        .documented("Whether the front end is alive", document::alive),
    RouteSpec::new(ANY, &["readyz"], |_| Route::Ready)
        .documented("Whether the front end is loaded and not draining", document::ready),
    RouteSpec::new(&["GET"], &[".well-known", "acme-challenge", "{token}"], |[token, _]| Route::Challenge { token }),
    RouteSpec::new(READ, &["openapi.json"], |_| read(ReadRoute::OpenApi)),
    RouteSpec::new(READ, &["assets", "{name}"], |[name, _]| read(ReadRoute::Asset { name })),
    RouteSpec::new(READ, &[""], |_| read(ReadRoute::Page(BrowserPage::Home))),
    RouteSpec::new(READ, &["games"], |_| read(ReadRoute::Page(BrowserPage::Home))),
    RouteSpec::new(READ, &["games", "{game}"], |[game, _]| read(ReadRoute::Page(BrowserPage::Game { game }))),
    RouteSpec::new(READ, &["games", "{game}", "servers", "{server}"], |[game, server]| read(ReadRoute::Page(BrowserPage::Server { game, server }))),
    RouteSpec::new(FORM, &["games", "{game}", "add"], |[game, _]| Route::Gated(GatedRoute::SubmissionPage { game, code: None })),
    RouteSpec::new(FORM, &["games", "{game}", "add", "{code}"], |[game, code]| Route::Gated(GatedRoute::SubmissionPage { game, code: Some(code) })),
];

const FORM: &[&str] = &["GET", "HEAD", "POST"];
const SERVER_PATH: &[&str] = &["v1", "games", "{game}", "servers", "{port}"];
/// A path is split into one more segment than the longest route has, so that a longer path matches no route.
const MAX_SEGMENTS: usize = 7;

/// The values of a path's placeholders, in order. No route has more than two.
type PathValues<'a> = [&'a str; 2];
type DescribeFn = fn(&mut OpenApiOperation<'_>);

/// One row of [`ROUTES`].
struct RouteSpec {
    methods: &'static [&'static str],
    /// The segments of the path. A segment in braces is a placeholder, which matches any text.
    path: &'static [&'static str],
    route: for<'a> fn(PathValues<'a>) -> Route<'a>,
    /// The route's summary in the OpenAPI document, and the function that describes the rest of it.
    documentation: Option<(&'static str, DescribeFn)>,
}

impl RouteSpec {
    const fn new(
        methods: &'static [&'static str],
        path: &'static [&'static str],
        route: for<'a> fn(PathValues<'a>) -> Route<'a>,
    ) -> Self {
        Self { methods, path, route, documentation: None }
    }

    const fn documented(self, summary: &'static str, describe: DescribeFn) -> Self {
        Self { documentation: Some((summary, describe)), ..self }
    }

    /// Returns the values of the placeholders if `segments` match this route's path.
    fn match_path<'a>(&self, segments: &[&'a str]) -> Option<PathValues<'a>> {
        let pairs = || self.path.iter().zip(segments);
        let is_match = segments.len() == self.path.len()
            && pairs().all(|(own, given)| own.starts_with('{') || own == given);
        let mut values = pairs().filter(|(own, _)| own.starts_with('{')).map(|(_, &given)| given);
        is_match.then(|| std::array::from_fn(|_| values.next().unwrap_or_default()))
    }

    fn add_to(&self, document: &mut OpenApiDocument) {
        let Some((summary, describe)) = self.documentation else { return };
        let method = self.methods.first().unwrap_or(&"GET").to_lowercase();
        let mut operation =
            document.operation(&method, &format!("/{}", self.path.join("/")), summary);
        for &segment in self.path {
            match segment {
                "{game}" => operation.parameter("path", "game", request_schema::<Game>()),
                // A path with `{port}` is used only by the game server on that port, which must send its key.
                "{port}" => operation
                    .parameter("path", "port", request_schema::<NonZeroU16>())
                    .needs_bearer(),
                "{id}" => operation.parameter("path", "id", request_schema::<ReservationId>()),
                _ if segment.starts_with('{') => operation.parameter(
                    "path",
                    segment.trim_matches(['{', '}']),
                    request_schema::<String>(),
                ),
                _ => continue,
            };
        }
        describe(&mut operation);
    }
}

fn write<'a>(verb: WriteVerb, [game, port]: PathValues<'a>) -> Route<'a> {
    Route::Gated(GatedRoute::Write { verb, game, port })
}

fn read(resource: ReadRoute<'_>) -> Route<'_> {
    Route::Gated(GatedRoute::Read(resource))
}

/// Finds a request's route. If the path is not in the table, it calls `other_protocols`, which looks among
/// the routes of game-specific protocols.
pub(crate) fn find<'a>(
    method: &Method,
    uri: &'a Uri,
    other_protocols: impl FnOnce() -> Option<GatedRoute<'a>>,
) -> Route<'a> {
    let segments = split(uri.path());
    let on_path = || ROUTES.iter().filter_map(|spec| Some((spec, spec.match_path(&segments)?)));
    let takes_method =
        |spec: &RouteSpec| spec.methods.is_empty() || spec.methods.contains(&method.as_str());
    Route::Gated(match on_path().find(|(spec, _)| takes_method(spec)) {
        Some((spec, _)) if method == Method::OPTIONS && spec.methods == READ => {
            GatedRoute::Preflight
        }
        Some((spec, values)) => return (spec.route)(values),
        None => {
            match &on_path().flat_map(|(spec, _)| spec.methods).copied().collect::<Vec<_>>()[..] {
                [] => other_protocols().unwrap_or_else(|| GatedRoute::Refused(not_found())),
                allowed => GatedRoute::Refused(wrong_method(&allowed.join(", "))),
            }
        }
    })
}

/// Splits a path into at most [`MAX_SEGMENTS`] segments. It searches the bytes, which is faster than `str::split`.
fn split(path: &str) -> ArrayVec<&str, MAX_SEGMENTS> {
    let (path, mut segments, mut start) = (path.trim_matches('/'), ArrayVec::new(), 0);
    for end in memchr::memchr_iter(b'/', path.as_bytes()).take(MAX_SEGMENTS - 1) {
        segments.push(&path[start..end]);
        start = end + 1;
    }
    segments.push(&path[start..]);
    segments
}

pub(super) static OPENAPI: LazyLock<Bytes> = LazyLock::new(|| {
    let mut document = OpenApiDocument::new();
    ROUTES.iter().for_each(|spec| spec.add_to(&mut document));
    document.finish("Muster game API", "A key of 16 to 256 characters that the server makes up.")
});
