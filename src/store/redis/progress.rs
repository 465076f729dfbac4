//! How the rest of the store talks to a shard's follower.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::glance::Glance;

/// The longest that a write waits to appear in this front end's own lists.
const CATCH_UP: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Progress {
    woken: Notify,
    glance: Mutex<Option<Glance>>,
    requested: AtomicU64,
    served: watch::Sender<u64>,
    /// The last moment at which the mirror is known to have had all of the shard.
    pub synced: AtomicU64,
    pub holds_lease: AtomicBool,
}

impl Progress {
    pub(super) fn show(&self, glance: Option<Glance>) {
        *self.glance.lock() = glance;
        self.woken.notify_one();
    }

    /// Has the follower poll now, and returns the number of that request.
    pub(super) fn request_poll(&self) -> u64 {
        let request = self.requested.fetch_add(1, SeqCst) + 1;
        self.woken.notify_one();
        request
    }

    /// Waits until the mirror has everything that Redis has now.
    pub(super) async fn catch_up(&self) {
        let request = self.request_poll();
        let _ =
            timeout(CATCH_UP, self.served.subscribe().wait_for(|&served| served >= request)).await;
    }

    pub(super) async fn until_woken(&self) {
        self.woken.notified().await;
    }

    /// The latest request, and a glance if there is one and no request is waiting for a poll.
    pub(super) fn take(&self) -> (u64, Option<Glance>) {
        let request = self.requested.load(SeqCst);
        (request, self.glance.lock().take().filter(|_| request == *self.served.borrow()))
    }

    pub(super) fn serve(&self, request: u64) {
        self.served.send_replace(request);
    }
}
