//! Adds, changes and removes the listings of one shard, and reports each change to the observer.

use parking_lot::{Mutex, MutexGuard};

use super::records::{ListingChange, Record, Records};
use super::slots::ShardRecords;
use crate::model::{KeyHashes, Listing, ListingId, MonotonicTime, Shard};

/// Exclusive permission to change one shard's listings. Each change is reported to the observer before the
/// next change is made, or at the latest when the editor is dropped.
pub(crate) struct ShardEditor<'a> {
    records: &'a Records,
    slots: &'a Mutex<ShardRecords>,
    unreported: MutexGuard<'a, Option<ListingChange>>,
    has_removed: bool,
}

impl Records {
    /// Waits until the shard has no other editor, and returns one. Every id that is passed to the editor must
    /// belong to this shard.
    pub(crate) fn edit(&self, shard: Shard) -> ShardEditor<'_> {
        ShardEditor {
            records: self,
            slots: &self.shards[shard],
            unreported: self.edits[shard].lock(),
            has_removed: false,
        }
    }

    pub(crate) fn edit_shard_of(&self, id: &ListingId) -> ShardEditor<'_> {
        self.edit(Shard::of(id.endpoint.ip))
    }

    /// Reports every listing to the observer again, unchanged. The directory uses this to apply new display
    /// settings.
    pub(crate) fn renotify_all(&self) {
        for listing in self.all_listings() {
            // The listing may have changed since it was copied, so it is read again while holding the editor.
            let _editor = self.edit_shard_of(&listing.id);
            let listing = self.get(&listing.id).map(|entry| entry.listing);
            if let Some(change) = ListingChange::between(listing.as_ref(), listing.as_ref()) {
                self.observer.changed(&change);
            }
        }
    }
}

impl<'a> ShardEditor<'a> {
    /// Adds or replaces a listing. If `deadline` is `None`, a listing whose registration is already in the
    /// mirror keeps its deadline. Any other listing is marked as overdue, so that the store is soon asked for
    /// its real deadline.
    pub(crate) fn upsert(
        &mut self,
        listing: Listing,
        keys: Option<KeyHashes>,
        deadline: Option<MonotonicTime>,
    ) {
        let mut slots = self.lock();
        let Some(slot) = slots.find_id(&listing.id) else {
            self.records.count_publisher_listings(None, Some(&listing));
            *self.unreported = ListingChange::between(None, Some(&listing));
            let slot = slots.insert(listing, deadline.unwrap_or_default());
            return slots.set_keys(slot, keys);
        };
        slots.set_keys(slot, keys);
        let known = slots.listing(slot);
        let departed = (known.stable_id() != listing.stable_id()).then(|| known.clone());
        let kept = (known.registration == listing.registration).then(|| slots.deadline(slot));
        // Among listings that share a stable id, the directory shows the one that registered last. A new
        // registration time must therefore be reported even if nothing else has changed.
        let is_redated =
            known.registered_at != listing.registered_at && known.stable_id().is_some();
        if known.protocol != listing.protocol || known.details != listing.details || is_redated {
            self.records.count_publisher_listings(Some(known), Some(&listing));
            *self.unreported = ListingChange::between(Some(known), Some(&listing));
            slots.listing_mut(slot).details = listing.details;
        }
        // The existing allocations of the game's name and of unchanged details are reused. The observer
        // shares them, so switching to the new, equal ones would keep each in memory twice.
        let known = slots.listing_mut(slot);
        *known = Listing { id: known.id.clone(), details: known.details.clone(), ..listing };
        slots.set_deadline(slot, deadline.or(kept).unwrap_or_default());
        drop(slots);
        if let Some(departed) = departed {
            self.records.departures.note(&departed, self.records.clock.now());
        }
    }

    /// Removes the listing if `condition` holds, and returns it. Its server is remembered as departed.
    pub(crate) fn remove_if(
        &mut self,
        id: &ListingId,
        condition: impl FnOnce(&Record) -> bool,
    ) -> Option<Record> {
        // The departure is noted before the listing goes, so that a server which registers again at this very
        // moment finds its age in one place or the other.
        let record = self.records.get(id)?;
        self.records.departures.note(&record.listing, self.records.clock.now());
        self.take_if(id, condition)
    }

    /// Removes a listing that left before this process started, and returns whether it was there. Its departure
    /// is not noted again, because that would give it a later date.
    pub(crate) fn replay_removal(&mut self, id: &ListingId) -> bool {
        self.take_if(id, |_| true).is_some()
    }

    fn take_if(
        &mut self,
        id: &ListingId,
        condition: impl FnOnce(&Record) -> bool,
    ) -> Option<Record> {
        let mut slots = self.lock();
        let slot = slots.find_id(id)?;
        let entry = Some(Record::at(&slots, slot)).filter(condition)?;
        slots.remove(slot);
        self.has_removed = true;
        self.records.count_publisher_listings(Some(&entry.listing), None);
        *self.unreported = ListingChange::between(Some(&entry.listing), None);
        Some(entry)
    }

    /// Reports the previous change, and then takes the lock on the shard's records. Pings need the same lock,
    /// so it is taken separately for each change and is never held while the observer runs.
    fn lock(&mut self) -> MutexGuard<'a, ShardRecords> {
        self.report();
        self.slots.lock()
    }

    fn report(&mut self) {
        if let Some(change) = self.unreported.take() {
            self.records.observer.changed(&change);
        }
    }
}

impl Drop for ShardEditor<'_> {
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
    use crate::mirror::ChangeObserver;
    use crate::mirror::clock::StoreClock;
    use crate::testing::listing;

    /// An observer that blocks until the test releases it, as the directory blocks while a query is reading
    /// it.
    struct Slow(Barrier);

    impl ChangeObserver for Slow {
        fn changed(&self, _: &ListingChange) {
            self.0.wait();
            self.0.wait();
        }
    }

    #[test]
    fn the_lock_that_pings_need_is_free_while_the_observer_waits() {
        let observer = Arc::new(Slow(Barrier::new(2)));
        let records = Records::new(observer.clone(), StoreClock::new().into());
        let listing = listing("game", "192.0.2.1:1");
        let shard = Shard::of(listing.id.endpoint.ip);
        let is_locked = std::thread::scope(|scope| {
            scope.spawn(|| records.edit(shard).upsert(listing, None, None));
            observer.0.wait();
            let is_locked = records.shards[shard].is_locked();
            observer.0.wait();
            is_locked
        });
        assert!(!is_locked);
    }
}
