//! The server browser's home page, which lists the games that have servers.

use askama::Template;
use http::request::Parts;

use super::display::{counted, grouped};
use super::link::{self, UrlParameters};
use super::paging::{NumberedPage, Pager};
use crate::directory::ServerCounts;
use crate::frontend::http::player::Player;
use crate::gate::used_tls;
use crate::model::{Game, Refusal};
use crate::net::http::reply::Reply;
use crate::net::http::{Peer, authority};

const CARDS: usize = 60;

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage<'a> {
    games: Vec<(Game, ServerCounts)>,
    search: &'a str,
    pager: Pager,
    origin: String,
    is_stale: bool,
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
    let scheme = if used_tls(peer, &head.headers) { "https" } else { "http" };
    let origin =
        format!("{scheme}://{}", authority(head).as_ref().map_or("HOST", |it| it.as_str()));
    Ok(super::html(&HomePage { games, search, pager, origin, is_stale: directory.is_stale() }))
}
