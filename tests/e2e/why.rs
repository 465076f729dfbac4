//! Tests `muster why`, with which any front end can report what all the front ends did with a host.

use std::time::Duration;

use muster_rigs::{Launch, Muster, Redis, eventually, host};
use serde_json::json;

use crate::support::*;

on_both_stores!(it_tells_of_removals);

fn why(muster: &Muster, address: &str) -> String {
    run(&muster.launch.clone().env("MUSTER_ADMIN", muster.admin), &["why", address]).unwrap()
}

async fn until_told(muster: &Muster, address: &str, sentence: &str) {
    eventually(sentence, async || why(muster, address).contains(sentence)).await;
}

#[tokio::test]
async fn it_tells_of_another_front_ends_refusals_by_port_and_of_outages() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let (refuser, other) = (launch.start().await, launch.start().await);
    register(&refuser, host(1), json!({})).await;
    let caller = refuser.from(host(1)).key(KEY);
    caller.send("PUT", &format!("{LIST}/7778"), "").await.refused(409, "quota_exceeded");
    caller.send("PUT", &format!("{LIST}/7779"), "[1]").await.refused(400, "invalid");

    until_told(&other, "127.1.1.1", "for port 7779 in game was refused").await;
    until_told(&other, "127.1.1.1", "It has 1 server(s)").await;
    refuser.stop().await;
    let [listed, refused] = ["127.1.1.1:7777", "127.1.1.1:7778"].map(|it| why(&other, it));
    assert!(
        listed.starts_with("127.1.1.1:7777 is listed.") && !listed.contains("refused"),
        "{listed}"
    );
    assert!(refused.starts_with("127.1.1.1:7778 is not listed."), "{refused}");
    assert!(refused.contains("(quota_exceeded)") && !refused.contains("7779"), "{refused}");

    redis.simulate_outage(Duration::from_secs(90));
    until_told(&other, "127.1.1.1", "No front end could reach the store for 9").await;
    redis.process.signal("STOP");
    until_told(&other, "127.1.1.1", "cannot reach its store").await;
}

async fn it_tells_of_removals(launch: Launch) {
    let muster = launch.settings("games.brief.ttl = \"1s\"").start().await;
    let caller = muster.from(host(1)).key(KEY);
    caller.send("PUT", "/v1/games/brief/servers/1", "").await.expect(201);
    until_told(&muster, "127.1.1.1:1", "for port 1 in brief expired").await;

    register(&muster, host(1), json!({})).await;
    caller.send("DELETE", SERVER, "").await.expect(204);
    until_told(&muster, "127.1.1.1", "was removed by its own server").await;
    register(&muster, host(2), json!({})).await;
    muster
        .admin()
        .send("DELETE", "/admin/v1/games/game/servers/127.1.2.1/7777", "")
        .await
        .expect(204);
    until_told(&muster, "127.1.2.1", "was removed by an admin").await;
}

#[tokio::test]
async fn redis_keeps_only_a_shards_latest_refusals_and_not_for_ever() {
    let redis = Redis::start("").await;
    let muster = launch().redis(&redis.url()).start().await;
    // All these hosts are in one subnet, so their refusals are stored in one shard.
    for last in 1..=150 {
        let ip = format!("127.9.9.{last}").parse().unwrap();
        muster.from(ip).send("PUT", SERVER, "[]").await.refused(401, "missing_key");
        if last % 50 == 0 {
            eventually("Redis has it", async || {
                let has = |key: &String| redis.query::<Vec<String>>(&["HKEYS", key]);
                redis
                    .keys("*:refusal")
                    .iter()
                    .flat_map(has)
                    .any(|it| it.starts_with(&format!("{ip} ")))
            })
            .await;
        }
    }
    let key = &redis.keys("*:refusal")[0];
    assert_eq!(redis.query::<u32>(&["HLEN", key]), 128);
    assert!(redis.query::<i64>(&["TTL", key]) > 0);
}
