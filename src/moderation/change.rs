//! The unit in which moderation is stored, read and joined.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entries::{AuditEntry, Ban, Blocklist, Rule};
use super::networks::Networks;
use crate::model::{Id, Timestamp};

/// What an admin did, or the sum of any number of such changes.
///
/// A measure is never altered, only added and later removed, and an id is never used again. So
/// changes have the same effect in any order, however often each is applied, and two sides of a fork
/// are joined by applying each one's to the other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Change {
    pub adds: Vec<Measure>,
    /// Each with its date, which serves only to forget the oldest.
    pub removes: Vec<(Id, Timestamp)>,
    pub audit: Vec<Audited>,
}

impl Change {
    pub(super) fn is_empty(&self) -> bool {
        self.adds.is_empty() && self.removes.is_empty() && self.audit.is_empty()
    }
}

/// Something that is in force until it is removed or, for a ban, ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Measure {
    Ban(Arc<Ban>),
    Rule(Arc<Rule>),
    Blocklist(Arc<Edition>),
    Pause(Id),
}

impl Measure {
    pub(super) fn id(&self) -> &Id {
        match self {
            Self::Ban(ban) => &ban.id,
            Self::Rule(rule) => &rule.id,
            Self::Blocklist(edition) => &edition.id,
            Self::Pause(id) => id,
        }
    }

    pub(super) fn id_mut(&mut self) -> &mut Id {
        match self {
            Self::Ban(ban) => &mut Arc::make_mut(ban).id,
            Self::Rule(rule) => &mut Arc::make_mut(rule).id,
            Self::Blocklist(edition) => &mut Arc::make_mut(edition).id,
            Self::Pause(id) => id,
        }
    }

    pub(super) fn end(&self) -> Option<Timestamp> {
        self.ban()?.expires_at
    }

    pub(super) fn ban(&self) -> Option<&Arc<Ban>> {
        if let Self::Ban(ban) = self { Some(ban) } else { None }
    }

    pub(super) fn rule(&self) -> Option<&Arc<Rule>> {
        if let Self::Rule(rule) = self { Some(rule) } else { None }
    }

    pub(super) fn edition(&self) -> Option<&Arc<Edition>> {
        if let Self::Blocklist(edition) = self { Some(edition) } else { None }
    }

    pub(super) fn is_pause(&self) -> bool {
        matches!(self, Self::Pause(_))
    }
}

/// One upload of a block list. If two sides of a fork each replace a list, both editions hold until
/// it is next replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edition {
    pub id: Id,
    pub list: Blocklist,
    /// Stored apart.
    #[serde(skip)]
    pub networks: Networks,
}

/// An audit entry, and its number among those of the same millisecond.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Audited {
    pub tie: u32,
    pub entry: Arc<AuditEntry>,
}

impl Audited {
    /// `entries` are in the order in which they were made.
    pub(super) fn number(entries: Vec<AuditEntry>) -> Vec<Self> {
        let mut counts = HashMap::new();
        let number = |entry: AuditEntry| {
            let tie = *counts.entry(entry.at.0).and_modify(|count| *count += 1).or_insert(0);
            Self { tie, entry: entry.into() }
        };
        entries.into_iter().map(number).collect()
    }

    /// Its place in the log, which is the same on every front end.
    pub(crate) fn key(&self) -> (Timestamp, u32, Id) {
        (self.entry.at, self.tie, self.entry.id.clone())
    }
}
