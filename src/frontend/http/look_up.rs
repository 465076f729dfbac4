//! One server with its large fields, and the caller's own address.

use http::StatusCode;
use http::header::CACHE_CONTROL;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Serialize;

use crate::directory::encode::Server;
use crate::model::{Continent, Country, Game, Ip, Large, Refusal};
use crate::net::http::reply::{self, Reply};
use crate::tracker::Tracker;

#[derive(Serialize, JsonSchema)]
pub(super) struct LookUp<'a> {
    server: WholeServer<'a>,
}

/// A listed server, with those of its large fields that are not empty.
#[derive(Serialize, JsonSchema)]
struct WholeServer<'a> {
    #[serde(flatten)]
    listed: Server<'a>,
    #[serde(skip_serializing_if = "str::is_empty")]
    description: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    player_names: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mods: Vec<&'a str>,
}

pub(super) async fn server(tracker: &Tracker, game: Game, handle: &str) -> Result<Reply, Refusal> {
    let handle = percent_decode_str(handle).decode_utf8_lossy().parse()?;
    let (shown, details) = tracker.directory().look_up(game, handle).await?;
    let [description, player_names, mods] =
        details.extras().large.each_ref().map(|value| value.as_ref().map_or("", Large::text));
    let server = WholeServer {
        listed: Server::new(&shown),
        description,
        player_names: player_names.lines().collect(),
        mods: mods.lines().collect(),
    };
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
