//! The moderation state: the result of applying every change that this front end has read.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::change::{ModerationChange, NumberedAuditEntry, Restriction};
use crate::model::{RandomId, Timestamp};

/// The maximum length of the audit log. The oldest entries are dropped first.
const AUDIT_ENTRIES: usize = 100_000;
/// The number of removals that are remembered. A copy of the state that has missed more removals than this
/// may bring back the oldest removed restrictions when it is merged.
const REMOVALS: usize = 100_000;

/// The restrictions in force, the ids of removed restrictions, and the audit log.
#[derive(Clone, Default)]
pub(super) struct ModerationState {
    all_restrictions: BTreeMap<RandomId, Restriction>,
    /// The id and time of each removal. They are remembered so that a restriction stays removed even if its
    /// addition is applied after its removal.
    removed: BTreeMap<RandomId, Timestamp>,
    /// The expiry time and id of each temporary ban, earliest first.
    endings: BTreeSet<(Timestamp, RandomId)>,
    audit: BTreeMap<(Timestamp, RandomId), NumberedAuditEntry>,
}

/// The restrictions that came into force or went out of force when a change was applied.
#[derive(Default)]
pub(super) struct RestrictionDiff {
    pub added: Vec<Restriction>,
    /// Restrictions that were in force before the change, and have been removed or have expired.
    pub removed: Vec<Restriction>,
}

impl ModerationState {
    pub(super) fn of(change: ModerationChange, now: Timestamp) -> Self {
        let mut state = Self::default();
        state.apply(change, now);
        state
    }

    /// Applies `change`, and drops the bans that have expired by `now`. No other method modifies the state.
    pub(super) fn apply(&mut self, change: ModerationChange, now: Timestamp) -> RestrictionDiff {
        let mut diff = RestrictionDiff::default();
        while let Some((_, id)) = self.endings.first().filter(|(end, _)| *end <= now).cloned() {
            diff.removed.extend(self.take(&id));
        }
        for (id, at) in change.removes {
            diff.removed.extend(self.take(&id));
            self.removed.entry(id).and_modify(|first| *first = at.min(*first)).or_insert(at);
        }
        for restriction in change.adds {
            let id = restriction.id().clone();
            if !self.knows_id(&id) && restriction.end().is_none_or(|end| end > now) {
                self.endings.extend(restriction.end().map(|end| (end, id.clone())));
                self.all_restrictions.insert(id, restriction.clone());
                diff.added.push(restriction);
            }
        }
        for numbered in change.audit {
            let held = self.audit.entry((numbered.entry.at, numbered.entry.id.clone()));
            held.and_modify(|held| held.tie = numbered.tie.min(held.tie)).or_insert(numbered);
        }
        self.forget_the_oldest();
        diff
    }

    fn take(&mut self, id: &RandomId) -> Option<Restriction> {
        let restriction = self.all_restrictions.remove(id)?;
        if let Some(end) = restriction.end() {
            self.endings.remove(&(end, id.clone()));
        }
        Some(restriction)
    }

    fn forget_the_oldest(&mut self) {
        while self.audit.len() > AUDIT_ENTRIES {
            self.audit.pop_first();
        }
        // Finding the oldest removals takes a pass over all of them, so they are dropped in batches, once
        // there are 10% too many.
        if self.removed.len() > REMOVALS + REMOVALS / 10 {
            let mut dates: Vec<_> = self.removed.values().copied().collect();
            let (_, &mut oldest_kept, _) = dates.select_nth_unstable(self.removed.len() - REMOVALS);
            self.removed.retain(|_, at| *at >= oldest_kept);
        }
    }

    /// Returns the change that would recreate this state if it were applied to an empty one.
    pub(super) fn to_change(&self) -> ModerationChange {
        ModerationChange {
            adds: self.all_restrictions.values().cloned().collect(),
            removes: self.removed.iter().map(|(id, &at)| (id.clone(), at)).collect(),
            audit: self.audit.values().cloned().collect(),
        }
    }

    /// Returns the additions, removals and audit entries that this state has and `other` lacks.
    pub(super) fn changes_missing_from(&self, other: &Self) -> ModerationChange {
        let ModerationChange { mut adds, mut removes, mut audit } = self.to_change();
        adds.retain(|restriction| !other.knows_id(restriction.id()));
        removes.retain(|(id, _)| !other.has_removed(id));
        audit.retain(|numbered| match other.find(numbered) {
            Some(others) => numbered.tie < others.tie,
            None => !other.has_audit_entry(numbered),
        });
        ModerationChange { adds, removes, audit }
    }

    /// Returns whether the state still holds any restriction, removal or audit entry of `change`, which must
    /// have been applied earlier.
    pub(super) fn has_part_of(&self, change: &ModerationChange) -> bool {
        let mut ids =
            change.adds.iter().map(Restriction::id).chain(change.removes.iter().map(|(id, _)| id));
        ids.any(|id| self.knows_id(id)) || change.audit.iter().any(|it| self.find(it).is_some())
    }

    fn find(
        &self,
        NumberedAuditEntry { entry, .. }: &NumberedAuditEntry,
    ) -> Option<&NumberedAuditEntry> {
        self.audit.get(&(entry.at, entry.id.clone()))
    }

    /// Returns the total number of restrictions, remembered removals and audit entries.
    pub(super) fn len(&self) -> usize {
        self.all_restrictions.len() + self.removed.len() + self.audit.len()
    }

    /// Returns whether a restriction with this id is in force or is remembered as removed.
    pub(super) fn knows_id(&self, id: &RandomId) -> bool {
        self.all_restrictions.contains_key(id) || self.has_removed(id)
    }

    pub(super) fn get(&self, id: &RandomId) -> Option<&Restriction> {
        self.all_restrictions.get(id)
    }

    pub(super) fn has_removed(&self, id: &RandomId) -> bool {
        self.removed.contains_key(id)
    }

    /// Returns the restrictions in force, sorted by id.
    pub(super) fn all_restrictions(&self) -> impl Iterator<Item = &Restriction> {
        self.all_restrictions.values()
    }

    /// Returns the audit entries, oldest first. Entries of the same millisecond are in arbitrary order.
    pub(super) fn audit(&self) -> impl DoubleEndedIterator<Item = &NumberedAuditEntry> {
        self.audit.values()
    }

    /// Returns whether the audit log contains the entry, or is full and would drop the entry as too old.
    pub(super) fn has_audit_entry(
        &self,
        NumberedAuditEntry { entry, .. }: &NumberedAuditEntry,
    ) -> bool {
        let key = (entry.at, entry.id.clone());
        let is_full = self.audit.len() == AUDIT_ENTRIES;
        self.audit.contains_key(&key) || (is_full && self.audit.range(..key).next().is_none())
    }

    /// Returns the sequence number for a new audit entry made at the time `at`, which sorts it after the
    /// other entries of that millisecond.
    pub(super) fn next_audit_sequence(&self, at: Timestamp) -> u32 {
        let from = Bound::Included((at, RandomId::lowest()));
        let same = self.audit.range((from, Bound::Unbounded)).take_while(|(key, _)| key.0 == at);
        same.map(|(_, numbered)| numbered.tie + 1).max().unwrap_or(0)
    }

    /// Returns the time at which the next ban expires.
    pub(super) fn next_end(&self) -> Timestamp {
        self.endings.first().map_or(Timestamp::NEVER, |&(end, _)| end)
    }
}
