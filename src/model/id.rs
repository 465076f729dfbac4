//! The id of a ban, a rule, an audit entry or a front end.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::random_bytes;

/// An id of 16 random hexadecimal digits. Ids are random so that front ends can create them without
/// coordinating.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[schemars(rename = "Id")]
#[serde(try_from = "String")]
pub(crate) struct RandomId(#[schemars(pattern("^[0-9a-f]{16}$"))] String);

impl RandomId {
    pub(crate) fn generate() -> Self {
        Self(hex::encode(random_bytes::<8>()))
    }

    /// Computes an id from a hash of `seed`, so every front end gets the same id for the same seed.
    pub(crate) fn derive(seed: &str) -> Self {
        Self(hex::encode(&blake3::hash(seed.as_bytes()).as_bytes()[..8]))
    }

    /// Returns an endless series of ids that begins with this one. The bans of one action take their ids from
    /// a series, so the first id and a count identify all of them.
    pub(crate) fn series(&self) -> impl Iterator<Item = Self> {
        let later = (1u64..).map(move |number| Self::derive(&format!("{self} {number}")));
        std::iter::once(self.clone()).chain(later)
    }

    pub(crate) fn lowest() -> Self {
        Self("0".repeat(16))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for RandomId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for RandomId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_valid =
            id.len() == 16 && id.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        is_valid.then_some(Self(id)).ok_or("an id is 16 hexadecimal digits")
    }
}
