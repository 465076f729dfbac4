//! What has happened to a host, for an admin who is asked why a server is missing.

use std::time::Duration;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Game, Host, Ip, Timestamp};

#[derive(Default)]
pub(crate) struct History {
    pub incidents: Vec<Incident>,
    pub outage: Option<Outage>,
}

/// The last time that no front end could reach a shard. Redis itself records it, so a front end
/// that was cut off alone does not take its own trouble for everyone's.
pub(crate) struct Outage {
    pub length: Duration,
    pub end: Timestamp,
}

/// A write that was refused, or a listing that was removed.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Incident {
    pub kind: IncidentKind,
    pub at: Timestamp,
    pub ip: Ip,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub game: Option<Game>,
    /// The error's code, or for a removal `expired`, `unlisted`, `claimed`, `replaced` or `moderated`.
    #[schemars(with = "String")]
    pub code: CompactString,
    /// What a refused server was told.
    pub detail: String,
}

#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumCount,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum IncidentKind {
    Refusal,
    Removal,
}

impl Incident {
    /// A host has only so many incidents of each kind, so that one cannot push out everyone else's.
    const SLOTS: u8 = 8;

    /// An incident replaces the last with the same subject. Neighbouring ports have different ones.
    pub(crate) fn subject(&self) -> (Host, u8) {
        let game = self.game.iter().flat_map(|game| game.as_str().bytes());
        (self.ip.host(), game.fold(self.port.unwrap_or(0) as u8, u8::wrapping_add) % Self::SLOTS)
    }

    pub(crate) fn subjects(host: Host) -> impl Iterator<Item = (Host, u8)> {
        (0..Self::SLOTS).map(move |slot| (host, slot))
    }
}
