//! The list of games.

use askama::Template;
use http::request::Parts;

use super::link::{self, Parameters};
use super::paging::{Pager, Paging};
use super::words::{counted, grouped};
use crate::directory::Counts;
use crate::frontend::http::player::Player;
use crate::gate::used_tls;
use crate::model::{Game, Refusal};
use crate::net::http::reply::Reply;
use crate::net::http::{Peer, authority};

const CARDS: usize = 60;

#[derive(Template)]
#[template(path = "home.html")]
struct Home<'a> {
    games: Vec<(Game, Counts)>,
    search: &'a str,
    pager: Pager,
    origin: String,
    is_stale: bool,
}

pub(super) async fn page(player: &Player<'_>, peer: &Peer, head: &Parts) -> Result<Reply, Refusal> {
    let directory = player.tracker.directory();
    let parameters = Parameters::read(head.uri.query().unwrap_or_default());
    let parameters = parameters.filtered(|name, _| ["search", "page"].contains(&name));
    let (search, paging) = (parameters.get("search").trim(), Paging::read(&parameters, CARDS)?);
    let (mut games, total) = directory.find_games(player, search, paging.places()).await?;
    let pager = paging.among(total, parameters.clone());
    if pager.has_moved {
        games = directory.find_games(player, search, pager.paging.places()).await?.0;
    }
    let scheme = if used_tls(peer, &head.headers) { "https" } else { "http" };
    let origin =
        format!("{scheme}://{}", authority(head).as_ref().map_or("HOST", |it| it.as_str()));
    Ok(super::html(&Home { games, search, pager, origin, is_stale: directory.is_stale() }))
}
