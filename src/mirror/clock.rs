//! The store's clock, as this process reads it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

use crate::model::{Moment, Timestamp};

/// Monotonic time from an origin that the store sets, so that front ends agree on the time
/// whatever their own clocks say.
pub(crate) struct Clock {
    started: Instant,
    origin: AtomicU64,
}

impl Clock {
    /// Smaller differences are the network's delay, and following them would make time jitter.
    const TOLERANCE_MS: u64 = 250;

    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), origin: Timestamp::from(SystemTime::now()).0.into() }
    }

    /// For deadlines. Unlike [`Self::now`], it never jumps.
    pub(crate) fn moment(&self) -> Moment {
        Moment(1) + self.started.elapsed()
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(self.origin.load(Relaxed)) + self.started.elapsed()
    }

    /// Adopts the store's time if this clock is far from it.
    pub(crate) fn follow(&self, store: Timestamp) {
        let error = store.0.wrapping_sub(self.now().0);
        if error.cast_signed().unsigned_abs() > Self::TOLERANCE_MS {
            self.origin.fetch_add(error, Relaxed);
        }
    }
}
