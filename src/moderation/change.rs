//! Defines [`ModerationChange`], the unit in which moderation data is written, read and merged, and its
//! parts.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::entries::{AuditEntry, Ban, Blocklist, LinkedServer, WordRule};
use super::networks::PackedNetworks;
use crate::model::{RandomId, Timestamp};

/// The effect of one admin action, or of any number of actions combined.
///
/// A restriction is never edited, only added and later removed, and an id is never reused. Changes therefore
/// give the same result in any order, even if some are applied twice. Two copies of the state that have
/// diverged, because each received changes that the other missed, are merged by applying each copy's changes
/// to the other.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ModerationChange {
    pub adds: Vec<Restriction>,
    /// The id of each removed restriction, and the time of its removal. The time is used only to choose the
    /// oldest removals to drop when too many are remembered.
    pub removes: Vec<(RandomId, Timestamp)>,
    pub audit: Vec<NumberedAuditEntry>,
}

impl ModerationChange {
    pub(super) fn is_empty(&self) -> bool {
        self.adds.is_empty() && self.removes.is_empty() && self.audit.is_empty()
    }
}

/// A ban, a word rule, one version of a block list, or the registration pause. It is in force until it is
/// removed or, in the case of a ban, until it expires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Restriction {
    Ban(Arc<Ban>),
    Rule(Arc<WordRule>),
    Blocklist(Arc<BlocklistVersion>),
    Pause(RandomId),
    #[serde(skip)]
    Unknown(Arc<UnknownRestriction>),
}

/// A restriction that a newer Muster release stored and this release cannot parse. It is not enforced. Its
/// bytes are kept so that this front end can write it back if Redis loses it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UnknownRestriction {
    pub id: RandomId,
    pub value: Bytes,
}

impl Restriction {
    pub(crate) fn id(&self) -> &RandomId {
        match self {
            Self::Ban(ban) => &ban.id,
            Self::Rule(rule) => &rule.id,
            Self::Blocklist(blocklist_version) => &blocklist_version.id,
            Self::Pause(id) => id,
            Self::Unknown(unknown) => &unknown.id,
        }
    }

    pub(super) fn id_mut(&mut self) -> &mut RandomId {
        match self {
            Self::Ban(ban) => &mut Arc::make_mut(ban).id,
            Self::Rule(rule) => &mut Arc::make_mut(rule).id,
            Self::Blocklist(blocklist_version) => &mut Arc::make_mut(blocklist_version).id,
            Self::Pause(id) => id,
            Self::Unknown(unknown) => &mut Arc::make_mut(unknown).id,
        }
    }

    /// Returns the servers that a ban or a block list also keeps out at their other addresses.
    pub(crate) fn linked_servers_mut(&mut self) -> Option<&mut Vec<LinkedServer>> {
        match self {
            Self::Ban(ban) => Some(&mut Arc::make_mut(ban).linked_servers),
            Self::Blocklist(version) => Some(&mut Arc::make_mut(version).linked_servers),
            Self::Rule(_) | Self::Pause(_) | Self::Unknown(_) => None,
        }
    }

    /// Returns the expiry time. Only a temporary ban has one.
    pub(super) fn end(&self) -> Option<Timestamp> {
        self.ban()?.expires_at
    }

    pub(crate) fn ban(&self) -> Option<&Arc<Ban>> {
        if let Self::Ban(ban) = self { Some(ban) } else { None }
    }

    pub(crate) fn rule(&self) -> Option<&Arc<WordRule>> {
        if let Self::Rule(rule) = self { Some(rule) } else { None }
    }

    pub(super) fn blocklist_version(&self) -> Option<&Arc<BlocklistVersion>> {
        if let Self::Blocklist(blocklist_version) = self { Some(blocklist_version) } else { None }
    }

    pub(super) fn is_pause(&self) -> bool {
        matches!(self, Self::Pause(_))
    }
}

/// One upload of a block list. If two diverged copies of the state each replaced the same list, as can happen
/// after Redis loses data, both versions are enforced until the list is next replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BlocklistVersion {
    pub id: RandomId,
    pub list: Blocklist,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub linked_servers: Vec<LinkedServer>,
    /// The networks are stored as the item's attachment, and not in its JSON value.
    #[serde(skip)]
    pub networks: PackedNetworks,
}

impl BlocklistVersion {
    pub(crate) fn new(list: Blocklist, networks: PackedNetworks) -> Self {
        Self { id: RandomId::generate(), list, linked_servers: Vec::new(), networks }
    }
}

/// An audit entry with a sequence number, `tie`, that orders the entries made in the same millisecond.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct NumberedAuditEntry {
    pub tie: u32,
    pub entry: Arc<AuditEntry>,
    /// What the action changed, if it can be undone. An export leaves this out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo: Option<Arc<UndoRecord>>,
}

/// The restrictions that one action added and removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UndoRecord {
    /// The id of the first added restriction, and the number of them. Their ids are [`RandomId::series`].
    pub added: Option<(RandomId, usize)>,
    /// Each removed restriction as JSON text, so that a kind which only a later release knows does not make the
    /// audit entry unreadable. A block list has neither its networks nor its linked servers here.
    pub removed: Vec<String>,
}

impl NumberedAuditEntry {
    /// Numbers the entries within each millisecond. `entries` must be in the order in which they were made.
    pub(super) fn number(entries: Vec<AuditEntry>) -> Vec<Self> {
        let mut counts = HashMap::new();
        let number = |entry: AuditEntry| {
            let tie = *counts.entry(entry.at.0).and_modify(|count| *count += 1).or_insert(0);
            Self { tie, entry: entry.into(), undo: None }
        };
        entries.into_iter().map(number).collect()
    }

    /// Returns the key that sorts the audit log. The order is the same on every front end.
    pub(crate) fn key(&self) -> (Timestamp, u32, RandomId) {
        (self.entry.at, self.tie, self.entry.id.clone())
    }
}
