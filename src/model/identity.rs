//! The parts of a server's identity that do not depend on its address: its stable id, its publisher and its account.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{BoundedText, Game, KeyHash};

/// A server's public `id`, which is a hash of its game and of the secret `identity` that the server keeps
/// permanently. The id is safe to publish, because registering under it requires the secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StableId(pub [u8; 16]);

impl StableId {
    /// Computes the id. Players save ids as favourites, so this hash function must never change.
    pub(crate) fn of(game: &Game, identity: &str) -> Self {
        Self::hash(b"muster: the id of a game server.", game, identity)
    }

    /// Computes a watched server's id. Its address is no secret, so the hash has a key of its own, and no `identity`
    /// gives the same id.
    pub(crate) fn of_watched(game: &Game, address: &str) -> Self {
        Self::hash(b"muster: id of a watched server. ", game, address)
    }

    fn hash(key: &[u8; 32], game: &Game, identity: &str) -> Self {
        let mut hasher = blake3::Hasher::new_keyed(key);
        // A game's name cannot contain a colon, so different (game, identity) pairs give different input.
        hasher.update(game.as_str().as_bytes()).update(b":").update(identity.as_bytes());
        let mut id = [0; 16];
        hasher.finalize_xof().fill(&mut id);
        Self(id)
    }
}

impl FromStr for StableId {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::decode_to_array(text).map(Self)
    }
}

impl fmt::Display for StableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(hex::Buffer::<16>::new().format(&self.0))
    }
}

impl Serialize for StableId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for StableId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(|_| de::Error::custom("a server's id is 32 hexadecimal digits"))
    }
}

/// The publisher whose token was used to register a listing.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Publisher {
    pub name: BoundedText<64>,
    /// The hash of the token. When the operator replaces a leaked token, this identifies the listings that
    /// were registered with it, so that they can be removed.
    pub token: KeyHash,
}

/// The account of the person who runs a server, which is the `sub` of a token that the game's studio has signed.
/// Only admins see it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Account(Arc<str>);

impl Account {
    /// The limit that OpenID Connect sets for `sub`.
    const MAX_BYTES: usize = 255;

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Account {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid =
            (1..=Self::MAX_BYTES).contains(&text.len()) && !text.contains(char::is_control);
        is_valid
            .then(|| Self(text.into()))
            .ok_or("must be 1 to 255 bytes, with no control characters")
    }
}

impl TryFrom<String> for Account {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl Serialize for Account {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_fixed_for_good_and_differs_between_games() {
        let id = |game: &str| StableId::of(&game.parse().unwrap(), "0123456789abcdef").to_string();
        assert_eq!(id("frost"), "abeef2765a02d1d4669b312474358dc6");
        assert_ne!(id("frost"), id("thaw"));
    }
}
