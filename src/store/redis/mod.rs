//! The Redis store, which many front ends share. It works with a single Redis, a cluster or a Sentinel group.
//! Writes are Lua scripts that change a record and append the change to its shard's feed (a change log).
//! Every front end reads the feeds to keep its mirror (its in-memory copy of the records) current.
//!
//! - Connections: `client` holds the shared state. `router` sends each command to the primary that `locator`
//!   has found, over a connection from `node`, with help from `flow_control`, `distance` and `resharding`.
//! - Stored data: `layout` names the keys, and `scripts` assembles the files in `lua/`.
//! - Writing: `writes` sends registrations, updates and removals, in the script calls that `write_call` builds and
//!   `batches` joins, by way of `write_batch_queue`. `upkeep` sends renewals and finds expired records.
//! - Reading: each shard has a `follower` task, which other code reaches through `follower_handle`. It uses
//!   `summary`, `poll`, `feed` and `cursor` to read changes, `load` and `large` to read the full shard, and `restore`
//!   to write back records that Redis has lost.
//! - Other shared data: `moderation`, `control`, `presence`, `incidents`, `departures`, `cooldowns`, `shared` and
//!   `broadcast`.

mod batches;
mod broadcast;
mod client;
mod control;
mod cooldowns;
mod cursor;
mod departures;
mod distance;
mod feed;
mod flow_control;
mod follower;
mod follower_handle;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod incidents;
mod large;
mod layout;
mod load;
mod locator;
mod moderation;
mod node;
mod poll;
mod presence;
mod resharding;
mod restore;
mod router;
mod scripts;
mod shared;
mod summary;
mod upkeep;
mod write_batch_queue;
mod write_call;
mod writes;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout};

use self::broadcast::BroadcastStream;
pub(super) use self::client::RedisClient;
use self::control::ClockAndSecretSync;
use self::follower::ShardFollower;
use self::incidents::IncidentSync;
pub(super) use self::load::read_indexes;
use self::locator::PrimaryLocator;
pub(super) use self::moderation::RedisModerationStore;
pub(super) use self::node::RedisCommand;
use self::presence::Presence;
use self::summary::SummaryPoller;
use self::upkeep::ShardUpkeep;
use self::writes::RedisWrite;
use super::{
    FrontEndInfo, FrontEnds, ListingUpdate, ModerationStore, RedisStatus, Store, WriteError,
    WriteTarget, codec, migration,
};
use crate::config::{self, RedisUrl};
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{
    Host, HostIncidents, KeyHash, Listing, MonotonicTime, Quotas, RandomId, SeatChange, Secret,
    Shard,
};
use crate::scheduler::TaskSupervisor;

/// The number of shards that may reload at once. It is limited because each reload holds a copy of its shard's
/// server names. A load is up to 50 sequential round trips, so with a lower limit a busy Redis would keep a
/// front end reloading for minutes.
const CONCURRENT_LOADS: usize = 16;
/// How long a shutdown waits for the pending renewals to reach Redis.
const LONGEST_FLUSH: Duration = Duration::from_secs(3);

pub(super) struct RedisStore {
    client: Arc<RedisClient>,
    control: ClockAndSecretSync,
    presence: Arc<Presence>,
    broadcasts: BroadcastStream,
    incidents: IncidentSync,
}

/// Validates the Redis URL and the TLS settings without connecting.
pub(super) fn check(url: &RedisUrl, settings: &config::StoreSettings) -> anyhow::Result<()> {
    PrimaryLocator::new(url, settings).map(drop)
}

impl RedisStore {
    pub(super) async fn connect(
        url: &RedisUrl,
        settings: &config::StoreSettings,
        own: FrontEndInfo,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let connect = async {
            let client = Arc::new(
                RedisClient::connect(url, settings, mirror, metrics, own.id.clone()).await?,
            );
            migration::redis::run(&client).await?;
            let control = ClockAndSecretSync::connect(client.clone()).await?;
            let presence = Arc::new(Presence::new(client.clone(), own));
            presence.announce().await;
            anyhow::Ok(Self {
                control,
                presence,
                broadcasts: BroadcastStream { client: client.clone() },
                incidents: IncidentSync { client: client.clone() },
                client,
            })
        };
        connect.await.with_context(|| format!("cannot use Redis at {url}"))
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn register(
        &self,
        mut listing: Listing,
        key: Option<KeyHash>,
        quotas: Quotas,
    ) -> Result<Listing, WriteError> {
        listing.id.game = codec::shared(listing.id.game.as_str()).unwrap_or(listing.id.game);
        RedisWrite::register(&listing, key, quotas).run(&self.client).await
    }

    async fn update(
        &self,
        target: &WriteTarget,
        update: ListingUpdate,
    ) -> Result<Listing, WriteError> {
        RedisWrite::update(target, &update).run(&self.client).await
    }

    async fn remove(&self, target: &WriteTarget) -> Result<(), WriteError> {
        RedisWrite::remove(target).run(&self.client).await.map(drop)
    }

    async fn change_seats(
        &self,
        target: &WriteTarget,
        change: SeatChange,
    ) -> Result<Listing, WriteError> {
        RedisWrite::seats(target, change).run(&self.client).await
    }

    async fn start_cooldown(&self, number: u64, length: Duration) -> Result<bool, WriteError> {
        cooldowns::start(&self.client, number, length).await
    }

    async fn read_shared(&self, name: &str) -> Result<Option<Vec<u8>>, WriteError> {
        shared::read(&self.client, name).await
    }

    async fn replace_shared(
        &self,
        name: &str,
        revision: u64,
        bytes: Vec<u8>,
    ) -> Result<bool, WriteError> {
        Ok(shared::offer(&self.client, name, revision, &bytes).await? == Some(bytes))
    }

    async fn redis_status(&self) -> Vec<RedisStatus> {
        let primaries = self.client.router.shards_by_primary();
        join_all(primaries.iter().map(|(node, _)| node.status())).await
    }

    async fn broadcast(&self, message: &[u8]) -> Result<(), WriteError> {
        self.broadcasts.send(message).await
    }

    async fn broadcasts(&self, position: &mut String) -> Vec<Vec<u8>> {
        self.broadcasts.read(position).await.unwrap_or_default()
    }

    fn moderation(&self) -> Arc<dyn ModerationStore> {
        Arc::new(RedisModerationStore { client: self.client.clone() })
    }

    fn holds_lease(&self, shard: Shard) -> bool {
        self.client.followers[shard].holds_lease.load(SeqCst)
    }

    fn secret(&self) -> watch::Receiver<Secret> {
        self.control.secret()
    }

    async fn incidents(&self, host: Host) -> HostIncidents {
        self.incidents.read(host).await.unwrap_or_default()
    }

    async fn save_departures(&self, shard: Shard, bytes: Vec<u8>) -> Result<(), WriteError> {
        departures::save(&self.client, shard, bytes).await
    }

    async fn load_departures(&self, shard: Shard) -> Result<Vec<u8>, WriteError> {
        departures::load(&self.client, shard).await
    }

    fn front_end_id(&self) -> &RandomId {
        &self.presence.own.id
    }

    async fn front_ends(&self) -> FrontEnds {
        self.presence.front_ends().await
    }

    fn lag(&self) -> Duration {
        let oldest =
            self.client.followers.iter().map(|progress| progress.synced.load(SeqCst)).min();
        self.client.mirror.clock.monotonic_now() - MonotonicTime(oldest.unwrap_or(0))
    }

    async fn run(self: Arc<Self>) -> anyhow::Error {
        let (mut tasks, start) = (TaskSupervisor::default(), Instant::now());
        // None of these tasks should ever return, so the supervisor treats a task that ends as a failure.
        let (client, loads) = (&self.client, Arc::new(Semaphore::new(CONCURRENT_LOADS)));
        tasks.start(
            "the polling of summaries",
            SummaryPoller { client: client.clone() }.run().map(Ok),
        );
        for shard in Shard::all() {
            let follower =
                ShardFollower::new(client.clone(), self.presence.clone(), loads.clone(), shard);
            tasks.start("a shard's follower", follower.run().map(Ok));
            tasks.start_with("a shard's upkeep", client, |client| async move {
                ShardUpkeep { client: &client, shard }.run(start).map(Ok).await
            });
        }
        tasks.start_with(
            "the router",
            client,
            |it| async move { it.router.maintain().map(Ok).await },
        );
        tasks.start_with("the sync of the control hash", &self, |it| async move {
            Err(it.control.run().await)
        });
        tasks.start_with("the sharing of incidents", &self, |it| async move {
            it.incidents.keep_syncing().map(Ok).await
        });
        tasks.start_with("the announcements", &self, |it| async move {
            it.presence.run().map(Ok).await
        });
        tasks.failure().await
    }

    async fn close(&self) -> anyhow::Result<()> {
        self.presence.leave().await;
        let connected = Shard::all().filter(|&shard| self.client.router.primary(shard).is_some());
        // Errors and the timeout are ignored, because each server's next ping replaces a renewal that is lost
        // here.
        let renew = async |shard| ShardUpkeep { client: &self.client, shard }.renew().await;
        let _ = timeout(LONGEST_FLUSH, join_all(connected.map(renew))).await;
        Ok(())
    }
}
