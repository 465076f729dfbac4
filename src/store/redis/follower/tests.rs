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

/// Copies every key to a second database, which stands for a replica. `SWAPDB 0 1` then promotes it.
fn copy_to_replica(redis: &Redis) {
    let copy = "for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', key, key, 'DB', 1) end";
    redis.run(&["EVAL", copy, "0"]);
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

    async fn set_players(&self, players: u16) {
        let update = ListingUpdate {
            patch: Patch { players: Some(players), ..Patch::default() }.into(),
            ..ListingUpdate::default()
        };
        RedisWrite::update(&WriteTarget::of(&server()), &update).run(&self.client).await.unwrap();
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
    writer.set_players(5).await;
    redis.run(&["HSET", &lease, "holder", restorer.client.front_end_id.as_str(), "recovery", "1"]);

    let mut restore = ShardRestore::new(restorer.shard, "1", vec![server()]);
    assert!(restore.step(&restorer.client).await.unwrap());
    restore.finish(&restorer.client, "").await.unwrap();
    // The writer is made to reload, so that its mirror shows what Redis really holds.
    writer.fall_behind(&redis).await;
    writer.catch_up().await;
    restorer.catch_up().await;
    assert_eq!([restorer.players(), writer.players()], [Some(5); 2]);
}

/// During a failover, one front end may still write to the old primary after another has written to the new one.
#[tokio::test]
async fn the_writes_on_both_sides_of_a_failover_are_kept() {
    let redis = Redis::start("").await;
    let mut late = ShardFollower::with_the_server(&redis).await;
    let mut early = ShardFollower::loaded(&redis).await;
    copy_to_replica(&redis);
    for (follower, address) in [(&early, "192.0.2.1:2"), (&late, "192.0.2.1:3")] {
        let server = listing("game", address);
        RedisWrite::register(&server, None, Quotas::UNLIMITED).run(&follower.client).await.unwrap();
        redis.run(&["SWAPDB", "0", "1"]);
    }
    late.round().await.unwrap();
    early.round().await.unwrap();
    for follower in [&mut late, &mut early] {
        follower.catch_up().await;
        assert_eq!(follower.client.mirror.records.listings(follower.shard).len(), 3);
    }
    assert_eq!(redis.keys("*:s:*").len(), 3);
}

/// A primary may restart empty, be restored and take writes while Sentinel is already promoting its replica, whose data
/// is from before the restart.
#[tokio::test]
async fn a_write_between_an_empty_restart_and_a_failover_is_kept() {
    let redis = Redis::start("").await;
    let mut follower = ShardFollower::with_the_server(&redis).await;
    copy_to_replica(&redis);
    redis.run(&["FLUSHDB"]);
    follower.catch_up().await;
    follower.set_players(5).await;
    redis.run(&["SWAPDB", "0", "1"]);
    follower.catch_up().await;
    assert_eq!([follower.players(), ShardFollower::loaded(&redis).await.players()], [Some(5); 2]);
}

#[tokio::test]
async fn a_write_brings_its_own_change_and_those_of_others_without_a_poll() {
    let redis = Redis::start("").await;
    let (first, second) =
        (ShardFollower::loaded(&redis).await, ShardFollower::loaded(&redis).await);
    for (follower, port) in [(&first, 1), (&second, 2), (&second, 3), (&first, 4)] {
        let server = listing("game", &format!("192.0.2.1:{port}"));
        RedisWrite::register(&server, None, Quotas::UNLIMITED).run(&follower.client).await.unwrap();
        assert_eq!(follower.client.mirror.records.listings(follower.shard).len(), port);
    }
}

#[tokio::test]
async fn a_change_from_an_outdated_mirror_keeps_the_change_that_it_had_not_seen() {
    let redis = Redis::start("").await;
    let first = ShardFollower::with_the_server(&redis).await;
    let second = ShardFollower::loaded(&redis).await;
    let patches = [
        Patch { max_players: Some(3), ..Patch::default() },
        Patch { players: Some(5), ..Patch::default() },
    ];
    for (follower, patch) in [&first, &second].into_iter().zip(patches) {
        let update = ListingUpdate { patch: patch.into(), new_key: None, ttl_ms: Some(60_000) };
        RedisWrite::update(&WriteTarget::of(&server()), &update)
            .run(&follower.client)
            .await
            .unwrap();
    }
    assert_eq!(second.players(), Some(3));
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
