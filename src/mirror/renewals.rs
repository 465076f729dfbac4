//! Tracks pending renewals: pings that this front end has received and Redis has not yet confirmed.
//!
//! When the mirror is a copy of Redis, a ping does not change the record's deadline. Only Redis's
//! confirmation does. Until then the renewal stays pending, however many attempts to send it fail. A record
//! has at most one pending renewal, so memory use is bounded however long an outage lasts.

use std::sync::atomic::Ordering::Relaxed;

use super::records::Records;
use super::slots::RecordSlot;
use crate::model::{ListingId, MonotonicTime, Shard};

/// When a shard has no pending renewals left, their map is shrunk to this capacity to free memory.
const USUAL_BACKLOG: usize = 1024;

/// A request to extend one record's deadline in the store.
pub(crate) struct PendingRenewal {
    pub id: ListingId,
    /// The deadline to set: the time of the server's last ping plus its TTL.
    pub wanted: MonotonicTime,
    /// The record's current deadline, as last confirmed by the store.
    confirmed: MonotonicTime,
    slot: RecordSlot,
}

impl Records {
    /// Marks the records as a copy of a remote store. After this call, a ping creates a pending renewal
    /// instead of changing the deadline directly.
    pub(crate) fn mark_as_replica(&self) {
        self.is_replica.store(true, Relaxed);
    }

    /// Records that, until the time `until`, every listing in this shard can be assumed to be in the store
    /// too.
    pub(crate) fn trust_until(&self, shard: Shard, until: MonotonicTime) {
        self.shards[shard].lock().trusted_until = until;
    }

    /// Returns the shard's pending renewals, starting with the records that the store may expire soonest.
    pub(crate) fn pending_renewals(&self, shard: Shard) -> Vec<PendingRenewal> {
        let slots = self.shards[shard].lock();
        let describe = |(&slot, &wanted)| {
            let id = slots.listing(slot).id.clone();
            PendingRenewal { id, wanted, confirmed: slots.deadline(slot), slot }
        };
        let mut pending_renewals: Vec<_> = slots.pending_renewals.iter().map(describe).collect();
        drop(slots);
        pending_renewals.sort_unstable_by_key(|renewal| renewal.confirmed);
        pending_renewals
    }

    pub(crate) fn count_pending_renewals(&self) -> usize {
        self.shards.iter().map(|slots| slots.lock().pending_renewals.len()).sum()
    }

    /// Marks these renewals as received by the store. `extended` says for each one whether the store extended
    /// the deadline, in which case the mirror does too. A renewal stays pending if the server has pinged
    /// again.
    pub(crate) fn confirm_renewals(
        &self,
        shard: Shard,
        renewals: &[PendingRenewal],
        extended: &[bool],
    ) {
        let mut slots = self.shards[shard].lock();
        for (&PendingRenewal { ref id, wanted, slot, .. }, &is_extended) in
            renewals.iter().zip(extended)
        {
            // The slot may have been emptied, or reused for another server, while the renewal was in flight.
            if slots.get(slot).is_none_or(|listing| listing.id != *id) {
                continue;
            }
            if let Some(later) = slots.pending_renewals.remove(&slot).filter(|&it| it > wanted) {
                slots.pending_renewals.insert(slot, later);
            }
            if is_extended && wanted > slots.deadline(slot) {
                slots.set_deadline(slot, wanted);
            }
        }
        if slots.pending_renewals.is_empty() {
            slots.pending_renewals.shrink_to(USUAL_BACKLOG);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::mirror::RenewalResult;
    use crate::testing::{NoObserver, endpoint, listing};

    /// Returns a mirror of a remote store with three servers that have the given deadlines. They are on ports
    /// 1, 2 and 3 of one host, and have a TTL of 60 s.
    fn copy(deadlines: [u64; 3]) -> (Records, Shard) {
        let records =
            Records::new(Arc::new(NoObserver), crate::mirror::clock::StoreClock::new().into());
        records.mark_as_replica();
        let shard = Shard::of(endpoint("192.0.2.1:1").ip);
        for (port, deadline) in (1..).zip(deadlines) {
            let listing = listing("game", &format!("192.0.2.1:{port}"));
            records.edit(shard).upsert(listing, None, Some(MonotonicTime(deadline)));
        }
        (records, shard)
    }

    fn ping(records: &Records, port: u16, now: u64) -> RenewalResult {
        records.renew("game", endpoint(&format!("192.0.2.1:{port}")), MonotonicTime(now), |_| true)
    }

    fn ports(pending_renewals: &[PendingRenewal]) -> Vec<u16> {
        pending_renewals.iter().map(|renewal| renewal.id.endpoint.port).collect()
    }

    #[test]
    fn the_nearest_deadline_comes_first_and_what_is_settled_stays_so() {
        let (records, shard) = copy([9000, 3000, 6000]);
        for port in [1, 2, 3, 1, 2, 3] {
            ping(&records, port, 1000);
        }
        let pending_renewals = records.pending_renewals(shard);
        assert_eq!(ports(&pending_renewals), [2, 3, 1]);
        ping(&records, 3, 2000);
        records.confirm_renewals(shard, &pending_renewals[..2], &[true, true]);
        assert_eq!(ports(&records.pending_renewals(shard)), [1, 3]);
    }

    #[test]
    fn pings_do_not_put_off_the_time_when_a_lone_front_end_stops_answering() {
        let (records, shard) = copy([5000, 0, 0]);
        records.trust_until(shard, MonotonicTime(2000));
        assert_eq!(ping(&records, 2, 1999), RenewalResult::Listed);
        assert_eq!(ping(&records, 2, 2000), RenewalResult::Unconfirmed);
        assert_eq!(ping(&records, 1, 4999), RenewalResult::Listed);
        assert_eq!(ping(&records, 1, 5000), RenewalResult::Unconfirmed);
        records.confirm_renewals(shard, &records.pending_renewals(shard), &[false, true]);
        assert_eq!(ping(&records, 1, 64_999), RenewalResult::Listed);
        assert_eq!(ping(&records, 2, 5001), RenewalResult::Unconfirmed);
    }
}
