//! The handle through which every part of the Redis store reaches Redis and the mirror.

use std::sync::Arc;
use std::time::Duration;

use super::follower_handle::FollowerHandle;
use super::layout::KeyLayout;
use super::locator::PrimaryLocator;
use super::router::ShardRouter;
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
            followers: PerShard::default(),
        })
    }
}
