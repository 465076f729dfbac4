//! Tests that front ends put a bounded load on Redis, and that they tell a server it is listed only while
//! that is true. `loadtest chaos` tests the same at a larger scale.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use muster_rigs::{LOCALHOST, Link, RedFaction, Redis, RedisGroup, Udp, eventually, host};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_front_end_that_alone_has_lost_redis_stops_saying_listed() {
    let redis = Redis::start("").await;
    let mut link = Link::to(redis.address).await;
    let launch = launch().settings("games.game.ttl = \"3s\"");
    let lone = launch.clone().redis(&format!("redis://{}", link.entrance)).start().await;
    let other = launch.redis(&redis.url()).start().await;
    let ticket = register(&lone, LOCALHOST, json!({})).await.bytes_of("ping");
    let server = Udp::new(LOCALHOST, lone.udp).await;
    eventually("the other lists it", async || other.list("game").await["total"] == 1).await;

    link.cut().await;
    assert_eq!(server.ask(&ticket).await, LISTED);
    eventually("the others expire it, for all its pings", async || {
        server.send(&ticket).await;
        other.list("game").await["total"] == 0
    })
    .await;
    assert!(Udp::new(LOCALHOST, lone.udp).await.is_ignored(&ticket).await);
    assert_eq!(lone.metric("muster_renewals_owed").await, 1.0);
    assert_eq!(lone.metric("muster_shards{state=\"unreachable\"}").await, 64.0);

    link.restore().await;
    eventually("it is told the truth", async || {
        server.send(&ticket).await;
        server
            .receive_within(Duration::from_millis(100))
            .await
            .is_some_and(|pong| pong == REGISTER_AGAIN)
    })
    .await;
}

#[tokio::test]
async fn after_an_outage_redis_is_sent_only_the_pings_that_it_missed() {
    let redis = Redis::start("").await;
    let mut link = Link::to(redis.address).await;
    let launch = launch().settings("games.redfaction.ttl = \"10m\"");
    let other = launch.clone().redis(&redis.url()).start().await;
    let muster = launch.redis(&format!("redis://{}", link.entrance)).start().await;
    let servers: Vec<_> =
        stream::iter(0..200).then(|n| RedFaction::server(host(n), other.udp)).collect().await;
    eventually("it lists them", async || muster.list("redfaction").await["total"] == 200).await;

    link.cut().await;
    eventually("it is stale", async || muster.list("game").await["stale"] == true).await;
    for RedFaction(server) in servers[..5].iter().cycle().take(10) {
        server.turn_to(muster.udp).await;
        assert_eq!(server.ask(&RedFaction::PING).await, RedFaction::PONG);
    }
    link.restore().await;
    eventually("it has recovered", async || {
        muster.metric("muster_store_up").await == 1.0
            && muster.metric("muster_renewals_total").await >= 5.0
    })
    .await;
    assert!(muster.metric("muster_renewals_total").await < 200.0);
}

#[tokio::test]
async fn an_interrupted_load_goes_on_from_where_it_was() {
    let redis = Redis::start("").await;
    drop(launch().redis(&redis.url()).start().await);
    // Give one of a shard's 256 index keys the wrong type, so that loading that shard always fails half way.
    let blocker = redis.keys("*:feed")[0].replace(":feed", ":i:128");
    redis.run(&["SET", &blocker, "not an index"]);

    let muster = launch().redis(&redis.url()).start_unready().await;
    eventually("the other shards are loaded", async || {
        muster.metric("muster_shards{state=\"following\"}").await == 63.0
    })
    .await;
    eventually("it has failed", async || !redis.info("errorstat_WRONGTYPE").is_empty()).await;
    // The first index has been read by now. A load that started over would fail on it, and never end.
    redis.run(&["SET", &blocker.replace(":i:128", ":i:0"), "not an index"]);
    redis.run(&["DEL", &blocker]);
    eventually("it is ready", async || muster.admin().get("/readyz").await.status == 200).await;
}

#[tokio::test]
async fn a_feed_is_bounded_in_bytes_and_empties_when_changes_stop() {
    let redis = Redis::start("").await;
    let muster = launch().redis(&redis.url()).start().await;
    let server = muster.from(LOCALHOST).key(KEY);
    let change = async |n: u16| {
        let fields = json!({"players": n, "meta": {"text": "x".repeat(1000)}});
        assert!(server.send("PUT", SERVER, fields).await.status < 300);
    };
    stream::iter(0..1000).for_each_concurrent(16, change).await;
    let largest = || {
        let bytes = |feed: &String| redis.query::<u32>(&["MEMORY", "USAGE", feed, "SAMPLES", "0"]);
        redis.keys("*:feed").iter().map(bytes).max().unwrap()
    };
    assert!((100_000..400_000).contains(&largest()), "{}", largest());

    let reloads = muster.metric("muster_directory_reloads_total").await;
    eventually("old changes have gone", async || {
        for lease in redis.keys("*:lease") {
            redis.run(&["HINCRBY", &lease, "marked", "-30000"]);
        }
        largest() < 20_000
    })
    .await;
    change(7).await;
    assert_eq!(muster.list("game").await["servers"][0]["players"], 7);
    assert_eq!(muster.metric("muster_directory_reloads_total").await, reloads);
}

async fn costs_10_kb_a_second_at_most(group: RedisGroup) {
    let muster = launch().redis(&group.url).start().await;
    for n in 0..300 {
        let ban = json!({"target": format!("10.0.{}.{}", n / 256, n % 256), "reason": "r"});
        muster.admin().send("POST", "/admin/v1/bans", ban).await.expect(201);
    }
    register(&muster, host(1), json!({"joinable": true})).await;
    let _waiting = muster.from(host(1)).key(KEY).events(AWAIT_JOINS).await;
    // Measure again if the traffic is too high. A busy machine can delay a summary poll, and the front end
    // then polls each shard's feed instead, which takes more bytes.
    eventually("it is quiet", async || group.idle_traffic().await <= 10_000.0).await;
}

#[tokio::test]
async fn an_idle_front_end_costs_a_single_redis_little() {
    costs_10_kb_a_second_at_most(RedisGroup::single().await).await;
}

#[tokio::test]
async fn an_idle_front_end_costs_a_cluster_little() {
    costs_10_kb_a_second_at_most(RedisGroup::cluster(false, "").await).await;
}

#[tokio::test]
async fn keys_are_followed_while_their_slot_is_half_moved() {
    let cluster = RedisGroup::cluster(false, "").await;
    let muster = launch().redis(&cluster.url).start().await;
    let ticket = register(&muster, host(1), json!({})).await.bytes_of("ping");
    let holder = cluster.nodes.iter().position(|node| !node.keys("*:s:*").is_empty()).unwrap();
    let (from, to) = (&cluster.nodes[holder], &cluster.nodes[(holder + 1) % 3]);
    let record = from.keys("*:s:*").remove(0);
    let slot = from.query::<u16>(&["CLUSTER", "KEYSLOT", &record]).to_string();
    to.run(&[
        "CLUSTER",
        "SETSLOT",
        &slot,
        "IMPORTING",
        &from.query::<String>(&["CLUSTER", "MYID"]),
    ]);
    from.run(&[
        "CLUSTER",
        "SETSLOT",
        &slot,
        "MIGRATING",
        &to.query::<String>(&["CLUSTER", "MYID"]),
    ]);
    let migrate = |key: &str| {
        from.run(&[
            "MIGRATE",
            &to.address.ip().to_string(),
            &to.address.port().to_string(),
            key,
            "0",
            "5000",
        ]);
    };

    migrate(&record);
    assert_eq!(Udp::new(host(1), muster.udp).await.ask(&ticket).await, LISTED);
    eventually("the ping reaches the new node", async || {
        muster.metric("muster_renewals_total").await > 0.0
    })
    .await;

    from.query::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "100"])
        .iter()
        .for_each(|key| migrate(key));
    eventually("a write reaches the new node", async || {
        muster.from(host(1)).key(KEY).send("PATCH", SERVER, json!({"players": 3})).await.status
            == 200
    })
    .await;
    eventually("its change is listed", async || {
        muster.list("game").await["servers"][0]["players"] == 3
    })
    .await;
}
