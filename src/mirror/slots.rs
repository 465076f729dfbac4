//! One shard's listings in memory, laid out so that a ping is one hashed look-up.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::model::{Endpoint, Keys, Listing, Moment, ServerId};

/// No sender chooses its slot, so the maps by slot need no costly hash.
pub(super) type Slot = u32;

#[derive(Default)]
pub(super) struct Slots {
    listings: Slab<Listing>,
    /// By slot, and apart from the listings, so that finding the overdue reads 8 bytes a server
    /// and a ping has no queue to reorder. Empty slots hold [`Moment::NEVER`].
    deadlines: Vec<Moment>,
    /// No deadline is before this, so until then none need be read.
    earliest: Moment,
    /// By slot too, so that a write finds them with the listing. Only the embedded store sets keys,
    /// and this grows only as far as the slots that it sets.
    keys: Vec<Option<Keys>>,
    index: HashTable<Slot>,
    /// Hashes the endpoint without the game, so that a batch can be prefetched before its pings
    /// are decoded. An endpoint is in few games, so that causes few collisions.
    hasher: RandomState,
    /// Listings that the store has lost, and until when each is shown all the same.
    pub ghosts: FxHashMap<Slot, Moment>,
    /// The deadlines that pings have earned, and that the store has not yet confirmed.
    pub owed: FxHashMap<Slot, Moment>,
    /// Until then, a listing that is here can be taken to be in the store.
    pub current_until: Moment,
    /// How many passes over the slots are under way. They would miss a listing that moved.
    pub passes: u32,
}

impl Slots {
    pub(super) fn find(&self, game: &str, endpoint: Endpoint) -> Option<Slot> {
        let is_wanted = |&slot: &Slot| {
            let id = &self.listing(slot).id;
            id.endpoint == endpoint && id.game.as_str() == game
        };
        self.index.find(self.hash(endpoint), is_wanted).copied()
    }

    pub(super) fn hash(&self, endpoint: Endpoint) -> u64 {
        self.hasher.hash_one(endpoint)
    }

    /// The slot that [`Self::find`] would try first.
    pub(super) fn likely_slot(&self, hash: u64) -> Option<Slot> {
        self.index.iter_hash(hash).next().copied()
    }

    pub(super) fn find_id(&self, id: &ServerId) -> Option<Slot> {
        self.find(id.game.as_str(), id.endpoint)
    }

    pub(super) fn get(&self, slot: Slot) -> Option<&Listing> {
        self.listings.get(slot as usize)
    }

    pub(super) fn listing(&self, slot: Slot) -> &Listing {
        &self.listings[slot as usize]
    }

    /// The listing's id must stay as it is.
    pub(super) fn listing_mut(&mut self, slot: Slot) -> &mut Listing {
        &mut self.listings[slot as usize]
    }

    pub(super) fn deadline(&self, slot: Slot) -> Moment {
        self.deadlines[slot as usize]
    }

    pub(super) fn set_deadline(&mut self, slot: Slot, deadline: Moment) {
        self.deadlines[slot as usize] = deadline;
        self.earliest = self.earliest.min(deadline);
    }

    pub(super) fn keys(&self, slot: Slot) -> Option<Keys> {
        *self.keys.get(slot as usize)?
    }

    pub(super) fn set_keys(&mut self, slot: Slot, keys: Option<Keys>) {
        if keys.is_some() || (slot as usize) < self.keys.len() {
            self.keys.resize(self.keys.len().max(slot as usize + 1), None);
            self.keys[slot as usize] = keys;
        }
    }

    /// No listing with this id may be present.
    pub(super) fn insert(&mut self, listing: Listing, deadline: Moment) {
        let slot = self.listings.insert(listing) as Slot;
        self.deadlines.resize(self.deadlines.len().max(slot as usize + 1), Moment::NEVER);
        self.set_deadline(slot, deadline);
        let hash_slot =
            |&slot: &Slot| self.hasher.hash_one(self.listings[slot as usize].id.endpoint);
        self.index.insert_unique(hash_slot(&slot), slot, hash_slot);
    }

    pub(super) fn remove(&mut self, slot: Slot) -> Listing {
        let listing = self.listings.remove(slot as usize);
        self.set_deadline(slot, Moment::NEVER);
        self.set_keys(slot, None);
        self.owed.remove(&slot);
        if let Ok(entry) =
            self.index.find_entry(self.hash(listing.id.endpoint), |&other| other == slot)
        {
            entry.remove();
        }
        listing
    }

    /// Once three quarters are empty, gives back their memory. That moves listings to other slots.
    pub(super) fn shrink(&mut self) {
        const LEAST: usize = 64;
        if self.passes > 0 || self.deadlines.len() < LEAST.max(4 * self.listings.len()) {
            return;
        }
        let fresh = Self {
            hasher: self.hasher.clone(),
            current_until: self.current_until,
            ..Self::default()
        };
        let old = std::mem::replace(self, fresh);
        for (was, listing) in old.listings {
            let slot = self.end();
            self.insert(listing, old.deadlines[was]);
            self.set_keys(slot, old.keys.get(was).copied().flatten());
            self.ghosts.extend(old.ghosts.get(&(was as Slot)).map(|&until| (slot, until)));
            self.owed.extend(old.owed.get(&(was as Slot)).map(|&wanted| (slot, wanted)));
        }
    }

    /// Every slot is below this.
    pub(super) fn end(&self) -> Slot {
        self.deadlines.len() as Slot
    }

    /// Up to `limit` of the slots whose deadlines have come.
    pub(super) fn overdue(&mut self, now: Moment, limit: usize) -> Vec<Slot> {
        // Nearly every block has none, and a test without branches passes over those quickly.
        const BLOCK: usize = 64;
        let mut due = Vec::new();
        if now < self.earliest {
            return due;
        }
        self.earliest = Moment::NEVER;
        for (first, block) in (0..).step_by(BLOCK).zip(self.deadlines.chunks(BLOCK)) {
            let earliest = block.iter().copied().min().unwrap_or(Moment::NEVER);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::KeyHash;
    use crate::testing::listing;

    #[test]
    fn a_deadline_that_is_brought_forward_is_found() {
        let mut slots = Slots::default();
        (1..=200).for_each(|port| {
            slots.insert(listing("game", &format!("192.0.2.1:{port}")), Moment(50))
        });
        assert!(slots.overdue(Moment(10), 9).is_empty());
        [3, 150].into_iter().for_each(|slot| slots.set_deadline(slot, Moment(20)));
        assert_eq!(slots.overdue(Moment(20), 1), [3]);
        slots.set_deadline(3, Moment(60));
        assert_eq!(slots.overdue(Moment(20), 1), [150]);
    }

    #[test]
    fn shrinking_waits_for_a_pass_and_keeps_all_that_is_known_of_a_listing() {
        let server = |port: u32| listing("game", &format!("192.0.2.1:{port}"));
        let mut slots = Slots::default();
        (0..1000).for_each(|n| slots.insert(server(n + 1), Moment(n.into())));
        slots.ghosts.insert(998, Moment(1));
        slots.owed.insert(999, Moment(2));
        let keys = Some(Keys::new(KeyHash::of(b"a key")));
        slots.set_keys(998, keys);
        (0..998).for_each(|slot| drop(slots.remove(slot)));
        for (passes, end) in [(1, 1000), (0, 2)] {
            slots.passes = passes;
            slots.shrink();
            assert_eq!(slots.end(), end);
        }
        let [ghost, owing] = [999, 1000].map(|port| slots.find_id(&server(port).id).unwrap());
        assert_eq!((slots.ghosts[&ghost], slots.deadline(ghost)), (Moment(1), Moment(998)));
        assert_eq!((slots.owed[&owing], slots.deadline(owing)), (Moment(2), Moment(999)));
        assert_eq!([ghost, owing].map(|slot| slots.keys(slot)), [keys, None]);
    }

    #[test]
    fn a_listing_does_not_inherit_the_keys_of_its_slot() {
        let mut slots = Slots::default();
        slots.insert(listing("game", "192.0.2.1:1"), Moment(1));
        slots.set_keys(0, Some(Keys::new(KeyHash::of(b"a key"))));
        slots.remove(0);
        let newcomer = listing("game", "192.0.2.2:1");
        slots.insert(newcomer.clone(), Moment(1));
        assert_eq!((slots.find_id(&newcomer.id), slots.keys(0)), (Some(0), None));
    }
}
