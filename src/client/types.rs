//! What a tracker sends and takes.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

/// A listed server. A field that it has not set is empty, 0 or `false`.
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
}

impl Server {
    /// Where players connect.
    pub fn address(&self) -> SocketAddr {
        SocketAddr::new(self.ip, self.port)
    }
}

/// A game's servers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerList {
    /// Every match.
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
