//! Decides when each watched server is polled, by which front end, and what its status is. It does no I/O.
//!
//! A server's turns are one `check_interval` apart, at an offset that follows from its id. So the polls are spread
//! evenly, and every front end knows the turns without being told. The id also picks the front end, by rendezvous
//! hashing, so a front end that comes or goes moves only its own share.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::poll::PollFailure;
use super::{WatchState, WatchStatus, WatchedServer};
use crate::config::Settings;
use crate::model::{MonotonicTime, StableId, Timestamp};

/// A server is unlisted when it has missed this many queries in a row.
pub(super) const MISSES: u8 = 3;
/// A server that is down waits this fraction of the time that it has been down, up to [`LONGEST_PAUSE`].
const DOWNTIME_PER_PAUSE: u32 = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(900);
/// The time between the first polls of servers that were added together.
const BETWEEN_FIRST_POLLS: Duration = Duration::from_micros(500);

/// The present on both clocks. The turns are on the fleet's clock, and the waits are on the monotonic one, so that
/// setting the clock delays no poll by more than an interval.
#[derive(Clone, Copy)]
pub(super) struct Now {
    pub fleet: Timestamp,
    pub monotonic: MonotonicTime,
}

/// A number for each front end that shares the polls, and this one's if it does.
#[derive(Clone)]
pub(super) struct Fleet {
    pub own: Option<u64>,
    pub all: Vec<u64>,
}

impl Fleet {
    fn is_ours(&self, server: StableId) -> bool {
        let score =
            |front_end: u64| fastrand::Rng::with_seed(front_end ^ halves(server)[0]).u64(..);
        self.own.is_some_and(|own| self.all.iter().all(|&other| score(other) <= score(own)))
    }
}

#[derive(Default)]
pub(super) struct Schedule {
    entries: HashMap<StableId, Entry>,
    /// The earliest turn is on top. One whose time is no longer its entry's is passed over.
    turns: BinaryHeap<Reverse<(MonotonicTime, StableId)>>,
}

struct Entry {
    server: Arc<WatchedServer>,
    /// The status that the database has, or `None` once another front end may have changed it.
    status: Option<WatchStatus>,
    misses: u8,
    /// The time of the next turn, or `None` while a poll runs.
    due: Option<MonotonicTime>,
}

/// A poll to start.
pub(super) struct Turn {
    pub server: Arc<WatchedServer>,
    /// How many polls in a row the server has missed before this one.
    pub misses: u8,
    pub late_by: Duration,
}

/// How a poll ended.
pub(super) struct PollOutcome {
    pub result: Result<(), PollFailure>,
    pub is_listed: bool,
}

impl Schedule {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn has(&self, id: StableId) -> bool {
        self.entries.contains_key(&id)
    }

    /// Adopts the servers that the database now has, and returns those that it no longer has. One that is new or
    /// changed is polled at once.
    pub(super) fn replace(
        &mut self,
        servers: Vec<(WatchedServer, WatchStatus)>,
        settings: &Settings,
        now: Now,
    ) -> Vec<Arc<WatchedServer>> {
        let mut old = std::mem::replace(&mut self.entries, HashMap::with_capacity(servers.len()));
        let mut first_polls = 0;
        for (server, status) in servers {
            let (id, known) = (server.id, old.remove(&server.id));
            let is_prompt = known.as_ref().map_or(status.state == WatchState::Waiting, |it| {
                *it.server != server && it.due.is_some()
            });
            // A server that was removed and added again has lost its status in the database.
            let known = known.map(|entry| match status.state {
                WatchState::Waiting => Entry { status: Some(status.clone()), ..entry },
                _ => entry,
            });
            let mut entry = match known {
                Some(entry) if *entry.server == server => entry,
                Some(entry) => Entry { server: server.into(), ..entry },
                None => {
                    let due = Some(next_turn(&server, Duration::ZERO, settings, now));
                    Entry { server: server.into(), status: Some(status), misses: 0, due }
                }
            };
            if is_prompt {
                entry.due = entry.due.min(Some(now.monotonic + BETWEEN_FIRST_POLLS * first_polls));
                first_polls += 1;
            }
            self.entries.insert(id, entry);
        }
        self.rebuild_turns();
        old.into_values().map(|entry| entry.server).collect()
    }

    /// Brings every turn forward that the new settings would have sooner.
    pub(super) fn follow_settings(&mut self, settings: &Settings, now: Now) {
        for entry in self.entries.values_mut() {
            entry.due =
                entry.due.min(Some(next_turn(&entry.server, Duration::ZERO, settings, now)));
        }
        self.rebuild_turns();
    }

    fn rebuild_turns(&mut self) {
        self.turns = self
            .entries
            .iter()
            .filter_map(|(&id, entry)| Some(Reverse((entry.due?, id))))
            .collect();
    }

    /// Returns the next poll that is due and is this front end's. [`Self::finish`] must follow.
    pub(super) fn next(&mut self, fleet: &Fleet, settings: &Settings, now: Now) -> Option<Turn> {
        loop {
            self.turns.peek().filter(|Reverse((due, _))| *due <= now.monotonic)?;
            let Reverse((due, id)) = self.turns.pop()?;
            let Some(entry) = self.entries.get_mut(&id).filter(|entry| entry.due == Some(due))
            else {
                continue;
            };
            if fleet.is_ours(id) {
                entry.due = None;
                return Some(Turn {
                    server: entry.server.clone(),
                    misses: entry.misses,
                    late_by: now.monotonic - due,
                });
            }
            let due = next_turn(&entry.server, Duration::ZERO, settings, now);
            (entry.status, entry.misses, entry.due) = (None, 0, Some(due));
            self.turns.push(Reverse((due, id)));
        }
    }

    /// Gives the server its next turn. Returns its status, if that has changed.
    pub(super) fn finish(
        &mut self,
        id: StableId,
        PollOutcome { result, is_listed }: PollOutcome,
        settings: &Settings,
        now: Now,
    ) -> Option<WatchStatus> {
        let entry = self.entries.get_mut(&id)?;
        let may_pause = !is_listed && !matches!(result, Err(PollFailure::Inconclusive(_)));
        let problem = match result {
            Ok(()) => {
                entry.misses = 0;
                None
            }
            Err(PollFailure::Missed(problem) | PollFailure::Silent(problem)) => {
                entry.misses = entry.misses.saturating_add(1);
                Some(problem)
            }
            Err(PollFailure::Refused(problem) | PollFailure::Inconclusive(problem)) => {
                Some(problem)
            }
        };
        let problem = problem.filter(|_| !is_listed);
        let state = if problem.is_some() { WatchState::Down } else { WatchState::Up };
        let since = entry
            .status
            .as_ref()
            .filter(|old| old.state == state)
            .map_or(now.fleet, |old| old.since);
        let pause = if may_pause {
            LONGEST_PAUSE.min((now.fleet - since) / DOWNTIME_PER_PAUSE)
        } else {
            Duration::ZERO
        };
        // If a reload has turned the game's queries off during this poll, the next one unlists the server.
        let is_overtaken = is_listed && settings.query_protocol(&entry.server.game).is_none();
        let due = if is_overtaken {
            now.monotonic
        } else {
            next_turn(&entry.server, pause, settings, now)
        };
        entry.due = Some(due);
        self.turns.push(Reverse((due, id)));
        let status = WatchStatus { state, problem, since };
        (entry.status.as_ref() != Some(&status)).then(|| entry.status.insert(status).clone())
    }
}

/// Returns the server's first turn after `pause`.
fn next_turn(
    server: &WatchedServer,
    pause: Duration,
    settings: &Settings,
    now: Now,
) -> MonotonicTime {
    /// A poll that ends at once must not get the same turn again because the two clocks differ by a little.
    const MARGIN: Duration = Duration::from_millis(50);
    let (interval, pause) =
        (settings.check_interval(&server.game).as_millis() as u64, pause.max(MARGIN));
    let since_turn = ((now.fleet + pause).0 + halves(server.id)[1] % interval) % interval;
    now.monotonic + pause + Duration::from_millis(interval - since_turn)
}

/// An id is a hash, so its halves are two independent random numbers.
fn halves(id: StableId) -> [u64; 2] {
    let number = u128::from_be_bytes(id.0);
    [(number >> 64) as u64, number as u64]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watched::WatchTarget;

    fn at(milliseconds: u64) -> Now {
        Now {
            fleet: Timestamp(1_767_225_600_000 + milliseconds),
            monotonic: MonotonicTime(milliseconds),
        }
    }

    fn schedule(servers: u32, state: WatchState) -> Schedule {
        let server = |number| {
            let target = WatchTarget {
                address: format!("s{number}.example").parse().unwrap(),
                query_port: None,
            };
            let status = WatchStatus { state, problem: None, since: at(0).fleet };
            (WatchedServer::new("game".parse().unwrap(), target, false, at(0).fleet), status)
        };
        let mut schedule = Schedule::default();
        schedule.replace((0..servers).map(server).collect(), &Settings::default(), at(0));
        schedule
    }

    /// Runs the polls of these seconds, and returns the second and the server of each.
    fn run(
        schedule: &mut Schedule,
        fleet: &Fleet,
        seconds: std::ops::Range<u64>,
        is_up: bool,
    ) -> Vec<(u64, StableId)> {
        let settings: Settings = toml::from_str("games.game.check = 'a2s'").unwrap();
        let mut polls = Vec::new();
        for now in seconds.map(|second| at(1000 * second)) {
            while let Some(Turn { server, .. }) = schedule.next(fleet, &settings, now) {
                let result = if is_up { Ok(()) } else { Err(PollFailure::Missed("silent".into())) };
                schedule.finish(
                    server.id,
                    PollOutcome { result, is_listed: is_up },
                    &settings,
                    now,
                );
                polls.push((now.monotonic.0 / 1000, server.id));
            }
        }
        polls
    }

    #[test]
    fn a_fleet_polls_each_server_once_evenly_and_takes_over_the_share_of_one_that_has_gone() {
        let mut schedules = [(); 8].map(|()| schedule(24_000, WatchState::Up));
        let mut minute = |number: u64, front_ends: u64| {
            let all =
                Vec::from_iter((0..front_ends).map(|it| fastrand::Rng::with_seed(it).u64(..)));
            let polls = all.iter().zip(&mut schedules).map(|(&own, schedule)| {
                run(
                    schedule,
                    &Fleet { own: Some(own), all: all.clone() },
                    60 * number + 1..60 * number + 61,
                    true,
                )
            });
            Vec::from_iter(polls)
        };
        minute(0, 8);
        let (before, after) = (minute(1, 8), minute(2, 7));
        assert!(before.iter().all(|share| (2800..3200).contains(&share.len())));
        for polls in [before.concat(), after.concat()] {
            assert_eq!(
                (
                    polls.len(),
                    std::collections::HashSet::<_>::from_iter(polls.iter().map(|it| it.1)).len()
                ),
                (24_000, 24_000)
            );
            assert!((0..60).all(|second| {
                (300..500).contains(&polls.iter().filter(|it| it.0 % 60 == second).count())
            }));
        }
        assert!(before.iter().zip(&after).all(|(old, new)| {
            old.iter().step_by(50).all(|&(second, id)| new.contains(&(second + 60, id)))
        }));
    }

    #[test]
    fn a_new_server_is_polled_at_once_and_one_that_stays_down_less_and_less_often() {
        let (schedule, fleet) =
            (&mut schedule(1, WatchState::Waiting), &Fleet { own: Some(0), all: Vec::new() });
        let seconds = Vec::from_iter(
            run(schedule, fleet, 0..86_400, false).into_iter().map(|(second, _)| second),
        );
        let gaps = Vec::from_iter(seconds.windows(2).map(|pair| pair[1] - pair[0]));
        assert_eq!((seconds[0], &gaps[1..7]), (0, &[60; 6][..]));
        assert!(gaps.is_sorted() && (900..=960).contains(&gaps[gaps.len() - 1]), "{gaps:?}");
        let back = run(schedule, fleet, 86_400..88_000, true);
        assert!(back.len() > 5 && back.windows(2).all(|pair| pair[1].0 - pair[0].0 == 60));
    }
}
