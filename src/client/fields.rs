//! What a server says about itself.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Some of a server's fields. The tracker checks them, and its refusal names the one at fault.
///
/// ```
/// let fields = muster::client::Fields::new().name("Friday night").players(3).max_players(16);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Fields(pub(super) Map<String, Value>);

impl Fields {
    /// No fields.
    pub fn new() -> Self {
        Self::default()
    }

    /// Up to 128 characters.
    pub fn name(self, name: &str) -> Self {
        self.with("name", name)
    }

    /// Up to 64 characters.
    pub fn map(self, map: &str) -> Self {
        self.with("map", map)
    }

    /// Up to 64 characters.
    pub fn mode(self, mode: &str) -> Self {
        self.with("mode", mode)
    }

    /// Up to 64 characters.
    pub fn version(self, version: &str) -> Self {
        self.with("version", version)
    }

    /// How many are playing.
    pub fn players(self, players: u16) -> Self {
        self.with("players", players)
    }

    /// How many may play.
    pub fn max_players(self, max_players: u16) -> Self {
        self.with("max_players", max_players)
    }

    /// How many of the players are bots.
    pub fn bots(self, bots: u16) -> Self {
        self.with("bots", bots)
    }

    /// Whether joining needs a password.
    pub fn password(self, password: bool) -> Self {
        self.with("password", password)
    }

    /// Up to 16 pairs of the game's own, 1 KiB in all. They replace all earlier pairs.
    pub fn meta<K: Into<String>, V: Into<String>>(
        self,
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.with(
            "meta",
            pairs.into_iter().map(|(key, value)| (key, value.into())).collect::<Value>(),
        )
    }

    /// Up to 16, of 1 to 32 characters each.
    pub fn tags(self, tags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with_list("tags", tags)
    }

    /// Up to 2,000 characters, which may include line breaks. Only a look-up shows it.
    pub fn description(self, description: &str) -> Self {
        self.with("description", description)
    }

    /// Up to 256, of up to 64 characters each. Only a look-up shows them.
    pub fn player_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with_list("player_names", names)
    }

    /// Up to 1,024, of up to 64 characters each. Only a look-up shows them.
    pub fn mods(self, mods: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with_list("mods", mods)
    }

    /// Keeps the server out of every list. Only its [join code](super::Event::JoinCode) finds it.
    pub fn private(self, private: bool) -> Self {
        self.with("private", private)
    }

    /// The fields of a host that takes introductions. The game's own word for `lan` wins.
    pub(super) fn joinable(self, lan: Option<SocketAddr>) -> Self {
        let mut fields = lan.into_iter().fold(Self::new(), Self::lan).with("joinable", true);
        fields.merge(self);
        fields
    }

    /// Where players behind the same router reach a [joinable](super::Announcement::joinable) server,
    /// if not at this machine's address on its default route.
    pub fn lan(self, address: SocketAddr) -> Self {
        self.with("lan", address.to_string())
    }

    pub(super) fn has_large(&self) -> bool {
        ["description", "player_names", "mods"].iter().any(|name| self.0.contains_key(*name))
    }

    fn with_list(self, name: &str, items: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(name, items.into_iter().map(Into::into).collect::<Value>())
    }

    fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }

    /// Takes over the fields that `later` sets.
    pub(super) fn merge(&mut self, later: Self) {
        self.0.extend(later.0.into_iter().filter(|(_, value)| !value.is_null()));
    }
}
