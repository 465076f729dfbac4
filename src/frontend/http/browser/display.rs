//! Formats numbers and servers for the HTML templates.

use compact_str::CompactString;

use crate::directory::PublicListing;
use crate::model::{Country, Game, IdOrAddress, Markup, server_name, shown};
use crate::site::Site;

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

/// Formats a count of players, such as `3 / 16`, or `3` if the server has no maximum.
pub(super) fn players(players: u16, max_players: u16) -> String {
    if max_players > 0 { format!("{players} / {max_players}") } else { players.to_string() }
}

/// Formats a share as a percentage. It rounds down, so that a server that has been down never shows 100%.
pub(super) fn percentage(share: f64) -> String {
    format!("{}%", (share * 1e4 + 1e-6).floor() / 100.0)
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
    /// The link that starts the game and joins the server.
    pub join_link: Option<String>,
}

impl DisplayedServer {
    pub(super) fn playing(&self) -> String {
        players(self.players, self.max_players)
    }

    pub(super) fn new(
        PublicListing { endpoint, details, location, .. }: &PublicListing,
        game: &Game,
        site: &Site,
    ) -> Self {
        // A link cannot reach a host that lets players in only after an introduction.
        let is_direct = !details.is_joinable() || details.reachable() == Some(true);
        let show = |text: &str| shown(text, details.markup);
        Self {
            handle: IdOrAddress::of(details.id(), *endpoint).to_string(),
            address: endpoint.to_string(),
            name: server_name(details),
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
            join_link: site.join_link(game, *endpoint, details).filter(|_| is_direct),
        }
    }
}
