//! Limits the work that a front end has waiting in one Redis process.
//!
//! Redis works through one queue, so a burst from any front end delays every other's commands, and
//! a long enough delay looks like an outage. Each front end therefore keeps a window of work in
//! flight, as TCP does: it starts small, doubles while answers are quick, and halves when they are
//! slow. All front ends see the same delay, so together they back off without talking.
//!
//! Writes and polls back off at a shorter delay than the rest. Otherwise a rush of registrations would
//! hold the delay where no window grows, and servers would expire while their renewals wait.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

/// Work is counted in simple commands, such as `PEXPIRE`. No request may cost more than this, which
/// is also the smallest window, and takes Redis about a millisecond.
pub(super) const BATCH_COST: u32 = 256;
const LARGEST_WINDOW: u32 = 16 * BATCH_COST;
const QUICK: Duration = Duration::from_millis(300);
/// Under half of the time after which a process counts as frozen.
const SLOW: Duration = Duration::from_millis(500);
/// For the lanes that give way. They count from the quickest answer so far, which is taken for the
/// distance to Redis.
const QUICK_BEYOND: Duration = Duration::from_millis(40);
const SLOW_BEYOND: Duration = Duration::from_millis(100);

/// Each kind of work has a window of its own, so that a backlog of one does not hold up the others.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumCount, strum::VariantArray)]
pub(super) enum Lane {
    /// A server is waiting for the answer.
    Writes,
    /// Looks at what is new in a feed. One that waits finds more, and so costs less for each change.
    Polls,
    /// Renewals, and checks for expiry.
    Upkeep,
    /// Loading a shard, or catching up with its feed.
    Reads,
}

impl Lane {
    /// The window grows below the first time, and halves above the second.
    fn limits(self, quickest: Duration) -> (Duration, Duration) {
        match self {
            Self::Writes | Self::Polls => {
                (QUICK.min(quickest + QUICK_BEYOND), SLOW.min(quickest + SLOW_BEYOND))
            }
            Self::Upkeep | Self::Reads => (QUICK, SLOW),
        }
    }
}

pub(super) struct Pace {
    lane: Lane,
    room: Semaphore,
    window: Mutex<Window>,
}

struct Window {
    size: u32,
    /// The room that is in use but no longer in the window, and so is not to be given back.
    excess: u32,
    halved_at: Instant,
    quickest: Duration,
}

/// Room for one request. How long it is held is taken for how long Redis took.
pub(super) struct Turn<'a> {
    pace: &'a Pace,
    cost: u32,
    had_to_wait: bool,
    began: Instant,
}

impl Pace {
    pub(super) fn new(lane: Lane) -> Self {
        let window =
            Window { size: BATCH_COST, excess: 0, halved_at: Instant::now(), quickest: SLOW };
        Self { lane, room: Semaphore::new(BATCH_COST as usize), window: window.into() }
    }

    /// Callers are served in the order in which they came.
    pub(super) async fn turn(&self, cost: u32) -> Turn<'_> {
        let had_to_wait = self.room.available_permits() < cost as usize;
        self.room.acquire_many(cost).await.expect("it is never closed").forget();
        Turn { pace: self, cost, had_to_wait, began: Instant::now() }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (took, mut freed) = (self.began.elapsed(), self.cost);
        let mut window = self.pace.window.lock();
        window.quickest = window.quickest.min(took);
        let (quick, slow) = self.pace.lane.limits(window.quickest);
        // Requests that were sent before the last halving say nothing about its effect.
        if took > slow && self.began >= window.halved_at {
            let size = BATCH_COST.max(window.size / 2);
            let excess = window.excess + window.size - size;
            *window = Window { size, excess, halved_at: Instant::now(), ..*window };
            window.excess -= self.pace.room.forget_permits(excess as usize) as u32;
        } else if took < quick && self.had_to_wait {
            let growth = self.cost.min(LARGEST_WINDOW - window.size);
            window.size += growth;
            freed += growth;
        }
        let kept = freed.min(window.excess);
        window.excess -= kept;
        self.pace.room.add_permits((freed - kept) as usize);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;
    use tokio::time::sleep_until;

    use super::*;

    /// Front ends that each have 100 batches for one Redis. Returns the longest that any took to be
    /// answered, and the time for all.
    async fn burst(
        lane: Lane,
        front_ends: usize,
        per_batch: Duration,
        distance: Duration,
    ) -> [Duration; 2] {
        let started = Instant::now();
        let (busy_until, longest) = (Cell::new(started), Cell::new(Duration::ZERO));
        let send = async |pace: &Pace| {
            let turn = pace.turn(BATCH_COST).await;
            busy_until.set(busy_until.get().max(Instant::now()) + per_batch);
            sleep_until(busy_until.get() + distance).await;
            longest.set(longest.get().max(turn.began.elapsed()));
        };
        let paces: Vec<_> = (0..front_ends).map(|_| Pace::new(lane)).collect();
        join_all(paces.iter().flat_map(|pace| (0..100).map(|_| send(pace)))).await;
        [longest.get(), started.elapsed()]
    }

    #[tokio::test(start_paused = true)]
    async fn no_number_of_front_ends_makes_redis_look_frozen() {
        for (front_ends, milliseconds) in [(1, 30), (16, 1), (16, 10), (400, 1)] {
            let [longest, _] = burst(
                Lane::Upkeep,
                front_ends,
                Duration::from_millis(milliseconds),
                Duration::ZERO,
            )
            .await;
            assert!(longest < Duration::from_millis(800), "{front_ends} front ends: {longest:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_distant_redis_is_not_sent_one_batch_at_a_time() {
        let distance = Duration::from_millis(50);
        for lane in [Lane::Writes, Lane::Upkeep] {
            let [_, total] = burst(lane, 1, Duration::from_millis(1), distance).await;
            assert!(total < 15 * distance, "{total:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_rush_of_writes_leaves_the_delay_short_enough_for_the_other_windows_to_grow() {
        let [longest, _] = burst(Lane::Writes, 8, Duration::from_millis(2), Duration::ZERO).await;
        assert!(longest < QUICK / 2, "{longest:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn slow_answers_shrink_the_window_to_its_least() {
        let pace = Pace::new(Lane::Upkeep);
        for (wait, expected) in [(QUICK / 2, LARGEST_WINDOW), (2 * SLOW, BATCH_COST)] {
            let send = async |_| {
                let _turn = pace.turn(BATCH_COST).await;
                tokio::time::sleep(wait).await;
            };
            join_all((0..100).map(send)).await;
            assert_eq!(pace.room.available_permits(), expected as usize);
        }
    }
}
