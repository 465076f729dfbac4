//! Orders of events that a running follower meets only by chance.

use std::sync::atomic::AtomicUsize;

use muster_rigs::Redis;

use super::*;
use crate::config;
use crate::metrics::Metrics;
use crate::mirror::{self, Mirror, Observer};
use crate::store::codec;
use crate::store::redis::node::Command;
use crate::store::redis::pace::Lane;
use crate::store::redis::scripts;
use crate::testing::listing;

const EARLIER: Timestamp = Timestamp(1);
const LATER: Timestamp = Timestamp(1 << 43);

#[derive(Default)]
struct Removals(AtomicUsize);

impl Observer for Removals {
    fn changed(&self, changes: &[mirror::Change]) {
        let removals = changes.iter().filter(|change| change.listing.is_none());
        self.0.fetch_add(removals.count(), SeqCst);
    }
}

/// A follower that is moved by hand, and has one listing.
struct Scene {
    redis: Redis,
    follower: Follower,
    listing: Listing,
    removals: Arc<Removals>,
}

impl Scene {
    async fn new() -> Self {
        let (redis, listing) = (Redis::start("").await, listing("game", "192.0.2.1:1"));
        let (url, settings) = (redis.url().parse().unwrap(), config::Store::default());
        let removals = Arc::new(Removals::default());
        let mirror = Mirror::new(removals.clone()).into();
        let store = RedisStore::connect(&url, &settings, mirror, Metrics::new().unwrap().into());
        let shard = Shard::of(listing.id.endpoint.ip);
        let follower = Follower::new(store.await.unwrap().into(), shard);
        let mut scene = Self { redis, follower, listing, removals };
        scene.register().await;
        scene.poll().await;
        scene.read_whole().await;
        scene.poll().await;
        assert_eq!(scene.is_ghost(), Some(false));
        scene
    }

    async fn register(&self) {
        let store = &self.follower.store;
        let mut call = store.call(&scripts::REGISTER, &self.listing.id);
        call.key(store.layout.index_of(&self.listing.id));
        call.arg(codec::record(&self.listing, None)).arg(&[1, 1, 1]);
        store.router.query::<()>(self.follower.shard, &Command::Script(call)).await.unwrap();
    }

    async fn poll(&mut self) {
        self.follower.read_to_end().await.unwrap();
    }

    async fn read_whole(&mut self) {
        let Follower { store, shard, load, .. } = &mut self.follower;
        let load = load.as_mut().unwrap();
        while !load.is_done() {
            load.step(store, *shard).await.unwrap();
        }
    }

    /// Leaves in the feed only an entry with a far higher number, published `at` that time.
    async fn overtake(&mut self, at: Timestamp) {
        let feed = self.follower.store.layout.key(self.follower.shard, "feed");
        self.redis.run(&["XADD", &feed, "MAXLEN", "1", &format!("100-{}000", at.0), "c", ""]);
        self.poll().await;
    }

    fn is_ghost(&self) -> Option<bool> {
        self.follower.store.mirror.records.get(&self.listing.id).map(|entry| entry.is_ghost)
    }
}

#[tokio::test]
async fn a_server_that_redis_loses_during_a_reload_stays_listed() {
    let mut scene = Scene::new().await;
    scene.overtake(LATER).await;
    scene.redis.run(&["FLUSHALL"]);
    scene.read_whole().await;
    scene.poll().await;
    assert_eq!(scene.is_ghost(), Some(true));
}

#[tokio::test]
async fn a_server_that_is_missing_after_a_gap_has_left_unless_redis_went_back_in_time() {
    for (at, is_ghost) in [(LATER, None), (EARLIER, Some(true))] {
        let mut scene = Scene::new().await;
        scene.redis.run(&["DEL", &scene.redis.keys("*:s:*")[0]]);
        scene.overtake(at).await;
        scene.read_whole().await;
        scene.poll().await;
        assert_eq!(scene.is_ghost(), is_ghost);
    }
}

#[tokio::test]
async fn a_reload_that_is_ahead_of_the_feed_unlists_no_server_that_came_back() {
    let mut scene = Scene::new().await;
    scene.redis.run(&["FLUSHALL"]);
    scene.poll().await;
    let (store, ids) = (scene.follower.store.clone(), [scene.listing.id.clone()]);
    store.check_expiry(scene.follower.shard, Lane::Reads, &ids).await.unwrap();
    scene.register().await;
    scene.read_whole().await;
    scene.poll().await;
    assert_eq!((scene.is_ghost(), scene.removals.0.load(SeqCst)), (Some(false), 0));
}

#[tokio::test]
async fn an_emptied_redis_makes_ghosts_at_once_and_the_load_undoes_a_wrong_guess() {
    let mut scene = Scene::new().await;
    scene.redis.run(&["DEL", &scene.redis.keys("*:feed")[0]]);
    scene.poll().await;
    assert_eq!(scene.is_ghost(), Some(true));
    scene.read_whole().await;
    scene.poll().await;
    assert_eq!(scene.is_ghost(), Some(false));
}

#[tokio::test]
async fn a_load_that_outlasts_the_grace_unlists_nothing() {
    let mut scene = Scene::new().await;
    scene.redis.run(&["DEL", &scene.redis.keys("*:s:*")[0]]);
    scene.overtake(EARLIER).await;
    Arc::get_mut(&mut scene.follower.store).unwrap().recovery_grace = Duration::from_nanos(1);
    scene.read_whole().await;
    scene.poll().await;
    assert_eq!(scene.is_ghost(), Some(true));
}
