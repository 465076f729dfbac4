//! The server browser: HTML pages on which players can find games and servers.
//!
//! `home`, `game` and `server` each render one page from the template of the same name, using `display`,
//! `filters`, `link` and `paging`. The pages are rendered on the server and work without JavaScript.
//!
//! `browser.js` starts the scripts. `live.js` keeps a page up to date by fetching it again through `pages.js`,
//! and `rows.js` decides when its rows may move. `controls.js` applies filters and links without a reload, and
//! `favourites.js` stores the visitor's starred servers.

mod display;
mod filters;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod game;
mod home;
mod link;
mod paging;
mod server;

use askama::Template;
use http::StatusCode;
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, VARY};
use http::request::Parts;

use super::player::Player;
use super::routes::BrowserPage;
use crate::model::{ErrorCode, Refusal};
use crate::net::http::Peer;
use crate::net::http::assets::{self, HTML, SCRIPT};
use crate::net::http::reply::{self, Reply};

pub(super) async fn page(
    player: &Player<'_>,
    page: BrowserPage<'_>,
    peer: &Peer,
    head: &Parts,
) -> Result<Reply, Refusal> {
    let reply = match page {
        BrowserPage::Home => home::page(player, peer, head).await,
        BrowserPage::Game { game } => game::page(player, link::read_game(game)?, head).await,
        BrowserPage::Server { game, server } => {
            server::page(player, link::read_game(game)?, server).await
        }
    };
    reply.map(reply::with_security_headers)
}

pub(super) fn asset(name: &str) -> Result<Reply, Refusal> {
    let own = match name {
        "browser.js" => Some((SCRIPT, include_str!("browser.js"))),
        "favourites.js" => Some((SCRIPT, include_str!("favourites.js"))),
        "controls.js" => Some((SCRIPT, include_str!("controls.js"))),
        "live.js" => Some((SCRIPT, include_str!("live.js"))),
        "pages.js" => Some((SCRIPT, include_str!("pages.js"))),
        "rows.js" => Some((SCRIPT, include_str!("rows.js"))),
        "browser.css" => Some((assets::STYLE, include_str!("browser.css"))),
        _ => None,
    };
    let (content_type, text) = own.or_else(|| assets::shared(name)).ok_or_else(reply::not_found)?;
    Ok(reply::with(
        reply::bytes(StatusCode::OK, content_type, text),
        [(CACHE_CONTROL, "max-age=300")],
    ))
}

#[derive(Template)]
#[template(path = "refusal.html")]
struct ErrorPage<'a> {
    title: &'a str,
    detail: &'a str,
    /// The link to the game's page and the game's name, if the failed URL was for a game.
    game: Option<(String, String)>,
    is_stale: bool,
}

/// Replaces the JSON body of an error reply with an HTML page, if the request accepts `text/html`.
pub(super) fn explain(problem: Reply, refusal: &Refusal, head: &Parts) -> Reply {
    let problem = reply::with(problem, [(VARY, "Accept")]);
    let accepted = head.headers.get(ACCEPT).and_then(|types| types.to_str().ok());
    if !accepted.is_some_and(|types| types.contains("text/html")) {
        return problem;
    }
    let (title, detail) = match refusal.code {
        ErrorCode::NotFound => ("There is no such page", "the link may be mistyped, or cut short"),
        ErrorCode::NotRegistered => ("This server is not listed", &*refusal.detail),
        ErrorCode::Invalid => ("This link has a mistake", &*refusal.detail),
        _ => ("The tracker cannot show this now", &*refusal.detail),
    };
    let segment = head.uri.path().strip_prefix("/games/").and_then(|rest| rest.split('/').next());
    let game = segment.and_then(|segment| link::read_game(segment).ok());
    let game = game.map(|game| (link::to_game(&game), game.to_string()));
    let body = html(&ErrorPage { title, detail, game, is_stale: false }).into_body();
    reply::with_security_headers(reply::with(problem.map(|_| body), [(CONTENT_TYPE, HTML)]))
}

fn render(page: &impl Template) -> String {
    page.render().expect("text takes every write")
}

fn html(page: &impl Template) -> Reply {
    reply::with(reply::bytes(StatusCode::OK, HTML, render(page)), [(CACHE_CONTROL, "no-cache")])
}
