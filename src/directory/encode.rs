//! Encodes server lists, game lists, facets and events as the bytes that clients receive.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::list_memory::MemoryReservation;
use super::{EncodeFn, GameIndex, ListFormat, ListQuery, PublicListing, ResultPage, ServerCounts};
use crate::mirror::Mirror;
use crate::model::{
    Continent, Country, Endpoint, Game, GeoLocation, Ip, Markup, MetaPairs, Refusal, ServerDetails,
    StableId, json,
};
use crate::scheduler::{before_step, time_for};

/// The approximate number of bytes that are encoded in one scheduler step, at 1 to 2 ns per byte.
const BYTES_PER_STEP: usize = 64 << 10;

/// A listed server. `id` and the fields after it are omitted when they are empty.
#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "Server")]
pub(crate) struct ServerJson<'a> {
    ip: Ip,
    port: u16,
    name: &'a str,
    map: &'a str,
    mode: &'a str,
    version: &'a str,
    players: u16,
    max_players: u16,
    password: bool,
    meta: &'a MetaPairs,
    /// The server's stable id. It is the same at any address and on any tracker, as long as the server keeps
    /// its `identity`.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<StableId>,
    /// The server's IPv4 address and its IPv6 address, if it has both.
    #[serde(skip_serializing_if = "Option::is_none")]
    addresses: Option<[Endpoint; 2]>,
    /// How many of `players` are bots.
    #[serde(skip_serializing_if = "Option::is_none")]
    bots: Option<u16>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<&'a str>,
    /// The name of the publisher token that the server registered with.
    #[serde(skip_serializing_if = "Option::is_none")]
    publisher: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    country: Option<Country>,
    #[serde(skip_serializing_if = "Option::is_none")]
    continent: Option<Continent>,
    /// Whether the server answered the tracker's last reachability check.
    #[serde(skip_serializing_if = "Option::is_none")]
    reachable: Option<bool>,
    /// True if the name and the counts are the server's own answer to the tracker's last query.
    #[serde(skip_serializing_if = "Option::is_none")]
    queried: Option<bool>,
    /// A DNS name that leads to the server's IP.
    #[serde(skip_serializing_if = "Option::is_none")]
    hostname: Option<&'a str>,
    /// The port at which the server answers queries, if that is not `port`.
    #[serde(skip_serializing_if = "Option::is_none")]
    query_port: Option<u16>,
    /// True if the server accepts introductions, which help players to connect to it through NAT.
    #[serde(skip_serializing_if = "Option::is_none")]
    joinable: Option<bool>,
    /// True if the server wants no more players. Filters and quick play treat it as full.
    #[serde(skip_serializing_if = "Option::is_none")]
    draining: Option<bool>,
    /// True if the server is left out of all public lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    private: Option<bool>,
    /// The kind of colour codes in the server's text, if its game has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    markup: Option<Markup>,
}

impl<'a> ServerJson<'a> {
    pub(crate) fn new(
        &PublicListing { endpoint, second, ref details, location }: &'a PublicListing,
    ) -> Self {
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
            id: details.id(),
            addresses: second.map(|second| [endpoint.min(second), endpoint.max(second)]),
            bots: Some(details.bots()).filter(|&bots| bots > 0),
            tags: details.tags().iter().collect(),
            publisher: details.publisher().map(|publisher| &*publisher.name),
            country: location.map(|GeoLocation { country, .. }| country),
            continent: location.and_then(|location| location.continent),
            reachable: details.reachable(),
            queried: details.queried().map(|_| true),
            hostname: details.verified_hostname().map(|name| &**name),
            query_port: details.queried().and_then(|it| it.query_port),
            joinable: details.is_joinable().then_some(true),
            draining: details.is_draining().then_some(true),
            private: details.is_private().then_some(true),
            markup: Some(details.markup).filter(|&markup| markup != Markup::None),
        }
    }

    /// Writes the same bytes as the `Serialize` implementation, but faster, because serde_json would scan
    /// every field name for characters to escape.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        macro_rules! write_fields {
            ($($text:ident)*; $($other:ident)*; $($unless_empty:ident)*) => {
                let Self { ip, port, $($text,)* $($other,)* meta, $($unless_empty,)* } = self;
                out.extend_from_slice(b"{\"ip\":");
                json::write(out, ip);
                write_fields!(port by write);
                $(write_fields!($text by write_text);)*
                $(write_fields!($other by write);)*
                out.extend_from_slice(b",\"meta\":");
                json::write_pairs(out, meta.pairs());
                $(if $unless_empty.iter().len() > 0 {
                    write_fields!($unless_empty by write);
                })*
                out.push(b'}');
            };
            ($name:ident by $write:ident) => {
                out.extend_from_slice(concat!(",\"", stringify!($name), "\":").as_bytes());
                json::$write(out, $name);
            };
        }
        write_fields! {
            name map mode version;
            players max_players password;
            id addresses bots tags publisher country continent reachable queried hostname query_port
            joinable draining private markup
        }
    }
}

/// A server's large fields. Each one is omitted when it is empty.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct LargeFields<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub description: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub player_names: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mods: Vec<&'a str>,
}

impl<'a> LargeFields<'a> {
    pub(crate) fn of(details: &'a ServerDetails) -> Self {
        let [description, player_names, mods] = details.large().texts();
        Self {
            description,
            player_names: player_names.lines().collect(),
            mods: mods.lines().collect(),
        }
    }
}

/// One page of a game's servers.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ServerList<'a> {
    servers: Vec<ServerJson<'a>>,
    /// The number of servers that match the query, across all pages.
    total: u64,
    /// The value to pass as `cursor` to get the next page, if there is one.
    next: Option<String>,
    /// True if the tracker has lost its store or is still recovering from that, so some of these servers may
    /// have gone.
    stale: bool,
}

impl<'a> ServerList<'a> {
    /// Writes the JSON of a [`ServerList`] with these fields in scheduler steps, growing the `memory`
    /// reservation as the output grows.
    async fn encode(
        servers: impl ExactSizeIterator<Item = ServerJson<'a>>,
        total: u64,
        next: Option<&str>,
        stale: bool,
        memory: &mut MemoryReservation,
    ) -> Result<Vec<u8>, Refusal> {
        const USUAL_SERVER: usize = 224;
        let mut out = Vec::with_capacity((servers.len() + 1) * USUAL_SERVER);
        out.extend_from_slice(b"{\"servers\":[");
        let mut step_end = BYTES_PER_STEP;
        for server in servers {
            server.write(&mut out);
            out.push(b',');
            if out.len() >= step_end {
                step_end = out.len() + BYTES_PER_STEP;
                memory.grow_to(out.capacity())?;
                before_step(time_for(BYTES_PER_STEP, 2)).await;
            }
        }
        out.pop_if(|last| *last == b',');
        out.extend_from_slice(b"],\"total\":");
        json::write(&mut out, &total);
        out.extend_from_slice(b",\"next\":");
        json::write(&mut out, &next);
        out.extend_from_slice(b",\"stale\":");
        json::write(&mut out, &stale);
        out.push(b'}');
        Ok(out)
    }
}

/// The games that have servers, ordered by their number of servers, largest first.
#[derive(Serialize, JsonSchema)]
pub(crate) struct GameList {
    games: Vec<GameCounts>,
    /// The number of games that have servers, regardless of `limit`.
    total: usize,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct GameCounts {
    game: Game,
    servers: u64,
    players: u64,
}

impl GameCounts {
    pub(crate) fn all(games: &[(Game, ServerCounts)]) -> Vec<Self> {
        let counts = |(game, counts): &(Game, ServerCounts)| Self {
            game: game.clone(),
            servers: counts.servers(),
            players: counts.players,
        };
        games.iter().map(counts).collect()
    }
}

/// The 100 most common values of each field, most common first, with the number of servers that have each.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Facets {
    pub map: FacetCounts,
    pub mode: FacetCounts,
    pub version: FacetCounts,
    pub tag: FacetCounts,
    pub country: FacetCounts,
}

#[derive(JsonSchema)]
#[schemars(transparent, rename = "Tally")]
pub(crate) struct FacetCounts(
    #[schemars(with = "BTreeMap<String, usize>")] pub Vec<(String, usize)>,
);

impl Serialize for FacetCounts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(value, count)| (value, count)))
    }
}

impl Facets {
    const VALUES: usize = 100;
    /// An upper estimate of the time needed to compute the facets. The worst case is a game just too small to
    /// have an index, because its values must be counted row by row.
    const LONGEST: Duration = Duration::from_micros(400);

    pub(super) async fn of(games: &GameIndex, game: &Game) -> Self {
        before_step(Self::LONGEST).await;
        let [map, mode, version, tag, country] =
            games.read(game, |state| state.table.commonest(Self::VALUES)).map(FacetCounts);
        Self { map, mode, version, tag, country }
    }
}

/// Runs `query` and encodes the result in the query's format. Returns the bytes and the number of matches.
pub(super) async fn servers(
    games: &GameIndex,
    mirror: &Mirror,
    query: &ListQuery,
    stale: bool,
    memory: &mut MemoryReservation,
) -> Result<(Vec<u8>, u64), Refusal> {
    let encode = match query.format {
        ListFormat::Json => {
            let ResultPage { servers, total, next, .. } = games.select(query, query.limit).await;
            let next = next.map(|cursor| cursor.encode(query.order.sort));
            let servers = servers.iter().map(ServerJson::new);
            return Ok((
                ServerList::encode(servers, total, next.as_deref(), stale, memory).await?,
                total,
            ));
        }
        ListFormat::Compact => EncodeFn::Addresses(compact),
        ListFormat::Protocol(encoder) => encoder.encode,
    };
    // These encoders cannot pause, so each one runs as a single scheduler step, whose duration is estimated
    // from the size of its input.
    match encode {
        EncodeFn::Addresses(encode) => {
            let endpoints = games.endpoints(query).await;
            before_step(time_for(endpoints.len(), 100)).await;
            Ok((encode(&endpoints), endpoints.len() as u64))
        }
        EncodeFn::Servers(encode_servers) | EncodeFn::Whole(encode_servers) => {
            let ResultPage { mut servers, total, .. } = games.select(query, query.limit).await;
            before_step(time_for(servers.len(), 1000)).await;
            if matches!(encode, EncodeFn::Whole(_)) {
                super::large_fields::fill(mirror, &query.game, &mut servers);
            }
            let bytes = servers.iter().map(|server| server.details.text_bytes()).sum();
            before_step(time_for(servers.len(), 1000) + time_for(bytes, 4)).await;
            Ok((encode_servers(&servers), total))
        }
    }
}

pub(crate) fn games(games: &[(Game, ServerCounts)], total: usize) -> Vec<u8> {
    json::to_bytes(&GameList { games: GameCounts::all(games), total })
}

/// Encodes one server-sent event, with `data` as JSON.
pub(crate) fn event(name: &str, data: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    write_event(&mut out, name, |out| json::write(out, data));
    out
}

/// Appends one server-sent event to `out`. `write_data` must write JSON without line breaks, because a line
/// break would end the event's data early.
pub(super) fn write_event(out: &mut Vec<u8>, name: &str, write_data: impl FnOnce(&mut Vec<u8>)) {
    out.extend([b"event: ", name.as_bytes(), b"\ndata: "].into_iter().flatten());
    write_data(out);
    out.extend_from_slice(b"\n\n");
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::list_memory::ListMemoryBudget;
    use crate::metrics::Metrics;
    use crate::model::Tags;
    use crate::testing::listing;

    #[tokio::test]
    async fn a_list_is_written_as_serde_would_write_it() {
        let endpoint = listing("game", "[2001:db8::1]:1").id.endpoint;
        let public_listing = PublicListing {
            endpoint,
            second: None,
            details: ServerDetails::blank(),
            location: None,
        };
        let (meta, tags) = (
            MetaPairs::new(vec![("\"", "\\"), ("a", "")]).unwrap(),
            Tags::new(&["a", "é"]).unwrap(),
        );
        let full = ServerJson {
            name: "\"Café\" \\",
            meta: &meta,
            id: Some(StableId::of(&Game::FIRST, "an identity")),
            addresses: Some([Endpoint::LOWEST, endpoint]),
            bots: Some(2),
            tags: tags.iter().collect(),
            publisher: Some("studio"),
            country: Country::new("DE"),
            continent: "EU".parse().ok(),
            reachable: Some(false),
            joinable: Some(true),
            private: Some(true),
            markup: Some(Markup::Quake3),
            ..ServerJson::new(&public_listing)
        };
        for (servers, next) in
            [(vec![], None), (vec![full, ServerJson::new(&public_listing)], Some("x".into()))]
        {
            let memory =
                &mut ListMemoryBudget::new(0, Metrics::new().unwrap().list_bytes).reserve(None);
            let bytes =
                ServerList::encode(servers.iter().cloned(), 7, next.as_deref(), true, memory);
            let bytes = bytes.await.unwrap();
            let list = ServerList { servers, total: 7, next, stale: true };
            assert_eq!(String::from_utf8(bytes), String::from_utf8(json::to_bytes(&list)));
        }
    }
}
