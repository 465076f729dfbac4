//! Encodes the JSON server list that Luanti clients fetch.

use serde::Serialize;

use crate::directory::encode::LargeFields;
use crate::directory::{EncodeFn, ListEncoder, PublicListing};
use crate::model::{Continent, Ip, json};

pub(super) static ENCODER: ListEncoder =
    ListEncoder { name: "luanti", encode: EncodeFn::Whole(list) };

/// The `ping` of a server that failed its check. It is the time for which a check waits, so the server is
/// sorted after those that answered.
const UNREACHABLE_PING: f32 = 3.0;

#[derive(Serialize)]
struct LuantiList<'a> {
    list: Vec<LuantiServerJson<'a>>,
}

/// One server in the list. Fields that the server did not send are omitted, because the client's Lua code
/// would treat an empty value as a real one. The exceptions are `name`, `clients`, `uptime` and `ping`. The
/// client sorts by those, and raises an error if a server lacks one.
#[derive(Serialize)]
struct LuantiServerJson<'a> {
    address: Ip,
    port: u16,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    description: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    gameid: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    version: &'a str,
    clients: u16,
    clients_max: u16,
    /// The seconds for which the server had been running at its last announcement.
    uptime: u32,
    /// The seconds that the server took to answer a check, or 0 if it has not been checked.
    ping: f32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    clients_list: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mods: Vec<&'a str>,
    password: bool,
    creative: bool,
    damage: bool,
    pvp: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proto_min: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proto_max: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lag: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    geo_continent: Option<Continent>,
}

impl<'a> LuantiServerJson<'a> {
    fn new(PublicListing { endpoint, details, location, .. }: &'a PublicListing) -> Self {
        let LargeFields { description, player_names, mods } = LargeFields::of(details);
        let meta = |key| details.meta.pairs().find(|pair| pair.0 == key).map(|pair| pair.1);
        let is_set = |key| meta(key) == Some("true");
        Self {
            address: endpoint.ip,
            port: endpoint.port,
            name: &details.name,
            description,
            gameid: &details.mode,
            version: &details.version,
            clients: details.players(),
            clients_max: details.max_players,
            uptime: meta("uptime").and_then(|it| it.parse().ok()).unwrap_or(0),
            ping: match details.reachable() {
                Some(true) => f32::from(details.round_trip_ms()) / 1000.0,
                Some(false) => UNREACHABLE_PING,
                None => 0.0,
            },
            clients_list: player_names,
            mods,
            password: details.password,
            creative: is_set("creative"),
            damage: is_set("damage"),
            pvp: is_set("pvp"),
            url: meta("url"),
            proto_min: meta("proto_min").and_then(|it| it.parse().ok()),
            proto_max: meta("proto_max").and_then(|it| it.parse().ok()),
            lag: meta("lag").and_then(|it| it.parse().ok()),
            geo_continent: location.and_then(|location| location.continent),
        }
    }
}

fn list(servers: &[PublicListing]) -> Vec<u8> {
    json::to_bytes(&LuantiList { list: servers.iter().map(LuantiServerJson::new).collect() })
}
