//! Carries answered pings to Redis in batches, and finds the records that have expired.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::sleep;

use super::node::Command;
use super::router::Failure;
use super::{RedisStore, scripts};
use crate::metrics::{Departure, Held};
use crate::model::{ServerId, Shard, Timestamp};
use crate::store::codec;

const FLUSH_INTERVAL: Duration = Duration::from_millis(50);
const BATCH: usize = 1024;

impl RedisStore {
    pub(super) async fn carry_renewals(self: Arc<Self>) {
        loop {
            sleep(FLUSH_INTERVAL).await;
            for shard in Shard::all() {
                let renewed = self.mirror.records.take_renewed(shard);
                if !renewed.is_empty() {
                    // Each on its own, so that a slow primary holds up no other.
                    let store = self.clone();
                    self.flushes.spawn(async move { store.renew(shard, &renewed).await });
                }
            }
        }
    }

    /// Tells Redis every deadline that this front end knows. Renewals are not queued in an outage:
    /// the records already holds their effect, so memory stays flat.
    pub(super) async fn repay_renewals(self: Arc<Self>, shard: Shard) {
        let now = self.mirror.clock.now();
        let entries = self.mirror.records.entries(shard).into_iter();
        let live = entries.filter(|entry| !entry.is_ghost && entry.deadline > now);
        self.renew(
            shard,
            &live.map(|entry| (entry.listing.id, entry.deadline)).collect::<Vec<_>>(),
        )
        .await;
    }

    pub(super) async fn renew(&self, shard: Shard, deadlines: &[(ServerId, Timestamp)]) {
        let _pending = Held::new(&self.metrics.renewals_pending, deadlines.len());
        for batch in deadlines.chunks(BATCH) {
            if !self.mirror.is_reachable(shard) || self.send(shard, batch).await.is_err() {
                self.progress[shard].owes_renewals.store(true, SeqCst);
                return;
            }
        }
    }

    async fn send(&self, shard: Shard, batch: &[(ServerId, Timestamp)]) -> Result<(), Failure> {
        let now = self.mirror.clock.now();
        let mut pipeline = redis::Pipeline::with_capacity(batch.len());
        let mut key = Vec::new();
        for (id, deadline) in batch {
            key.clear();
            self.layout.write_record(id, &mut key);
            let mut command = redis::Cmd::with_capacity(4, key.len() + 24);
            // GT, because another front end may have heard from the server since.
            command.arg("PEXPIRE").arg(&key).arg((*deadline - now).as_millis() as u64).arg("GT");
            pipeline.add_command(command);
        }
        let extended: Vec<bool> = self.router.query(shard, &Command::Pipeline(pipeline)).await?;
        self.metrics.renewals.inc_by(batch.len() as u64);
        let doubtful = batch.iter().zip(extended).filter(|(_, extended)| !extended);
        self.check_expiry(shard, &doubtful.map(|((id, _), _)| id.clone()).collect::<Vec<_>>()).await
    }

    /// Learns the deadlines of these records, and publishes the expiry of those that are gone.
    pub(super) async fn check_expiry(&self, shard: Shard, ids: &[ServerId]) -> Result<(), Failure> {
        const JUST_EXPIRED: i64 = -1;
        if ids.is_empty() {
            return Ok(());
        }
        let mut script = scripts::EXPIRE.key(self.layout.key(shard, "feed"));
        for id in ids {
            script.key(self.layout.record(id)).key(self.layout.index_of(id)).arg(codec::name(id));
        }
        let now = self.mirror.clock.now();
        let left: Vec<i64> = self.router.query(shard, &Command::Script(script)).await?;
        for (id, left) in ids.iter().zip(left) {
            match u64::try_from(left) {
                Ok(left) => self.mirror.records.extend(id, now + Duration::from_millis(left)),
                Err(_) => self.progress[shard].wake(),
            }
            if left == JUST_EXPIRED {
                self.metrics.removed[Departure::Expired].inc();
            }
        }
        Ok(())
    }
}
