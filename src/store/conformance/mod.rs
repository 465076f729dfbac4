//! Runs the same tests on the embedded store and on each Redis topology, so that the Rust and Lua
//! implementations keep behaving alike. `cases` has the individual cases, and `model` compares random writes
//! with a reference store.

mod cases;
mod model;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use muster_rigs::{RedisGroup, eventually};
use tempfile::TempDir;

use super::Store;
use crate::config::Settings;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{Listing, MonotonicTime, Quotas};
use crate::testing::{NoObserver, listing};

/// The TTL is long, so that the real time that a test takes never expires a listing.
const TTL: Duration = Duration::from_secs(1000);

struct StoreUnderTest {
    store: Arc<dyn Store>,
    mirror: Arc<Mirror>,
    redis: Option<RedisGroup>,
    _directory: TempDir,
}

impl StoreUnderTest {
    async fn open(redis: Option<RedisGroup>) -> Self {
        let directory = TempDir::new().unwrap();
        let mut settings = Settings { data_dir: directory.path().into(), ..Settings::default() };
        settings.store.redis = redis.as_ref().map(|redis| redis.url.parse().unwrap());
        let mirror = Arc::new(Mirror::new(Arc::new(NoObserver)));
        let metrics = Metrics::new().unwrap().into();
        let store = super::open(&settings, Vec::new(), mirror.clone(), metrics).await.unwrap();
        tokio::spawn(store.clone().run());
        mirror.until_loaded().await;
        Self { store, mirror, redis, _directory: directory }
    }

    fn listings(&self) -> Vec<Listing> {
        let mut listings: Vec<_> = self.mirror.records.all_listings().collect();
        listings.sort_by(|a, b| a.id.cmp(&b.id));
        listings
    }

    async fn until_mirrored(&self, expected: &[Listing]) {
        eventually("the mirror has every write", async || self.listings() == expected).await;
        // Large fields compare equal by digest alone, so comparing sizes checks that the texts arrived too.
        let bytes = |listings: &[Listing]| -> usize {
            listings.iter().map(|listing| listing.details.large().bytes()).sum()
        };
        assert_eq!(bytes(&self.listings()), bytes(expected));
    }

    /// Simulates the passing of `elapsed` by moving all deadlines earlier, and waits until only `survivors`
    /// are listed.
    async fn advance(&self, elapsed: Duration, survivors: &[Listing]) {
        let Some(redis) = &self.redis else {
            self.mirror.records.age(elapsed);
            return self.until_mirrored(survivors).await;
        };
        self.store.close().await.unwrap();
        for primary in redis.primaries() {
            primary.age("*:s:*", elapsed);
        }
        // The mirror is aged on every attempt, because a Redis reply that was in flight may restore a
        // deadline.
        eventually("the expired are gone", async || {
            self.mirror.records.age(elapsed);
            self.listings() == survivors
        })
        .await;
        let records: usize = redis.primaries().map(|primary| primary.keys("*:s:*").len()).sum();
        assert_eq!(records, survivors.len());
        let texts = redis.primaries().flat_map(|primary| {
            // Each hash has one extra, empty field that is not a text, so subtract it.
            primary
                .keys("*:large")
                .into_iter()
                .map(|key| primary.query::<usize>(&["HLEN", &key]) - 1)
        });
        let fields = survivors.iter().flat_map(|listing| listing.details.large().iter());
        assert_eq!(texts.sum::<usize>(), fields.count());
    }

    async fn clear(&self) {
        self.advance(2 * TTL, &[]).await;
    }

    fn now(&self) -> MonotonicTime {
        self.mirror.clock.monotonic_now()
    }
}

fn conforms(redis: impl Future<Output = Option<RedisGroup>>) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let subject = runtime.block_on(async { StoreUnderTest::open(redis.await).await });
    runtime.block_on(cases::run_all(&subject));
    model::check(&runtime, &subject);
}

#[test]
fn the_embedded_store_conforms() {
    conforms(async { None });
}

#[test]
fn a_single_redis_conforms() {
    conforms(async { Some(RedisGroup::single().await) });
}

#[test]
fn a_cluster_conforms() {
    conforms(async { Some(RedisGroup::cluster(false, "").await) });
}

#[test]
fn a_sentinel_group_conforms() {
    conforms(async { Some(RedisGroup::sentinel().await) });
}

/// Registers 200 servers of many shards at the same moment. Returns the number of script calls that had more than one.
async fn register_together(redis: RedisGroup) -> usize {
    for primary in redis.primaries() {
        primary.run(&[
            "CONFIG",
            "SET",
            "slowlog-log-slower-than",
            "0",
            "slowlog-max-len",
            "100000",
        ]);
    }
    let subject = StoreUnderTest::open(Some(redis)).await;
    let register = |n| {
        subject.store.register(listing("game", &format!("10.0.{n}.1:1")), None, Quotas::UNLIMITED)
    };
    try_join_all((0..200).map(register)).await.unwrap();
    let primaries = || subject.redis.iter().flat_map(RedisGroup::primaries);
    assert_eq!(primaries().map(|primary| primary.keys("*:s:*").len()).sum::<usize>(), 200);
    eventually("the mirror has them", async || subject.listings().len() == 200).await;

    // An entry of the log has an id, a time, a duration, the command's arguments, and two names of the client.
    type Logged = (u64, u64, u64, Vec<Vec<u8>>, String, String);
    let calls =
        primaries().flat_map(|primary| primary.query::<Vec<Logged>>(&["SLOWLOG", "GET", "-1"]));
    let is_record = |argument: &&Vec<u8>| String::from_utf8_lossy(argument).contains("}:s:");
    calls.filter(|(_, _, _, arguments, ..)| arguments.iter().filter(is_record).count() > 1).count()
}

#[tokio::test]
async fn writes_that_are_ready_together_share_calls_and_also_work_in_a_cluster() {
    assert!(register_together(RedisGroup::single().await).await >= 200 / 32);
    register_together(RedisGroup::cluster(false, "").await).await;
}
