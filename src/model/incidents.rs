//! A host's recent refusals and removals, which an admin looks up to find out why a server is not listed.

use std::time::Duration;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ErrorCode, Game, Host, Ip, RandomId, Timestamp};

/// A host's recent incidents, and the last outage of the shard that stores its servers.
#[derive(Default)]
pub(crate) struct HostIncidents {
    pub incidents: Vec<Incident>,
    pub outage: Option<Outage>,
}

/// The most recent period in which no front end could reach a shard. A script in Redis records it, so one
/// front end that loses its own connection does not count as an outage.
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
    /// For a refusal, the error code. For a removal, `expired`, `unlisted`, `claimed`, `replaced` or
    /// `moderated`.
    #[schemars(with = "String")]
    pub code: CompactString,
    /// For a refusal, the error message that explains it.
    pub detail: String,
    /// The ban, block list, rule, setting or admin behind the incident, or the address that a server moved to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<IncidentCause>,
}

/// What caused a refusal or a removal, described for admins.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct IncidentCause {
    /// A clause such as "Sam banned 192.0.2.0/24 (ban 0123456789abcdef): fake servers".
    pub text: String,
    /// True for a ban, block list or rule that applies to every game. A token that is limited to some games is
    /// not shown its author or its reason.
    pub is_for_every_game: bool,
    /// The id of the ban or the rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restriction: Option<RandomId>,
}

impl IncidentCause {
    /// Returns a cause that every token for the server's game may read.
    pub(crate) fn in_one_game(text: String) -> Self {
        Self { text, is_for_every_game: false, restriction: None }
    }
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
    /// The most incidents of each kind that are kept for one host. The limit stops one host from evicting the
    /// incidents of all the others.
    const SLOTS: u8 = 8;

    /// Returns the key under which the incident is stored: its host, and a slot number computed from its port
    /// and game. A new incident overwrites the one with the same key. Consecutive ports get different slots.
    ///
    /// `not_registered` has a slot of its own, so that the heartbeat which follows a refused registration does
    /// not overwrite the refusal that explains it.
    pub(crate) fn subject(&self) -> (Host, u8) {
        if self.is_not_registered() {
            return (self.ip.host(), Self::SLOTS);
        }
        let game = self.game.iter().flat_map(|game| game.as_str().bytes());
        (self.ip.host(), game.fold(self.port.unwrap_or(0) as u8, u8::wrapping_add) % Self::SLOTS)
    }

    pub(crate) fn subjects(host: Host) -> impl Iterator<Item = (Host, u8)> {
        (0..=Self::SLOTS).map(move |slot| (host, slot))
    }

    /// Whether this is a write that was refused only because its server was not listed.
    pub(crate) fn is_not_registered(&self) -> bool {
        self.code == <&str>::from(ErrorCode::NotRegistered)
    }
}
