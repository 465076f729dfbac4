//! Pings that a store elsewhere has yet to hear of.
//!
//! A ping does not move such a record's deadline: only the store's confirmation does. Until then the
//! renewal is owed, through any number of failed attempts. A record owes one at most, so an outage
//! of any length costs bounded memory.

use std::sync::atomic::Ordering::Relaxed;

use super::records::Records;
use super::slots::Slot;
use crate::model::{Moment, ServerId, Shard};

/// More room than this is given back once a backlog has gone.
const USUAL_BACKLOG: usize = 1024;

pub(crate) struct Owed {
    pub id: ServerId,
    /// The deadline that the last ping earned.
    pub wanted: Moment,
    confirmed: Moment,
    slot: Slot,
}

impl Owed {
    /// Whether the store is already known to have lost the record.
    pub(crate) fn is_of_ghost(&self) -> bool {
        self.confirmed == Moment::NEVER
    }
}

impl Records {
    /// From now on, pings are owed to the store.
    pub(crate) fn copy_a_store(&self) {
        self.is_copy.store(true, Relaxed);
    }

    /// Notes that a listing which is in this shard can be taken to be in the store, until `until`.
    pub(crate) fn trust_until(&self, shard: Shard, until: Moment) {
        self.shards[shard].lock().current_until = until;
    }

    /// The shard's renewals, first those of the records that the store may expire soonest.
    pub(crate) fn owed(&self, shard: Shard) -> Vec<Owed> {
        let slots = self.shards[shard].lock();
        let describe = |(&slot, &wanted)| {
            let id = slots.listing(slot).id.clone();
            Owed { id, wanted, confirmed: slots.deadline(slot), slot }
        };
        let mut owed: Vec<_> = slots.owed.iter().map(describe).collect();
        drop(slots);
        owed.sort_unstable_by_key(|owed| owed.confirmed);
        owed
    }

    pub(crate) fn count_owed(&self) -> usize {
        self.shards.iter().map(|slots| slots.lock().owed.len()).sum()
    }

    /// Notes that the store has heard of these, and for each, whether it moved the deadline.
    pub(crate) fn settle(&self, shard: Shard, renewals: &[Owed], extended: &[bool]) {
        let mut slots = self.shards[shard].lock();
        for (&Owed { ref id, wanted, slot, .. }, &is_extended) in renewals.iter().zip(extended) {
            // The slot may have gone to another server meanwhile.
            if slots.get(slot).is_none_or(|listing| listing.id != *id) {
                continue;
            }
            if let Some(later) = slots.owed.remove(&slot).filter(|&owed| owed > wanted) {
                slots.owed.insert(slot, later);
            }
            if is_extended && wanted > slots.deadline(slot) {
                slots.set_deadline(slot, wanted);
            }
        }
        if slots.owed.is_empty() {
            slots.owed.shrink_to(USUAL_BACKLOG);
        }
    }

    /// Owes again every renewal made after `since`, which a store that failed over may have lost.
    pub(crate) fn owe_again(&self, shard: Shard, since: Moment) {
        self.in_runs(shard, |slots, slot| {
            let deadline = slots.deadline(slot);
            if deadline != Moment::NEVER && deadline >= since + slots.listing(slot).ttl() {
                slots.owed.entry(slot).or_insert(deadline);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::mirror::Renewal;
    use crate::testing::{Unobserved, endpoint, listing};

    /// Servers on ports 1, 2 and 3 of one host, whose TTL is 60 s.
    fn copy(deadlines: [u64; 3]) -> (Records, Shard) {
        let records = Records::new(Arc::new(Unobserved));
        records.copy_a_store();
        let shard = Shard::of(endpoint("192.0.2.1:1").ip);
        for (port, deadline) in (1..).zip(deadlines) {
            let listing = listing("game", &format!("192.0.2.1:{port}"));
            records.edit(shard).upsert(listing, Some(Moment(deadline)));
        }
        (records, shard)
    }

    fn ping(records: &Records, port: u16, now: u64) -> Renewal {
        records.renew("game", endpoint(&format!("192.0.2.1:{port}")), Moment(now), |_| true)
    }

    fn ports(owed: &[Owed]) -> Vec<u16> {
        owed.iter().map(|owed| owed.id.endpoint.port).collect()
    }

    #[test]
    fn the_nearest_deadline_comes_first_and_what_is_settled_stays_so() {
        let (records, shard) = copy([9000, 3000, 6000]);
        for port in [1, 2, 3, 1, 2, 3] {
            ping(&records, port, 1000);
        }
        let owed = records.owed(shard);
        assert_eq!(ports(&owed), [2, 3, 1]);
        ping(&records, 3, 2000);
        records.settle(shard, &owed[..2], &[true, true]);
        assert_eq!(ports(&records.owed(shard)), [1, 3]);
    }

    #[test]
    fn pings_do_not_put_off_the_time_when_a_lone_front_end_stops_answering() {
        let (records, shard) = copy([5000, 0, 0]);
        records.trust_until(shard, Moment(2000));
        assert_eq!(ping(&records, 2, 1999), Renewal::Listed);
        assert_eq!(ping(&records, 2, 2000), Renewal::InDoubt);
        assert_eq!(ping(&records, 1, 4999), Renewal::Listed);
        assert_eq!(ping(&records, 1, 5000), Renewal::InDoubt);
        records.settle(shard, &records.owed(shard), &[false, true]);
        assert_eq!(ping(&records, 1, 64_999), Renewal::Listed);
        assert_eq!(ping(&records, 2, 5001), Renewal::InDoubt);
    }

    #[test]
    fn a_ghost_must_register_again_but_its_ping_is_owed_all_the_same() {
        let (records, shard) = copy([5000, 5000, 5000]);
        records.edit(shard).retire(&listing("game", "192.0.2.1:1").id, |_| Some(Moment(9000)));
        assert_eq!([1, 2].map(|port| ping(&records, port, 1)), [Renewal::Unknown, Renewal::Listed]);
        let owed = records.owed(shard);
        assert_eq!(ports(&owed), [2, 1]);
        assert!(!owed[0].is_of_ghost() && owed[1].is_of_ghost());
    }

    #[test]
    fn only_the_renewals_that_a_failover_may_have_lost_are_owed_again() {
        let (records, shard) = copy([64_999, 65_000, 70_000]);
        records.owe_again(shard, Moment(5000));
        assert_eq!(ports(&records.owed(shard)), [2, 3]);
    }
}
