//! Adds, changes and removes the listings of one shard, and tells the observer.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};

use super::records::{Change, Entry, Records};
use super::slots::{Slot, Slots};
use crate::model::{Listing, Moment, ServerId, Shard};

/// The observer takes its lock once for this many, because each time it may wait for a reader.
const CHANGES_AT_ONCE: usize = 256;

/// A shard has one at a time. The observer has heard of all its changes once it is dropped.
pub(crate) struct Editor<'a> {
    records: &'a Records,
    slots: &'a Mutex<Slots>,
    unreported: MutexGuard<'a, Vec<Change>>,
    has_removed: bool,
}

impl Records {
    /// Every id given to the editor must be of this shard.
    pub(crate) fn edit(&self, shard: Shard) -> Editor<'_> {
        Editor {
            records: self,
            slots: &self.shards[shard],
            unreported: self.edits[shard].lock(),
            has_removed: false,
        }
    }

    pub(crate) fn edit_shard_of(&self, id: &ServerId) -> Editor<'_> {
        self.edit(Shard::of(id.endpoint.ip))
    }

    /// Tells the observer of every listing again, for when it is to show them in another way.
    pub(crate) fn restate(&self) {
        for shard in Shard::all() {
            let _editor = self.edit(shard);
            for listings in self.listings(shard).chunks(CHANGES_AT_ONCE) {
                let unchanged = |listing: &Listing| Change::new(Some(listing), listing.clone());
                self.observer.changed(&listings.iter().map(unchanged).collect::<Vec<_>>());
            }
        }
    }
}

impl<'a> Editor<'a> {
    /// Adds or replaces a listing. Without a `deadline`, a registration that is already here keeps
    /// the one it has. Any other counts as overdue, so that the store is soon asked for its deadline.
    pub(crate) fn upsert(&mut self, listing: Listing, deadline: Option<Moment>) {
        let mut slots = self.lock();
        let Some(slot) = slots.find_id(&listing.id) else {
            self.records.tally(None, Some(&listing));
            self.unreported.push(Change::new(None, listing.clone()));
            return slots.insert(listing, deadline.unwrap_or_default());
        };
        let was_ghost = self.records.forget_ghost(&mut slots, slot);
        if was_ghost {
            self.records.returned_ghosts.fetch_add(1, Relaxed);
        }
        let known = slots.listing(slot);
        let kept = (known.registration == listing.registration && !was_ghost)
            .then(|| slots.deadline(slot));
        // Of the listings with one stable id, the date decides which is shown.
        let is_redated =
            known.registered_at != listing.registered_at && known.stable_id().is_some();
        if known.protocol != listing.protocol || known.details != listing.details || is_redated {
            self.records.tally(Some(known), Some(&listing));
            self.unreported.push(Change::new(Some(known), listing.clone()));
            slots.listing_mut(slot).details = listing.details;
        }
        // The old allocations of the game's name and of unchanged details are kept. The observer
        // holds them too, so taking the new ones would keep each in memory twice.
        let known = slots.listing_mut(slot);
        *known = Listing { id: known.id.clone(), details: known.details.clone(), ..listing };
        slots.set_deadline(slot, deadline.or(kept).unwrap_or_default());
    }

    /// Removes the listing if `condition` holds, and says whether it did.
    pub(crate) fn remove_if(
        &mut self,
        id: &ServerId,
        condition: impl FnOnce(&Entry) -> bool,
    ) -> bool {
        let mut slots = self.lock();
        let slot = slots.find_id(id).filter(|&slot| condition(&Entry::at(&slots, slot)));
        slot.map(|slot| self.remove(&mut slots, slot)).is_some()
    }

    /// Notes that the store has no such listing. If `shown_until` gives a time, it stays as a ghost.
    pub(crate) fn retire(
        &mut self,
        id: &ServerId,
        shown_until: impl FnOnce(&Listing) -> Option<Moment>,
    ) {
        let mut slots = self.lock();
        let Some(slot) = slots.find_id(id).filter(|slot| !slots.ghosts.contains_key(slot)) else {
            return;
        };
        match shown_until(slots.listing(slot)) {
            Some(until) => self.records.make_ghost(&mut slots, slot, until),
            None => self.remove(&mut slots, slot),
        }
    }

    /// Removes the ghosts whose time is up.
    pub(crate) fn dismiss_ghosts(&mut self, now: Moment) {
        let is_due = |(&slot, &until): (&Slot, &Moment)| (until <= now).then_some(slot);
        let due: Vec<_> = self.lock().ghosts.iter().filter_map(is_due).collect();
        for slot in due {
            let mut slots = self.lock();
            self.remove(&mut slots, slot);
        }
    }

    fn remove(&mut self, slots: &mut Slots, slot: Slot) {
        let listing = slots.remove(slot);
        self.has_removed = true;
        self.records.tally(Some(&listing), None);
        self.unreported.push(Change::removal(listing));
        self.records.forget_ghost(slots, slot);
    }

    /// The lock that pings need. It is taken for each change, and never while reporting.
    fn lock(&mut self) -> MutexGuard<'a, Slots> {
        if self.unreported.len() >= CHANGES_AT_ONCE {
            self.report();
        }
        self.slots.lock()
    }

    fn report(&mut self) {
        if !self.unreported.is_empty() {
            self.records.observer.changed(&self.unreported);
            self.unreported.clear();
        }
    }
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        self.report();
        if self.has_removed {
            self.slots.lock().shrink();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;
    use crate::mirror::Observer;
    use crate::testing::listing;

    /// Waits, as the directory does while a query is reading it.
    struct Slow(Barrier);

    impl Observer for Slow {
        fn changed(&self, _: &[Change]) {
            self.0.wait();
            self.0.wait();
        }
    }

    #[test]
    fn the_lock_that_pings_need_is_free_while_the_observer_waits() {
        let observer = Arc::new(Slow(Barrier::new(2)));
        let records = Records::new(observer.clone());
        let listing = listing("game", "192.0.2.1:1");
        let shard = Shard::of(listing.id.endpoint.ip);
        let is_locked = std::thread::scope(|scope| {
            scope.spawn(|| records.edit(shard).upsert(listing, None));
            observer.0.wait();
            let is_locked = records.shards[shard].is_locked();
            observer.0.wait();
            is_locked
        });
        assert!(!is_locked);
    }
}
