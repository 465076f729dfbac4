//! Numbers and servers in words.

use compact_str::CompactString;

use crate::directory::Shown;
use crate::model::{Country, Tags, plain};

/// As in `12,345`.
pub(super) fn grouped(count: impl ToString) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// As in `12,345 servers`.
pub(super) fn counted(count: impl ToString, noun: &str) -> String {
    let count = grouped(count);
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// A server as a row and its own page show it.
pub(super) struct Server {
    /// Its id, or else its address.
    pub handle: String,
    pub address: String,
    pub name: CompactString,
    pub map: CompactString,
    pub mode: CompactString,
    pub version: CompactString,
    pub tags: Vec<CompactString>,
    pub players: u16,
    pub max_players: u16,
    pub bots: u16,
    pub password: bool,
    pub publisher: Option<CompactString>,
    pub country: Option<Country>,
    pub reachable: Option<bool>,
    pub is_joinable: bool,
}

impl Server {
    pub(super) fn new(Shown { endpoint, details, place, .. }: &Shown) -> Self {
        let (extras, address) = (details.extras(), endpoint.to_string());
        let name = Some(plain(&details.name)).filter(|name| !name.is_empty());
        Self {
            handle: extras.id.map_or_else(|| address.clone(), |id| id.to_string()),
            address,
            name: name.unwrap_or("Unnamed server".into()),
            map: plain(&details.map),
            mode: plain(&details.mode),
            version: plain(&details.version),
            tags: extras.tags.iter().flat_map(Tags::iter).map(plain).collect(),
            players: details.players(),
            max_players: details.max_players,
            bots: details.bots(),
            password: details.password,
            publisher: extras.publisher.as_ref().map(|publisher| plain(&publisher.name)),
            country: place.map(|place| place.country),
            reachable: extras.reachable,
            is_joinable: details.joining().is_joinable(),
        }
    }
}
