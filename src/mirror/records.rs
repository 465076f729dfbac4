//! Every listing and its deadline. For the embedded store this is the record itself; for Redis
//! it is a copy.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use arrayvec::ArrayVec;
use parking_lot::Mutex;

use super::slots::{Slot, Slots};
use crate::model::{Endpoint, Listing, PerShard, ServerId, Shard, Timestamp};

/// Hears of every change that a list could show, in order for any one server.
pub(crate) trait Observer: Send + Sync {
    /// `listing` is `None` if the server has gone.
    fn changed(&self, id: &ServerId, listing: Option<&Listing>);
}

pub(crate) struct Entry {
    pub listing: Listing,
    /// The last one known. Another front end may have renewed the listing since.
    pub deadline: Timestamp,
    /// The store has lost the listing through no fault of the server. It is still shown for a
    /// while, but a ping does not renew it: the server is told to register again.
    pub is_ghost: bool,
}

/// Each shard has a lock of its own, and no list query takes any of them.
pub(crate) struct Records {
    shards: PerShard<Mutex<Slots>>,
    observer: Arc<dyn Observer>,
    ghosts: AtomicUsize,
    records_renewals: AtomicBool,
}

impl Records {
    pub(super) fn new(observer: Arc<dyn Observer>) -> Self {
        Self {
            shards: PerShard::default(),
            observer,
            ghosts: 0.into(),
            records_renewals: false.into(),
        }
    }

    pub(crate) fn get(&self, id: &ServerId) -> Option<Entry> {
        let slots = self.slots(id.endpoint).lock();
        slots.find_id(id).map(|slot| entry(&slots, slot))
    }

    /// A copy, so that the caller's work on it holds up no ping.
    pub(crate) fn listings(&self, shard: Shard) -> Vec<Listing> {
        let slots = self.shards[shard].lock();
        slots.occupied().map(|slot| slots.listing(slot).clone()).collect()
    }

    /// Copies one shard at a time.
    pub(crate) fn all_listings(&self) -> impl Iterator<Item = Listing> {
        Shard::all().flat_map(|shard| self.listings(shard))
    }

    pub(crate) fn entries(&self, shard: Shard) -> Vec<Entry> {
        let slots = self.shards[shard].lock();
        slots.occupied().map(|slot| entry(&slots, slot)).collect()
    }

    pub(crate) fn ghosts(&self) -> usize {
        self.ghosts.load(Relaxed)
    }

    /// Brings into the processor's cache what pings for these endpoints are about to read.
    ///
    /// One look-up waits for memory three times in a row. Done a step at a time over a whole batch,
    /// the waits overlap. Taking a lock between them would stop that, so all are taken first.
    pub(crate) fn prefetch(&self, endpoints: impl Iterator<Item = Endpoint>) {
        const BATCH: usize = 64;
        let mut shards = [const { None }; Shard::COUNT];
        let mut look_ups = ArrayVec::<_, BATCH>::new();
        for endpoint in endpoints.take(BATCH) {
            let shard = Shard::of(endpoint.ip);
            let slots = &mut shards[shard.index()];
            *slots = slots.take().or_else(|| self.shards[shard].try_lock());
            look_ups.extend(slots.as_ref().map(|slots| (shard.index(), slots.hash(endpoint))));
        }
        let found: ArrayVec<_, BATCH> = look_ups
            .into_iter()
            .filter_map(|(shard, hash)| {
                shards[shard].as_deref().and_then(|slots| Some((slots, slots.likely_slot(hash)?)))
            })
            .collect();
        for &(slots, slot) in &found {
            let listing = slots.listing(slot);
            black_box((
                listing.id.endpoint.port,
                listing.ttl_ms,
                listing.registration,
                slots.deadline(slot),
            ));
        }
    }

    /// The ping path: renews the listing if it is known and the caller `owns` it.
    pub(crate) fn renew(
        &self,
        game: &str,
        endpoint: Endpoint,
        now: Timestamp,
        owns: impl FnOnce(&Listing) -> bool,
    ) -> bool {
        let mut slots = self.slots(endpoint).lock();
        let Some(slot) = slots.find(game, endpoint) else { return false };
        let listing = slots.listing(slot);
        if !owns(listing) || slots.ghosts.contains_key(&slot) {
            return false;
        }
        let deadline = now + listing.ttl();
        slots.set_deadline(slot, deadline);
        if self.records_renewals.load(Relaxed) {
            slots.renewed.push(slot);
        }
        true
    }

    /// From now on, the store must call [`Self::take_renewed`] for every shard, often.
    pub(crate) fn record_renewals(&self) {
        self.records_renewals.store(true, Relaxed);
    }

    /// The listings pinged since the last call, and their deadlines.
    pub(crate) fn take_renewed(&self, shard: Shard) -> Vec<(ServerId, Timestamp)> {
        let mut slots = self.shards[shard].lock();
        let renewed = std::mem::take(&mut slots.renewed);
        let live = renewed.into_iter().filter(|slot| !slots.ghosts.contains_key(slot));
        live.filter_map(|slot| Some((slots.get(slot)?.id.clone(), slots.deadline(slot)))).collect()
    }

    /// Adds or replaces a listing. Without a `deadline`, a registration that is already here keeps
    /// the one it has. Any other counts as overdue, so that the store is soon asked for its deadline.
    pub(crate) fn upsert(&self, listing: Listing, deadline: Option<Timestamp>) {
        let mut slots = self.slots(listing.id.endpoint).lock();
        let Some(slot) = slots.find_id(&listing.id) else {
            self.observer.changed(&listing.id, Some(&listing));
            return slots.insert(listing, deadline.unwrap_or_default());
        };
        let was_ghost = self.forget_ghost(&mut slots, slot);
        let known = slots.listing(slot);
        let kept = (known.registration == listing.registration && !was_ghost)
            .then(|| slots.deadline(slot));
        if known.protocol != listing.protocol || known.details != listing.details {
            self.observer.changed(&listing.id, Some(&listing));
            slots.listing_mut(slot).details = listing.details;
        }
        // The old allocations of the game's name and of unchanged details are kept. The observer
        // holds them too, so taking the new ones would keep each in memory twice.
        let known = slots.listing_mut(slot);
        *known = Listing { id: known.id.clone(), details: known.details.clone(), ..listing };
        slots.set_deadline(slot, deadline.or(kept).unwrap_or_default());
    }

    pub(crate) fn extend(&self, id: &ServerId, deadline: Timestamp) {
        let mut slots = self.slots(id.endpoint).lock();
        if let Some(slot) = slots.find_id(id) {
            let later = slots.deadline(slot).max(deadline);
            slots.set_deadline(slot, later);
        }
    }

    #[cfg(test)]
    pub(crate) fn forget_deadline(&self, id: &ServerId) {
        let mut slots = self.slots(id.endpoint).lock();
        if let Some(slot) = slots.find_id(id) {
            slots.set_deadline(slot, Timestamp::default());
        }
    }

    pub(crate) fn overdue(&self, shard: Shard, now: Timestamp, limit: usize) -> Vec<ServerId> {
        let slots = self.shards[shard].lock();
        slots.overdue(now).take(limit).map(|slot| slots.listing(slot).id.clone()).collect()
    }

    /// Removes the listing if `condition` holds, and says whether it did.
    pub(crate) fn remove_if(&self, id: &ServerId, condition: impl FnOnce(&Entry) -> bool) -> bool {
        let mut slots = self.slots(id.endpoint).lock();
        let slot = slots.find_id(id).filter(|&slot| condition(&entry(&slots, slot)));
        slot.map(|slot| self.remove_slot(&mut slots, slot)).is_some()
    }

    /// Notes that the store has no such listing. If `shown_until` gives a time, it stays as a ghost.
    pub(crate) fn retire(
        &self,
        id: &ServerId,
        shown_until: impl FnOnce(&Listing) -> Option<Timestamp>,
    ) {
        let mut slots = self.slots(id.endpoint).lock();
        let Some(slot) = slots.find_id(id).filter(|slot| !slots.ghosts.contains_key(slot)) else {
            return;
        };
        match shown_until(slots.listing(slot)) {
            Some(until) => {
                slots.ghosts.insert(slot, until);
                slots.set_deadline(slot, Timestamp::NEVER);
                self.ghosts.fetch_add(1, Relaxed);
            }
            None => self.remove_slot(&mut slots, slot),
        }
    }

    /// Removes the ghosts whose time is up.
    pub(crate) fn dismiss_ghosts(&self, shard: Shard, now: Timestamp) {
        let mut slots = self.shards[shard].lock();
        let due: Vec<_> = slots
            .ghosts
            .iter()
            .filter(|&(_, &until)| until <= now)
            .map(|(&slot, _)| slot)
            .collect();
        for slot in due {
            self.remove_slot(&mut slots, slot);
        }
        if slots.ghosts.is_empty() {
            slots.ghosts.shrink_to_fit();
        }
    }

    fn remove_slot(&self, slots: &mut Slots, slot: Slot) {
        self.observer.changed(&slots.remove(slot).id, None);
        self.forget_ghost(slots, slot);
    }

    fn forget_ghost(&self, slots: &mut Slots, slot: Slot) -> bool {
        slots.ghosts.remove(&slot).map(|_| self.ghosts.fetch_sub(1, Relaxed)).is_some()
    }

    fn slots(&self, endpoint: Endpoint) -> &Mutex<Slots> {
        &self.shards[Shard::of(endpoint.ip)]
    }
}

fn entry(slots: &Slots, slot: Slot) -> Entry {
    Entry {
        listing: slots.listing(slot).clone(),
        deadline: slots.deadline(slot),
        is_ghost: slots.ghosts.contains_key(&slot),
    }
}
