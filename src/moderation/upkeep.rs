//! Moderation's work in the background. Each loop runs for ever.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tracing::{info, warn};

use super::change::Change;
use super::in_force::InForce;
use super::replica::decode;
use super::{Moderation, format1};
use crate::store::{ArchiveError, Archived};

const FOLLOWING_INTERVAL: Duration = Duration::from_millis(200);
const MENDING_INTERVAL: Duration = Duration::from_secs(5);
const ENDING_INTERVAL: Duration = Duration::from_millis(100);

impl Moderation {
    pub(crate) async fn follow(&self) -> anyhow::Result<()> {
        loop {
            sleep(FOLLOWING_INTERVAL).await;
            // Damage and outages have been reported, and what could be read stays in force.
            if self.catch_up().await.is_ok() {
                let _ = self.replica.restore().await;
            }
        }
    }

    /// Apart from following, which a large write would hold up.
    pub(crate) async fn tend(&self) -> anyhow::Result<()> {
        for round in 0.. {
            // What fails is tried again in a later round, or by another front end.
            let _ = tokio::select! {
                () = sleep(MENDING_INTERVAL) => self.replica.mend(round).await,
                () = self.snapshot_due.notified() => self.snapshot().await,
            };
        }
        Ok(())
    }

    async fn snapshot(&self) -> Result<(), ArchiveError> {
        let base = self.replica.base().await;
        if base.has_log() { self.replica.snapshot(base, None).await } else { Ok(()) }
    }

    /// It looks often rather than sleep until the next end, because the store's clock can jump.
    pub(crate) async fn end_bans(&self) -> anyhow::Result<()> {
        loop {
            sleep(ENDING_INTERVAL).await;
            if self.in_force.next_end().is_some_and(|end| end <= self.mirror.clock.now()) {
                let end = |in_force: &InForce, now| {
                    in_force.apply(Change::default(), now);
                    Ok(())
                };
                self.replica.off_thread(end).await.map_err(|error| self.explain(error))?;
            }
        }
    }

    /// Copies what a data directory holds to a Redis that has nothing. One that has its own may be
    /// another team's, which a forgotten data directory must not change, so then this only warns.
    pub(crate) async fn bring_along(
        &self,
        former: anyhow::Result<Option<Archived>>,
    ) -> anyhow::Result<()> {
        let decode =
            |former| decode(&former, self.mirror.clock.now()).map_err(|it| self.explain(it));
        let former = match former.and_then(|former| Ok(former.map(decode).transpose()?)) {
            Ok(former) => former.unwrap_or_default(),
            Err(error) => {
                warn!("any bans in the data directory are not in force: {error:#}");
                return Ok(());
            }
        };
        if former.audit().next().is_some() && self.in_force.book().audit().next().is_none() {
            let base = self.replica.base().await;
            let copied = self.replica.commit(base, Arc::new(former.sum())).await;
            self.catch_up().await?;
            if copied.is_ok() {
                info!(
                    "copied the bans, block lists, rules and audit log of the data directory to Redis"
                );
            }
            anyhow::ensure!(
                self.in_force.book().audit().next().is_some(),
                "cannot copy the bans of the data directory to Redis"
            );
        }
        let missing = former.beyond(&self.in_force.book());
        if !missing.audit.is_empty() || !missing.adds.iter().all(format1::can_hold) {
            warn!(
                "the data directory has bans or rules that Redis lacks, and they are not in force; to \
                 move them, see \"Moving to Redis\" in docs/operations.md"
            );
        }
        Ok(())
    }
}
