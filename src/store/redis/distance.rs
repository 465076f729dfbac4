//! Measures how far this front end is from Redis.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

/// A front end whose round trip takes longer than this is in another region. Within one, it takes a few milliseconds.
const FAR: Duration = Duration::from_millis(20);
/// The number of replies that are remembered, which is about 20 s of them.
const REPLIES: usize = 100;

#[derive(Default)]
pub(super) struct Distance {
    replies: Mutex<VecDeque<Duration>>,
    /// The shortest of `replies` in microseconds, which every write reads.
    quickest: AtomicU64,
}

impl Distance {
    pub(super) fn note_reply(&self, took: Duration) {
        let mut replies = self.replies.lock();
        replies.push_front(took);
        replies.truncate(REPLIES);
        self.quickest.store(replies.iter().min().unwrap_or(&took).as_micros() as u64, Relaxed);
    }

    /// The quickest recent reply shows the network's delay, without the time that Redis or this front end was busy.
    pub(super) fn round_trip(&self) -> Duration {
        Duration::from_micros(self.quickest.load(Relaxed))
    }

    pub(super) fn is_far(&self) -> bool {
        self.round_trip() > FAR
    }
}
