//! The server browser's home page, which lists the games that have servers.

use askama::Template;
use http::request::Parts;

use super::display::{counted, grouped};
use super::frame::Frame;
use super::link::{self, UrlParameters};
use super::paging::{NumberedPage, Pager};
use crate::directory::ServerCounts;
use crate::frontend::http::player::Player;
use crate::model::{Game, Refusal};
use crate::net::http::Peer;
use crate::net::http::reply::Reply;
use crate::site;

const CARDS: usize = 60;

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage<'a> {
    games: Vec<(Game, ServerCounts)>,
    search: &'a str,
    pager: Pager,
    origin: String,
    frame: Frame,
}

pub(super) async fn page(player: &Player<'_>, peer: &Peer, head: &Parts) -> Result<Reply, Refusal> {
    let directory = player.tracker.directory();
    let parameters = UrlParameters::read(head.uri.query().unwrap_or_default());
    let parameters = parameters.filtered(|name, _| ["search", "page"].contains(&name));
    let (search, paging) =
        (parameters.get("search").trim(), NumberedPage::read(&parameters, CARDS)?);
    let (mut games, total) =
        directory.find_games(&player.requester(), search, paging.positions()).await?;
    let pager = paging.into_pager(total, parameters.clone());
    if pager.was_past_end {
        games =
            directory.find_games(&player.requester(), search, pager.paging.positions()).await?.0;
    }
    let frame = Frame::of(player.tracker, "Games");
    if search.is_empty() && pager.number() == pager.last {
        let featured =
            frame.site.featured_games().map(|game| (game.clone(), directory.counts(game)));
        games.extend(featured.filter(|(_, counts)| counts.servers() == 0));
    }
    let origin = link::origin(&frame.site, peer, head);
    let description = frame.site.about().lines().next().unwrap_or_default().into();
    Ok(super::html(&HomePage {
        games,
        search,
        pager,
        origin,
        frame: frame.with_preview("/", description),
    }))
}
