//! Bounds the datagrams that wait for the store. Each protocol has its own queue, so that a flood of
//! one cannot shut out another.
//!
//! Once the store has refused one, the queue is short for a while. Dropping a datagram costs nothing,
//! whereas a fleet's worth that wait only to be refused take the CPU that recovery needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::Moment;

/// Enough to keep a busy Redis at work.
const SHORT: usize = 192;
const SHORT_FOR: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Queue {
    room: Arc<Semaphore>,
    length: usize,
    short_until: Arc<AtomicU64>,
}

impl Queue {
    pub(crate) fn new(length: usize) -> Self {
        Self { room: Semaphore::new(length).into(), length, short_until: Arc::default() }
    }

    pub(super) fn enter(&self, now: Moment) -> Option<OwnedSemaphorePermit> {
        let waiting = self.length - self.room.available_permits();
        if waiting >= SHORT && now < Moment(self.short_until.load(Relaxed)) {
            return None;
        }
        self.room.clone().try_acquire_owned().ok()
    }

    pub(super) fn shorten(&self, now: Moment) {
        self.short_until.fetch_max((now + SHORT_FOR).0, Relaxed);
    }
}

impl Default for Queue {
    fn default() -> Self {
        Self::new(4096)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_short_for_a_while_after_a_refusal() {
        let queue = Queue::default();
        let room = |now| std::iter::from_fn(|| queue.enter(now)).collect::<Vec<_>>().len();
        assert_eq!(room(Moment(1)), 4096);
        queue.shorten(Moment(1));
        assert_eq!([Moment(2), Moment(1) + SHORT_FOR].map(room), [SHORT, 4096]);
    }
}
