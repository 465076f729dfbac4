//! Reverses one action in the audit log, unless what it changed has changed again since.
//!
//! An undo removes the restrictions that the action added, and adds again those that it removed. The ids of the
//! restored restrictions and of the undo's audit entry are derived from the original ids. An undo that is sent
//! twice, even through two front ends, therefore takes effect once.

use std::sync::Arc;

use super::change::{ModerationChange, NumberedAuditEntry, Restriction, UndoRecord};
use super::entries::AuditEntry;
use super::items::read_known_restriction;
use super::retired_lists::RetiredLists;
use super::state::ModerationState;
use crate::model::{ErrorCode, RandomId, Refusal, Timestamp};

/// An undo that is ready to be applied.
pub(crate) struct Undo {
    pub original: NumberedAuditEntry,
    /// The ids of the restrictions that the original action added.
    added: Vec<RandomId>,
    /// The restrictions that the original action removed, under their new ids.
    pub restored: Vec<Restriction>,
}

impl Undo {
    /// Returns the id of the audit entry that records the undoing of the entry `original`.
    pub(crate) fn entry_id(original: &RandomId) -> RandomId {
        RandomId::derive(&format!("undo {original}"))
    }

    pub(super) fn prepare(
        original: NumberedAuditEntry,
        state: &ModerationState,
        retired: &RetiredLists,
        now: Timestamp,
    ) -> Result<Self, Refusal> {
        let Some(UndoRecord { added, removed }) = original.undo.as_deref() else {
            return Err(cannot_undo(
                "only a change to a ban, a rule, a block list or the pause can be undone",
            ));
        };
        let added = added.iter().flat_map(|(first, count)| first.series().take(*count)).collect();
        let removed = removed.iter().map(|stored| read_known_restriction(stored.as_bytes()));
        let restored =
            removed.collect::<Option<_>>().ok_or_else(|| cannot_undo("a later release made it"))?;
        let mut undo = Self { original, added, restored };
        undo.plan(state, now)?;
        for restriction in &mut undo.restored {
            if let Restriction::Blocklist(version) = restriction {
                *version = retired.get(&version.id).ok_or_else(|| {
                    cannot_undo(
                        "this front end no longer has the old networks; import their file again",
                    )
                })?;
                Arc::make_mut(version).list.updated_at = now;
            }
            *restriction.id_mut() = Self::entry_id(restriction.id());
        }
        Ok(undo)
    }

    /// Returns the change that carries out the undo, without its audit entry. Fails if the state has changed in
    /// a way that the undo would overwrite, or that leaves nothing to undo.
    pub(super) fn plan(
        &self,
        state: &ModerationState,
        now: Timestamp,
    ) -> Result<ModerationChange, Refusal> {
        if let Some(AuditEntry { author, at, action, .. }) = self.later_change(state) {
            return Err(cannot_undo(format_args!(
                "{author} has changed it since, with {action} at {at}"
            )));
        }
        let in_force = self.added.iter().filter(|id| state.get(id).is_some());
        let removes: Vec<_> = in_force.map(|id| (id.clone(), now)).collect();
        if removes.is_empty() && !self.added.is_empty() {
            return Err(cannot_undo("what it added has since ended, or been removed or replaced"));
        }
        for restriction in &self.restored {
            if let Some(end) = restriction.end().filter(|&end| end <= now) {
                return Err(cannot_undo(format_args!("the ban would have ended at {end}")));
            }
            let is_successor = |other: &Restriction| {
                !self.added.contains(other.id())
                    && succeeds(other, restriction, self.original.entry.at)
            };
            if state.all_restrictions().any(is_successor) {
                return Err(cannot_undo(
                    "a newer ban, rule, block list or pause has taken its place",
                ));
            }
        }
        Ok(ModerationChange { adds: self.restored.clone(), removes, audit: Vec::new() })
    }

    /// Returns the latest pause or resumption after the original one. Either expresses a newer decision, even if
    /// it changed nothing.
    fn later_change<'a>(&self, state: &'a ModerationState) -> Option<&'a AuditEntry> {
        let is_pause = |numbered: &NumberedAuditEntry| numbered.entry.action.starts_with("pause.");
        let latest = is_pause(&self.original)
            .then(|| state.audit().filter(|it| is_pause(it)).max_by_key(|it| it.key()))??;
        (latest.entry.id != self.original.entry.id).then_some(&*latest.entry)
    }
}

/// Whether `other`, which is in force, has taken the place of `removed` since that was removed.
fn succeeds(other: &Restriction, removed: &Restriction, removed_at: Timestamp) -> bool {
    match (other, removed) {
        (Restriction::Ban(new), Restriction::Ban(old)) => {
            new.created_at >= removed_at && (&new.target, &new.game) == (&old.target, &old.game)
        }
        (Restriction::Rule(new), Restriction::Rule(old)) => {
            new.created_at >= removed_at && (&new.word, &new.game) == (&old.word, &old.game)
        }
        (Restriction::Blocklist(new), Restriction::Blocklist(old)) => {
            new.list.name == old.list.name
        }
        (Restriction::Pause(_), Restriction::Pause(_)) => true,
        _ => false,
    }
}

fn cannot_undo(why: impl std::fmt::Display) -> Refusal {
    Refusal::new(ErrorCode::CannotUndo, format!("this change cannot be undone, because {why}"))
}
