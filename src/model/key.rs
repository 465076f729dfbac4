//! Secrets, in types that cannot be printed.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use subtle::ConstantTimeEq;

/// The hash of a key, which is all that Muster keeps of it.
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

/// A listing's key, and the one that it replaced, with which a change of key can be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Keys {
    pub current: KeyHash,
    pub previous: KeyHash,
}

impl Keys {
    pub(crate) fn new(key: KeyHash) -> Self {
        Self { current: key, previous: key }
    }
}

/// A signing secret or a token. It is masked wherever it is printed.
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
        // The usual message would quote the value.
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
