//! Tests an upgrade from the last release, which is built from its commit, to this one.

use muster_rigs::release::{self, Sample};
use muster_rigs::{Launch, Process, Redis, RedisGroup, host};
use serde_json::json;

use crate::support::*;

fn as_released(launch: &Launch) -> Launch {
    let binary =
        std::env::var("RELEASED_MUSTER").expect("the binary that `tests/run --full` builds");
    launch.clone().binary(binary)
}

async fn is_taken_over_intact(launch: Launch) {
    let launch = launch.settings(&release::settings(2));
    let old = as_released(&launch).start().await;
    let sample = Sample::make(&old, 2).await;
    old.stop().await;
    let new = launch.start().await;
    sample.assert_kept(&new).await;
    new.stop().await;

    let mut late = Process::spawn(&mut as_released(&launch).command());
    assert!(!late.wait().await.success() && late.log().contains("format 3, from a newer release"));
}

#[tokio::test]
async fn a_data_directory_is_taken_over_intact() {
    is_taken_over_intact(launch()).await;
}

#[tokio::test]
async fn a_cluster_is_taken_over_intact() {
    let cluster = RedisGroup::cluster(false, "").await;
    is_taken_over_intact(launch().redis(&cluster.url)).await;
}

#[tokio::test]
async fn beside_an_old_front_end_a_new_one_changes_nothing_and_says_what_to_do() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let old = as_released(&launch).start().await;
    register(&old, host(1), json!({"name": "kept"})).await;
    ban(&old, host(2)).await;
    let stored = || {
        let mut keys = redis.keys("*");
        keys.sort();
        let dump = |pattern| redis.query::<Vec<u8>>(&["DUMP", &redis.keys(pattern)[0]]);
        (keys, dump("*:s:*"), dump("*:control"))
    };
    let before = stored();

    let error = run(&launch, &[]).unwrap_err();
    assert!(error.contains("0.1.1") && error.contains("stop every front end"), "{error}");
    assert!(stored() == before);

    old.from(host(1)).key(KEY).send("POST", HEARTBEAT, "").await.expect(200);
    old.stop().await;
    let new = launch.start().await;
    assert!(is_banned(&new, 2).await && new.list("game").await["servers"][0]["name"] == "kept");
}
