//! How long to wait before trying again.

use std::time::Duration;

use crate::client::Error;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(15);

pub(super) struct Backoff(Duration);

impl Backoff {
    pub(super) fn new() -> Self {
        Self(FIRST)
    }

    /// With jitter, or every server would come back in the same instant.
    pub(super) fn after(&mut self, error: &Error) -> Duration {
        let wait = self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = LONGEST.min(self.0 * 2);
        error.retry_after().unwrap_or_default() + wait
    }
}
