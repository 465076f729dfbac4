//! Formats numbers and servers for the HTML templates.

use compact_str::CompactString;

use crate::directory::PublicListing;
use crate::model::{Country, Markup, shown};

/// Formats a number with thousands separators, such as `12,345`.
pub(super) fn grouped(count: impl ToString) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Formats a count and a noun in the singular or plural, such as `1 server` or `12,345 servers`.
pub(super) fn counted(count: impl ToString, noun: &str) -> String {
    let count = grouped(count);
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// A server's fields as they are shown in a table row and on the server's own page. The text has been
/// prepared by [`shown`].
pub(super) struct DisplayedServer {
    /// The text that identifies the server in URLs and favourites: its id, or its address if it has no id.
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

impl DisplayedServer {
    pub(super) fn new(PublicListing { endpoint, details, location, .. }: &PublicListing) -> Self {
        let address = endpoint.to_string();
        let show = |text: &str| shown(text, details.markup);
        let name = Some(show(&details.name)).filter(|name| !name.is_empty());
        Self {
            handle: details.id().map_or_else(|| address.clone(), |id| id.to_string()),
            address,
            name: name.unwrap_or("Unnamed server".into()),
            map: show(&details.map),
            mode: show(&details.mode),
            version: show(&details.version),
            tags: details.tags().iter().map(show).collect(),
            players: details.players(),
            max_players: details.max_players,
            bots: details.bots(),
            password: details.password,
            publisher: details.publisher().map(|publisher| shown(&publisher.name, Markup::None)),
            country: location.map(|location| location.country),
            reachable: details.reachable(),
            is_joinable: details.is_joinable(),
        }
    }
}
