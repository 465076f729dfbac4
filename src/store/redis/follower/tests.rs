//! Tests that step followers by hand, to force orders of events that running followers meet only by chance.

use muster_rigs::Redis;

use super::*;
use crate::config;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{Listing, Patch, Quotas};
use crate::store::redis::flow_control::WorkClass;
use crate::store::redis::restore::ShardRestore;
use crate::store::redis::{RedisStore, RedisWrite, ShardUpkeep};
use crate::store::{ListingUpdate, WriteTarget};
use crate::testing::{NoObserver, listing};

fn server() -> Listing {
    listing("game", "192.0.2.1:1")
}

/// Helpers that create a follower for the shard of `server()` and run its rounds one at a time.
impl ShardFollower {
    async fn loaded(redis: &Redis) -> Self {
        let (url, settings) = (redis.url().parse().unwrap(), config::StoreSettings::default());
        let mirror = Arc::new(Mirror::new(Arc::new(NoObserver)));
        let own = crate::store::FrontEndInfo::this_one(&mirror, Vec::new());
        let store =
            RedisStore::connect(&url, &settings, own, mirror, Metrics::new().unwrap().into());
        let RedisStore { client, presence, .. } = store.await.unwrap();
        let mut follower = Self::new(
            client,
            presence,
            Semaphore::new(1).into(),
            Shard::of(server().id.endpoint.ip),
        );
        follower.catch_up().await;
        follower
    }

    async fn with_the_server(redis: &Redis) -> Self {
        let mut follower = Self::loaded(redis).await;
        RedisWrite::register(&server(), None, Quotas::UNLIMITED)
            .run(&follower.client)
            .await
            .unwrap();
        follower.catch_up().await;
        follower
    }

    /// Runs rounds until the follower is neither loading nor recovering, and then one more, which sends its
    /// new rank to Redis.
    async fn catch_up(&mut self) {
        self.load_permit = self.loads.clone().acquire_owned().await.ok();
        muster_rigs::eventually("it follows", async || {
            self.round().await.unwrap();
            self.load.is_none() && self.recovery.is_none()
        })
        .await;
        self.load_permit = None;
        self.round().await.unwrap();
    }

    /// Makes the follower miss changes, so that it must reload. The feed is replaced by one entry with a much
    /// higher number and a later time, which looks as if the feed had been trimmed.
    async fn fall_behind(&mut self, redis: &Redis) {
        let feed = self.client.layout.key(self.shard, "feed");
        redis.run(&["XADD", &feed, "MAXLEN", "1", &format!("100-{}", 1u64 << 52), "c", ""]);
        self.round().await.unwrap();
        self.round().await.unwrap();
    }

    fn holds_lease(&self) -> bool {
        self.client.followers[self.shard].holds_lease.load(SeqCst)
    }

    fn players(&self) -> Option<u16> {
        self.client.mirror.records.get(&server().id).map(|entry| entry.listing.details.players())
    }
}

#[tokio::test]
async fn a_server_that_is_missing_after_a_gap_has_left() {
    let redis = Redis::start("").await;
    let mut follower = ShardFollower::with_the_server(&redis).await;
    redis.run(&["DEL", &redis.keys("*:s:*")[0]]);
    follower.fall_behind(&redis).await;
    follower.catch_up().await;
    assert_eq!(follower.players(), None);
}

#[tokio::test]
async fn a_check_that_comes_before_the_poll_does_not_take_a_loss_for_an_expiry() {
    let redis = Redis::start("").await;
    let mut follower = ShardFollower::with_the_server(&redis).await;
    redis.run(&["FLUSHALL"]);
    ShardUpkeep { client: &follower.client, shard: follower.shard }
        .check_expiry(WorkClass::Reads, &[server().id])
        .await
        .unwrap();
    follower.catch_up().await;
    assert_eq!((follower.players(), redis.keys("*:s:*").len()), (Some(0), 1));
}

#[tokio::test]
async fn a_write_that_the_restoring_front_end_has_not_read_wins() {
    let redis = Redis::start("").await;
    let mut restorer = ShardFollower::with_the_server(&redis).await;
    let mut writer = ShardFollower::loaded(&redis).await;
    let lease = restorer.client.layout.key(restorer.shard, "lease");
    let update = ListingUpdate {
        patch: Patch { players: Some(5), ..Patch::default() },
        ..ListingUpdate::default()
    };
    RedisWrite::update(&WriteTarget::of(&server()), &update).run(&writer.client).await.unwrap();
    redis.run(&["HSET", &lease, "holder", restorer.client.front_end_id.as_str(), "recovery", "1"]);

    let mut restore = ShardRestore::new(restorer.shard, "1", vec![server()]);
    assert!(restore.step(&restorer.client, &restorer.position).await.unwrap());
    restore.finish(&restorer.client, "").await.unwrap();
    // The writer is made to reload, so that its mirror shows what Redis really holds.
    writer.fall_behind(&redis).await;
    writer.catch_up().await;
    restorer.catch_up().await;
    assert_eq!([restorer.players(), writer.players()], [Some(5); 2]);
}

#[tokio::test]
async fn a_holder_that_is_reloading_expires_servers_until_a_whole_front_end_takes_over() {
    let redis = Redis::start("").await;
    let mut reloading = ShardFollower::with_the_server(&redis).await;
    let mut loaded = ShardFollower::loaded(&redis).await;

    reloading.round().await.unwrap();
    loaded.round().await.unwrap();
    // On a busy machine the lease may have timed out and changed hands, so either follower may hold it.
    if loaded.holds_lease() {
        std::mem::swap(&mut reloading, &mut loaded);
    }
    reloading.begin_load();
    reloading.round().await.unwrap();
    assert!(reloading.load.is_some() && reloading.holds_lease());
    loaded.round().await.unwrap();
    reloading.round().await.unwrap();
    assert_eq!([&reloading, &loaded].map(|it| it.holds_lease()), [false, true]);
}

#[test]
fn only_a_front_end_that_has_read_less_than_was_restored_reloads() {
    let at = |position: &str| {
        let mut lost = LostFeedPositions::default();
        lost.add(position);
        lost
    };
    let restored = format!("{:020}", 1000);
    for (mut lost, must_reload, is_restored) in [
        (LostFeedPositions::default(), true, true),
        (at("9-999"), true, true),
        (at("1-1000"), false, true),
        (at("2-1001"), false, false),
    ] {
        assert_eq!((lost.note_restored(&restored), lost.is_empty()), (must_reload, is_restored));
    }
}
