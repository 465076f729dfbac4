//! The last release, built from its commit, before and beside this one.

use std::time::Duration;

use muster_rigs::release::{self, Sample};
use muster_rigs::{Launch, Muster, RedFaction, Redis, Udp, eventually, host, within};
use serde_json::json;

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

fn as_released(launch: &Launch) -> Launch {
    let binary =
        std::env::var("RELEASED_MUSTER").expect("the binary that `tests/run --full` builds");
    launch.clone().binary(binary)
}

#[tokio::test]
async fn a_data_directory_is_taken_over_whole() {
    let launch = launch().settings(release::SETTINGS);
    let old = as_released(&launch).start().await;
    let sample = Sample::make(&old).await;
    old.stop().await;
    sample.assert_kept(&launch.start().await).await;
}

#[tokio::test]
async fn each_release_serves_what_the_other_has_stored_in_redis() {
    for new_one_writes in [false, true] {
        let redis = Redis::start("").await;
        let launch = launch().settings(release::SETTINGS).redis(&redis.url());
        let mut pair = [as_released(&launch).start().await, launch.start().await];
        pair.rotate_left(new_one_writes.into());
        let [writer, reader] = pair;
        let sample = Sample::make(&writer).await;
        eventually("the other has it all", async || {
            reader.metric("muster_servers{").await == writer.metric("muster_servers{").await
        })
        .await;
        sample.assert_kept(&reader).await;
        writer.stop().await;
        sample.assert_kept(&reader).await;
    }
}

#[tokio::test]
async fn servers_and_bans_cross_a_mixed_fleet_both_ways() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url()).settings("games.redfaction.ttl = \"1s\"");
    let (old, new) = (as_released(&launch).start().await, launch.start().await);
    cross(&old, &new, 1).await;
    cross(&new, &old, 2).await;
    let export = async |muster: &Muster| muster.admin().get("/admin/v1/export").await.expect(200);
    eventually("they agree", async || export(&old).await == export(&new).await).await;
    assert_eq!(export(&new).await["audit"].as_array().unwrap().len(), 4);
}

/// A server's whole life, with each step made through `near` and seen through `far`.
async fn cross(near: &Muster, far: &Muster, n: u32) {
    let ticket = register(near, host(n), json!({"map": "first"})).await.bytes_of("ping");
    assert_eq!(Udp::new(host(n), far.udp).await.ask(&ticket).await, LISTED);
    near.from(host(n)).key(KEY).send("PATCH", SERVER, json!({"map": "next"})).await.expect(200);
    within(SECOND, "the change is listed", async || {
        far.list("game").await["servers"][0]["map"] == "next"
    })
    .await;

    RedFaction::server(host(n), near.udp).await;
    for total in [1, 0] {
        eventually("it comes and expires", async || far.list("redfaction").await["total"] == total)
            .await;
    }

    let status = async || far.from(host(n)).get(LIST).await.status;
    let ban = json!({"target": host(n), "reason": "fakes"});
    let ban = near.admin().send("POST", "/admin/v1/bans", ban).await.expect(201);
    within(SECOND, "the ban holds", async || {
        far.list("game").await["total"] == 0 && status().await == 403
    })
    .await;
    let path = format!("/admin/v1/bans/{}", ban["id"].as_str().unwrap());
    near.admin().send("DELETE", &path, "").await.expect(204);
    within(SECOND, "the ban is lifted", async || status().await == 200).await;
}
