//! Exponential backoff for the announcer's retries.

use std::time::Duration;

use crate::client::Error;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(15);

pub(super) struct Backoff(Duration);

impl Backoff {
    pub(super) fn new() -> Self {
        Self(FIRST)
    }

    /// Returns the delay before the next retry, and doubles the base delay, up to `LONGEST`. The result is
    /// the error's `Retry-After` plus a random 50% to 100% of the base. Without that jitter, all servers
    /// would retry at the same instant after an outage.
    pub(super) fn after(&mut self, error: &Error) -> Duration {
        let wait = self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = LONGEST.min(self.0 * 2);
        error.retry_after().unwrap_or_default() + wait
    }
}
