//! The server browser. The pages are whole without JavaScript, which only keeps them live.

use askama::Template;
use http::StatusCode;
use http::header::{CACHE_CONTROL, HOST};
use http::request::Parts;

use crate::directory::query::DEFAULT_LIMIT;
use crate::directory::{Counts, Format, Page, Query, Shown, Sort};
use crate::gate::used_tls;
use crate::model::{Game, Refusal, without_colours};
use crate::net::http::Peer;
use crate::net::http::assets::{self, HTML, SCRIPT};
use crate::net::http::reply::{self, Reply};
use crate::tracker::Tracker;

const ROWS: usize = 50;
const MAX_ROWS: usize = 200;

#[derive(Template)]
#[template(path = "home.html")]
struct Home {
    games: Vec<(Game, Counts)>,
    origin: String,
    is_stale: bool,
}

#[derive(Template)]
#[template(path = "game.html")]
struct Servers {
    query: Query,
    page: Page,
    /// As the visitor wrote them.
    parameters: Vec<(String, String)>,
    is_stale: bool,
}

/// One row, with the same words as `browser.js` gives it.
#[derive(Default)]
struct Row {
    address: String,
    name: String,
    map: String,
    mode: String,
    players: u16,
    max_players: u16,
    password: bool,
}

impl Row {
    fn new(Shown { endpoint, details, .. }: &Shown) -> Self {
        let plain = |text: &str| without_colours(text).collect::<String>();
        Self {
            address: endpoint.to_string(),
            name: Some(plain(&details.name))
                .filter(|name| !name.trim().is_empty())
                .unwrap_or("Unnamed server".into()),
            map: plain(&details.map),
            mode: plain(&details.mode),
            players: details.players(),
            max_players: details.max_players,
            password: details.password,
        }
    }
}

impl Servers {
    fn parameter(&self, name: &str) -> &str {
        self.parameters.iter().find(|(other, _)| other == name).map_or("", |(_, value)| value)
    }

    /// The parameters that the search form has no field for.
    fn carried(&self) -> impl Iterator<Item = &(String, String)> {
        self.parameters.iter().filter(|(name, _)| {
            !["q", "not_empty", "not_full", "password", "cursor"].contains(&name.as_str())
        })
    }

    /// The first page of this list, or with `cursor` a later one, with one parameter changed.
    fn link(&self, name: &str, value: &str) -> String {
        let kept = self.parameters.iter().filter(|(other, _)| other != name && other != "cursor");
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(kept).extend_pairs((!value.is_empty()).then_some((name, value)));
        format!("?{}", query.finish())
    }

    fn next_cursor(&self) -> String {
        self.page.next.as_ref().map(|cursor| cursor.encode(self.query.sort)).unwrap_or_default()
    }

    fn is_sorted_by(&self, sort: &str) -> bool {
        sort.parse::<Sort>() == Ok(self.query.sort)
    }
}

/// As in `12,345 servers`.
fn counted(count: impl ToString, noun: &str) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{} {noun}{}", groups.join(","), if digits == "1" { "" } else { "s" })
}

pub(super) async fn home(tracker: &Tracker, peer: &Peer, head: &Parts) -> Result<Reply, Refusal> {
    let host = head
        .uri
        .authority()
        .cloned()
        .or_else(|| head.headers.get(HOST)?.as_bytes().try_into().ok());
    let scheme = if used_tls(peer, &head.headers) { "https" } else { "http" };
    let origin = format!("{scheme}://{}", host.as_ref().map_or("HOST", |host| host.as_str()));
    let is_stale = tracker.directory().is_stale();
    tracker
        .directory()
        .render_games(DEFAULT_LIMIT, move |games| html(&Home { games, origin, is_stale }))
        .await
}

pub(super) async fn game(tracker: &Tracker, game: Game, head: &Parts) -> Result<Reply, Refusal> {
    let is_stale = tracker.directory().is_stale();
    let parameters = head.uri.query().unwrap_or_default();
    let query = Query { limit: ROWS, ..Query::new(game) }.with_parameters(parameters)?;
    if query.format != Format::Json || query.limit > MAX_ROWS {
        return Err(Refusal::invalid(format_args!(
            "a page shows at most {MAX_ROWS} servers; /v1 gives more"
        )));
    }
    let parameters = form_urlencoded::parse(parameters.as_bytes()).into_owned().collect();
    tracker
        .directory()
        .render_page(query, move |query, page| html(&Servers { query, page, parameters, is_stale }))
        .await
}

pub(super) fn asset(name: &str) -> Result<Reply, Refusal> {
    let own = (name == "browser.js").then_some((SCRIPT, include_str!("browser.js")));
    let (content_type, text) = own.or_else(|| assets::shared(name)).ok_or_else(reply::not_found)?;
    Ok(reply::with(
        reply::bytes(StatusCode::OK, content_type, text),
        [(CACHE_CONTROL, "max-age=300")],
    ))
}

fn html(page: &impl Template) -> Reply {
    let reply = reply::bytes(StatusCode::OK, HTML, page.render().expect("text takes every write"));
    reply::with(reply::locked_down(reply), [(CACHE_CONTROL, "no-cache")])
}
