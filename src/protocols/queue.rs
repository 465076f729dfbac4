//! Limits how many datagrams may wait for the store at once. Each protocol has its own queue, so that a flood
//! in one protocol cannot block another.
//!
//! After a datagram fails because the store is unavailable, the limit is lowered for a while. Dropping a
//! datagram is nearly free, whereas queueing one from every server, only for each to fail, would use CPU time
//! that the store's recovery needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::MonotonicTime;

/// The lowered limit that applies after a store failure. It is still enough to keep Redis busy.
const SHORT: usize = 192;
const SHORT_FOR: Duration = Duration::from_secs(10);

/// A limit on the number of datagrams that are being handled in async tasks. Each task holds one permit.
#[derive(Clone)]
pub(crate) struct PendingDatagramLimit {
    room: Arc<Semaphore>,
    length: usize,
    short_until: Arc<AtomicU64>,
}

impl PendingDatagramLimit {
    pub(crate) fn new(length: usize) -> Self {
        Self { room: Semaphore::new(length).into(), length, short_until: Arc::default() }
    }

    /// Returns a permit for one datagram, or `None` if the queue is full.
    pub(super) fn enter(&self, now: MonotonicTime) -> Option<OwnedSemaphorePermit> {
        let waiting = self.length - self.room.available_permits();
        if waiting >= SHORT && now < MonotonicTime(self.short_until.load(Relaxed)) {
            return None;
        }
        self.room.clone().try_acquire_owned().ok()
    }

    /// Lowers the limit to [`SHORT`], until [`SHORT_FOR`] after `now`.
    pub(super) fn shorten(&self, now: MonotonicTime) {
        self.short_until.fetch_max((now + SHORT_FOR).0, Relaxed);
    }
}

impl Default for PendingDatagramLimit {
    fn default() -> Self {
        Self::new(4096)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_short_for_a_while_after_a_refusal() {
        let queue = PendingDatagramLimit::default();
        let room = |now| std::iter::from_fn(|| queue.enter(now)).collect::<Vec<_>>().len();
        assert_eq!(room(MonotonicTime(1)), 4096);
        queue.shorten(MonotonicTime(1));
        assert_eq!([MonotonicTime(2), MonotonicTime(1) + SHORT_FOR].map(room), [SHORT, 4096]);
    }
}
