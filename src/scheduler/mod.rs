//! Runs work whose cost depends on the request, such as a query, so that it does not delay other callers, and
//! charges its CPU time to the caller.
//!
//! The work is a future that calls [`before_step`] between its steps, and the scheduler polls it one time
//! slice at a time (`job`). The first slice is short and runs on the async worker, and most requests finish
//! in it. The second runs on a blocking thread, through the `queue` for cheap work. Work that needs more time
//! moves to the queue for costly work, where jobs run a slice each in rotation. So a job's total cost need
//! not be known in advance. `requester` says who is charged, and `supervisor`, which is independent of the
//! rest, watches the background tasks.

mod job;
mod queue;
mod requester;
mod supervisor;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::task::coop::consume_budget;
use tokio::time::timeout;

pub(crate) use self::job::before_step;
#[cfg(test)]
pub(crate) use self::job::run_in_steps;
use self::job::{Job, SliceResult};
use self::queue::JobQueue;
pub(crate) use self::requester::{CpuLimit, Requester};
pub(crate) use self::supervisor::TaskSupervisor;
use crate::model::{ErrorCode, Refusal};

/// How long a job waits for a permit or a thread before it is refused as busy.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(2);
const INLINE_SLICE: Duration = Duration::from_micros(500);
const THREAD_SLICE: Duration = Duration::from_millis(5);
/// The number of costly jobs per thread that may be in progress at once. Further jobs wait before their first
/// costly slice, so that under overload some jobs finish, instead of all of them advancing too slowly.
const COSTLY_JOBS_PER_THREAD: usize = 8;

pub(crate) struct Scheduler {
    cheap: JobQueue,
    costly: JobQueue,
    costly_jobs: Semaphore,
}

impl Default for Scheduler {
    /// Each of the two queues may use half the cores, rounded up, so that neither can starve ping handling.
    fn default() -> Self {
        Self::new(std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2)))
    }
}

impl Scheduler {
    fn new(threads: usize) -> Self {
        Self {
            cheap: JobQueue::new(threads),
            costly: JobQueue::new(threads),
            costly_jobs: Semaphore::new(COSTLY_JOBS_PER_THREAD * threads),
        }
    }

    /// Runs `work` in time slices. The only thing that `work` may wait for is [`before_step`].
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        requester: &Requester,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.run_shared(requester, work, || ()).await
    }

    /// Runs `step`, which cannot be split into smaller steps and takes at most `longest`.
    pub(crate) async fn run_step<T: Send + 'static>(
        &self,
        requester: &Requester,
        longest: Duration,
        step: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let work = async move {
            before_step(longest).await;
            step()
        };
        self.run(requester, work).await
    }

    /// Like [`Self::run`], for work whose result other callers may be waiting for. If the work has to queue
    /// behind other jobs of the same host, `on_delay` is called first, so that those callers can be released
    /// instead of sharing the delay.
    pub(crate) async fn run_shared<T: Send + 'static>(
        &self,
        requester: &Requester,
        work: impl Future<Output = T> + Send + 'static,
        mut on_delay: impl FnMut(),
    ) -> Result<T, Refusal> {
        let job = Job::new(work);
        let mut job = match cooperatively(|| job.run(INLINE_SLICE, requester)).await? {
            SliceResult::Done(result) => return Ok(result),
            SliceResult::Paused(job) => job,
        };
        if job.next_step() < THREAD_SLICE {
            let permit = self.cheap.enter(requester, &mut on_delay).await?;
            job = match self.cheap.run_slice(job, requester, permit).await? {
                SliceResult::Done(result) => return Ok(result),
                SliceResult::Paused(job) => job,
            };
        }
        let permit = self.costly.enter(requester, &mut on_delay).await?;
        let _begun = with_timeout(self.costly_jobs.acquire()).await?;
        loop {
            job = match self.costly.run_slice(job, requester, Arc::clone(&permit)).await? {
                SliceResult::Done(result) => return Ok(result),
                SliceResult::Paused(job) => job,
            };
        }
    }
}

/// Runs a short step on the async worker, and consumes the task's tokio cooperative budget in proportion to
/// the time taken. A task that runs many such steps therefore yields about once a millisecond.
pub(crate) async fn cooperatively<T>(step: impl FnOnce() -> T) -> T {
    /// The units of budget that tokio lets a task consume before the task must yield.
    const BUDGET: u128 = 128;
    const MICROSECONDS_PER_UNIT: u128 = 8;
    consume_budget().await;
    let began = Instant::now();
    let result = step();
    for _ in 0..BUDGET.min(began.elapsed().as_micros() / MICROSECONDS_PER_UNIT) {
        consume_budget().await;
    }
    result
}

/// Returns the time that `count` items take, at `nanoseconds` each.
pub(crate) fn time_for(count: usize, nanoseconds: u64) -> Duration {
    Duration::from_nanos((count as u64).saturating_mul(nanoseconds))
}

/// Waits up to [`LONGEST_WAIT`] for a semaphore permit, and otherwise returns the [`busy`] error. The
/// semaphores are never closed, so only the timeout can cause that error.
async fn with_timeout<T, E>(permit: impl Future<Output = Result<T, E>>) -> Result<T, Refusal> {
    timeout(LONGEST_WAIT, permit).await.ok().and_then(Result::ok).ok_or_else(busy)
}

pub(crate) fn busy() -> Refusal {
    Refusal::new(
        ErrorCode::Full,
        "the tracker is too busy for this request; try again, or ask for less",
    )
    .retry_after(Duration::from_secs(1))
}

#[cfg(test)]
mod tests;
