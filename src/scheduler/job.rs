//! A job, which is a future that is polled one time slice at a time, and [`before_step`], where it pauses.

use std::cell::Cell;
use std::future::poll_fn;
use std::mem::replace;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;

use super::requester::Requester;
use crate::model::Refusal;

thread_local! {
    /// The end of the current time slice, or `None` if no job is running on this thread.
    static SLICE_END: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The estimate that was last passed to `before_step` on this thread. After a job pauses, this tells the
    /// scheduler how long the job's next step may take.
    static NEXT_STEP: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Marks the start of a step that takes at most `longest`. If the step does not fit in the rest of the
/// current time slice, the job pauses here until its next slice.
///
/// `longest` only decides when and on which thread the step runs. The requester is charged the measured time.
pub(crate) async fn before_step(longest: Duration) {
    let mut has_room = SLICE_END.get().is_none_or(|end| Instant::now() + longest < end);
    NEXT_STEP.set(longest);
    poll_fn(|_| if replace(&mut has_room, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}

pub(super) struct Job<T> {
    work: Pin<Box<dyn Future<Output = T> + Send>>,
    next_step: Duration,
    /// The CPU time of the job's slices so far. It is measured only if the requester has a CPU limit.
    used: Duration,
}

pub(super) enum SliceResult<T> {
    Done(T),
    Paused(Job<T>),
}

impl<T> Job<T> {
    pub(super) fn new(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self { work: Box::pin(work), next_step: Duration::ZERO, used: Duration::ZERO }
    }

    /// Returns the estimated maximum duration of the first step of the job's next slice.
    pub(super) fn next_step(&self) -> Duration {
        self.next_step
    }

    /// Runs one time slice on this thread, and charges its CPU time to `requester`.
    pub(super) fn run(
        mut self,
        slice: Duration,
        requester: &Requester,
    ) -> Result<SliceResult<T>, Refusal> {
        let began = requester.is_limited().then(ThreadTime::now);
        let poll = poll_for(slice, self.work.as_mut());
        let used = self.used + began.map_or(Duration::ZERO, |began| began.elapsed());
        requester.charge(self.used, used);
        Ok(match poll? {
            Poll::Ready(result) => SliceResult::Done(result),
            Poll::Pending => SliceResult::Paused(Self { next_step: NEXT_STEP.get(), used, ..self }),
        })
    }
}

fn poll_for<T>(
    slice: Duration,
    work: Pin<&mut dyn Future<Output = T>>,
) -> Result<Poll<T>, Refusal> {
    SLICE_END.set(Some(Instant::now() + slice));
    let poll =
        catch_unwind(AssertUnwindSafe(|| work.poll(&mut Context::from_waker(Waker::noop()))));
    SLICE_END.set(None);
    poll.map_err(|_| Refusal::panicked())
}

/// Runs `work` to completion, pausing it at every `before_step` to call `between_steps`.
#[cfg(test)]
pub(crate) fn run_in_steps<T>(work: impl Future<Output = T>, mut between_steps: impl FnMut()) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        match poll_for(Duration::ZERO, work.as_mut()).expect("the work panicked") {
            Poll::Ready(result) => return result,
            Poll::Pending => between_steps(),
        }
    }
}
