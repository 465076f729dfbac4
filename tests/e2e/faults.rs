//! Tests faults of Redis and of front ends, while servers keep sending heartbeats and a player keeps reading
//! the list.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use muster_rigs::{
    LOCALHOST, Launch, Link, Muster, Redis, RedisGroup, Servers, Udp, eventually, host,
    random_loopback_ip, throughout, within,
};
use serde_json::json;

use crate::support::*;

const COUNT: u32 = 40;
const TTL: Duration = Duration::from_secs(4);
const SECOND: Duration = Duration::from_secs(1);

/// Returns a `Launch` with a loopback IP of its own, so that the front end can restart on the same ports.
fn front_end(url: &str, settings: &str) -> Launch {
    let settings = format!("games.game.ttl = \"{}s\"\n{settings}", TTL.as_secs());
    launch().redis(url).settings(&settings).listen_on(&format!("{}:0", random_loopback_ip()))
}

async fn two_front_ends(url: &str, settings: &str) -> ([Muster; 2], Servers) {
    let pair = [front_end(url, settings).start().await, front_end(url, settings).start().await];
    let servers = Servers::start(COUNT, &[&pair[0], &pair[1]]).await;
    (pair, servers)
}

/// Registers a server from each of 64 subnets, which cover most of the shards, and returns the HTTP statuses.
async fn write_statuses(muster: &Muster) -> Vec<u16> {
    let write = async |n: u32| {
        muster
            .from(host(1000 + n))
            .key(KEY)
            .send("PUT", "/v1/games/probe/servers/1", "")
            .await
            .status
    };
    join_all((0..64).map(write)).await
}

/// Waits until these Redis primaries have every server's record, and each has been renewed since this call.
async fn until_all_are_renewed(primaries: &[&Redis]) {
    let deadlines =
        || primaries.iter().flat_map(|redis| redis.deadlines("*:s:*:game:*")).collect::<Vec<_>>();
    let latest = deadlines().into_iter().max().unwrap_or(0);
    eventually("Redis has heard from every server", async || {
        deadlines().iter().filter(|&&deadline| deadline > latest).count() == COUNT as usize
    })
    .await;
}

/// Asserts that writes work again within 10 s, that every server's renewals then reach Redis, and that every
/// front end's list becomes complete and is no longer stale.
async fn recovers<'a>(front_ends: &[Muster], primaries: impl IntoIterator<Item = &'a Redis>) {
    let all_write = async || {
        join_all(front_ends.iter().map(write_statuses))
            .await
            .concat()
            .iter()
            .all(|&status| status < 300)
    };
    within(10 * SECOND, "writes work", all_write).await;
    until_all_are_renewed(&Vec::from_iter(primaries)).await;
    for muster in front_ends {
        eventually("the list is fresh and whole", async || {
            let list = muster.list("game").await;
            list["stale"] == false && list["total"] == COUNT
        })
        .await;
    }
}

#[tokio::test]
async fn killing_or_restarting_front_ends_unlists_nobody() {
    let redis = Redis::start("").await;
    let ([mut a, b], servers) = two_front_ends(&redis.url(), "listen.drain = \"300ms\"").await;
    // `a` started first, so it holds the shards' leases.
    a.process.kill();
    recovers(std::slice::from_ref(&b), [&redis]).await;
    let a = a.successor().start().await;
    let mut restarted = Vec::new();
    for muster in [b, a] {
        let successor = muster.successor();
        muster.stop().await;
        restarted.push(successor.start().await);
    }
    recovers(&restarted, [&redis]).await;
    servers.assert_never_unlisted_by_any_that_answered().await;
    assert_eq!(servers.registered_more_than(1), 0);
}

#[tokio::test]
async fn a_cluster_failover_unlists_nobody() {
    let mut cluster = RedisGroup::cluster(true, "").await;
    let (pair, servers) = two_front_ends(&cluster.url, "").await;
    cluster.nodes[0].process.kill();
    eventually("the replica takes over", async || cluster.nodes[3].info("role") == "master").await;
    recovers(&pair, &cluster.nodes[1..4]).await;
    servers.assert_never_unlisted().await;
}

#[tokio::test]
async fn a_sentinel_failover_unlists_nobody() {
    let group = RedisGroup::sentinel().await;
    let (pair, servers) = two_front_ends(&group.url, "").await;
    group.nodes[0].process.signal("STOP");
    eventually("the replica takes over", async || group.nodes[1].info("role") == "master").await;
    recovers(&pair, [&group.nodes[1]]).await;
    servers.assert_never_unlisted().await;
}

#[tokio::test]
async fn rotations_that_a_failover_loses_are_put_back() {
    let mut group = RedisGroup::sentinel().await;
    // This test uses the default TTL, which is longer than the failover. So the replica's records, with their
    // outdated keys, have not expired when it takes over, and the front end must correct them.
    let front_ends = [launch().redis(&group.url).start().await];
    let servers = Servers::start(COUNT, &[&front_ends[0]]).await;
    let rotations = async || {
        front_ends[0].metric("muster_requests_total{op=\"heartbeat\",outcome=\"ok\"").await
    };
    let more_rotations = async || {
        let before = rotations().await;
        eventually("keys have been rotated", async || {
            rotations().await > before + f64::from(COUNT)
        })
        .await;
    };
    more_rotations().await;
    group.nodes[1].run(&["CONFIG", "SET", "masterauth", "a wrong password"]);
    group.nodes[0].run(&["CLIENT", "KILL", "TYPE", "replica"]);
    more_rotations().await;
    group.nodes[0].process.kill();

    eventually("the replica takes over", async || group.nodes[1].info("role") == "master").await;
    recovers(&front_ends, [&group.nodes[1]]).await;
    more_rotations().await;
    assert_eq!(servers.registered_more_than(1), 0);
}

#[tokio::test]
async fn a_live_resharding_unlists_nobody() {
    let cluster = RedisGroup::cluster(false, "").await;
    let (pair, servers) = two_front_ends(&cluster.url, "").await;
    let feeds_before = cluster.nodes[1].keys("*:feed").len();
    cluster.reshard(0, 1, 2048).await;
    assert_eq!(cluster.nodes[1].keys("*:feed").len(), feeds_before + 8);
    recovers(&pair, &cluster.nodes).await;
    servers.assert_never_unlisted().await;
    assert_eq!(servers.registered_more_than(1), 0);
}

#[tokio::test]
async fn a_lost_primary_affects_only_its_own_shards() {
    let cluster = RedisGroup::cluster(false, "cluster-require-full-coverage no").await;
    let (pair, servers) = two_front_ends(&cluster.url, "").await;
    write_statuses(&pair[0]).await;
    let lost = cluster.nodes[1].keys("*:probe:*").len();
    cluster.nodes[1].process.signal("STOP");
    throughout(TTL + SECOND, async || {
        let statuses = write_statuses(&pair[0]).await;
        assert_eq!(
            statuses.iter().filter(|&&status| status == 200).count(),
            64 - lost,
            "{statuses:?}"
        );
    })
    .await;
    assert!(lost > 0 && pair[0].list("game").await["stale"] == true);
    servers.assert_never_unlisted().await;
}

async fn degrades_and_recovers(
    stop: impl FnOnce(&mut Redis),
    resume: impl AsyncFnOnce(&mut Redis),
) {
    let mut redis = Redis::start("").await;
    let (pair, servers) = two_front_ends(&redis.url(), "").await;
    let muster = &pair[0];
    let ticket = muster
        .from(LOCALHOST)
        .key(KEY)
        .send("PUT", "/v1/games/known/servers/1", "")
        .await
        .bytes_of("ping");
    let known = Udp::new(LOCALHOST, muster.udp).await;
    let stopped = Instant::now();
    stop(&mut redis);

    let refused_in_time = async || {
        let caller = muster.from(LOCALHOST).key(KEY);
        let reply = tokio::time::timeout(2 * SECOND, caller.send("PUT", SERVER, "")).await.unwrap();
        reply.refused(503, "store_unavailable");
        assert_eq!(reply.header("retry-after"), "2");
    };
    refused_in_time().await;
    within((3 * SECOND).saturating_sub(stopped.elapsed()), "it is stale", async || {
        muster.list("game").await["stale"] == true
    })
    .await;
    assert_eq!(muster.metric("muster_store_up").await, 0.0);
    for caller in [muster.from(LOCALHOST), muster.admin()] {
        caller.get("/readyz").await.expect(200);
        caller.get("/readyz?store=true").await.expect(503);
    }

    let memory_after = async |rounds| {
        for _ in 0..rounds {
            refused_in_time().await;
            join_all((0..100).map(|_| known.send(&ticket))).await;
            for _ in 0..100 {
                assert_eq!(known.receive().await, LISTED);
            }
        }
        muster.process.resident_bytes()
    };
    let warm = memory_after(200).await;
    let later = memory_after(1000).await;
    assert!(
        later < warm + (4 << 20),
        "100,000 pings and 1,000 writes grew it from {warm} to {later}"
    );
    assert_eq!(muster.metric("muster_renewals_pending").await, 0.0);

    resume(&mut redis).await;
    recovers(&pair, [&redis]).await;
    assert_eq!(servers.registered_more_than(1), 0);
    servers.assert_never_unlisted().await;
}

#[tokio::test]
async fn redis_is_killed_and_comes_back_empty() {
    degrades_and_recovers(|redis| redis.process.kill(), async |redis| redis.restart().await).await;
}

#[tokio::test]
async fn redis_is_frozen_for_longer_than_the_ttl() {
    degrades_and_recovers(
        |redis| redis.process.signal("STOP"),
        async |redis| {
            redis.process.signal("CONT");
            redis.simulate_outage(TTL + SECOND);
        },
    )
    .await;
}

#[tokio::test]
async fn pings_answered_in_a_short_outage_are_not_lost() {
    let mut redis = Redis::start("").await;
    let muster = launch().redis(&redis.url()).start().await;
    let ticket = register(&muster, host(1), json!({})).await.bytes_of("ping");
    let record = &redis.keys("*:s:*")[0];
    let deadline = |redis: &Redis| redis.query::<u64>(&["PEXPIRETIME", record]);
    let before = deadline(&redis);
    redis.run(&["SAVE"]);
    redis.process.kill();
    eventually("it is stale", async || muster.list("game").await["stale"] == true).await;
    assert_eq!(Udp::new(host(1), muster.udp).await.ask(&ticket).await, LISTED);
    redis.restart().await;
    eventually("Redis hears of the ping", async || deadline(&redis) > before + 1000).await;
}

/// Silences half of the servers and runs `fault`. Asserts that the recovery restores the silent servers along
/// with the rest, and that they then expire.
async fn the_dead_expire_after(fault: impl AsyncFnOnce(&mut Redis)) {
    let mut redis = Redis::start("").await;
    let (pair, servers) = two_front_ends(&redis.url(), "store.recovery_grace = \"6s\"").await;
    servers.silence(0..COUNT / 2);
    fault(&mut redis).await;
    eventually("all are put back", async || redis.keys("*:s:*").len() == COUNT as usize).await;
    servers.assert_never_unlisted().await;
    for muster in &pair {
        within(8 * SECOND, "the dead have gone", async || {
            let list = muster.list("game").await;
            list["total"] == COUNT / 2 && list["stale"] == false
        })
        .await;
    }
    assert_eq!(servers.registered_more_than(1), 0);
}

#[tokio::test]
async fn the_dead_expire_after_flushall() {
    the_dead_expire_after(async |redis| redis.run(&["FLUSHALL"])).await;
}

#[tokio::test]
async fn the_dead_expire_after_an_empty_restart() {
    the_dead_expire_after(async |redis| redis.restart().await).await;
}

#[tokio::test]
async fn the_dead_expire_after_a_long_outage() {
    the_dead_expire_after(async |redis| redis.simulate_outage(TTL + SECOND)).await;
}

#[tokio::test]
async fn a_front_end_that_misses_the_feed_reloads_and_expiry_leaves_nothing() {
    let redis = Redis::start("").await;
    let mut link = Link::to(redis.address).await;
    let cut_off = front_end(&format!("redis://{}", link.entrance), "").start().await;
    let other = front_end(&redis.url(), "").start().await;
    let servers = Servers::start(COUNT, &[&other]).await;
    let leaver = "127.0.0.2".parse().unwrap();
    other.from(leaver).key(KEY).send("PUT", "/v1/games/churn/servers/1", "").await.expect(201);
    eventually("both list it", async || cut_off.list("churn").await["total"] == 1).await;

    link.cut().await;
    other.from(leaver).key(KEY).send("DELETE", "/v1/games/churn/servers/1", "").await.expect(204);
    let neighbour = other.from(LOCALHOST).key(KEY);
    let change = async |n| {
        drop(neighbour.send("PUT", "/v1/games/churn/servers/2", json!({"players": n})).await)
    };
    for batch in 0..120 {
        join_all((0..20).map(|n| change(batch * 20 + n))).await;
    }
    servers.silence(0..10);
    eventually("the silent expire", async || other.list("game").await["total"] == COUNT - 10).await;
    link.restore().await;

    for game in ["churn", "game"] {
        eventually("they agree", async || cut_off.list(game).await == other.list(game).await).await;
        for muster in [&cut_off, &other] {
            let length = muster.listed(game).await.len() as f64;
            assert_eq!(muster.metric(&format!("muster_servers{{game=\"{game}\"}}")).await, length);
        }
    }
    assert_eq!(cut_off.metric("muster_directory_reloads_total").await, 1.0);

    drop(servers);
    neighbour.send("DELETE", "/v1/games/churn/servers/2", "").await.expect(204);
    let is_housekeeping = |key: &String| {
        [":feed", ":lease", ":control", ":frontends", ":moderation", ":moderation:log"]
            .iter()
            .any(|end| key.ends_with(end))
            || (key.ends_with(":large") && redis.query::<Vec<String>>(&["HKEYS", key]) == [""])
            || ([":removal", ":departures", ":silent"].iter().any(|part| key.contains(part))
                && redis.query::<i64>(&["TTL", key]) > 0)
    };
    eventually("Redis holds no server", async || redis.keys("*").iter().all(is_housekeeping)).await;
    assert!(redis.keys("*:feed").iter().all(|feed| redis.query::<u32>(&["XLEN", feed]) < 2200));
}

#[tokio::test]
async fn out_of_memory_keeps_known_servers_and_expiry_frees_space() {
    let redis = Redis::start("").await;
    let (pair, servers) = two_front_ends(&redis.url(), "").await;
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    pair[0].from(LOCALHOST).key(KEY).send("PUT", SERVER, "").await.refused(503, "full");
    until_all_are_renewed(&[&redis]).await;
    assert_eq!(pair[1].list("game").await["stale"], false);
    servers.assert_never_unlisted().await;
    assert_eq!(servers.registered_more_than(1), 0);

    drop(servers);
    eventually("they are unlisted", async || pair[1].list("game").await["total"] == 0).await;
    assert!(redis.keys("*:[si]:*").is_empty());
}
