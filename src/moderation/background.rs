//! Moderation's background loops, and the one-time copy of moderation data from the data directory to Redis.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use tokio::time::sleep;
use tracing::{info, warn};

use super::active::ActiveModeration;
use super::change::ModerationChange;
use super::state::ModerationState;
use super::{Moderation, items};
use crate::store;

const FOLLOWING_INTERVAL: Duration = Duration::from_millis(200);
const REPAIR_INTERVAL: Duration = Duration::from_secs(5);
const ENDING_INTERVAL: Duration = Duration::from_millis(100);
/// The name of a marker file in the data directory. It exists once the directory's moderation data has been
/// copied to Redis.
const MOVED_MARKER: &str = "moved-to-redis";

impl Moderation {
    /// Polls the store for moderation changes, and writes back any that the store has lost. Never returns.
    pub(crate) async fn follow(&self) -> anyhow::Result<()> {
        loop {
            sleep(FOLLOWING_INTERVAL).await;
            // Errors are ignored here, because damaged data and outages have already been reported. The
            // restrictions that were read earlier stay in force.
            if self.catch_up().await.is_ok() {
                let _ = self.store_sync.restore_items().await;
            }
        }
    }

    /// Restores the block lists that Redis has evicted, and prunes obsolete items from the store. This runs
    /// in its own task, so that a large write does not delay new bans.
    pub(crate) async fn keep_repairing(&self) -> anyhow::Result<()> {
        loop {
            // Errors are ignored, because this front end or another one will retry the work later.
            let _ = tokio::select! {
                () = sleep(REPAIR_INTERVAL) => self.store_sync.restore_networks().await,
                () = self.pruning_due.notified() => self.store_sync.prune().await,
            };
        }
    }

    /// Removes bans from the state as they expire, and frees the block lists that can no longer be restored.
    /// The loop polls instead of sleeping until the next expiry, because expiry follows the store's clock,
    /// which can jump.
    pub(crate) async fn end_bans(&self) -> anyhow::Result<()> {
        loop {
            sleep(ENDING_INTERVAL).await;
            self.active.retired_lists.drop_old(self.mirror.clock.now());
            if self.active.next_end().is_some_and(|end| end <= self.mirror.clock.now()) {
                let end = |active: &ActiveModeration, now| {
                    active.apply(ModerationChange::default(), now);
                    Ok(())
                };
                self.store_sync.off_thread(end).await.map_err(|error| self.to_refusal(error))?;
            }
        }
    }

    /// Copies the moderation data in `data_dir` to Redis, if Redis has none.
    ///
    /// The data is copied only once, because a second copy would bring back bans that were lifted after the
    /// first. If Redis already has moderation data, this copies nothing, and warns if Redis lacks the
    /// directory's data. That Redis may belong to another team, and a forgotten data directory must not
    /// change it.
    pub(crate) async fn migrate_from_data_dir(&self, data_dir: &Path) -> anyhow::Result<()> {
        let read = |former| Ok(items::read(former).map_err(|error| self.to_refusal(error))?);
        let former = match store::peek(data_dir).and_then(read) {
            Ok(change) => ModerationState::of(change, self.mirror.clock.now()),
            Err(error) => {
                warn!("any bans in the data directory are not in force: {error:#}");
                return Ok(());
            }
        };
        if former.audit().next().is_none() {
            return Ok(());
        }
        let marker = data_dir.join(MOVED_MARKER);
        let has_moved = marker.exists();
        if !has_moved && self.active.state().audit().next().is_none() {
            let copied = self.store(former.to_change()).await;
            copied.context("cannot copy the bans of the data directory to Redis")?;
            info!(
                "copied the bans, block lists, rules and audit log of the data directory to Redis"
            );
        }
        let is_in_redis = former.audit().all(|entry| self.active.state().has_audit_entry(entry));
        match (is_in_redis, has_moved) {
            (true, true) => {}
            (true, false) => {
                if let Err(error) = fs::write(&marker, "") {
                    warn!(
                        "cannot write {}, so the bans may be copied again: {error}",
                        marker.display()
                    );
                }
            }
            (false, true) => warn!(
                "Redis has lost its data, or is another Redis: it lacks the bans and rules that were \
                 moved to it. Those in the data directory may be out of date, and are not in force; see \
                 \"Moving to Redis\" in docs/operations.md"
            ),
            (false, false) => warn!(
                "the data directory has bans or rules that Redis lacks, and they are not in force; to \
                 move them, see \"Moving to Redis\" in docs/operations.md"
            ),
        }
        Ok(())
    }
}
