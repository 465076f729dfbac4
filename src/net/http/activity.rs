//! Tracks whether a connection is busy or idle, and lets another task close it.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use tokio::time::Instant;

use crate::metrics::CloseReason;

/// The value of `last_request_ms` before any request has finished.
const NEVER: u64 = u64::MAX;

/// A shared handle to one connection's activity. Two handles are equal only if they refer to the same
/// connection.
#[derive(Clone)]
pub(crate) struct ConnectionActivity(Arc<ActivityState>);

struct ActivityState {
    opened: Instant,
    /// The number of requests that are being handled, or whose replies are still being sent.
    requests: AtomicU32,
    /// The time at which the latest request finished, in milliseconds since `opened`.
    last_request_ms: AtomicU64,
    closed_for: OnceLock<CloseReason>,
    waker: AtomicWaker,
}

/// Marks a request as in progress. The connection is not idle until the guard is dropped.
pub(crate) struct RequestGuard(ConnectionActivity);

/// How idle a connection is. A greater value is a better candidate for closing: connections that were never
/// used rank highest, and then those that have been idle longest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Idleness {
    /// True if the connection has never made a request.
    pub is_unused: bool,
    pub time: Duration,
}

impl Default for ConnectionActivity {
    fn default() -> Self {
        Self(Arc::new(ActivityState {
            opened: Instant::now(),
            requests: 0.into(),
            last_request_ms: NEVER.into(),
            closed_for: OnceLock::new(),
            waker: AtomicWaker::new(),
        }))
    }
}

impl PartialEq for ConnectionActivity {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl ConnectionActivity {
    pub(crate) fn begin_request(&self) -> RequestGuard {
        self.0.requests.fetch_add(1, Relaxed);
        RequestGuard(self.clone())
    }

    /// Returns how idle the connection is, or `None` if a request is in progress.
    pub(crate) fn idleness(&self) -> Option<Idleness> {
        let ActivityState { opened, requests, last_request_ms, .. } = &*self.0;
        (requests.load(Relaxed) == 0).then(|| {
            let last = Some(last_request_ms.load(Relaxed)).filter(|&ms| ms != NEVER);
            let time = opened.elapsed().saturating_sub(Duration::from_millis(last.unwrap_or(0)));
            Idleness { is_unused: last.is_none(), time }
        })
    }

    pub(crate) fn close(&self, reason: CloseReason) {
        let _ = self.0.closed_for.set(reason);
        self.0.waker.wake();
    }

    /// Waits until [`Self::close`] is called. Only one waker is stored, so only the task that runs the
    /// connection may await this.
    pub(crate) fn until_closed(&self) -> impl Future<Output = CloseReason> {
        // This is polled for every request, so the waker is registered again only if it has changed.
        let mut registered = Waker::noop().clone();
        poll_fn(move |context| {
            if !registered.will_wake(context.waker()) {
                self.0.waker.register(context.waker());
                registered.clone_from(context.waker());
            }
            self.0.closed_for.get().map_or(Poll::Pending, |&reason| Poll::Ready(reason))
        })
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        let ActivityState { opened, requests, last_request_ms, .. } = &*self.0.0;
        last_request_ms.store(opened.elapsed().as_millis() as u64, Relaxed);
        requests.fetch_sub(1, Relaxed);
    }
}
