//! One server with its large fields, and the caller's own address.

use http::StatusCode;
use http::header::CACHE_CONTROL;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Serialize;

use super::player::Player;
use crate::directory::encode::{LargeFields, Server};
use crate::model::{Continent, Country, Game, Ip, Refusal};
use crate::net::http::reply::{self, Reply};
use crate::tracker::Tracker;

#[derive(Serialize, JsonSchema)]
pub(super) struct LookUp<'a> {
    server: WholeServer<'a>,
}

/// A listed server, with its large fields.
#[derive(Serialize, JsonSchema)]
struct WholeServer<'a> {
    #[serde(flatten)]
    listed: Server<'a>,
    #[serde(flatten)]
    large: LargeFields<'a>,
}

pub(super) async fn server(player: &Player<'_>, game: Game, name: &str) -> Result<Reply, Refusal> {
    let sought = player.seek(&percent_decode_str(name).decode_utf8_lossy())?;
    let (shown, details) = player.tracker.directory().look_up(&game, sought).await?;
    let server = WholeServer { listed: Server::new(&shown), large: LargeFields::of(&details) };
    Ok(reply::with(reply::json(StatusCode::OK, &LookUp { server }), [(CACHE_CONTROL, "no-cache")]))
}

/// The caller, as the tracker sees it.
#[derive(Serialize, JsonSchema)]
pub(super) struct Caller {
    ip: Ip,
    #[serde(skip_serializing_if = "Option::is_none")]
    country: Option<Country>,
    #[serde(skip_serializing_if = "Option::is_none")]
    continent: Option<Continent>,
}

pub(super) fn me(tracker: &Tracker, ip: Ip) -> Reply {
    let place = tracker.directory().place(ip);
    let (country, continent) = (place.map(|it| it.country), place.and_then(|it| it.continent));
    let reply = reply::json(StatusCode::OK, &Caller { ip, country, continent });
    reply::with(reply, [(CACHE_CONTROL, "no-store")])
}
