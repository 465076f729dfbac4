//! `Fields`, the builder for the details that a game server publishes, such as its name and map.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const NEW_JOIN_CODE: &str = "new_join_code";

/// A set of values for some of a server's fields. The client does not validate them. The tracker does, and
/// its refusal names the invalid field.
///
/// ```
/// let fields = muster::client::Fields::new().name("Friday night").players(3).max_players(16);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Fields(pub(super) Map<String, Value>);

impl Fields {
    /// Creates an empty set of fields.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the server's name, of up to 128 characters.
    pub fn name(self, name: &str) -> Self {
        self.with("name", name)
    }

    /// Sets the current map, of up to 64 characters.
    pub fn map(self, map: &str) -> Self {
        self.with("map", map)
    }

    /// Sets the game mode, of up to 64 characters.
    pub fn mode(self, mode: &str) -> Self {
        self.with("mode", mode)
    }

    /// Sets the game's version, of up to 64 characters.
    pub fn version(self, version: &str) -> Self {
        self.with("version", version)
    }

    /// Sets the number of players on the server.
    pub fn players(self, players: u16) -> Self {
        self.with("players", players)
    }

    /// Sets the maximum number of players.
    pub fn max_players(self, max_players: u16) -> Self {
        self.with("max_players", max_players)
    }

    /// Sets how many of the players are bots.
    pub fn bots(self, bots: u16) -> Self {
        self.with("bots", bots)
    }

    /// Sets whether joining needs a password.
    pub fn password(self, password: bool) -> Self {
        self.with("password", password)
    }

    /// Sets up to 16 custom key-value pairs, of 1 KiB in total. They replace all earlier pairs.
    pub fn meta<K: Into<String>, V: Into<String>>(
        self,
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.with(
            "meta",
            pairs.into_iter().map(|(key, value)| (key, value.into())).collect::<Value>(),
        )
    }

    /// Sets up to 16 tags, of 1 to 32 characters each.
    pub fn tags(self, tags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with_list("tags", tags)
    }

    /// Sets a description of up to 2,000 characters, which may include line breaks. It is returned by a
    /// look-up, but not in lists.
    pub fn description(self, description: &str) -> Self {
        self.with("description", description)
    }

    /// Sets up to 256 player names, of up to 64 characters each. They are returned by a look-up, but not in
    /// lists.
    pub fn player_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with_list("player_names", names)
    }

    /// Sets up to 1,024 mod names, of up to 64 characters each. They are returned by a look-up, but not in
    /// lists.
    pub fn mods(self, mods: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with_list("mods", mods)
    }

    /// Says that the server wants no more players. It stays listed, but filters and quick play treat it as full.
    pub fn draining(self, draining: bool) -> Self {
        self.with("draining", draining)
    }

    /// Hides the server from all lists. Players can then find it only by its [join
    /// code](super::Event::JoinCode).
    pub fn private(self, private: bool) -> Self {
        self.with("private", private)
    }

    /// Hides the server from all lists, and its address from all players, who then always join through a relay.
    /// Its join code can be shown to strangers, as on a stream. The tracker must have a relay for the game.
    pub fn relay_only(self, relay_only: bool) -> Self {
        self.with("relay_only", relay_only)
    }

    /// Sets the port at which the server answers queries, if the tracker queries its game and that is not the game's
    /// own port.
    pub fn query_port(self, port: u16) -> Self {
        self.with("query_port", port)
    }

    /// Sets a DNS name for the server. If the tracker queries its game, it lists a name that leads to the server's IP.
    pub fn hostname(self, name: impl Into<String>) -> Self {
        self.with("hostname", name.into())
    }

    /// Adds `joinable: true` and the detected LAN address `lan` to these fields. If the game has set a LAN
    /// address itself, that one is kept.
    pub(super) fn joinable(self, lan: Option<SocketAddr>) -> Self {
        let mut fields = lan.into_iter().fold(Self::new(), Self::lan).with("joinable", true);
        fields.merge(self);
        fields
    }

    /// Sets the address at which players behind the same router reach a
    /// [joinable](super::Announcement::joinable) server. The default is the game socket's address, or this
    /// machine's address on its default route if the socket is bound to all interfaces.
    pub fn lan(self, address: SocketAddr) -> Self {
        self.with("lan", address.to_string())
    }

    /// Returns the body of a `PATCH` that asks for a new join code. The request is not a real field, but a
    /// user of `muster announce` writes it as one.
    pub(super) fn code_request() -> Self {
        Self::new().with(NEW_JOIN_CODE, true)
    }

    /// Removes a request for a new join code, and returns true if there was one.
    pub(super) fn take_code_request(&mut self) -> bool {
        self.0.remove(NEW_JOIN_CODE).is_some_and(|value| value == true || value == 1)
    }

    /// Returns only those of these fields that hide the server or its address.
    pub(super) fn request_for_privacy(&self) -> Self {
        self.filtered(|name, value| matches!(name, "private" | "relay_only") && value == true)
    }

    pub(super) fn filtered(&self, is_kept: impl Fn(&str, &Value) -> bool) -> Self {
        let kept = self.0.iter().filter(|(name, value)| is_kept(name, value));
        Self(kept.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    pub(super) fn has(&self, name: &str, value: &Value) -> bool {
        self.0.get(name) == Some(value)
    }

    /// Splits these fields into sets of one field each.
    pub(super) fn one_by_one(self) -> impl Iterator<Item = Self> {
        self.0.into_iter().map(|field| Self([field].into_iter().collect()))
    }

    fn with_list(self, name: &str, items: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(name, items.into_iter().map(Into::into).collect::<Value>())
    }

    fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }

    /// Copies in every field that `later` sets, overwriting the old value. Null values are skipped.
    pub(super) fn merge(&mut self, later: Self) {
        self.0.extend(later.0.into_iter().filter(|(_, value)| !value.is_null()));
    }
}
