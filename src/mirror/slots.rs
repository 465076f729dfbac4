//! One shard's listings in memory, laid out so that a ping is one hashed look-up.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::model::{Endpoint, Listing, Moment, ServerId};

/// No sender chooses its slot, so the maps by slot need no costly hash.
pub(super) type Slot = u32;

#[derive(Default)]
pub(super) struct Slots {
    listings: Slab<Listing>,
    /// By slot, and apart from the listings, so that finding the overdue reads 8 bytes a server
    /// and a ping has no queue to reorder. Empty slots hold [`Moment::NEVER`].
    deadlines: Vec<Moment>,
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
        self.owed.remove(&slot);
        if let Ok(entry) =
            self.index.find_entry(self.hash(listing.id.endpoint), |&other| other == slot)
        {
            entry.remove();
        }
        listing
    }

    /// Every slot is below this.
    pub(super) fn end(&self) -> Slot {
        self.deadlines.len() as Slot
    }

    pub(super) fn overdue(&self, now: Moment) -> impl Iterator<Item = Slot> {
        // Nearly every block has none, and a test without branches passes over those quickly.
        const BLOCK: usize = 64;
        let blocks = (0..).step_by(BLOCK).zip(self.deadlines.chunks(BLOCK));
        let due =
            blocks.filter(move |(_, block)| block.iter().min().is_some_and(|&first| first <= now));
        let deadlines = due.flat_map(|(first, block)| (first..).zip(block));
        deadlines.filter(move |&(_, &deadline)| deadline <= now).map(|(slot, _)| slot)
    }
}
