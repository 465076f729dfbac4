//! The id of a ban, a rule, an audit entry or a front end.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::random_bytes;

/// 16 random hexadecimal digits, so that front ends need not agree on the next one.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub(crate) struct Id(#[schemars(pattern("^[0-9a-f]{16}$"))] String);

impl Id {
    pub(crate) fn generate() -> Self {
        Self(hex::encode(random_bytes::<8>()))
    }

    /// The id that every front end gives to `seed`.
    pub(crate) fn derive(seed: &str) -> Self {
        Self(hex::encode(&blake3::hash(seed.as_bytes()).as_bytes()[..8]))
    }

    pub(crate) fn lowest() -> Self {
        Self("0".repeat(16))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_valid =
            id.len() == 16 && id.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        is_valid.then_some(Self(id)).ok_or("an id is 16 hexadecimal digits")
    }
}
