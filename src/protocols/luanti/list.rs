//! The list that clients fetch.

use serde::Serialize;

use crate::directory::encode::LargeFields;
use crate::directory::{Encode, Encoder, Shown};
use crate::model::{Continent, Ip, Protocol, json};

pub(super) static ENCODER: Encoder =
    Encoder { name: "luanti", encode: Encode::Whole(Protocol::Luanti, list) };

#[derive(Serialize)]
struct List<'a> {
    list: Vec<Server<'a>>,
}

/// What a server has not said is left out, since the client's Lua would take an empty value for one.
#[derive(Serialize)]
struct Server<'a> {
    address: Ip,
    port: u16,
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    description: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    gameid: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    version: &'a str,
    clients: u16,
    clients_max: u16,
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

impl<'a> Server<'a> {
    fn new(Shown { endpoint, details, place, .. }: &'a Shown) -> Self {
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
            geo_continent: place.and_then(|place| place.continent),
        }
    }
}

fn list(servers: &[Shown]) -> Vec<u8> {
    json::to_bytes(&List { list: servers.iter().map(Server::new).collect() })
}
