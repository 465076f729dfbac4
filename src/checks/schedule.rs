//! When each server is checked.
//!
//! A server is due at every multiple of its period after it registered. That needs nothing stored, so
//! whichever front end tends its shard goes on where another left off.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::model::{Listing, Registration, Timestamp};

const AFTER_SUCCESS: Duration = Duration::from_secs(600);
pub(super) const AFTER_FAILURE: Duration = Duration::from_secs(60);
/// Of each queue. A first check that finds no room is found again, and another misses its turn.
const LONGEST_QUEUE: usize = 100_000;

/// Whether the listing has no result, or its turn has come after `since` and by `now`.
pub(super) fn is_due(listing: &Listing, since: Timestamp, now: Timestamp) -> bool {
    let period = match listing.details.extras().reachable {
        None => return true,
        Some(true) => AFTER_SUCCESS,
        Some(false) => AFTER_FAILURE,
    };
    let turns = |time: Timestamp| (time - listing.registered_at).as_millis() / period.as_millis();
    turns(now) > turns(since)
}

/// Why a listing is not checked when its turn comes.
pub(super) enum Passed {
    NoLongerDue,
    /// Its host has had its share of checks for now.
    HostIsBusy,
}

#[derive(Default)]
pub(super) struct Schedule {
    /// Those without a result, whose hosts are waiting for one.
    first: VecDeque<Listing>,
    repeats: VecDeque<Listing>,
    /// They queue again with the next that are due.
    put_off: Vec<Listing>,
    /// The registrations that are not to be queued: until this time, or while they are queued or
    /// being checked.
    busy: HashMap<[u8; 8], Option<Instant>>,
}

impl Schedule {
    pub(super) fn add(&mut self, due: Vec<Listing>) {
        let now = Instant::now();
        self.busy.retain(|_, until| until.is_none_or(|until| until > now));
        for listing in std::mem::take(&mut self.put_off).into_iter().chain(due) {
            let has_result = listing.details.extras().reachable.is_some();
            let queue = if has_result { &mut self.repeats } else { &mut self.first };
            if queue.len() < LONGEST_QUEUE && !self.busy.contains_key(&listing.registration.0) {
                self.busy.insert(listing.registration.0, None);
                queue.push_back(listing);
            }
        }
        if self.busy.is_empty() {
            *self = Self::default();
        }
    }

    pub(super) fn len(&self) -> usize {
        self.first.len() + self.repeats.len() + self.put_off.len()
    }

    /// The next that `admit` takes. Each stays busy until [`Self::rest`] is called for it.
    pub(super) fn take<T>(
        &mut self,
        most: usize,
        admit: impl Fn(&Listing) -> Result<T, Passed>,
    ) -> Vec<T> {
        let mut taken = Vec::new();
        while taken.len() < most
            && let Some(next) = self.first.pop_front().or_else(|| self.repeats.pop_front())
        {
            match admit(&next) {
                Ok(admitted) => taken.push(admitted),
                Err(passed) => {
                    self.busy.remove(&next.registration.0);
                    self.put_off.extend(matches!(passed, Passed::HostIsBusy).then_some(next));
                }
            }
        }
        taken
    }

    pub(super) fn rest(&mut self, registration: Registration, time: Duration) {
        self.busy.insert(registration.0, Some(Instant::now() + time));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::listing;

    fn with_result(reachable: Option<bool>) -> Listing {
        let plain = listing("game", "192.0.2.1:1");
        let details = plain.details.with_extras(|extras| extras.reachable = reachable);
        Listing { details, registration: Registration::generate(), ..plain }
    }

    #[test]
    fn a_failed_check_is_repeated_each_minute_and_a_good_one_every_ten() {
        let turns = |reachable| {
            let listing = with_result(Some(reachable));
            let at = |seconds| listing.registered_at + Duration::from_secs(seconds);
            let is_turn = |&second: &u64| is_due(&listing, at(second - 2), at(second));
            (2..=1200).step_by(2).filter(is_turn).collect::<Vec<_>>()
        };
        assert_eq!(turns(true), [600, 1200]);
        assert_eq!(turns(false), (60..=1200).step_by(60).collect::<Vec<_>>());
    }

    #[tokio::test(start_paused = true)]
    async fn first_checks_go_first_and_none_is_queued_while_it_runs_or_rests() {
        let (old, new) = (with_result(Some(true)), with_result(None));
        let mut schedule = Schedule::default();
        let round = |schedule: &mut Schedule| {
            schedule.add(vec![old.clone(), new.clone()]);
            schedule.take(9, |listing| Ok(listing.clone()))
        };
        assert_eq!(round(&mut schedule), [new.clone(), old.clone()]);
        schedule.rest(new.registration, AFTER_FAILURE);
        assert_eq!(round(&mut schedule), []);
        tokio::time::advance(AFTER_FAILURE).await;
        assert_eq!(round(&mut schedule), std::slice::from_ref(&new));
    }

    #[test]
    fn a_repeat_whose_host_is_busy_keeps_its_turn() {
        let (listing, mut schedule) = (with_result(Some(true)), Schedule::default());
        schedule.add(vec![listing.clone()]);
        assert_eq!(schedule.take(9, |_| Err::<(), _>(Passed::HostIsBusy)), []);
        schedule.add(Vec::new());
        assert_eq!(schedule.take(9, |listing| Ok(listing.clone())), [listing]);
    }
}
