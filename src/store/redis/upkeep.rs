//! Carries a shard's pings to Redis in batches, and finds its records that have expired.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::node::Command;
use super::pace::{BATCH_COST, Lane};
use super::recovery::Lull;
use super::router::Failure;
use super::{RedisStore, scripts};
use crate::metrics::{Departure, Held};
use crate::mirror::{Owed, ShardState};
use crate::model::{Moment, ServerId, Shard};
use crate::store::codec;

const RENEWAL_INTERVAL: Duration = Duration::from_millis(50);
const SWEEP_INTERVAL: Duration = Duration::from_millis(200);
/// A check costs about two commands.
const CHECKS_PER_BATCH: usize = BATCH_COST as usize / 2;
/// The next renewals wait for a sweep, so it must be short.
const CHECKS_PER_SWEEP: usize = 4 * CHECKS_PER_BATCH;

impl RedisStore {
    /// Runs for ever. With the same `start`, all shards wake together, and share their system calls.
    pub(super) async fn keep_up(self: Arc<Self>, shard: Shard, start: Instant) {
        let mut ticks = interval_at(start, RENEWAL_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let (mut next_sweep, mut lull) = (Moment::default(), Lull::new(self.recovery_grace));
        loop {
            ticks.tick().await;
            let now = self.mirror.clock.moment();
            let is_lull =
                self.mirror.records.ghosts() > 0 && lull.has_lasted(&self.mirror, shard, now);
            if is_lull && now >= next_sweep {
                self.mirror.records.edit(shard).dismiss_ghosts(now);
            }
            // The follower reports an outage, and what is left undone is found again.
            if self.router.primary(shard).is_none() || self.renew(shard).await.is_err() {
                continue;
            }
            let now = self.mirror.clock.moment();
            if now >= next_sweep && !self.sweep(shard, now).await.unwrap_or(false) {
                next_sweep = now + (SWEEP_INTERVAL - RENEWAL_INTERVAL / 2);
            }
        }
    }

    /// Sends the renewals that are owed. Each batch that Redis confirms is done with for good.
    pub(super) async fn renew(&self, shard: Shard) -> Result<(), Failure> {
        let mut doubtful = Vec::new();
        for batch in self.mirror.records.owed(shard).chunks(BATCH_COST as usize) {
            let extended = self.send(shard, batch).await?;
            self.mirror.records.settle(shard, batch, &extended);
            self.metrics.renewals.inc_by(batch.len() as u64);
            for (owed, is_extended) in batch.iter().zip(extended) {
                if !is_extended && !owed.is_of_ghost() {
                    doubtful.push(owed.id.clone());
                }
            }
        }
        // Either such a record has a later deadline, or it has gone. A reload finds the lost ones
        // far more cheaply than a check, whose result every front end would have to read.
        for ids in doubtful.chunks(CHECKS_PER_SWEEP) {
            if self.mirror.state(shard) == ShardState::Following {
                self.check_expiry(shard, Lane::Upkeep, ids).await?;
            }
        }
        Ok(())
    }

    async fn send(&self, shard: Shard, batch: &[Owed]) -> Result<Vec<bool>, Failure> {
        let _pending = Held::new(&self.metrics.renewals_pending, batch.len());
        let now = self.mirror.clock.moment();
        let mut pipeline = redis::Pipeline::with_capacity(batch.len());
        let mut key = Vec::new();
        for Owed { id, wanted, .. } in batch {
            key.clear();
            self.layout.write_record(id, &mut key);
            let mut command = redis::Cmd::with_capacity(4, key.len() + 24);
            // GT, because another front end may have heard from the server since.
            command.arg("PEXPIRE").arg(&key).arg((*wanted - now).as_millis() as u64).arg("GT");
            pipeline.add_command(command);
        }
        self.router
            .paced(shard, Lane::Upkeep, batch.len() as u32, &Command::Pipeline(pipeline))
            .await
    }

    /// Returns whether overdue records are left to check.
    async fn sweep(&self, shard: Shard, now: Moment) -> Result<bool, Failure> {
        if !self.progress[shard].holds_lease.load(SeqCst) {
            return Ok(false);
        }
        let overdue = self.mirror.records.overdue(shard, now, CHECKS_PER_SWEEP);
        self.check_expiry(shard, Lane::Upkeep, &overdue).await?;
        Ok(overdue.len() == CHECKS_PER_SWEEP)
    }

    /// Learns the deadlines of these records, and publishes the expiry of those that are gone. Unless
    /// the follower itself is the caller, it returns once the mirror has heard of that.
    pub(super) async fn check_expiry(
        &self,
        shard: Shard,
        lane: Lane,
        ids: &[ServerId],
    ) -> Result<(), Failure> {
        const JUST_EXPIRED: i64 = -1;
        let mut has_published = false;
        for ids in ids.chunks(CHECKS_PER_BATCH) {
            let mut script = scripts::EXPIRE.key(self.layout.key(shard, "feed"));
            script.key(self.layout.key(shard, "large"));
            for id in ids {
                script
                    .key(self.layout.record(id))
                    .key(self.layout.index_of(id))
                    .arg(codec::name(id));
            }
            let (cost, now) = (2 * ids.len() as u32, self.mirror.clock.moment());
            let left: Vec<i64> =
                self.router.paced(shard, lane, cost, &Command::Script(script)).await?;
            for (id, left) in ids.iter().zip(left) {
                match u64::try_from(left) {
                    Ok(left) => self.mirror.records.extend(id, now + Duration::from_millis(left)),
                    Err(_) => has_published = true,
                }
                if left == JUST_EXPIRED {
                    self.metrics.removed[Departure::Expired].inc();
                    self.mirror.note_removal(id, Departure::Expired.into());
                }
            }
        }
        if has_published && lane == Lane::Upkeep {
            self.progress[shard].catch_up().await;
        }
        Ok(())
    }
}
