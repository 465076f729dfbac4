//! The handle through which the rest of the store wakes a shard's follower task and reads its state.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::cursor::FeedCursor;
use super::summary::ShardSummary;

#[derive(Default)]
pub(super) struct FollowerHandle {
    woken: Notify,
    summary: Mutex<Option<ShardSummary>>,
    /// The number of the latest request for a poll.
    requested: AtomicU64,
    /// The number of the latest request that a poll has satisfied.
    served: watch::Sender<u64>,
    /// The last `MonotonicTime` at which the mirror is known to have been up to date for this shard.
    pub synced: AtomicU64,
    pub holds_lease: AtomicBool,
    pub is_recovering: AtomicBool,
    pub cursor: tokio::sync::Mutex<FeedCursor>,
    /// A copy of the cursor's position, which can be read while a poll holds the cursor.
    pub position: Mutex<String>,
    /// Held by the one write in flight that asks Redis for the unread entries. The others would get the same again.
    pub turn_to_read: tokio::sync::Mutex<()>,
}

impl FollowerHandle {
    pub(super) fn offer_summary(&self, summary: Option<ShardSummary>) {
        *self.summary.lock() = summary;
        self.woken.notify_one();
    }

    /// Asks the follower to poll the feed at once, and returns the sequence number of this request.
    pub(super) fn request_poll(&self) -> u64 {
        let request = self.requested.fetch_add(1, SeqCst) + 1;
        self.woken.notify_one();
        request
    }

    /// Asks for a poll, and waits until the follower has read the feed to its current end. Returns `false` if
    /// that takes longer than `longest`.
    pub(super) async fn catch_up(&self, longest: Duration) -> bool {
        let request = self.request_poll();
        timeout(longest, self.served.subscribe().wait_for(|&served| served >= request))
            .await
            .is_ok()
    }

    pub(super) async fn until_woken(&self) {
        self.woken.notified().await;
    }

    /// Returns the number of the latest poll request, and takes the latest shard summary. The summary is
    /// discarded if a request is still waiting, so that the follower really polls.
    pub(super) fn take(&self) -> (u64, Option<ShardSummary>) {
        let request = self.requested.load(SeqCst);
        (request, self.summary.lock().take().filter(|_| request == *self.served.borrow()))
    }

    /// Marks the poll requests up to `request` as done, which wakes their callers in [`Self::catch_up`].
    pub(super) fn serve(&self, request: u64) {
        self.served.send_replace(request);
    }
}
