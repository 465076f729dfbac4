//! Handles the look-up of a single server, including the large fields that lists omit, and `/v1/me`, which
//! returns the caller's own address and location.

use http::StatusCode;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Serialize;

use super::player::Player;
use crate::directory::encode::{LargeFields, ServerJson};
use crate::model::{Continent, Country, Game, Ip, Refusal, Timestamp};
use crate::net::http::reply::{self, Reply};
use crate::tracker::Tracker;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "LookUp")]
pub(super) struct LookUpReply<'a> {
    server: ServerWithLargeFields<'a>,
}

/// A listed server, including the large fields that lists omit: `description`, `player_names` and `mods`.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "WholeServer")]
struct ServerWithLargeFields<'a> {
    #[serde(flatten)]
    listed: ServerJson<'a>,
    #[serde(flatten)]
    large: LargeFields<'a>,
    /// When the server was first listed. It keeps this time if it restarts within 24 hours.
    first_seen: Timestamp,
}

pub(super) async fn server(player: &Player<'_>, game: Game, name: &str) -> Result<Reply, Refusal> {
    let listing = player.find(&game, &percent_decode_str(name).decode_utf8_lossy()).await?;
    let public_listing = player.tracker.directory().show_to_player(&listing);
    let server = ServerWithLargeFields {
        listed: ServerJson::new(&public_listing),
        large: LargeFields::of(&listing.details),
        first_seen: listing.first_seen(),
    };
    Ok(reply::uncached(reply::json(StatusCode::OK, &LookUpReply { server })))
}

/// The caller's IP address as the tracker sees it, and its location if that is known.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Caller")]
pub(super) struct CallerInfo {
    ip: Ip,
    #[serde(skip_serializing_if = "Option::is_none")]
    country: Option<Country>,
    #[serde(skip_serializing_if = "Option::is_none")]
    continent: Option<Continent>,
}

pub(super) fn me(tracker: &Tracker, ip: Ip) -> Reply {
    let location = tracker.directory().location(ip);
    let (country, continent) =
        (location.map(|it| it.country), location.and_then(|it| it.continent));
    reply::uncached(reply::json(StatusCode::OK, &CallerInfo { ip, country, continent }))
}
