//! A local clock that follows the store's time.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

use crate::model::{MonotonicTime, Timestamp};

/// A clock that adds this process's monotonic time to an origin, which is adjusted to match the store. All
/// front ends therefore agree on the time, whatever their system clocks say.
pub(crate) struct StoreClock {
    started: Instant,
    origin: AtomicU64,
}

impl StoreClock {
    /// The clock is adjusted only if it differs from the store's by more than this. Smaller differences come
    /// from network delay, and following them would make the time jitter.
    const TOLERANCE_MS: u64 = 250;

    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), origin: Timestamp::from(SystemTime::now()).0.into() }
    }

    /// Returns the time to use for deadlines. Unlike [`Self::now`], it does not jump when the clock is
    /// adjusted.
    pub(crate) fn monotonic_now(&self) -> MonotonicTime {
        MonotonicTime(1) + self.started.elapsed()
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(self.origin.load(Relaxed)) + self.started.elapsed()
    }

    /// Sets this clock to the store's time if the two differ by more than [`Self::TOLERANCE_MS`].
    pub(crate) fn follow(&self, store: Timestamp) {
        let error = store.0.wrapping_sub(self.now().0);
        if error.cast_signed().unsigned_abs() > Self::TOLERANCE_MS {
            self.origin.fetch_add(error, Relaxed);
        }
    }
}
