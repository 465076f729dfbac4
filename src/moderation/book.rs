//! The sum of every change that this front end knows of.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::change::{Audited, Change, Measure};
use crate::model::{Id, Timestamp};

const AUDIT_ENTRIES: usize = 100_000;
/// A fork that lasts for more removals than this may bring back the oldest of them.
const REMOVALS: usize = 100_000;

#[derive(Clone, Default)]
pub(super) struct Book {
    measures: BTreeMap<Id, Measure>,
    /// So that a measure stays out if its addition comes after its removal.
    removed: BTreeMap<Id, Timestamp>,
    endings: BTreeSet<(Timestamp, Id)>,
    audit: BTreeMap<(Timestamp, Id), Audited>,
}

/// What a change altered.
#[derive(Default)]
pub(super) struct Effect {
    pub added: Vec<Measure>,
    /// Those that were in force before.
    pub removed: Vec<Measure>,
}

impl Book {
    pub(super) fn of(changes: impl IntoIterator<Item = Change>, now: Timestamp) -> Self {
        let mut book = Self::default();
        for change in changes {
            book.apply(change, now);
        }
        book
    }

    /// The one way in which a book changes. It also lets go of the bans that have ended by `now`.
    pub(super) fn apply(&mut self, change: Change, now: Timestamp) -> Effect {
        let mut effect = Effect::default();
        while let Some((_, id)) = self.endings.first().filter(|(end, _)| *end <= now).cloned() {
            effect.removed.extend(self.take(&id));
        }
        for (id, at) in change.removes {
            effect.removed.extend(self.take(&id));
            self.removed.entry(id).and_modify(|first| *first = at.min(*first)).or_insert(at);
        }
        for measure in change.adds {
            let id = measure.id().clone();
            let is_known = self.measures.contains_key(&id) || self.removed.contains_key(&id);
            if !is_known && measure.end().is_none_or(|end| end > now) {
                self.endings.extend(measure.end().map(|end| (end, id.clone())));
                self.measures.insert(id, measure.clone());
                effect.added.push(measure);
            }
        }
        for Audited { tie, entry } in change.audit {
            let held = self.audit.entry((entry.at, entry.id.clone()));
            held.and_modify(|held| held.tie = tie.min(held.tie)).or_insert(Audited { tie, entry });
        }
        self.forget_the_oldest();
        effect
    }

    fn take(&mut self, id: &Id) -> Option<Measure> {
        let measure = self.measures.remove(id)?;
        if let Some(end) = measure.end() {
            self.endings.remove(&(end, id.clone()));
        }
        Some(measure)
    }

    fn forget_the_oldest(&mut self) {
        while self.audit.len() > AUDIT_ENTRIES {
            self.audit.pop_first();
        }
        // Many at a time, because finding them means looking at all.
        if self.removed.len() > REMOVALS + REMOVALS / 10 {
            let mut dates: Vec<_> = self.removed.values().copied().collect();
            let (_, &mut oldest_kept, _) = dates.select_nth_unstable(self.removed.len() - REMOVALS);
            self.removed.retain(|_, at| *at >= oldest_kept);
        }
    }

    /// The change that makes this book out of an empty one.
    pub(super) fn sum(&self) -> Change {
        Change {
            adds: self.measures.values().cloned().collect(),
            removes: self.removed.iter().map(|(id, &at)| (id.clone(), at)).collect(),
            audit: self.audit.values().cloned().collect(),
        }
    }

    /// The part of [`Self::sum`] that would show in `other`.
    pub(super) fn beyond(&self, other: &Self) -> Change {
        let Change { mut adds, mut removes, mut audit } = self.sum();
        adds.retain(|measure| {
            other.get(measure.id()).is_none() && !other.has_removed(measure.id())
        });
        removes.retain(|(id, _)| other.get(id).is_some());
        audit.retain(|audited| !other.knows(audited));
        Change { adds, removes, audit }
    }

    /// Lets a measure be added again. Only format 1 does that.
    pub(super) fn forget_removal(&mut self, id: &Id) {
        self.removed.remove(id);
    }

    pub(super) fn get(&self, id: &Id) -> Option<&Measure> {
        self.measures.get(id)
    }

    pub(super) fn has_removed(&self, id: &Id) -> bool {
        self.removed.contains_key(id)
    }

    /// In the order of their ids.
    pub(super) fn measures(&self) -> impl Iterator<Item = &Measure> {
        self.measures.values()
    }

    /// By date, but in no order within a millisecond.
    pub(super) fn audit(&self) -> impl Iterator<Item = &Audited> {
        self.audit.values()
    }

    /// Whether the entry is here, or too old to be kept.
    pub(super) fn knows(&self, Audited { entry, .. }: &Audited) -> bool {
        let key = (entry.at, entry.id.clone());
        let is_full = self.audit.len() == AUDIT_ENTRIES;
        self.audit.contains_key(&key) || (is_full && self.audit.range(..key).next().is_none())
    }

    /// The number for an entry that is made `at` this time.
    pub(super) fn next_tie(&self, at: Timestamp) -> u32 {
        let from = Bound::Included((at, Id::lowest()));
        let same = self.audit.range((from, Bound::Unbounded)).take_while(|(key, _)| key.0 == at);
        same.map(|(_, audited)| audited.tie + 1).max().unwrap_or(0)
    }

    pub(super) fn next_end(&self) -> Timestamp {
        self.endings.first().map_or(Timestamp::NEVER, |&(end, _)| end)
    }
}
