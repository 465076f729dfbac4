//! The memory layout of one shard's records, designed so that a ping needs only one hash table look-up.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::model::{Endpoint, KeyHash, KeyHashes, Listing, ListingId, MonotonicTime};

/// The index of a record in its shard's arrays. A remote sender cannot choose its slot, so maps that are
/// keyed by slot can use a fast hash with no protection against deliberate collisions.
pub(super) type RecordSlot = u32;

#[derive(Default)]
pub(super) struct ShardRecords {
    listings: Slab<Listing>,
    /// The deadline of each slot. They are stored apart from the listings, so that a scan for overdue records
    /// reads only 8 bytes per server, and a ping has no priority queue to update. Empty slots hold
    /// [`MonotonicTime::NEVER`].
    deadlines: Vec<MonotonicTime>,
    /// A lower bound on all the deadlines. Before this time, [`Self::overdue`] need not scan them.
    earliest: MonotonicTime,
    keys: KeyHashesBySlot,
    index: HashTable<RecordSlot>,
    /// The hasher for `index`. It hashes only the endpoint and not the game, so that records can be
    /// prefetched for a batch of pings before the pings are decoded. An endpoint is listed in few games, so
    /// this causes few collisions.
    hasher: RandomState,
    /// The new deadline for each slot whose latest ping the store has not yet confirmed.
    pub pending_renewals: FxHashMap<RecordSlot, MonotonicTime>,
    /// Until this time, every listing in this shard can be assumed to be in the store too.
    pub trusted_until: MonotonicTime,
    /// The number of iterations over the slots that are in progress. [`Self::shrink`] does nothing while
    /// there are any, because they would miss a listing that it moved to another slot.
    pub passes: u32,
}

impl ShardRecords {
    pub(super) fn find(&self, game: &str, endpoint: Endpoint) -> Option<RecordSlot> {
        let is_wanted = |&slot: &RecordSlot| {
            let id = &self.listing(slot).id;
            id.endpoint == endpoint && id.game.as_str() == game
        };
        self.index.find(self.hash(endpoint), is_wanted).copied()
    }

    pub(super) fn hash(&self, endpoint: Endpoint) -> u64 {
        self.hasher.hash_one(endpoint)
    }

    /// Returns the slot that [`Self::find`] would try first for this hash, without reading the listing.
    pub(super) fn likely_slot(&self, hash: u64) -> Option<RecordSlot> {
        self.index.iter_hash(hash).next().copied()
    }

    pub(super) fn find_id(&self, id: &ListingId) -> Option<RecordSlot> {
        self.find(id.game.as_str(), id.endpoint)
    }

    pub(super) fn get(&self, slot: RecordSlot) -> Option<&Listing> {
        self.listings.get(slot as usize)
    }

    pub(super) fn listing(&self, slot: RecordSlot) -> &Listing {
        &self.listings[slot as usize]
    }

    /// The caller must not change the listing's id, because `index` finds the slot by that id.
    pub(super) fn listing_mut(&mut self, slot: RecordSlot) -> &mut Listing {
        &mut self.listings[slot as usize]
    }

    pub(super) fn deadline(&self, slot: RecordSlot) -> MonotonicTime {
        self.deadlines[slot as usize]
    }

    pub(super) fn set_deadline(&mut self, slot: RecordSlot, deadline: MonotonicTime) {
        self.deadlines[slot as usize] = deadline;
        self.earliest = self.earliest.min(deadline);
    }

    pub(super) fn keys(&self, slot: RecordSlot) -> Option<KeyHashes> {
        self.keys.get(slot)
    }

    pub(super) fn set_keys(&mut self, slot: RecordSlot, keys: Option<KeyHashes>) {
        self.keys.set(slot, keys);
    }

    /// Adds a listing and returns its slot. The caller must make sure that no listing with this id is
    /// present.
    pub(super) fn insert(&mut self, listing: Listing, deadline: MonotonicTime) -> RecordSlot {
        let slot = self.listings.insert(listing) as RecordSlot;
        self.deadlines.resize(self.deadlines.len().max(slot as usize + 1), MonotonicTime::NEVER);
        self.set_deadline(slot, deadline);
        let hash_slot =
            |&slot: &RecordSlot| self.hasher.hash_one(self.listings[slot as usize].id.endpoint);
        self.index.insert_unique(hash_slot(&slot), slot, hash_slot);
        slot
    }

    pub(super) fn remove(&mut self, slot: RecordSlot) -> Listing {
        let listing = self.listings.remove(slot as usize);
        self.set_deadline(slot, MonotonicTime::NEVER);
        self.set_keys(slot, None);
        self.pending_renewals.remove(&slot);
        if let Ok(entry) =
            self.index.find_entry(self.hash(listing.id.endpoint), |&other| other == slot)
        {
            entry.remove();
        }
        listing
    }

    /// Frees memory by rebuilding the shard, if at least three quarters of its slots are empty. Rebuilding
    /// moves listings to other slots.
    pub(super) fn shrink(&mut self) {
        const LEAST: usize = 64;
        if self.passes > 0 || self.deadlines.len() < LEAST.max(4 * self.listings.len()) {
            return;
        }
        let fresh = Self {
            hasher: self.hasher.clone(),
            trusted_until: self.trusted_until,
            ..Self::default()
        };
        let old = std::mem::replace(self, fresh);
        for (was, listing) in old.listings {
            let slot = self.insert(listing, old.deadlines[was]);
            self.set_keys(slot, old.keys.get(was as RecordSlot));
            self.pending_renewals.extend(
                old.pending_renewals.get(&(was as RecordSlot)).map(|&wanted| (slot, wanted)),
            );
        }
    }

    pub(super) fn len(&self) -> usize {
        self.listings.len()
    }

    /// Returns an exclusive upper bound on the slots that are in use.
    pub(super) fn end(&self) -> RecordSlot {
        self.deadlines.len() as RecordSlot
    }

    /// Returns up to `limit` slots whose deadline is at or before `now`.
    pub(super) fn overdue(&mut self, now: MonotonicTime, limit: usize) -> Vec<RecordSlot> {
        // The deadlines are scanned in blocks. Almost no block has an overdue slot, and computing a block's
        // minimum needs no branches, so such blocks are skipped quickly.
        const BLOCK: usize = 64;
        let mut due = Vec::new();
        if now < self.earliest {
            return due;
        }
        self.earliest = MonotonicTime::NEVER;
        for (first, block) in (0..).step_by(BLOCK).zip(self.deadlines.chunks(BLOCK)) {
            let earliest = block.iter().copied().min().unwrap_or(MonotonicTime::NEVER);
            self.earliest = self.earliest.min(earliest);
            if earliest <= now {
                due.extend(
                    (first..).zip(block).filter(|&(_, &it)| it <= now).map(|(slot, _)| slot),
                );
                if due.len() >= limit {
                    break;
                }
            }
        }
        due.truncate(limit);
        due
    }
}

/// The key hashes of a shard's records, by slot.
#[derive(Default)]
struct KeyHashesBySlot {
    /// This vector grows only as far as the last listing that has a key.
    current: Vec<Option<KeyHash>>,
    /// Few servers ever rotate their keys, so only those have an entry here.
    previous: FxHashMap<RecordSlot, KeyHash>,
}

impl KeyHashesBySlot {
    fn get(&self, slot: RecordSlot) -> Option<KeyHashes> {
        let current = (*self.current.get(slot as usize)?)?;
        Some(KeyHashes { current, previous: self.previous.get(&slot).copied().unwrap_or(current) })
    }

    fn set(&mut self, slot: RecordSlot, keys: Option<KeyHashes>) {
        if keys.is_some() || (slot as usize) < self.current.len() {
            self.current.resize(self.current.len().max(slot as usize + 1), None);
            self.current[slot as usize] = keys.map(|keys| keys.current);
        }
        match keys.filter(|keys| keys.previous != keys.current) {
            Some(keys) => self.previous.insert(slot, keys.previous),
            None => self.previous.remove(&slot),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::listing;

    fn rotated_keys() -> KeyHashes {
        KeyHashes::new(KeyHash::of(b"an old key")).rotated_to(KeyHash::of(b"a new key"))
    }

    #[test]
    fn a_deadline_that_is_brought_forward_is_found() {
        let mut slots = ShardRecords::default();
        for port in 1..=200 {
            slots.insert(listing("game", &format!("192.0.2.1:{port}")), MonotonicTime(50));
        }
        assert!(slots.overdue(MonotonicTime(10), 9).is_empty());
        [3, 150].into_iter().for_each(|slot| slots.set_deadline(slot, MonotonicTime(20)));
        assert_eq!(slots.overdue(MonotonicTime(20), 1), [3]);
        slots.set_deadline(3, MonotonicTime(60));
        assert_eq!(slots.overdue(MonotonicTime(20), 1), [150]);
    }

    #[test]
    fn shrinking_waits_for_a_pass_and_keeps_all_that_is_known_of_a_listing() {
        let server = |port: u32| listing("game", &format!("192.0.2.1:{port}"));
        let mut slots = ShardRecords::default();
        for n in 0..1000 {
            slots.insert(server(n + 1), MonotonicTime(n.into()));
        }
        slots.pending_renewals.insert(999, MonotonicTime(2));
        let keys = Some(rotated_keys());
        slots.set_keys(998, keys);
        (0..998).for_each(|slot| drop(slots.remove(slot)));
        for (passes, end) in [(1, 1000), (0, 2)] {
            slots.passes = passes;
            slots.shrink();
            assert_eq!(slots.end(), end);
        }
        let [keyed, pinged] = [999, 1000].map(|port| slots.find_id(&server(port).id).unwrap());
        assert_eq!(slots.deadline(keyed), MonotonicTime(998));
        assert_eq!(
            (slots.pending_renewals[&pinged], slots.deadline(pinged)),
            (MonotonicTime(2), MonotonicTime(999))
        );
        assert_eq!([keyed, pinged].map(|slot| slots.keys(slot)), [keys, None]);
    }

    #[test]
    fn a_listing_does_not_inherit_the_keys_of_its_slot() {
        let mut slots = ShardRecords::default();
        slots.insert(listing("game", "192.0.2.1:1"), MonotonicTime(1));
        slots.set_keys(0, Some(rotated_keys()));
        slots.remove(0);
        let newcomer = listing("game", "192.0.2.2:1");
        slots.insert(newcomer.clone(), MonotonicTime(1));
        assert_eq!((slots.find_id(&newcomer.id), slots.keys(0)), (Some(0), None));
        let own = Some(KeyHashes::new(KeyHash::of(b"the newcomer's key")));
        slots.set_keys(0, own);
        assert_eq!(slots.keys(0), own);
    }
}
