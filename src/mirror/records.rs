//! Every listing and its deadline. For the embedded store this is the record itself; for Redis
//! it is a copy.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use arrayvec::ArrayVec;
use parking_lot::{Mutex, MutexGuard};

use super::slots::{Slot, Slots};
use crate::model::{
    Endpoint, Joining, Keys, Listing, Moment, Network, PerShard, ServerId, Shard, StableId,
};

/// A pass over a shard lets pings in after this many slots.
const RUN: Slot = 512;

/// Hears of every change that a list could show, in order for any one server.
pub(crate) trait Observer: Send + Sync {
    /// It may wait: no lock that a ping needs is held meanwhile.
    fn changed(&self, changes: &[Change]);
}

pub(crate) struct Change {
    pub id: ServerId,
    /// The stable id that the listing had before.
    pub was: Option<StableId>,
    pub old_joining: Option<Arc<Joining>>,
    /// `None` if it has gone.
    pub listing: Option<Listing>,
}

impl Change {
    pub(crate) fn new(old: Option<&Listing>, new: Listing) -> Self {
        let old_joining = old.and_then(|old| old.details.extras().joining.clone());
        let was = old.and_then(Listing::stable_id);
        Self { id: new.id.clone(), was, old_joining, listing: Some(new) }
    }

    pub(crate) fn removal(old: Listing) -> Self {
        let old_joining = old.details.extras().joining.clone();
        Self { was: old.stable_id(), old_joining, id: old.id, listing: None }
    }
}

pub(crate) struct Entry {
    pub listing: Listing,
    /// The last one that the store confirmed. Another front end may have renewed the listing since.
    pub deadline: Moment,
    /// The store has lost the listing through no fault of the server. It is still shown for a
    /// while, and the server is told to register again. Its pings still go to the store, which may
    /// have the record after all and be too busy for a registration.
    pub is_ghost: bool,
    /// Redis keeps its own, so a copy has none.
    pub keys: Option<Keys>,
}

impl Entry {
    pub(super) fn at(slots: &Slots, slot: Slot) -> Self {
        Self {
            listing: slots.listing(slot).clone(),
            deadline: slots.deadline(slot),
            is_ghost: slots.ghosts.contains_key(&slot),
            keys: slots.keys(slot),
        }
    }
}

/// What a ping found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Renewal {
    Listed,
    /// The store is out of touch, and may have expired the listing. It will hear of the ping, but
    /// the server must not be told that it is listed.
    InDoubt,
    /// The sender has no listing here.
    Unknown,
}

/// Each shard has a lock of its own, and no list query takes any of them.
pub(crate) struct Records {
    pub(super) shards: PerShard<Mutex<Slots>>,
    /// Held by a shard's editor, for the changes that the observer has yet to hear of.
    pub(super) edits: PerShard<Mutex<Vec<Change>>>,
    pub(super) observer: Arc<dyn Observer>,
    pub(super) is_copy: AtomicBool,
    ghosts: AtomicUsize,
    pub(super) returned_ghosts: AtomicUsize,
    large_bytes: AtomicUsize,
    published: AtomicUsize,
}

impl Records {
    pub(super) fn new(observer: Arc<dyn Observer>) -> Self {
        Self {
            shards: PerShard::default(),
            edits: PerShard::default(),
            observer,
            is_copy: false.into(),
            ghosts: 0.into(),
            returned_ghosts: 0.into(),
            large_bytes: 0.into(),
            published: 0.into(),
        }
    }

    pub(crate) fn get(&self, id: &ServerId) -> Option<Entry> {
        let slots = self.slots(id.endpoint).lock();
        slots.find_id(id).map(|slot| Entry::at(&slots, slot))
    }

    /// A copy, so that the caller's work on it holds up no ping.
    pub(crate) fn listings(&self, shard: Shard) -> Vec<Listing> {
        self.select(shard, |_| true)
    }

    /// Pings wait for `is_wanted`, so it must be quick.
    pub(crate) fn select(
        &self,
        shard: Shard,
        is_wanted: impl Fn(&Listing) -> bool,
    ) -> Vec<Listing> {
        let mut listings = Vec::new();
        self.in_runs(shard, |slots, slot| {
            listings
                .extend(Some(slots.listing(slot)).filter(|listing| is_wanted(listing)).cloned());
        });
        listings
    }

    /// Copies one shard at a time.
    pub(crate) fn all_listings(&self) -> impl Iterator<Item = Listing> {
        Shard::all().flat_map(|shard| self.listings(shard))
    }

    /// Reads only the shards that can hold any.
    pub(crate) fn listings_in(&self, network: Network) -> Vec<Listing> {
        let is_inside = |listing: &Listing| network.contains(listing.id.endpoint.ip);
        Shard::all_of(network).flat_map(|shard| self.select(shard, is_inside)).collect()
    }

    pub(crate) fn entries(&self, shard: Shard) -> Vec<Entry> {
        let mut entries = Vec::new();
        self.in_runs(shard, |slots, slot| entries.push(Entry::at(slots, slot)));
        entries
    }

    pub(crate) fn ghosts(&self) -> usize {
        self.ghosts.load(Relaxed)
    }

    /// How many ghosts have ever been found in the store again.
    pub(crate) fn returned_ghosts(&self) -> usize {
        self.returned_ghosts.load(Relaxed)
    }

    /// Of the large fields of all listings.
    pub(crate) fn large_bytes(&self) -> usize {
        self.large_bytes.load(Relaxed)
    }

    /// Whether any listing has a publisher.
    pub(crate) fn has_published(&self) -> bool {
        self.published.load(Relaxed) > 0
    }

    /// Keeps the totals, as `old` gives way to `new`.
    pub(super) fn tally(&self, old: Option<&Listing>, new: Option<&Listing>) {
        let keep = |total: &AtomicUsize, share: fn(&Listing) -> usize| {
            let [old, new] = [old, new].map(|listing| listing.map_or(0, share));
            if old != new {
                total.fetch_add(new.wrapping_sub(old), Relaxed);
            }
        };
        keep(&self.large_bytes, |listing| listing.details.extras().large_bytes());
        keep(&self.published, |listing| listing.publisher().is_some().into());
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
        now: Moment,
        owns: impl FnOnce(&Listing) -> bool,
    ) -> Renewal {
        let mut slots = self.slots(endpoint).lock();
        let Some(slot) = slots.find(game, endpoint) else { return Renewal::Unknown };
        let listing = slots.listing(slot);
        if !owns(listing) {
            return Renewal::Unknown;
        }
        let deadline = now + listing.ttl();
        if !self.is_copy.load(Relaxed) {
            slots.set_deadline(slot, deadline);
            return Renewal::Listed;
        }
        slots.owed.insert(slot, deadline);
        if slots.ghosts.contains_key(&slot) {
            Renewal::Unknown
        } else if now < slots.current_until.max(slots.deadline(slot)) {
            Renewal::Listed
        } else {
            Renewal::InDoubt
        }
    }

    /// Notes that the store holds the listing until `deadline` at least.
    pub(crate) fn extend(&self, id: &ServerId, deadline: Moment) {
        let mut slots = self.slots(id.endpoint).lock();
        if let Some(slot) = slots.find_id(id) {
            let later = slots.deadline(slot).max(deadline);
            slots.set_deadline(slot, later);
        }
    }

    pub(crate) fn set_keys(&self, id: &ServerId, keys: Option<Keys>) {
        let mut slots = self.slots(id.endpoint).lock();
        if let Some(slot) = slots.find_id(id) {
            slots.set_keys(slot, keys);
        }
    }

    /// Moves time on, by bringing every deadline nearer.
    #[cfg(test)]
    pub(crate) fn age(&self, elapsed: std::time::Duration) {
        for shard in Shard::all() {
            self.in_runs(shard, |slots, slot| {
                slots.set_deadline(slot, slots.deadline(slot).earlier_by(elapsed));
            });
        }
    }

    pub(crate) fn overdue(&self, shard: Shard, now: Moment, limit: usize) -> Vec<ServerId> {
        let mut slots = self.shards[shard].lock();
        let due = slots.overdue(now, limit);
        due.into_iter().map(|slot| slots.listing(slot).id.clone()).collect()
    }

    /// Visits every listing that is in the shard throughout, and lets pings in between runs.
    pub(super) fn in_runs(&self, shard: Shard, mut visit: impl FnMut(&mut Slots, Slot)) {
        let mut slots = self.shards[shard].lock();
        slots.passes += 1;
        for slot in 0..slots.end() {
            if slots.get(slot).is_some() {
                visit(&mut slots, slot);
            }
            if (slot + 1).is_multiple_of(RUN) {
                MutexGuard::bump(&mut slots);
            }
        }
        slots.passes -= 1;
    }

    pub(super) fn make_ghost(&self, slots: &mut Slots, slot: Slot, until: Moment) {
        slots.ghosts.insert(slot, until);
        slots.set_deadline(slot, Moment::NEVER);
        self.ghosts.fetch_add(1, Relaxed);
    }

    /// Returns whether it was a ghost.
    pub(super) fn forget_ghost(&self, slots: &mut Slots, slot: Slot) -> bool {
        let was_ghost = slots.ghosts.remove(&slot).is_some();
        if was_ghost {
            self.ghosts.fetch_sub(1, Relaxed);
            if slots.ghosts.is_empty() {
                slots.ghosts.shrink_to_fit();
            }
        }
        was_ghost
    }

    fn slots(&self, endpoint: Endpoint) -> &Mutex<Slots> {
        &self.shards[Shard::of(endpoint.ip)]
    }
}
