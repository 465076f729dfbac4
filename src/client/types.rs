//! What a tracker sends and takes.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::Not;

use serde::{Deserialize, Serialize};

/// A listed server. A field that it has not set is empty, 0, `false` or `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Server {
    /// The address that the tracker saw.
    pub ip: IpAddr,
    /// The port that players join.
    pub port: u16,
    /// The name, which may hold colour codes such as `^1`.
    pub name: String,
    /// The map being played.
    pub map: String,
    /// The game mode.
    pub mode: String,
    /// The game's version.
    pub version: String,
    /// How many are playing.
    pub players: u16,
    /// How many may play, or 0 if the server does not say.
    pub max_players: u16,
    /// Whether joining needs a password.
    pub password: bool,
    /// The game's own pairs of text.
    pub meta: BTreeMap<String, String>,
    /// What to keep a favourite by. It stays the same when the address changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    addresses: Vec<Address>,
    /// How many of the players are bots.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub bots: u16,
    /// The server's own labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Who vouches for it. Only a holder of that publisher's token can make it say so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publisher: Option<String>,
    /// Two capital letters, if the tracker has a country database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub country: Option<String>,
    /// Two capital letters, such as `EU`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continent: Option<String>,
    /// Whether it answered the tracker's last check, if there has been one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reachable: Option<bool>,
    /// It takes introductions, so get to it with [`Client::join`](super::Client::join).
    #[serde(default, skip_serializing_if = "Not::not")]
    pub joinable: bool,
    /// It is in no list.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub private: bool,
    /// Only a look-up gives it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Only a look-up gives them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub player_names: Vec<String>,
    /// Only a look-up gives them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mods: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Address {
    ip: IpAddr,
    port: u16,
}

impl From<&Address> for SocketAddr {
    fn from(address: &Address) -> Self {
        Self::new(address.ip, address.port)
    }
}

fn is_zero(count: &u16) -> bool {
    *count == 0
}

impl Server {
    /// Where players connect.
    pub fn address(&self) -> SocketAddr {
        SocketAddr::new(self.ip, self.port)
    }

    /// [`Self::address`], and then its address in the other family if it has one.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let all = self.addresses.iter().map(SocketAddr::from);
        std::iter::once(self.address())
            .chain(all.filter(|&other| other != self.address()))
            .collect()
    }
}

/// A client, as the tracker sees it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Caller {
    /// The address that the request came from.
    pub ip: IpAddr,
    /// Two capital letters, if the tracker has a country database.
    pub country: Option<String>,
    /// Two capital letters, such as `EU`.
    pub continent: Option<String>,
}

/// The 100 commonest values of each field in a game, and how many servers have each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Facets {
    /// For the filter `map`.
    pub map: BTreeMap<String, u64>,
    /// For the filter `mode`.
    pub mode: BTreeMap<String, u64>,
    /// For the filter `version`.
    pub version: BTreeMap<String, u64>,
    /// For the filters `tag` and `not_tag`.
    pub tag: BTreeMap<String, u64>,
    /// For the filter `country`.
    pub country: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
pub(super) struct LookUp {
    pub server: Server,
}

/// A game's servers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerList {
    /// In the order that was asked for.
    pub servers: Vec<Server>,
    /// The tracker is without its store, so some of these may have gone.
    pub stale: bool,
}

#[derive(Deserialize)]
pub(super) struct Page {
    pub servers: Vec<Server>,
    pub next: Option<String>,
    pub stale: bool,
}
