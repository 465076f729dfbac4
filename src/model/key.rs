//! Hashes of servers' keys, and secrets. Printing one of these types never reveals its value.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use subtle::ConstantTimeEq;

/// The hash of a key. Muster stores only this hash, and never the key itself.
#[derive(Clone, Copy, Eq)]
pub(crate) struct KeyHash(pub [u8; 16]);

impl KeyHash {
    pub(crate) fn of(key: &[u8]) -> Self {
        let hash = blake3::keyed_hash(b"muster: the hash of a server key", key);
        Self(std::array::from_fn(|index| hash.as_bytes()[index]))
    }
}

impl PartialEq for KeyHash {
    fn eq(&self, other: &Self) -> bool {
        u128::from_ne_bytes(self.0).ct_eq(&u128::from_ne_bytes(other.0)).into()
    }
}

impl fmt::Debug for KeyHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeyHash")
    }
}

/// The hashes of a listing's current key and of the key before it. The previous key is kept so that a server
/// can retry a key rotation whose reply was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyHashes {
    pub current: KeyHash,
    pub previous: KeyHash,
}

impl KeyHashes {
    pub(crate) fn new(key: KeyHash) -> Self {
        Self { current: key, previous: key }
    }

    /// Makes `new` the current key. If it already is, nothing changes, so a rotation is safe to repeat.
    pub(crate) fn rotated_to(self, new: KeyHash) -> Self {
        if new == self.current { self } else { Self { current: new, previous: self.current } }
    }
}

/// A signing secret or a token. `Debug` and `Serialize` write asterisks in place of the value.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret(String);

impl Secret {
    pub(crate) const MASK: &str = "********";
    pub(crate) const MIN_LENGTH: usize = 16;

    pub(crate) fn generate() -> Self {
        Self(hex::encode(super::random_bytes::<32>()))
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_too_short(&self) -> bool {
        self.0.chars().count() < Self::MIN_LENGTH
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Serde's own error message would include the secret value, so it is replaced.
        String::deserialize(deserializer).map(Self).map_err(|_| de::Error::custom("must be text"))
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(Self::MASK)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::MASK)
    }
}
