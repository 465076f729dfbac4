//! Converts a [`ModerationChange`] to and from stored items. Each addition, removal and audit entry is one
//! item, with a key and a JSON value:
//!
//! ```text
//! ID             {"ban": …}, {"rule": …}, {"blocklist": …} or {"pause": ID}
//! ID             {"removed": DATE}, which replaces the restriction that had this id
//! audit:ID:N     {"tie": N, "entry": …}, with "undo": … if the action can be undone
//! ```
//!
//! An import may give an existing audit entry a different sequence number (`tie`). Both items are then
//! stored, and every front end uses the lower number.
//!
//! A block list's networks are stored as its item's attachment. A restriction of an unknown kind, or with an
//! unknown field, was written by a newer release. It is kept but not enforced, because the unknown field may
//! narrow whom it applies to.

use std::sync::{Arc, Once};

use serde::{Deserialize, Serialize};
use serde_json::Map;

use super::change::{ModerationChange, Restriction, UnknownRestriction};
use super::networks::PackedNetworks;
use crate::model::{RandomId, Timestamp, json};
use crate::store::{ItemEdit, ModerationError, ModerationItem};

const AUDIT_PREFIX: &str = "audit:";

#[derive(Serialize, Deserialize)]
struct StoredRemoval {
    removed: Timestamp,
}

/// Returns the store edits that write `change`: additions first, then removals, then audit entries. If the
/// write fails partway, this order ensures that a block list is not removed before its replacement is stored,
/// and that the audit log records nothing that was not done.
pub(super) fn edits(change: &ModerationChange) -> Vec<ItemEdit> {
    let adds = change.adds.iter().map(|restriction| {
        let value = match restriction {
            Restriction::Unknown(unknown) => unknown.value.clone(),
            known => json::to_bytes(known).into(),
        };
        let attachment = restriction
            .blocklist_version()
            .map(|blocklist_version| blocklist_version.networks.clone().into_bytes());
        ItemEdit::Add(ModerationItem {
            attachment,
            ..ModerationItem::new(restriction.id().as_str(), value)
        })
    });
    let removes = change.removes.iter().map(|(id, at)| {
        ItemEdit::Replace(ModerationItem::new(
            id.as_str(),
            json::to_bytes(&StoredRemoval { removed: *at }),
        ))
    });
    let audit = change.audit.iter().map(|numbered| {
        let key = format!("{AUDIT_PREFIX}{}:{}", numbered.entry.id, numbered.tie);
        ItemEdit::Add(ModerationItem::new(key, json::to_bytes(numbered)))
    });
    adds.chain(removes).chain(audit).collect()
}

/// Decodes stored items into one change. If a block list's item comes without its attachment, the list's
/// networks are left empty.
pub(super) fn read(items: Vec<ModerationItem>) -> Result<ModerationChange, ModerationError> {
    let mut change = ModerationChange::default();
    for item in items {
        read_into(&mut change, &item).map_err(|why| {
            let key = item.key.escape_debug();
            ModerationError::Damaged(format!(
                "the stored ban, rule or entry {key} cannot be read: {why}"
            ))
        })?;
    }
    Ok(change)
}

fn read_into(
    change: &mut ModerationChange,
    ModerationItem { key, value, attachment }: &ModerationItem,
) -> anyhow::Result<()> {
    if key.starts_with(AUDIT_PREFIX) {
        change.audit.push(serde_json::from_slice(value)?);
        return Ok(());
    }
    let id = RandomId::try_from(key.clone()).map_err(anyhow::Error::msg)?;
    if let Some(mut restriction) =
        read_known_restriction(value).filter(|restriction| *restriction.id() == id)
    {
        if let (Restriction::Blocklist(blocklist_version), Some(bytes)) =
            (&mut restriction, attachment)
        {
            Arc::make_mut(blocklist_version).networks = PackedNetworks::from_bytes(bytes.clone());
        }
        change.adds.push(restriction);
    } else if let Ok(StoredRemoval { removed }) = serde_json::from_slice(value) {
        change.removes.push((id, removed));
    } else {
        // Every release stores a restriction as a JSON object, so any other value is damaged data.
        serde_json::from_slice::<Map<_, _>>(value)?;
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            tracing::warn!("the store has bans or rules of a later release's kind; they are kept, but not enforced here");
        });
        change
            .adds
            .push(Restriction::Unknown(UnknownRestriction { id, value: value.clone() }.into()));
    }
    Ok(())
}

/// Parses a restriction. Returns `None` if the value is invalid, or has a kind or a field that this release
/// does not know.
pub(super) fn read_known_restriction(value: &[u8]) -> Option<Restriction> {
    let (mut reader, mut has_unknown_member) = (serde_json::Deserializer::from_slice(value), false);
    let restriction =
        serde_ignored::deserialize(&mut reader, |_| has_unknown_member = true).ok()?;
    (reader.end().is_ok() && !has_unknown_member).then_some(restriction)
}
