//! Tells a reply without end that its HTTP/1 peer has closed its side.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::Notify;

#[derive(Clone, Default)]
pub(crate) struct HangUp(Arc<Flags>);

#[derive(Default)]
struct Flags {
    is_watched: AtomicBool,
    is_seen: AtomicBool,
    seen: Notify,
}

impl HangUp {
    pub(crate) fn watch_for(&self) {
        self.0.is_watched.store(true, Relaxed);
    }

    pub(super) fn is_watched(&self) -> bool {
        self.0.is_watched.load(Relaxed)
    }

    pub(super) fn note(&self) {
        if !self.0.is_seen.swap(true, Relaxed) {
            self.0.seen.notify_one();
        }
    }

    pub(crate) fn is_seen(&self) -> bool {
        self.0.is_seen.load(Relaxed)
    }

    pub(crate) async fn until_seen(&self) {
        while !self.is_seen() {
            self.0.seen.notified().await;
        }
    }
}
