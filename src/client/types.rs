//! The types that the client parses the tracker's JSON replies into.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::Not;

use serde::{Deserialize, Serialize};

/// A listed server. A field that it has not set is empty, 0, `false` or `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Server {
    /// The IP address from which the server registered, as the tracker saw it.
    pub ip: IpAddr,
    /// The port that players join.
    pub port: u16,
    /// The name, which may hold the colour codes that [`Self::markup`] names.
    pub name: String,
    /// The map being played.
    pub map: String,
    /// The game mode.
    pub mode: String,
    /// The game's version.
    pub version: String,
    /// The number of players on the server.
    pub players: u16,
    /// The maximum number of players, or 0 if the server has not set one.
    pub max_players: u16,
    /// Whether joining needs a password.
    pub password: bool,
    /// Custom key-value pairs, whose meaning is defined by the game.
    pub meta: BTreeMap<String, String>,
    /// The server's stable id, if it has an identity. The id stays the same when the address changes, so use
    /// it to save a favourite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    addresses: Vec<JsonAddress>,
    /// How many of the players are bots.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub bots: u16,
    /// Labels that the server has given itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The name of the publisher that vouches for this server. It is set only if the server registered with
    /// that publisher's secret token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publisher: Option<String>,
    /// The two-letter country code, in capitals, if the tracker has a country database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub country: Option<String>,
    /// The two-letter continent code, in capitals, such as `EU`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continent: Option<String>,
    /// Whether the server answered the tracker's last reachability check, or `None` if it was never checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reachable: Option<bool>,
    /// Whether the name and the counts are the server's own answer to the tracker's last query.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub queried: bool,
    /// A DNS name that the tracker has seen to lead to the server's IP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// The port at which the server answers queries, if that is not its `port`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query_port: Option<u16>,
    /// Whether the server accepts NAT hole punching. If so, reach it with
    /// [`Client::join`](super::Client::join).
    #[serde(default, skip_serializing_if = "Not::not")]
    pub joinable: bool,
    /// Whether the server wants no more players, because it is going to stop.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub draining: bool,
    /// Whether the server is hidden from all lists.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub private: bool,
    /// The kind of colour codes in the server's text, such as `quake3`, if its game has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub markup: Option<String>,
    /// The server's description. It is returned by a look-up, but is empty in lists.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The names of the players. They are returned by a look-up, but not in lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub player_names: Vec<String>,
    /// The mods that the server runs. They are returned by a look-up, but not in lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mods: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct JsonAddress {
    ip: IpAddr,
    port: u16,
}

impl From<&JsonAddress> for SocketAddr {
    fn from(address: &JsonAddress) -> Self {
        Self::new(address.ip, address.port)
    }
}

fn is_zero(count: &u16) -> bool {
    *count == 0
}

impl Server {
    /// Returns the address that players connect to.
    pub fn address(&self) -> SocketAddr {
        SocketAddr::new(self.ip, self.port)
    }

    /// Returns [`Self::address`], followed by the server's second address if it is listed over both IPv4 and
    /// IPv6.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let all = self.addresses.iter().map(SocketAddr::from);
        std::iter::once(self.address())
            .chain(all.filter(|&other| other != self.address()))
            .collect()
    }
}

/// The client's own address and location, as the tracker sees them. [`Client::me`](super::Client::me) returns
/// it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Caller {
    /// The address that the request came from.
    pub ip: IpAddr,
    /// The two-letter country code, in capitals, if the tracker has a country database.
    pub country: Option<String>,
    /// The two-letter continent code, in capitals, such as `EU`.
    pub continent: Option<String>,
}

/// The 100 most common values of each field among a game's servers, with the number of servers that have each
/// value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Facets {
    /// The number of servers on each map. The keys are values for the filter `map`.
    pub map: BTreeMap<String, u64>,
    /// The number of servers in each game mode. The keys are values for the filter `mode`.
    pub mode: BTreeMap<String, u64>,
    /// The number of servers running each version. The keys are values for the filter `version`.
    pub version: BTreeMap<String, u64>,
    /// The number of servers with each tag. The keys are values for the filters `tag` and `not_tag`.
    pub tag: BTreeMap<String, u64>,
    /// The number of servers in each country. The keys are values for the filter `country`.
    pub country: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
pub(super) struct LookUpReply {
    pub server: Server,
}

/// The servers of one game that matched a query.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerList {
    /// The servers, in the order that the query asked for.
    pub servers: Vec<Server>,
    /// True if the tracker cannot reach its store (database) or is still recovering from that, so some of
    /// these servers may no longer be running.
    pub stale: bool,
}

#[derive(Deserialize)]
pub(super) struct ListPage {
    pub servers: Vec<Server>,
    pub next: Option<String>,
    pub stale: bool,
}
