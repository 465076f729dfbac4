//! Every listing and its deadline. For the embedded store this is the record itself; for Redis
//! it is a copy.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use arrayvec::ArrayVec;
use parking_lot::Mutex;

use super::shard::{PerShard, Shard};
use super::table::{Slot, Table};
use crate::model::{Endpoint, Listing, ServerId, Timestamp};

/// Hears of every change that a list could show, in order for any one server.
pub(crate) trait Observer: Send + Sync {
    /// `listing` is `None` if the server has gone.
    fn changed(&self, id: &ServerId, listing: Option<&Listing>);
}

pub(crate) struct Entry {
    pub listing: Listing,
    /// The last one known. Another front end may have renewed the listing since.
    pub deadline: Timestamp,
    /// The store has lost it. It is still listed, but a ping does not renew it.
    pub is_ghost: bool,
}

/// Each shard has a lock of its own, and no list query takes any of them.
pub(crate) struct Roster {
    tables: PerShard<Mutex<Table>>,
    observer: Arc<dyn Observer>,
    ghosts: AtomicUsize,
    records_renewals: AtomicBool,
}

impl Roster {
    pub(super) fn new(observer: Arc<dyn Observer>) -> Self {
        Self {
            tables: PerShard::default(),
            observer,
            ghosts: 0.into(),
            records_renewals: false.into(),
        }
    }

    pub(crate) fn get(&self, id: &ServerId) -> Option<Entry> {
        let table = self.table(id.endpoint).lock();
        table.find_id(id).map(|slot| entry(&table, slot))
    }

    /// A copy, so that the caller's work on it holds up no ping.
    pub(crate) fn listings(&self, shard: Shard) -> Vec<Listing> {
        let table = self.tables[shard].lock();
        table.slots().map(|slot| table.listing(slot).clone()).collect()
    }

    pub(super) fn entries(&self, shard: Shard) -> Vec<Entry> {
        let table = self.tables[shard].lock();
        table.slots().map(|slot| entry(&table, slot)).collect()
    }

    pub(crate) fn ghosts(&self) -> usize {
        self.ghosts.load(Relaxed)
    }

    /// Brings into the processor's cache what pings for these endpoints are about to read.
    ///
    /// One look-up waits for memory three times in a row. Done a step at a time over a whole batch,
    /// the waits overlap. Taking a lock between them would stop that, so all are taken first.
    pub(crate) fn warm(&self, endpoints: impl Iterator<Item = Endpoint>) {
        const BATCH: usize = 64;
        let mut tables = [const { None }; Shard::COUNT];
        let mut look_ups = ArrayVec::<_, BATCH>::new();
        for endpoint in endpoints.take(BATCH) {
            let shard = Shard::of(endpoint.ip);
            let table = &mut tables[usize::from(shard.number())];
            *table = table.take().or_else(|| self.tables[shard].try_lock());
            look_ups.extend(
                table.as_ref().map(|table| (usize::from(shard.number()), table.hash(endpoint))),
            );
        }
        let slots: ArrayVec<_, BATCH> = look_ups
            .into_iter()
            .filter_map(|(shard, hash)| {
                tables[shard].as_deref().and_then(|table| Some((table, table.likely_slot(hash)?)))
            })
            .collect();
        for &(table, slot) in &slots {
            let listing = table.listing(slot);
            black_box((
                listing.id.endpoint.port,
                listing.ttl_ms,
                listing.registration,
                table.deadline(slot),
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
        let mut table = self.table(endpoint).lock();
        let Some(slot) = table.find(game, endpoint) else { return false };
        let listing = table.listing(slot);
        if !owns(listing) || table.ghosts.contains_key(&slot) {
            return false;
        }
        let deadline = now + listing.ttl();
        table.set_deadline(slot, deadline);
        if self.records_renewals.load(Relaxed) {
            table.renewed.push(slot);
        }
        true
    }

    /// From now on, the store must call [`Self::take_renewed`] for every shard, often.
    pub(super) fn record_renewals(&self) {
        self.records_renewals.store(true, Relaxed);
    }

    /// The listings pinged since the last call, and their deadlines.
    pub(super) fn take_renewed(&self, shard: Shard) -> Vec<(ServerId, Timestamp)> {
        let mut table = self.tables[shard].lock();
        let renewed = std::mem::take(&mut table.renewed);
        let live = renewed.into_iter().filter(|slot| !table.ghosts.contains_key(slot));
        live.filter_map(|slot| Some((table.get(slot)?.id.clone(), table.deadline(slot)))).collect()
    }

    /// Without a `deadline`, a known registration keeps its own, and any other is overdue.
    pub(super) fn upsert(&self, listing: Listing, deadline: Option<Timestamp>) {
        let mut table = self.table(listing.id.endpoint).lock();
        let Some(slot) = table.find_id(&listing.id) else {
            self.observer.changed(&listing.id, Some(&listing));
            return table.insert(listing, deadline.unwrap_or_default());
        };
        let was_ghost = self.forget_ghost(&mut table, slot);
        let known = table.listing(slot);
        let kept = (known.registration == listing.registration && !was_ghost)
            .then(|| table.deadline(slot));
        if known.protocol != listing.protocol || known.details != listing.details {
            self.observer.changed(&listing.id, Some(&listing));
            table.listing_mut(slot).details = listing.details;
        }
        // The name and unchanged details stay, because the observer shares their allocations.
        let known = table.listing_mut(slot);
        *known = Listing { id: known.id.clone(), details: known.details.clone(), ..listing };
        table.set_deadline(slot, deadline.or(kept).unwrap_or_default());
    }

    pub(super) fn extend(&self, id: &ServerId, deadline: Timestamp) {
        let mut table = self.table(id.endpoint).lock();
        if let Some(slot) = table.find_id(id) {
            let later = table.deadline(slot).max(deadline);
            table.set_deadline(slot, later);
        }
    }

    #[cfg(test)]
    pub(super) fn forget_deadline(&self, id: &ServerId) {
        let mut table = self.table(id.endpoint).lock();
        if let Some(slot) = table.find_id(id) {
            table.set_deadline(slot, Timestamp::default());
        }
    }

    pub(super) fn overdue(&self, shard: Shard, now: Timestamp, limit: usize) -> Vec<ServerId> {
        let table = self.tables[shard].lock();
        table.overdue(now).take(limit).map(|slot| table.listing(slot).id.clone()).collect()
    }

    /// Removes the listing if `condition` holds, and says whether it did.
    pub(super) fn remove_if(&self, id: &ServerId, condition: impl FnOnce(&Entry) -> bool) -> bool {
        let mut table = self.table(id.endpoint).lock();
        let slot = table.find_id(id).filter(|&slot| condition(&entry(&table, slot)));
        slot.map(|slot| self.remove_slot(&mut table, slot)).is_some()
    }

    /// Notes that the store has no such listing. If `shown_until` gives a time, it stays as a ghost.
    pub(super) fn retire(
        &self,
        id: &ServerId,
        shown_until: impl FnOnce(&Listing) -> Option<Timestamp>,
    ) {
        let mut table = self.table(id.endpoint).lock();
        let Some(slot) = table.find_id(id).filter(|slot| !table.ghosts.contains_key(slot)) else {
            return;
        };
        match shown_until(table.listing(slot)) {
            Some(until) => {
                table.ghosts.insert(slot, until);
                table.set_deadline(slot, Timestamp::NEVER);
                self.ghosts.fetch_add(1, Relaxed);
            }
            None => self.remove_slot(&mut table, slot),
        }
    }

    /// Removes the ghosts whose time is up.
    pub(super) fn dismiss_ghosts(&self, shard: Shard, now: Timestamp) {
        let mut table = self.tables[shard].lock();
        let due: Vec<_> = table
            .ghosts
            .iter()
            .filter(|&(_, &until)| until <= now)
            .map(|(&slot, _)| slot)
            .collect();
        for slot in due {
            self.remove_slot(&mut table, slot);
        }
        if table.ghosts.is_empty() {
            table.ghosts.shrink_to_fit();
        }
    }

    fn remove_slot(&self, table: &mut Table, slot: Slot) {
        self.observer.changed(&table.remove(slot).id, None);
        self.forget_ghost(table, slot);
    }

    fn forget_ghost(&self, table: &mut Table, slot: Slot) -> bool {
        table.ghosts.remove(&slot).map(|_| self.ghosts.fetch_sub(1, Relaxed)).is_some()
    }

    fn table(&self, endpoint: Endpoint) -> &Mutex<Table> {
        &self.tables[Shard::of(endpoint.ip)]
    }
}

fn entry(table: &Table, slot: Slot) -> Entry {
    Entry {
        listing: table.listing(slot).clone(),
        deadline: table.deadline(slot),
        is_ghost: table.ghosts.contains_key(&slot),
    }
}
