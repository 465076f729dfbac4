//! Tests that front ends restore the records that Redis has lost, but none that were removed on purpose.

use std::time::Duration;

use muster_rigs::{LOCALHOST, Launch, Link, Muster, Redis, Udp, eventually, host, throughout};
use serde_json::json;

use crate::every_protocol::EveryProtocol;
use crate::support::*;

async fn pair(launch: &Launch) -> [Muster; 2] {
    [launch.start().await, launch.start().await]
}

fn addresses<const N: usize>(hosts: [u32; N]) -> [String; N] {
    hosts.map(|n| format!("{}:7777", host(n)))
}

/// Waits until Redis has exactly `records` records, and these front ends follow all 64 shards' feeds again.
async fn until_recovered(redis: &Redis, records: usize, front_ends: &[&Muster]) {
    eventually("Redis has the records", async || redis.keys("*:s:*").len() == records).await;
    for muster in front_ends {
        eventually("it follows", async || {
            muster.metric("muster_shards{state=\"following\"}").await == 64.0
        })
        .await;
    }
}

async fn every_protocol_outlasts(fault: impl AsyncFnOnce(&mut Redis, &[Muster; 2])) {
    let mut redis = Redis::start("").await;
    let launch = launch().redis(&redis.url()).settings(LUANTI);
    let pair = pair(&launch).await;
    let servers = EveryProtocol::register(&pair[0]).await;
    eventually("both list them", async || servers.are_listed_by(&pair[1]).await).await;

    fault(&mut redis, &pair).await;
    eventually("they are put back", async || {
        assert!(servers.are_listed_by(&pair[0]).await && servers.are_listed_by(&pair[1]).await);
        redis.keys("*:s:*").len() == EveryProtocol::COUNT
    })
    .await;
    until_recovered(&redis, EveryProtocol::COUNT, &pair.each_ref()).await;
    for muster in [&pair[0], &pair[1], &launch.start().await] {
        servers.assert_kept(muster).await;
        assert_eq!(muster.metric("muster_servers_removed_total{").await, 0.0);
    }
    assert!(pair.iter().any(|it| it.process.log().contains("putting the servers back")));
}

#[tokio::test]
async fn every_protocol_outlasts_flushall() {
    every_protocol_outlasts(async |redis, _| redis.run(&["FLUSHALL"])).await;
}

#[tokio::test]
async fn every_protocol_outlasts_an_empty_restart() {
    every_protocol_outlasts(async |redis, _| redis.restart().await).await;
}

#[tokio::test]
async fn every_protocol_outlasts_a_snapshot_that_is_older_than_its_ttl() {
    every_protocol_outlasts(async |redis, pair| {
        pair.iter().for_each(|muster| muster.process.signal("STOP"));
        redis.simulate_outage(Duration::from_secs(3600));
        redis.run(&["SAVE"]);
        redis.restart().await;
        pair.iter().for_each(|muster| muster.process.signal("CONT"));
    })
    .await;
}

#[tokio::test]
async fn a_write_that_comes_right_after_flushall_finds_the_record() {
    let redis = Redis::start("").await;
    let [a, b] = pair(&launch().redis(&redis.url())).await;
    let fields = json!({"joinable": true});
    let before = register(&a, host(1), fields.clone()).await.json();
    for n in 2..=3 {
        register(&a, host(n), json!({})).await;
    }
    let flush = async |records| {
        until_recovered(&redis, records, &[&a, &b]).await;
        redis.run(&["FLUSHALL"]);
    };
    let server = |n| a.from(host(n)).key(KEY);

    flush(3).await;
    assert_eq!(server(1).send("PUT", SERVER, fields).await.expect(200), before);
    flush(3).await;
    server(1).send("PUT", &format!("{LIST}/1"), "").await.refused(409, "quota_exceeded");
    flush(3).await;
    server(2).send("DELETE", SERVER, "").await.expect(204);
    flush(2).await;
    let unlist = format!("/admin/v1/games/game/servers/{}/7777", host(3));
    a.admin().send("DELETE", &unlist, "").await.expect(204);

    until_recovered(&redis, 1, &[&a, &b]).await;
    for muster in [&a, &b] {
        eventually("they have gone", async || muster.listed("game").await == addresses([1])).await;
    }
}

#[tokio::test]
async fn writes_that_redis_loses_after_one_front_end_has_seen_them_are_put_back() {
    let mut redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let [current, behind] = pair(&launch).await;
    register(&current, host(1), json!({"map": "old", "mods": ["old"], "description": "old"})).await;
    register(&current, host(2), json!({})).await;
    eventually("both list them", async || behind.listed("game").await == addresses([1, 2])).await;
    behind.process.signal("STOP");
    redis.run(&["SAVE"]);

    let change = json!({"map": "new", "mods": ["new"], "description": "", "new_key": OTHER_KEY});
    current.from(host(1)).key(KEY).send("POST", HEARTBEAT, change).await.expect(200);
    current.from(host(2)).key(KEY).send("DELETE", SERVER, "").await.expect(204);
    register(&current, host(3), json!({})).await;
    let handle = &addresses([1])[0];
    let changed = look_up(&current, handle).await.expect(200);
    redis.restart().await;
    behind.process.signal("CONT");

    eventually("all three are put right", async || {
        current.metric("muster_servers_restored_total").await >= 3.0
    })
    .await;
    for muster in [&current, &behind, &launch.start().await] {
        eventually("it has the changes", async || {
            muster.listed("game").await == addresses([1, 3])
                && look_up(muster, handle).await.json() == changed
        })
        .await;
        muster.from(host(1)).key(OTHER_KEY).send("POST", HEARTBEAT, "").await.expect(200);
    }
}

/// Two front ends whose mirrors have diverged. Both listed hosts 1 to 4, and then `cut_off` lost its link to
/// Redis. After that, `current` unlisted host 2, banned host 3, and saw host 4's server move to host 5.
struct Split {
    redis: Redis,
    link: Link,
    current: Muster,
    cut_off: Muster,
}

impl Split {
    async fn new() -> Self {
        let redis = Redis::start("").await;
        let mut link = Link::to(redis.address).await;
        let current = launch().redis(&redis.url()).start().await;
        let cut_off = launch().redis(&format!("redis://{}", link.entrance)).start().await;
        for n in 1..=4 {
            register(&current, host(n), json!({"identity": format!("{IDENTITY}{n}")})).await;
        }
        eventually("both list them", async || cut_off.list("game").await["total"] == 4).await;
        link.cut().await;
        current.from(host(2)).key(KEY).send("DELETE", SERVER, "").await.expect(204);
        ban(&current, host(3)).await;
        register(&current, host(5), json!({"identity": format!("{IDENTITY}4")})).await;
        eventually("the old ones have gone", async || redis.keys("*:s:*").len() == 2).await;
        Self { redis, link, current, cut_off }
    }

    async fn assert_heals(&self) {
        eventually("they agree", async || {
            assert_eq!(self.current.listed("game").await, addresses([1, 5]));
            self.cut_off.listed("game").await == addresses([1, 5])
        })
        .await;
        until_recovered(&self.redis, 2, &[&self.current, &self.cut_off]).await;
        assert_eq!(self.current.launch.start().await.listed("game").await, addresses([1, 5]));
    }
}

#[tokio::test]
async fn a_front_end_that_was_cut_off_puts_back_nothing_that_was_removed_meanwhile() {
    let mut split = Split::new().await;
    split.redis.run(&["FLUSHALL"]);
    split.link.restore().await;
    eventually("the living are back", async || {
        let records = split.redis.keys("*:s:*");
        let is_of = |key: &String, n: u32| key.contains(&format!(":s:47f01{n:02x}01:"));
        assert!(records.iter().all(|key| is_of(key, 1) || is_of(key, 5)), "{records:?}");
        records.len() == 2
    })
    .await;
    split.assert_heals().await;
}

#[tokio::test]
async fn a_front_end_that_knows_more_and_comes_late_corrects_the_recovery() {
    let mut split = Split::new().await;
    split.current.process.signal("STOP");
    split.redis.run(&["FLUSHALL"]);
    split.link.restore().await;
    until_recovered(&split.redis, 4, &[&split.cut_off]).await;
    split.current.process.signal("CONT");
    split.assert_heals().await;
}

#[tokio::test]
async fn after_more_than_a_ttl_a_lone_front_end_puts_back_only_the_servers_that_it_has_heard() {
    let redis = Redis::start("").await;
    let mut link = Link::to(redis.address).await;
    let launch =
        launch().settings("games.game.ttl = '3s'").redis(&format!("redis://{}", link.entrance));
    let muster = launch.start().await;
    let ticket = register(&muster, host(1), json!({})).await.bytes_of("ping");
    for n in 2..=4 {
        register(&muster, host(n), json!({})).await;
    }
    link.cut().await;
    let pinger = Udp::new(host(1), muster.udp).await;
    let speak = async || {
        pinger.send(&ticket).await;
        muster.from(host(2)).key(KEY).send("POST", HEARTBEAT, "").await;
        muster.from(host(3)).key(OTHER_KEY).send("POST", HEARTBEAT, "").await;
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    throughout(Duration::from_secs(4), speak).await;
    redis.run(&["FLUSHALL"]);
    link.restore().await;
    eventually("the others have gone", async || {
        assert!(redis.keys("*:s:*").len() <= 2);
        muster.list("game").await["total"] == 2
    })
    .await;
    assert_eq!(muster.listed("game").await, addresses([1, 2]));
}

#[tokio::test]
async fn a_heartbeat_that_a_cut_off_front_end_refuses_still_renews() {
    let redis = Redis::start("").await;
    let mut link = Link::to(redis.address).await;
    let _other = launch().redis(&redis.url()).start().await;
    let muster = launch().redis(&format!("redis://{}", link.entrance)).start().await;
    register(&muster, LOCALHOST, json!({})).await;
    redis.age("*:s:*", Duration::from_secs(20));
    let before = redis.deadlines("*:s:*")[0];
    link.cut().await;
    muster
        .from(LOCALHOST)
        .key(KEY)
        .send("POST", HEARTBEAT, "")
        .await
        .refused(503, "store_unavailable");
    link.restore().await;
    eventually("it is renewed", async || redis.deadlines("*:s:*")[0] >= before + 19_000).await;
}

#[tokio::test]
async fn the_front_ends_share_the_work_and_need_not_reload() {
    let redis = Redis::start("").await;
    let pair = pair(&launch().redis(&redis.url())).await;
    for n in 0..100 {
        register(&pair[0], host(n), json!({})).await;
    }
    eventually("both list them", async || pair[1].list("game").await["total"] == 100).await;
    redis.run(&["FLUSHALL"]);
    until_recovered(&redis, 100, &pair.each_ref()).await;
    for muster in &pair {
        assert!(muster.metric("muster_servers_restored_total").await > 0.0);
        assert_eq!(muster.metric("muster_directory_reloads_total").await, 0.0);
    }
}

#[tokio::test]
async fn a_server_that_is_put_back_has_its_ttl_or_the_grace_if_that_is_longer() {
    let redis = Redis::start("").await;
    let settings = "store.recovery_grace = '10m'\ngames.patient.ttl = '1h'";
    let muster = launch().settings(settings).redis(&redis.url()).start().await;
    register(&muster, host(1), json!({})).await;
    muster.from(host(1)).key(KEY).send("PUT", "/v1/games/patient/servers/1", "").await.expect(201);
    redis.run(&["FLUSHALL"]);
    until_recovered(&redis, 2, &[&muster]).await;
    let minutes = |pattern| (redis.query::<u32>(&["TTL", &redis.keys(pattern)[0]]) + 30) / 60;
    assert_eq!(["*:s:*:game:*", "*:s:*:patient:*"].map(minutes), [10, 60]);
}
