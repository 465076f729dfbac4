//! Holds every listing with its deadline and key hashes. With the embedded store these are the authoritative
//! records. With Redis they are a copy.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use arrayvec::ArrayVec;
use parking_lot::{Mutex, MutexGuard};

use super::clock::StoreClock;
use super::departures::Departures;
use super::slots::{RecordSlot, ShardRecords};
use crate::model::{
    Endpoint, KeyHashes, Listing, ListingId, MonotonicTime, PerShard, ServerDetails, Shard,
};

/// An iteration over a shard briefly releases the shard's lock after this many slots, so that pings can run.
const RUN: RecordSlot = 512;

/// Receives every change that could affect a server list. The changes of any one server arrive in order.
pub(crate) trait ChangeObserver: Send + Sync {
    /// Handles one change. It may block, because no lock that pings need is held during the call.
    fn changed(&self, change: &ListingChange);
}

pub(crate) struct ListingChange {
    pub id: ListingId,
    /// The details before the change, or `None` if the listing is new.
    pub old: Option<Arc<ServerDetails>>,
    /// The listing after the change, or `None` if it was removed.
    pub listing: Option<Listing>,
}

impl ListingChange {
    pub(crate) fn new(old: Option<&Listing>, new: Listing) -> Self {
        Self { id: new.id.clone(), old: old.map(|old| old.details.clone()), listing: Some(new) }
    }

    pub(crate) fn removal(old: Listing) -> Self {
        Self { id: old.id, old: Some(old.details), listing: None }
    }

    /// Returns the change to report to the observer, if any. A listing whose protocol this release does not
    /// know is treated as absent, so it never appears in a list.
    pub(super) fn between(old: Option<&Listing>, new: Option<&Listing>) -> Option<Self> {
        match [old, new].map(|it| it.filter(|listing| listing.protocol.known().is_some())) {
            [old, Some(new)] => Some(Self::new(old, new.clone())),
            [old, None] => old.cloned().map(Self::removal),
        }
    }

    /// Returns the listing's details before and after the change. Default (empty) details stand for a listing
    /// that did not exist.
    pub(crate) fn details(&self) -> [&ServerDetails; 2] {
        static BLANK: LazyLock<ServerDetails> = LazyLock::new(ServerDetails::default);
        let new = self.listing.as_ref().map(|listing| &listing.details);
        [self.old.as_ref(), new].map(|details| details.map_or(&*BLANK, Arc::as_ref))
    }
}

/// A listing as it is stored, with its deadline and the hashes of its keys.
#[derive(Clone)]
pub(crate) struct Record {
    pub listing: Listing,
    /// The last deadline that the store confirmed. The real one may be later, because another front end may
    /// have renewed the listing since.
    pub deadline: MonotonicTime,
    pub keys: Option<KeyHashes>,
}

impl Record {
    pub(super) fn at(slots: &ShardRecords, slot: RecordSlot) -> Self {
        Self {
            listing: slots.listing(slot).clone(),
            deadline: slots.deadline(slot),
            keys: slots.keys(slot),
        }
    }
}

/// The result of trying to renew a listing for a ping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RenewalResult {
    Listed,
    /// This front end is out of sync with the store, which may already have expired the listing. The renewal
    /// is queued for the store, but the server must not be told that it is listed.
    Unconfirmed,
    /// The mirror has no such listing, or the sender does not own it.
    Unknown,
}

/// The records of all shards. Each shard has its own lock, and list queries take none of these locks.
pub(crate) struct Records {
    pub(super) shards: PerShard<Mutex<ShardRecords>>,
    /// The lock that a shard's editor holds. It contains the change that has not yet been reported to the
    /// observer.
    pub(super) edits: PerShard<Mutex<Option<ListingChange>>>,
    pub(super) observer: Arc<dyn ChangeObserver>,
    /// Whether the records are a copy of a remote store, which must confirm each renewal.
    pub(super) is_replica: AtomicBool,
    /// The number of listings that have a publisher.
    published: AtomicUsize,
    pub departures: Departures,
    /// The clock that dates the departures.
    pub(super) clock: Arc<StoreClock>,
}

impl Records {
    pub(super) fn new(observer: Arc<dyn ChangeObserver>, clock: Arc<StoreClock>) -> Self {
        Self {
            shards: PerShard::default(),
            edits: PerShard::default(),
            observer,
            is_replica: false.into(),
            published: 0.into(),
            departures: Departures::default(),
            clock,
        }
    }

    pub(crate) fn get(&self, id: &ListingId) -> Option<Record> {
        let slots = self.slots(id.endpoint).lock();
        slots.find_id(id).map(|slot| Record::at(&slots, slot))
    }

    /// Returns a copy of the shard's listings, so that the caller can work on them without blocking pings.
    pub(crate) fn listings(&self, shard: Shard) -> Vec<Listing> {
        self.select(shard, |_| true)
    }

    /// Returns copies of the shard's listings for which `is_wanted` is true. The predicate runs under the
    /// lock that pings need, so it must be fast.
    pub(crate) fn select(
        &self,
        shard: Shard,
        is_wanted: impl Fn(&Listing) -> bool,
    ) -> Vec<Listing> {
        let mut listings = Vec::new();
        self.for_each_slot(shard, |slots, slot| {
            listings
                .extend(Some(slots.listing(slot)).filter(|listing| is_wanted(listing)).cloned());
        });
        listings
    }

    /// Iterates over all listings. Only one shard's listings are copied at a time.
    pub(crate) fn all_listings(&self) -> impl Iterator<Item = Listing> {
        Shard::all().flat_map(|shard| self.listings(shard))
    }

    pub(crate) fn entries(&self, shard: Shard) -> Vec<Record> {
        let mut entries = Vec::new();
        self.for_each_slot(shard, |slots, slot| entries.push(Record::at(slots, slot)));
        entries
    }

    pub(super) fn count(&self, shard: Shard) -> usize {
        self.shards[shard].lock().len()
    }

    /// Whether any listing has a publisher.
    pub(crate) fn has_publisher_listings(&self) -> bool {
        self.published.load(Relaxed) > 0
    }

    /// Updates the count of listings that have a publisher when `old` is replaced by `new`.
    pub(super) fn count_publisher_listings(&self, old: Option<&Listing>, new: Option<&Listing>) {
        let [old, new] =
            [old, new].map(|it| usize::from(it.and_then(Listing::publisher).is_some()));
        if old != new {
            self.published.fetch_add(new.wrapping_sub(old), Relaxed);
        }
    }

    /// Loads into the CPU cache the data that pings from these endpoints are about to read.
    ///
    /// One look-up has three cache misses in a row, each depending on the one before. This function does each
    /// step for the entire batch before the next step, so that the misses of different look-ups overlap.
    /// Taking a lock between look-ups would prevent the overlap, so all the locks are taken first.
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

    /// Handles a ping: renews the listing if it exists and `owns` returns true for it. If the records are a
    /// copy of Redis, the renewal is queued as pending and the deadline does not change yet.
    pub(crate) fn renew(
        &self,
        game: &str,
        endpoint: Endpoint,
        now: MonotonicTime,
        owns: impl FnOnce(&Listing) -> bool,
    ) -> RenewalResult {
        let mut slots = self.slots(endpoint).lock();
        let Some(slot) = slots.find(game, endpoint) else { return RenewalResult::Unknown };
        let listing = slots.listing(slot);
        if !owns(listing) {
            return RenewalResult::Unknown;
        }
        let deadline = now + listing.ttl();
        if !self.is_replica.load(Relaxed) {
            slots.set_deadline(slot, deadline);
            return RenewalResult::Listed;
        }
        slots.pending_renewals.insert(slot, deadline);
        if now < slots.trusted_until.max(slots.deadline(slot)) {
            RenewalResult::Listed
        } else {
            RenewalResult::Unconfirmed
        }
    }

    /// Records that the store keeps the listing until at least `deadline`. A later deadline is left
    /// unchanged.
    pub(crate) fn extend(&self, id: &ListingId, deadline: MonotonicTime) {
        let mut slots = self.slots(id.endpoint).lock();
        if let Some(slot) = slots.find_id(id) {
            let later = slots.deadline(slot).max(deadline);
            slots.set_deadline(slot, later);
        }
    }

    /// Sets the deadline of every listing in the shard to `now` plus the listing's TTL.
    pub(crate) fn renew_all(&self, shard: Shard, now: MonotonicTime) {
        self.for_each_slot(shard, |slots, slot| {
            slots.set_deadline(slot, now + slots.listing(slot).ttl())
        });
    }

    /// Simulates the passing of `elapsed` by moving every deadline earlier by that much.
    #[cfg(test)]
    pub(crate) fn age(&self, elapsed: std::time::Duration) {
        for shard in Shard::all() {
            self.for_each_slot(shard, |slots, slot| {
                slots.set_deadline(slot, slots.deadline(slot).earlier_by(elapsed));
            });
        }
    }

    pub(crate) fn overdue(&self, shard: Shard, now: MonotonicTime, limit: usize) -> Vec<ListingId> {
        let mut slots = self.shards[shard].lock();
        let due = slots.overdue(now, limit);
        due.into_iter().map(|slot| slots.listing(slot).id.clone()).collect()
    }

    /// Calls `visit` for each listing in the shard, and briefly releases the lock every [`RUN`] slots so that
    /// pings can run. A listing that is added or removed meanwhile may or may not be visited.
    pub(super) fn for_each_slot(
        &self,
        shard: Shard,
        mut visit: impl FnMut(&mut ShardRecords, RecordSlot),
    ) {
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

    fn slots(&self, endpoint: Endpoint) -> &Mutex<ShardRecords> {
        &self.shards[Shard::of(endpoint.ip)]
    }
}
