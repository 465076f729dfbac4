//! The server browser: HTML pages on which players can find games and servers.
//!
//! `home`, `game`, `server` and `submission` each render one page from the template of the same name, using `display`,
//! `filters`, `frame`, `link` and `paging`. `badge` draws the image that other sites embed. The pages are rendered on the server and work without JavaScript.
//!
//! `browser.js` starts the scripts. `live.js` keeps a page up to date by fetching it again through `pages.js`,
//! and `rows.js` decides when its rows may move. `controls.js` applies filters and links without a reload, and
//! `favourites.js` stores the visitor's starred servers. `chart.js` fetches a page's history, and `plot.js` draws it.

mod badge;
mod display;
mod filters;
mod frame;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod game;
mod home;
mod link;
mod paging;
mod server;
mod submission;

use askama::Template;
use http::StatusCode;
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, VARY};
use http::request::Parts;

pub(super) use self::badge::badge;
use self::frame::Frame;
pub(super) use self::submission::submission;
use super::player::Player;
use super::routes::BrowserPage;
use crate::model::{ErrorCode, Refusal};
use crate::net::http::Peer;
use crate::net::http::assets::{self, HTML, SCRIPT};
use crate::net::http::reply::{self, Reply};
use crate::site::{self, Site};
use crate::tracker::Tracker;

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
            server::page(
                player,
                link::read_game(game)?,
                server,
                link::origin(&player.tracker.site(), peer, head),
            )
            .await
        }
    };
    reply.map(reply::with_security_headers)
}

pub(super) fn asset(name: &str, site: &Site) -> Result<Reply, Refusal> {
    let cached = |reply| reply::with(reply, [(CACHE_CONTROL, "max-age=300")]);
    if let Some(logo) = site.logo.as_ref().filter(|_| name == "logo") {
        return Ok(cached(reply::image(StatusCode::OK, logo.content_type, logo.bytes.clone())));
    }
    let own = match name {
        "browser.js" => Some((SCRIPT, include_str!("browser.js"))),
        "favourites.js" => Some((SCRIPT, include_str!("favourites.js"))),
        "chart.js" => Some((SCRIPT, include_str!("chart.js"))),
        "plot.js" => Some((SCRIPT, include_str!("plot.js"))),
        "controls.js" => Some((SCRIPT, include_str!("controls.js"))),
        "live.js" => Some((SCRIPT, include_str!("live.js"))),
        "pages.js" => Some((SCRIPT, include_str!("pages.js"))),
        "rows.js" => Some((SCRIPT, include_str!("rows.js"))),
        "browser.css" => Some((assets::STYLE, include_str!("browser.css"))),
        _ => None,
    };
    let (content_type, text) = own.or_else(|| assets::shared(name)).ok_or_else(reply::not_found)?;
    Ok(cached(reply::bytes(StatusCode::OK, content_type, text)))
}

#[derive(Template)]
#[template(path = "refusal.html")]
struct ErrorPage<'a> {
    frame: Frame,
    detail: &'a str,
    /// The link to the game's page and the game's title, if the failed URL was for a game.
    game: Option<(String, String)>,
}

/// Replaces the JSON body of an error reply with an HTML page, if the request accepts `text/html`.
pub(super) fn explain(problem: Reply, refusal: &Refusal, head: &Parts, tracker: &Tracker) -> Reply {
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
    let frame = Frame::new(tracker.site(), title, false);
    let game = game.map(|game| (site::game_path(&game), frame.site.title(&game).into()));
    let body = html(&ErrorPage { frame, detail, game }).into_body();
    reply::with_security_headers(reply::with(problem.map(|_| body), [(CONTENT_TYPE, HTML)]))
}

fn render(page: &impl Template) -> String {
    page.render().expect("text takes every write")
}

fn html(page: &impl Template) -> Reply {
    reply::with(reply::bytes(StatusCode::OK, HTML, render(page)), [(CACHE_CONTROL, "no-cache")])
}
