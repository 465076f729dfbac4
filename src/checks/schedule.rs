//! Decides when each server is checked, and queues the checks that are due.
//!
//! A server is due whenever the time since it registered reaches a multiple of its check period. This needs
//! no stored state, so a front end that takes over a shard's lease continues the same schedule.
//!
//! Each game has its own queues, and games are served round-robin, so a backlog in one game does not delay
//! the others.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use tokio::time::Instant;

use crate::model::{Game, Listing, RegistrationId, SharedBudget, Timestamp};

/// The check period of a server whose last check succeeded.
const AFTER_SUCCESS: Duration = Duration::from_secs(600);
/// The check period of a server whose last check failed.
pub(super) const AFTER_FAILURE: Duration = Duration::from_secs(60);
/// The maximum number of queued checks, across all games. If there is no room, a server with no result is
/// found again by the next search, and a server that has a result skips this period's check.
const MOST_WAITING: usize = 200_000;

/// Returns true if the listing has no check result, or if one of its check periods ended after `since` and no
/// later than `now`. `interval` is the period of a server that is queried.
pub(super) fn is_due(
    listing: &Listing,
    interval: Option<Duration>,
    since: Timestamp,
    now: Timestamp,
) -> bool {
    let period = match listing.details.reachable() {
        None => return true,
        Some(true) => interval.unwrap_or(AFTER_SUCCESS),
        Some(false) => interval.unwrap_or(AFTER_FAILURE),
    };
    let turns = |time: Timestamp| (time - listing.registered_at).as_millis() / period.as_millis();
    turns(now) > turns(since)
}

/// The reason why a listing is not checked when it reaches the front of the queue.
pub(super) enum SkipReason {
    NoLongerDue,
    /// The server's host has reached the rate limit `limits.checks`, so the check is retried later.
    HostIsBusy,
}

/// The queues of servers that are due for a check.
#[derive(Default)]
pub(super) struct CheckSchedule {
    /// The queues of each game that has servers waiting for a check.
    games: BTreeMap<Game, GameQueues>,
    queued: usize,
    /// The game that was served most recently. The round-robin continues with the game after it.
    last_game: Option<Game>,
    /// The listings that were skipped because of their host's rate limit. The next `add` queues them again.
    deferred: Vec<Listing>,
    /// The registrations that must not be queued. `None` means that the registration is already queued or
    /// being checked, and `Some` holds the time at which its cooldown ends.
    busy: HashMap<[u8; 8], Option<Instant>>,
}

#[derive(Default)]
struct GameQueues {
    /// The servers that have no result yet. They go before `repeats`, because their owners are waiting for
    /// one.
    first: VecDeque<Listing>,
    repeats: VecDeque<Listing>,
}

impl CheckSchedule {
    pub(super) fn add(&mut self, due: Vec<Listing>) {
        let now = Instant::now();
        self.busy.retain(|_, until| until.is_none_or(|until| until > now));
        for listing in std::mem::take(&mut self.deferred).into_iter().chain(due) {
            let queues = self.games.entry(listing.id.game.clone()).or_default();
            let has_result = listing.details.reachable().is_some();
            let queue = if has_result { &mut queues.repeats } else { &mut queues.first };
            let budget = SharedBudget { limit: MOST_WAITING, used: self.queued };
            if budget.has_room(queue.len(), 1) && !self.busy.contains_key(&listing.registration.0) {
                self.busy.insert(listing.registration.0, None);
                queue.push_back(listing);
                self.queued += 1;
            }
        }
        if self.is_unused() {
            *self = Self::default();
        }
    }

    /// Returns the number of servers that are waiting for a check.
    pub(super) fn len(&self) -> usize {
        self.queued + self.deferred.len()
    }

    /// Returns true if no server is waiting, being checked or in a cooldown.
    pub(super) fn is_unused(&self) -> bool {
        self.busy.is_empty() && self.deferred.is_empty()
    }

    /// Removes and returns the next queued server, taking one from each game in round-robin order.
    fn pop(&mut self) -> Option<Listing> {
        loop {
            let after = self.last_game.as_ref().map_or(Unbounded, Excluded);
            let later = self.games.range::<Game, _>((after, Unbounded)).next();
            let game = later.or(self.games.first_key_value())?.0.clone();
            let queues = self.games.get_mut(&game)?;
            let Some(next) = queues.first.pop_front().or_else(|| queues.repeats.pop_front()) else {
                self.games.remove(&game);
                continue;
            };
            (self.last_game, self.queued) = (Some(game), self.queued - 1);
            return Some(next);
        }
    }

    /// Dequeues servers until `admit` has accepted `most` of them or the queues are empty, and returns what
    /// `admit` returned for them. An accepted server cannot be queued again until [`Self::start_cooldown`]
    /// has been called for it and that cooldown has ended.
    pub(super) fn take<T>(
        &mut self,
        most: usize,
        admit: impl Fn(&Listing) -> Result<T, SkipReason>,
    ) -> Vec<T> {
        let mut taken = Vec::new();
        while taken.len() < most
            && let Some(next) = self.pop()
        {
            match admit(&next) {
                Ok(admitted) => taken.push(admitted),
                Err(reason) => {
                    self.busy.remove(&next.registration.0);
                    self.deferred.extend(matches!(reason, SkipReason::HostIsBusy).then_some(next));
                }
            }
        }
        taken
    }

    pub(super) fn start_cooldown(&mut self, registration: RegistrationId, time: Duration) {
        self.busy.insert(registration.0, Some(Instant::now() + time));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::listing;

    fn with_result(reachable: Option<bool>) -> Listing {
        let plain = listing("game", "192.0.2.1:1");
        let details = crate::model::Patch { reachable, ..Default::default() }.into_details();
        Listing { details, registration: RegistrationId::generate(), ..plain }
    }

    #[test]
    fn a_failed_check_is_repeated_each_minute_and_a_good_one_every_ten() {
        let turns = |reachable| {
            let listing = with_result(Some(reachable));
            let at = |seconds| listing.registered_at + Duration::from_secs(seconds);
            let is_turn = |&second: &u64| is_due(&listing, None, at(second - 2), at(second));
            (2..=1200).step_by(2).filter(is_turn).collect::<Vec<_>>()
        };
        assert_eq!(turns(true), [600, 1200]);
        assert_eq!(turns(false), (60..=1200).step_by(60).collect::<Vec<_>>());
    }

    #[tokio::test(start_paused = true)]
    async fn first_checks_go_first_and_none_is_queued_while_it_runs_or_rests() {
        let (old, new) = (with_result(Some(true)), with_result(None));
        let mut schedule = CheckSchedule::default();
        let round = |schedule: &mut CheckSchedule| {
            schedule.add(vec![old.clone(), new.clone()]);
            schedule.take(9, |listing| Ok(listing.clone()))
        };
        assert_eq!(round(&mut schedule), [new.clone(), old.clone()]);
        schedule.start_cooldown(new.registration, AFTER_FAILURE);
        assert_eq!(round(&mut schedule), []);
        tokio::time::advance(AFTER_FAILURE).await;
        assert_eq!(round(&mut schedule), std::slice::from_ref(&new));
    }

    #[test]
    fn a_backlog_in_one_game_leaves_another_its_room_and_its_turn() {
        let silent = std::iter::repeat_with(|| with_result(None)).take(MOST_WAITING);
        let (good, mut schedule) = (listing("other", "192.0.2.1:1"), CheckSchedule::default());
        schedule.add(silent.collect());
        schedule.add(vec![good.clone()]);
        assert!(schedule.take(2, |listing| Ok(listing.clone())).contains(&good));
    }

    #[test]
    fn a_repeat_whose_host_is_busy_keeps_its_turn() {
        let (listing, mut schedule) = (with_result(Some(true)), CheckSchedule::default());
        schedule.add(vec![listing.clone()]);
        assert_eq!(schedule.take(9, |_| Err::<(), _>(SkipReason::HostIsBusy)), []);
        schedule.add(Vec::new());
        assert_eq!(schedule.take(9, |listing| Ok(listing.clone())), [listing]);
    }
}
