//! Tells an event stream that its HTTP/1 client has closed the sending side of the connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::Notify;

/// A flag shared by a connection and its reply. An event stream calls `enable` to turn detection on, and
/// `Http1Stream` then calls `set` when it reads end-of-file.
#[derive(Clone, Default)]
pub(crate) struct ClientClosedFlag(Arc<ClientClosedState>);

#[derive(Default)]
struct ClientClosedState {
    is_watched: AtomicBool,
    is_seen: AtomicBool,
    seen: Notify,
}

impl ClientClosedFlag {
    pub(crate) fn enable(&self) {
        self.0.is_watched.store(true, Relaxed);
    }

    pub(super) fn is_watched(&self) -> bool {
        self.0.is_watched.load(Relaxed)
    }

    pub(super) fn set(&self) {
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
