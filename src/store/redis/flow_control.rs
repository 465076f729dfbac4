//! Limits how much work a front end has in flight to one Redis process.
//!
//! Redis runs commands from a single queue, so a burst from one front end delays the commands of all the
//! others, and a long enough delay looks like an outage. Each front end therefore limits its work in flight
//! with a window, like TCP's congestion window. The window starts small, doubles while replies are quick, and
//! halves when they are slow. All front ends see the same delay, so they all back off without coordinating.
//!
//! Writes, removals and polls back off at a shorter delay than other work. Otherwise a burst of registrations
//! would keep the delay so long that no other window could grow, and servers would expire while their
//! renewals were waiting to be sent.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

/// The highest cost that one request may have, and also the smallest window. Cost is measured in simple
/// commands such as `PEXPIRE`, and this many take Redis about a millisecond.
pub(super) const BATCH_COST: u32 = 256;
const LARGEST_WINDOW: u32 = 16 * BATCH_COST;
/// A reply that is faster than this lets the window grow.
const QUICK: Duration = Duration::from_millis(300);
/// A reply that is slower than this halves the window. It is under half of the timeout after which a Redis
/// process is considered frozen.
const SLOW: Duration = Duration::from_millis(500);
/// The stricter thresholds for writes, removals and polls. They are added to the fastest reply time so far,
/// which serves as an estimate of the network round trip to Redis.
const QUICK_BEYOND: Duration = Duration::from_millis(40);
const SLOW_BEYOND: Duration = Duration::from_millis(100);

/// A kind of work. Each kind has its own window, so that a backlog of one kind does not delay the others.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumCount, strum::VariantArray)]
pub(super) enum WorkClass {
    /// Writes for which a game server is waiting, and also broadcasts and shared incidents.
    Writes,
    /// Removals that are authorized by a registration id, as the tracker's own are. One ban can cause
    /// thousands of them.
    Removals,
    /// Reads of the new entries in a feed. Delaying a poll is cheap: it then returns more changes at once,
    /// which costs less per change.
    Polls,
    /// Renewals, and checks for expiry.
    Upkeep,
    /// Loading or restoring a shard, and reading a backlog in its feed.
    Reads,
}

impl WorkClass {
    /// Returns two reply times: the window grows after a reply that is faster than the first, and halves
    /// after one that is slower than the second.
    fn limits(self, quickest: Duration) -> (Duration, Duration) {
        match self {
            Self::Writes | Self::Removals | Self::Polls => {
                (QUICK.min(quickest + QUICK_BEYOND), SLOW.min(quickest + SLOW_BEYOND))
            }
            Self::Upkeep | Self::Reads => (QUICK, SLOW),
        }
    }
}

/// Limits the total cost of the requests of one [`WorkClass`] that are in flight on one connection.
pub(super) struct FlowControl {
    class: WorkClass,
    /// Has one permit for each unit of cost that is still free in the window.
    room: Semaphore,
    window: Mutex<FlowWindow>,
}

struct FlowWindow {
    size: u32,
    /// The number of permits that are in use beyond the window's size, because the window has shrunk. That
    /// many are discarded when requests finish, instead of being returned to the semaphore.
    excess: u32,
    halved_at: Instant,
    quickest: Duration,
}

/// Permission to have one request in flight. The time until it is dropped is used as Redis's reply time.
pub(super) struct FlowPermit<'a> {
    flow_control: &'a FlowControl,
    cost: u32,
    had_to_wait: bool,
    began: Instant,
}

impl FlowControl {
    pub(super) fn new(class: WorkClass) -> Self {
        let window =
            FlowWindow { size: BATCH_COST, excess: 0, halved_at: Instant::now(), quickest: SLOW };
        Self { class, room: Semaphore::new(BATCH_COST as usize), window: window.into() }
    }

    /// Waits until the window has room for `cost`. Callers get their permits in the order in which they
    /// asked.
    pub(super) async fn acquire(&self, cost: u32) -> FlowPermit<'_> {
        let had_to_wait = self.room.available_permits() < cost as usize;
        self.room.acquire_many(cost).await.expect("it is never closed").forget();
        FlowPermit { flow_control: self, cost, had_to_wait, began: Instant::now() }
    }
}

impl Drop for FlowPermit<'_> {
    fn drop(&mut self) {
        let (took, mut freed) = (self.began.elapsed(), self.cost);
        let mut window = self.flow_control.window.lock();
        window.quickest = window.quickest.min(took);
        let (quick, slow) = self.flow_control.class.limits(window.quickest);
        // A slow request that was sent before the last halving does not halve the window again, because it
        // does not show whether that halving helped.
        if took > slow && self.began >= window.halved_at {
            let size = BATCH_COST.max(window.size / 2);
            let excess = window.excess + window.size - size;
            *window = FlowWindow { size, excess, halved_at: Instant::now(), ..*window };
            window.excess -= self.flow_control.room.forget_permits(excess as usize) as u32;
        } else if took < quick && self.had_to_wait {
            let growth = self.cost.min(LARGEST_WINDOW - window.size);
            window.size += growth;
            freed += growth;
        }
        let kept = freed.min(window.excess);
        window.excess -= kept;
        self.flow_control.room.add_permits((freed - kept) as usize);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;
    use tokio::time::sleep_until;

    use super::*;

    /// Simulates front ends that each send 100 batches to one Redis, with a round trip of `distance`. Returns
    /// the slowest reply time and the total time.
    async fn burst(
        class: WorkClass,
        front_ends: usize,
        per_batch: Duration,
        distance: Duration,
    ) -> [Duration; 2] {
        let started = Instant::now();
        let (busy_until, longest) = (Cell::new(started), Cell::new(Duration::ZERO));
        let send = async |flow_control: &FlowControl| {
            let permit = flow_control.acquire(BATCH_COST).await;
            busy_until.set(busy_until.get().max(Instant::now()) + per_batch);
            sleep_until(busy_until.get() + distance).await;
            longest.set(longest.get().max(permit.began.elapsed()));
        };
        let flow_controls: Vec<_> = (0..front_ends).map(|_| FlowControl::new(class)).collect();
        join_all(
            flow_controls.iter().flat_map(|flow_control| (0..100).map(|_| send(flow_control))),
        )
        .await;
        [longest.get(), started.elapsed()]
    }

    #[tokio::test(start_paused = true)]
    async fn no_number_of_front_ends_makes_redis_look_frozen() {
        for (front_ends, milliseconds) in [(1, 30), (16, 1), (16, 10), (400, 1)] {
            let [longest, _] = burst(
                WorkClass::Upkeep,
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
        for class in [WorkClass::Writes, WorkClass::Upkeep] {
            let [_, total] = burst(class, 1, Duration::from_millis(1), distance).await;
            assert!(total < 15 * distance, "{total:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_rush_of_writes_leaves_the_delay_short_enough_for_the_other_windows_to_grow() {
        let [longest, _] =
            burst(WorkClass::Writes, 8, Duration::from_millis(2), Duration::ZERO).await;
        assert!(longest < QUICK / 2, "{longest:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn slow_answers_shrink_the_window_to_its_least() {
        let flow_control = FlowControl::new(WorkClass::Upkeep);
        for (wait, expected) in [(QUICK / 2, LARGEST_WINDOW), (2 * SLOW, BATCH_COST)] {
            let send = async |_| {
                let _permit = flow_control.acquire(BATCH_COST).await;
                tokio::time::sleep(wait).await;
            };
            join_all((0..100).map(send)).await;
            assert_eq!(flow_control.room.available_permits(), expected as usize);
        }
    }
}
