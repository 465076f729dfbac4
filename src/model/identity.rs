//! Who a server is, apart from where it is.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::{Game, KeyHash, Text};

/// A server's `id`: a hash of its game and of the secret `identity` that it keeps for life. Only
/// the identity can produce it, so anyone may know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StableId(pub [u8; 16]);

impl StableId {
    /// Players keep these as favourites, so the hash must never change.
    pub(crate) fn of(game: &Game, identity: &str) -> Self {
        let mut hasher = blake3::Hasher::new_keyed(b"muster: the id of a game server.");
        // A game's name has no colon, so no two pairs give the same bytes.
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

/// The token that vouches for a listing.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Publisher {
    pub name: Text<64>,
    /// Kept so that replacing a leaked token unlists whatever was registered with it.
    pub token: KeyHash,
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
