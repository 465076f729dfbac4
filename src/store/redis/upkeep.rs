//! Sends a shard's pending renewals to Redis in batches, and finds the shard's expired records.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::client::RedisClient;
use super::flow_control::{BATCH_COST, WorkClass};
use super::node::RedisCommand;
use super::router::RedisFailure;
use super::scripts;
use crate::metrics::{GaugeGuard, RemovalReason};
use crate::mirror::{PendingRenewal, ShardState};
use crate::model::{ListingId, MonotonicTime, Shard};
use crate::store::codec;

const RENEWAL_INTERVAL: Duration = Duration::from_millis(50);
const SWEEP_INTERVAL: Duration = Duration::from_millis(200);
/// The number of records in one expiry check request. Checking a record costs about two simple commands.
const CHECKS_PER_BATCH: usize = BATCH_COST as usize / 2;
/// The most records that one sweep checks for expiry. Renewals are not sent during a sweep, so it must be
/// short.
const CHECKS_PER_SWEEP: usize = 4 * CHECKS_PER_BATCH;

/// Renews and expires the records of one shard.
pub(super) struct ShardUpkeep<'a> {
    pub client: &'a RedisClient,
    pub shard: Shard,
}

impl ShardUpkeep<'_> {
    /// Sends renewals and sweeps for expired records, and never returns. All shards are given the same
    /// `start`, so that they wake together and their commands share system calls.
    pub(super) async fn run(&self, start: Instant) {
        let Self { client, shard } = *self;
        let mut ticks = interval_at(start, RENEWAL_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut next_sweep = MonotonicTime::default();
        loop {
            ticks.tick().await;
            // Errors are ignored here. The follower reports an outage, and the next tick finds the unsent
            // renewals and overdue records again.
            if client.router.primary(shard).is_none()
                || client.followers[shard].is_recovering.load(SeqCst)
                || self.renew().await.is_err()
            {
                continue;
            }
            let now = client.mirror.clock.monotonic_now();
            if now >= next_sweep && !self.sweep(now).await.unwrap_or(false) {
                next_sweep = now + (SWEEP_INTERVAL - RENEWAL_INTERVAL / 2);
            }
        }
    }

    /// Sends the shard's pending renewals in batches. Each batch is marked as confirmed as soon as Redis
    /// replies, so it is not sent again if a later batch fails.
    pub(super) async fn renew(&self) -> Result<(), RedisFailure> {
        let Self { client, shard } = *self;
        let mut not_extended = Vec::new();
        for batch in client.mirror.records.pending_renewals(shard).chunks(BATCH_COST as usize) {
            let extended = self.send(batch).await?;
            // Redis may have come back from an outage without these records. The batch stays pending, because
            // the recovery uses pending renewals as evidence that the servers are alive.
            if extended.contains(&false) && !client.mirror.is_reachable(shard) {
                continue;
            }
            client.mirror.records.confirm_renewals(shard, batch, &extended);
            client.metrics.renewals.inc_by(batch.len() as u64);
            for (renewal, is_extended) in batch.iter().zip(extended) {
                if !is_extended {
                    not_extended.push(renewal.id.clone());
                }
            }
        }
        // A record that was not extended either has a later deadline already or is gone, and an expiry check
        // tells which. The check is made only in the `Following` state. A reload finds the missing records
        // far more cheaply, because a check publishes a feed entry for each, which every front end must read.
        for ids in not_extended.chunks(CHECKS_PER_SWEEP) {
            if client.mirror.state(shard) == ShardState::Following {
                self.check_expiry(WorkClass::Upkeep, ids).await?;
            }
        }
        Ok(())
    }

    async fn send(&self, batch: &[PendingRenewal]) -> Result<Vec<bool>, RedisFailure> {
        let Self { client, shard } = *self;
        let _pending = GaugeGuard::new(&client.metrics.renewals_in_flight, batch.len());
        let now = client.mirror.clock.monotonic_now();
        let mut pipeline = redis::Pipeline::with_capacity(batch.len());
        let mut key = Vec::new();
        for PendingRenewal { id, wanted, .. } in batch {
            key.clear();
            client.layout.write_record(id, &mut key);
            let mut command = redis::Cmd::with_capacity(4, key.len() + 24);
            // `GT` never shortens the TTL. Another front end may have renewed the record for a later ping.
            command.arg("PEXPIRE").arg(&key).arg((*wanted - now).as_millis() as u64).arg("GT");
            pipeline.add_command(command);
        }
        client
            .router
            .query_with_flow_control(
                shard,
                WorkClass::Upkeep,
                batch.len() as u32,
                &RedisCommand::Pipeline(pipeline),
            )
            .await
    }

    /// Checks a limited number of overdue records for expiry, if this front end holds the shard's lease.
    /// Returns whether more may be left to check.
    async fn sweep(&self, now: MonotonicTime) -> Result<bool, RedisFailure> {
        let Self { client, shard } = *self;
        if !client.followers[shard].holds_lease.load(SeqCst) {
            return Ok(false);
        }
        let overdue = client.mirror.records.overdue(shard, now, CHECKS_PER_SWEEP);
        self.check_expiry(WorkClass::Upkeep, &overdue).await?;
        Ok(overdue.len() == CHECKS_PER_SWEEP)
    }

    /// Asks Redis about these records, extends the mirror's deadlines for those that exist, and publishes an
    /// expiry for those that do not. With [`WorkClass::Upkeep`] it then waits for the expiries to reach the
    /// mirror. The follower passes another class, because it cannot wait for itself. While Redis may have
    /// lost records, the script checks nothing.
    pub(super) async fn check_expiry(
        &self,
        class: WorkClass,
        ids: &[ListingId],
    ) -> Result<(), RedisFailure> {
        let Self { client, shard } = *self;
        const JUST_EXPIRED: i64 = -1;
        let mut has_missing_records = false;
        for ids in ids.chunks(CHECKS_PER_BATCH) {
            let mut script = scripts::EXPIRE.key(client.layout.key(shard, "feed"));
            script.key(client.layout.key(shard, "lease")).key(client.layout.key(shard, "large"));
            script.arg(&*client.followers[shard].position.lock());
            for id in ids {
                script
                    .key(client.layout.record(id))
                    .key(client.layout.index_of(id))
                    .arg(codec::name(id));
            }
            let (cost, now) = (2 * ids.len() as u32, client.mirror.clock.monotonic_now());
            let left: Vec<i64> = client
                .router
                .query_with_flow_control(shard, class, cost, &RedisCommand::Script(script))
                .await?;
            for (id, left) in ids.iter().zip(left) {
                match u64::try_from(left) {
                    Ok(left) => client.mirror.records.extend(id, now + Duration::from_millis(left)),
                    Err(_) => has_missing_records = true,
                }
                if left == JUST_EXPIRED {
                    client.metrics.removed[RemovalReason::Expired].inc();
                    client.mirror.note_removal(id, RemovalReason::Expired.into(), None);
                }
            }
        }
        if has_missing_records && class == WorkClass::Upkeep {
            client.followers[shard].catch_up(client.catch_up_time()).await;
        }
        Ok(())
    }
}
