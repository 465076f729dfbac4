//! Lists as bytes.

use std::hash::{BuildHasher, RandomState};

use schemars::JsonSchema;
use serde::Serialize;

use super::{Catalog, Counts, Format, Query};
use crate::model::{Details, Endpoint, Game, Ip, Meta};

/// A listed server.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Server<'a> {
    ip: Ip,
    port: u16,
    name: &'a str,
    map: &'a str,
    mode: &'a str,
    version: &'a str,
    players: u16,
    max_players: u16,
    password: bool,
    meta: &'a Meta,
}

impl<'a> Server<'a> {
    pub(crate) fn new(endpoint: Endpoint, details: &'a Details) -> Self {
        Self {
            ip: endpoint.ip,
            port: endpoint.port,
            name: &details.name,
            map: &details.map,
            mode: &details.mode,
            version: &details.version,
            players: details.players(),
            max_players: details.max_players,
            password: details.password,
            meta: &details.meta,
        }
    }
}

/// One page of a game's servers.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ServerList<'a> {
    servers: Vec<Server<'a>>,
    /// All matches, on every page.
    total: u64,
    /// The `cursor` of the next page, if there is one.
    next: Option<String>,
    /// The tracker is without its store, and some of these servers may have gone.
    stale: bool,
}

/// The games that have servers, the largest first.
#[derive(Serialize, JsonSchema)]
pub(crate) struct GameList {
    games: Vec<GameCounts>,
    /// All games, whatever the `limit`.
    total: usize,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct GameCounts {
    game: Game,
    servers: u64,
    players: u64,
}

impl GameCounts {
    pub(crate) fn all(games: &[(Game, Counts)]) -> Vec<Self> {
        let counts = |(game, counts): &(Game, Counts)| Self {
            game: game.clone(),
            servers: counts.servers(),
            players: counts.players,
        };
        games.iter().map(counts).collect()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct SkullrushServer<'a> {
    name: &'a str,
    map: &'a str,
    game_mode: &'a str,
    players: u16,
    max_players: u16,
    #[serde(rename = "IP")]
    ip: Ip,
}

pub(crate) fn json(value: &impl Serialize) -> Vec<u8> {
    // Room for one server, which is what a heartbeat is told.
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, value).expect("Muster's replies have only text for keys");
    bytes
}

/// The list, and how many servers match.
pub(super) fn servers(catalog: &Catalog, query: &Query, stale: bool) -> (Vec<u8>, u64) {
    let addresses = |encode: fn(&[Endpoint]) -> Vec<u8>| {
        let endpoints = catalog.endpoints(query);
        (encode(&endpoints), endpoints.len() as u64)
    };
    let page = match query.format {
        Format::Compact => return addresses(compact),
        Format::Spread => return addresses(spread),
        Format::Json | Format::Skullrush => catalog.select(query),
    };
    let servers = page.servers.iter().map(|(endpoint, details)| Server::new(*endpoint, details));
    let body = if query.format == Format::Skullrush {
        json(&servers.map(SkullrushServer::from).collect::<Vec<_>>())
    } else {
        let next = page.next.as_ref().map(|cursor| cursor.encode(query.sort));
        json(&ServerList { servers: servers.collect(), total: page.total, next, stale })
    };
    (body, page.total)
}

impl<'a> From<Server<'a>> for SkullrushServer<'a> {
    fn from(Server { name, map, mode, players, max_players, ip, .. }: Server<'a>) -> Self {
        Self { name, map, game_mode: mode, players, max_players, ip }
    }
}

pub(crate) fn games(games: &[(Game, Counts)], total: usize) -> Vec<u8> {
    json(&GameList { games: GameCounts::all(games), total })
}

/// A server-sent event. Compact JSON has no line break to end it early.
pub(super) fn event(name: &str, data: &impl Serialize) -> Vec<u8> {
    [b"event: ", name.as_bytes(), b"\ndata: ", &json(data), b"\n\n"].concat()
}

fn compact(endpoints: &[Endpoint]) -> Vec<u8> {
    let family = |is_ipv4| endpoints.iter().filter(move |e| e.is_ipv4() == is_ipv4);
    let v4 = family(true).count();
    let v6 = family(false).count();
    let mut bytes = Vec::with_capacity(8 + v4 * Endpoint::IPV4_BYTES + v6 * Endpoint::IPV6_BYTES);
    bytes.extend((v4 as u32).to_be_bytes());
    bytes.extend((v6 as u32).to_be_bytes());
    for endpoint in family(true).chain(family(false)) {
        endpoint.write(&mut bytes);
    }
    bytes
}

/// Every subnet's first server, then every subnet's second, and so on. Within a round the order is
/// random, so that no subnet is always last. They must be in address order.
fn spread(endpoints: &[Endpoint]) -> Vec<u8> {
    let subnets = endpoints.chunk_by(|a, b| a.ip.subnet() == b.ip.subnet());
    let lots = RandomState::new();
    let rounds = subnets.flat_map(|servers| servers.iter().enumerate());
    let mut turns: Vec<_> =
        rounds.map(|(round, &endpoint)| (round, lots.hash_one(endpoint), endpoint)).collect();
    turns.sort_unstable();
    let mut bytes = Vec::new();
    for (.., endpoint) in turns {
        endpoint.write_prefixed(&mut bytes);
    }
    bytes
}

pub(crate) fn read_spread(mut bytes: &[u8]) -> impl Iterator<Item = Endpoint> {
    std::iter::from_fn(move || {
        let (endpoint, rest) = Endpoint::read_prefixed(bytes)?;
        bytes = rest;
        Some(endpoint)
    })
}
