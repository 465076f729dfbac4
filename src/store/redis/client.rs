//! The handle through which every part of the Redis store reaches Redis and the mirror.

use std::sync::Arc;
use std::time::Duration;

use super::distance::Distance;
use super::follower_handle::FollowerHandle;
use super::layout::KeyLayout;
use super::locator::PrimaryLocator;
use super::router::ShardRouter;
use super::write_batch_queue::WriteBatchQueue;
use crate::config::{self, RedisUrl};
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{PerShard, RandomId};

/// The state that all the tasks of the Redis store share.
pub(in crate::store) struct RedisClient {
    pub router: ShardRouter,
    pub layout: KeyLayout,
    pub mirror: Arc<Mirror>,
    pub metrics: Arc<Metrics>,
    /// Identifies this front end in leases and broadcasts.
    pub front_end_id: RandomId,
    /// The setting `store.recovery_grace`.
    pub recovery_grace: Duration,
    pub(super) write_batch_queue: WriteBatchQueue,
    pub(super) distance: Distance,
    pub(super) followers: PerShard<FollowerHandle>,
}

impl RedisClient {
    pub(super) async fn connect(
        url: &RedisUrl,
        settings: &config::StoreSettings,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
        front_end_id: RandomId,
    ) -> anyhow::Result<Self> {
        mirror.records.mark_as_replica();
        Ok(Self {
            router: ShardRouter::connect(PrimaryLocator::new(url, settings)?).await?,
            layout: KeyLayout::new(&settings.prefix),
            mirror,
            metrics,
            front_end_id,
            recovery_grace: settings.recovery_grace,
            write_batch_queue: WriteBatchQueue::default(),
            distance: Distance::default(),
            followers: PerShard::default(),
        })
    }

    /// Returns this front end's rank for the lease of a shard that it has loaded. Ranks are compared as text, and a far
    /// front end's lies between that of one which is loading and that of a near one.
    pub(super) fn following_rank(&self) -> &'static str {
        if self.distance.is_far() { "05" } else { "1" }
    }

    /// Returns how long a write or an expiry check waits for its change to reach this front end's own mirror and lists.
    /// That takes one poll, which may have to wait for those of the other shards.
    pub(super) fn catch_up_time(&self) -> Duration {
        Duration::from_millis(250) + 8 * self.distance.round_trip()
    }
}
