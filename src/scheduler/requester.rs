//! Identifies the client that a job runs for, and charges the job's CPU time to that client's rate limit.

use std::sync::Arc;
use std::time::Duration;

use cpu_time::ThreadTime;

use crate::model::{Host, Refusal};

/// The CPU time per job that is not charged, because the request itself has already been counted against the
/// rate limit.
const INCLUDED_IN_REQUEST: Duration = Duration::from_millis(5);

/// A limit on the CPU time that each host may use.
pub(crate) trait CpuLimit: Send + Sync {
    /// Records CPU time that the host has already used, even if that puts it over its limit.
    fn charge(&self, host: Host, time: Duration);

    /// Returns an error if the host is over its limit.
    fn check(&self, host: Host) -> Result<(), Refusal>;
}

/// The client host that a job runs for, and the limit to which the job's CPU time is charged.
#[derive(Clone)]
pub(crate) struct Requester {
    host: Option<Host>,
    limit: Option<Arc<dyn CpuLimit>>,
    /// The amount of CPU time at the start of each job that is not charged.
    included: Duration,
}

impl Requester {
    /// The requester for UDP queries, whose source address can be forged. All such senders count as one host.
    /// They are not charged for CPU time; the gate limits the bytes of their replies instead.
    pub(crate) const UNVERIFIED: Self = Self { host: None, limit: None, included: Duration::ZERO };

    /// `limit` is `None` for a host that the settings exempt from rate limits.
    pub(crate) fn new(host: Host, limit: Option<Arc<dyn CpuLimit>>) -> Self {
        Self { host: Some(host), limit, included: INCLUDED_IN_REQUEST }
    }

    /// Returns this requester without the free CPU time at the start of each job. An event stream uses this,
    /// because its jobs have no request of their own that was counted against the rate limit.
    pub(crate) fn for_stream(self) -> Self {
        Self { included: Duration::ZERO, ..self }
    }

    pub(crate) fn host(&self) -> Option<Host> {
        self.host
    }

    pub(super) fn is_limited(&self) -> bool {
        self.limit.is_some()
    }

    /// Charges for a job whose total CPU time has grown from `before` to `after`. Time within the job's first
    /// `included` is free.
    pub(super) fn charge(&self, before: Duration, after: Duration) {
        let time = after.saturating_sub(before.max(self.included));
        if let Some((host, limit)) = self.host.zip(self.limit.as_ref()).filter(|_| !time.is_zero())
        {
            limit.charge(host, time);
        }
    }

    /// Runs `work` on the calling thread, outside the scheduler, and charges for its CPU time.
    pub(crate) fn charged<T>(&self, work: impl FnOnce() -> T) -> T {
        let started = ThreadTime::now();
        let result = work();
        self.charge(Duration::ZERO, started.elapsed());
        result
    }

    /// Charges for sending a reply of `bytes` bytes. TLS and the kernel do that work later, on other tasks,
    /// where it cannot be measured per reply. It is estimated at 1 ns per byte, about what the two take
    /// together.
    pub(crate) fn charge_for_sending(&self, bytes: usize) {
        self.charge(Duration::ZERO, Duration::from_nanos(bytes as u64));
    }

    pub(crate) fn check_limit(&self) -> Result<(), Refusal> {
        self.host.zip(self.limit.as_ref()).map_or(Ok(()), |(host, limit)| limit.check(host))
    }
}
