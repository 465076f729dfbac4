//! Lists as bytes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{Attribute, Counts, Encode, Format, GameIndex, Page, Query, Shown};
use crate::mirror::Mirror;
use crate::model::{
    Continent, Country, Details, Endpoint, Game, Ip, Large, Meta, Place, StableId, json,
};

/// A listed server. The members from `id` on are left out while they are empty.
#[derive(Clone, Serialize, JsonSchema)]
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
    /// The same at any address, on any tracker, for as long as the server keeps its `identity`.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<StableId>,
    /// Its IPv4 and its IPv6 address, if it has both.
    #[serde(skip_serializing_if = "Option::is_none")]
    addresses: Option<[Endpoint; 2]>,
    /// How many of `players` are bots.
    #[serde(skip_serializing_if = "Option::is_none")]
    bots: Option<u16>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<&'a str>,
    /// The name of the token that it registered with.
    #[serde(skip_serializing_if = "Option::is_none")]
    publisher: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    country: Option<Country>,
    #[serde(skip_serializing_if = "Option::is_none")]
    continent: Option<Continent>,
    /// Whether it answered the tracker's last check.
    #[serde(skip_serializing_if = "Option::is_none")]
    reachable: Option<bool>,
    /// It takes introductions.
    #[serde(skip_serializing_if = "Option::is_none")]
    joinable: Option<bool>,
    /// It is in no public list.
    #[serde(skip_serializing_if = "Option::is_none")]
    private: Option<bool>,
}

impl<'a> Server<'a> {
    pub(crate) fn new(&Shown { endpoint, second, ref details, place }: &'a Shown) -> Self {
        let extras = details.extras();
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
            id: extras.id,
            addresses: second.map(|second| [endpoint.min(second), endpoint.max(second)]),
            bots: Some(details.bots()).filter(|&bots| bots > 0),
            tags: extras.tags.as_ref().map(|tags| tags.iter().collect()).unwrap_or_default(),
            publisher: extras.publisher.as_ref().map(|publisher| &*publisher.name),
            country: place.map(|Place { country, .. }| country),
            continent: place.and_then(|place| place.continent),
            reachable: extras.reachable,
            joinable: extras.joining().joinable,
            private: extras.joining().private,
        }
    }

    /// The bytes that `Serialize` gives, sooner: serde_json searches each member's name for escapes.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        macro_rules! members {
            ($($text:ident)*; $($other:ident)*; $($unless_empty:ident)*) => {
                let Self { ip, port, $($text,)* $($other,)* meta, $($unless_empty,)* } = self;
                out.extend_from_slice(b"{\"ip\":");
                json::write(out, ip);
                members!(port by write);
                $(members!($text by write_text);)*
                $(members!($other by write);)*
                out.extend_from_slice(b",\"meta\":");
                json::write_pairs(out, meta.pairs());
                $(if $unless_empty.iter().len() > 0 {
                    members!($unless_empty by write);
                })*
                out.push(b'}');
            };
            ($name:ident by $write:ident) => {
                out.extend_from_slice(concat!(",\"", stringify!($name), "\":").as_bytes());
                json::$write(out, $name);
            };
        }
        members! {
            name map mode version;
            players max_players password;
            id addresses bots tags publisher country continent reachable joinable private
        }
    }
}

/// Each is left out while it is empty.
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
    pub(crate) fn of(details: &'a Details) -> Self {
        let [description, player_names, mods] =
            details.extras().large.each_ref().map(|value| value.as_ref().map_or("", Large::text));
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
    servers: Vec<Server<'a>>,
    /// All matches, on every page.
    total: u64,
    /// The `cursor` of the next page, if there is one.
    next: Option<String>,
    /// The tracker is without its store, and some of these servers may have gone.
    stale: bool,
}

impl<'a> ServerList<'a> {
    /// The bytes of a list with these members.
    fn encode(
        servers: impl ExactSizeIterator<Item = Server<'a>>,
        total: u64,
        next: Option<&str>,
        stale: bool,
    ) -> Vec<u8> {
        const USUAL_SERVER: usize = 224;
        let mut out = Vec::with_capacity((servers.len() + 1) * USUAL_SERVER);
        out.extend_from_slice(b"{\"servers\":[");
        for server in servers {
            server.write(&mut out);
            out.push(b',');
        }
        out.pop_if(|last| *last == b',');
        out.extend_from_slice(b"],\"total\":");
        json::write(&mut out, &total);
        out.extend_from_slice(b",\"next\":");
        json::write(&mut out, &next);
        out.extend_from_slice(b",\"stale\":");
        json::write(&mut out, &stale);
        out.push(b'}');
        out
    }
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

/// The 100 commonest values of each field, the commonest first, and how many servers have each.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Facets {
    pub map: Tally,
    pub mode: Tally,
    pub version: Tally,
    pub tag: Tally,
    pub country: Tally,
}

#[derive(JsonSchema)]
#[schemars(transparent)]
pub(crate) struct Tally(#[schemars(with = "BTreeMap<String, usize>")] pub Vec<(String, usize)>);

impl Serialize for Tally {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(value, count)| (value, count)))
    }
}

impl Facets {
    const VALUES: usize = 100;

    pub(super) fn of(games: &GameIndex, game: &Game) -> Self {
        use Attribute::{Country, Map, Mode, Tag, Version};
        let attributes = [Map, Mode, Version, Tag, Country];
        let [map, mode, version, tag, country] =
            games.read(game, |table, _| table.commonest(attributes, Self::VALUES)).map(Tally);
        Self { map, mode, version, tag, country }
    }
}

/// The list, and how many servers match.
pub(super) fn servers(
    games: &GameIndex,
    mirror: &Mirror,
    query: &Query,
    stale: bool,
) -> (Vec<u8>, u64) {
    let addresses = |encode: fn(&[Endpoint]) -> Vec<u8>| {
        let endpoints = games.endpoints(query);
        (encode(&endpoints), endpoints.len() as u64)
    };
    match query.format {
        Format::Json => {
            let Page { servers, total, next } = games.select(query);
            let servers = servers.iter().map(Server::new);
            let next = next.map(|cursor| cursor.encode(query.order.sort));
            (ServerList::encode(servers, total, next.as_deref(), stale), total)
        }
        Format::Compact => addresses(compact),
        Format::Protocol(encoder) => match encoder.encode {
            Encode::Addresses(encode) => addresses(encode),
            Encode::Servers(encode) => {
                let page = games.select(query);
                (encode(&page.servers), page.total)
            }
            Encode::Whole(_, encode) => {
                let mut page = games.select(query);
                super::whole::fill(mirror, &query.game, &mut page.servers);
                (encode(&page.servers), page.total)
            }
        },
    }
}

pub(crate) fn games(games: &[(Game, Counts)], total: usize) -> Vec<u8> {
    json::to_bytes(&GameList { games: GameCounts::all(games), total })
}

/// A server-sent event. Compact JSON has no line break to end it early.
pub(crate) fn event(name: &str, data: &impl Serialize) -> Vec<u8> {
    [b"event: ", name.as_bytes(), b"\ndata: ", &json::to_bytes(data), b"\n\n"].concat()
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
    use crate::model::Tags;
    use crate::testing::listing;

    #[test]
    fn a_list_is_written_as_serde_would_write_it() {
        let endpoint = listing("game", "[2001:db8::1]:1").id.endpoint;
        let shown = Shown { endpoint, second: None, details: Details::blank(), place: None };
        let (meta, tags) =
            (Meta::new(vec![("\"", "\\"), ("a", "")]).unwrap(), Tags::new(&["a", "é"]).unwrap());
        let whole = Server {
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
            ..Server::new(&shown)
        };
        for (servers, next) in
            [(vec![], None), (vec![whole, Server::new(&shown)], Some("x".into()))]
        {
            let bytes = ServerList::encode(servers.iter().cloned(), 7, next.as_deref(), true);
            let list = ServerList { servers, total: 7, next, stale: true };
            assert_eq!(String::from_utf8(bytes), String::from_utf8(json::to_bytes(&list)));
        }
    }
}
