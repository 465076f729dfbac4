//! A rate limiter tied to one setting in `[limits]`, so that its errors can name the setting.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::RateLimiter;
use crate::config::Rate;
use crate::model::{ErrorCode, Host, Refusal};
use crate::scheduler::CpuLimit;

/// Each time a host's requests use this much CPU time, one extra request is counted against its rate limit.
const TIME_PER_REQUEST: Duration = Duration::from_millis(10);

pub(super) struct NamedRateLimit<K> {
    /// The name of the setting in `[limits]`, for error messages.
    name: &'static str,
    rate: Rate,
    pub limiter: RateLimiter<K>,
}

impl<K: Hash> NamedRateLimit<K> {
    /// Reuses `old` if its rate is unchanged, so that a settings reload resets only the limits that it
    /// changes.
    pub(super) fn new((name, rate): (&'static str, Rate), old: Option<&Arc<Self>>) -> Arc<Self> {
        let kept = old.filter(|old| old.rate == rate).cloned();
        kept.unwrap_or_else(|| Arc::new(Self { name, rate, limiter: RateLimiter::new(rate) }))
    }

    /// Builds the rate-limit error. `whom` says who the limit applies to in the message, such as "one host".
    pub(super) fn refusal(&self, whom: &str, wait: Duration) -> Refusal {
        let Self { name, rate, .. } = self;
        let detail =
            format!("limits.{name} allows {whom} {} requests a second; slow down", rate.per_second);
        Refusal::new(ErrorCode::RateLimited, detail).retry_after(wait)
    }
}

impl CpuLimit for NamedRateLimit<Host> {
    fn charge(&self, host: Host, time: Duration) {
        self.limiter.charge(&host, time.div_duration_f64(TIME_PER_REQUEST));
    }

    /// Refuses a host only if it is more than one request over its limit. The margin lets an admitted request
    /// finish when the CPU time of its own first steps has put the host slightly over.
    fn check(&self, host: Host) -> Result<(), Refusal> {
        self.limiter.check(&host, -1).map_err(|_| {
            let detail = format!(
                "against limits.{}, each {} ms that the tracker works for a host counts as a request; \
                 slow down, or ask for less",
                self.name,
                TIME_PER_REQUEST.as_millis(),
            );
            let wait = self.limiter.check(&host, 1).err().unwrap_or_default();
            Refusal::new(ErrorCode::RateLimited, detail).retry_after(wait)
        })
    }
}
