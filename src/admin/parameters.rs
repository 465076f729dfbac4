//! The parameters that several routes share.

use std::fmt::Display;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use crate::model::{Id, Refusal};
use crate::moderation::Reason;

/// Refuses any parameter, so that a misspelt one is not ignored.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NoParameters {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Why {
    /// For the audit log.
    #[serde(default)]
    pub reason: Reason,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ById {
    #[schemars(with = "Id")]
    id: String,
}

impl ById {
    /// What is not an id names no `kind`, just as an unknown id does not.
    pub(super) fn of(self, kind: &str) -> Result<Id, Refusal> {
        self.id.try_into().map_err(|_| Refusal::no_such(kind))
    }
}

/// Reads a value as `FromStr` does, whose error says more than serde's.
pub(super) fn parsed<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
}
