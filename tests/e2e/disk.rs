//! Tests the embedded store's files and clock, and the move from the embedded store to Redis.

use std::fs;

use muster_rigs::{Launch, Muster, Redis, Udp, eventually, host};
use serde_json::{Value, json};

use crate::support::*;

async fn ban(muster: &Muster, mut ban: Value) -> muster_rigs::Reply {
    ban["reason"] = "cheating".into();
    muster.admin().send("POST", "/admin/v1/bans", ban).await
}

async fn is_banned(muster: &Muster, n: u32) -> bool {
    muster.from(host(n)).get(LIST).await.status == 403
}

/// Returns a `Launch` whose data directory already has a ban of `host(9)`.
async fn with_a_ban() -> Launch {
    let muster = launch().start().await;
    ban(&muster, json!({"target": host(9)})).await.expect(201);
    let launch = muster.launch.clone();
    muster.stop().await;
    launch
}

#[tokio::test]
async fn once_a_full_disk_has_room_bans_work_and_servers_are_saved() {
    let launch = with_a_disk_that_can_fill();
    let muster = launch.start().await;
    register(&muster, host(1), json!({})).await;
    limit_files_to(&muster, "4096");
    ban(&muster, json!({"target": host(8)})).await.refused(503, "store_unavailable");
    limit_files_to(&muster, "unlimited");
    ban(&muster, json!({"target": host(9)})).await.expect(201);
    assert_eq!(muster.metric("muster_faults_total{kind=\"disk\"}").await, 1.0);
    muster.stop().await;

    let muster = launch.start().await;
    assert!(is_banned(&muster, 9).await && !is_banned(&muster, 8).await);
    assert_eq!(muster.list("game").await["total"], 1);
}

#[tokio::test]
async fn a_damaged_saved_server_is_skipped_and_counted() {
    let launch = launch().settings("limits.servers_per_ip = 3");
    let muster = launch.start().await;
    for port in 1..=3 {
        muster.from(host(1)).key(KEY).send("PUT", &format!("{LIST}/{port}"), "").await.expect(201);
    }
    muster.stop().await;

    edit_saved_entries(&launch, |entries| entries[2] = b'?');

    let muster = launch.start().await;
    assert_eq!(muster.list("game").await["total"], 2);
    assert_eq!(muster.metric("muster_faults_total{kind=\"damaged_record\"}").await, 1.0);
}

#[tokio::test]
async fn a_store_that_has_lost_its_bans_stops_the_start() {
    let launch = with_a_ban().await;
    let path = launch.data_dir().join("store.redb");
    let whole = fs::read(&path).unwrap();
    let zeroed = vec![0; whole.len()];
    for (bytes, cause) in [
        (&[][..], "it is empty"),
        (&whole[..whole.len() / 2], "store.redb"),
        (&zeroed, "store.redb"),
    ] {
        fs::write(&path, bytes).unwrap();
        for command in ["check-config", "serve"] {
            let error = run(&launch, &[command]).unwrap_err();
            assert!(error.contains(cause) && error.lines().count() == 1, "{error}");
        }
    }
    fs::write(&path, whole).unwrap();
    assert!(is_banned(&launch.start().await, 9).await);
}

#[tokio::test]
async fn a_corrected_date_is_followed_and_expires_no_server() {
    let launch = launch().date_off_by("-30d");
    let muster = launch.start().await;
    let ticket = register(&muster, host(1), json!({})).await.bytes_of("ping");
    let launch = launch.date_off_by("+0");
    let started = std::time::SystemTime::now();
    eventually("a new ban has today's date", async || {
        let made = ban(&muster, json!({"target": host(9), "duration": "7d"})).await.expect(201);
        humantime::parse_rfc3339(made["created_at"].as_str().unwrap()).unwrap() > started
    })
    .await;
    assert_eq!(Udp::new(host(1), muster.udp).await.ask(&ticket).await, LISTED);
    muster.stop().await;

    let muster = launch.start().await;
    assert!(is_banned(&muster, 9).await);
    assert_eq!(muster.list("game").await["total"], 1);
}

#[tokio::test]
async fn bans_move_to_a_new_redis_once() {
    let redis = Redis::start("").await;
    let launch = with_a_ban().await.redis(&redis.url());
    let muster = launch.start().await;
    assert!(is_banned(&muster, 9).await);
    assert!(is_banned(&crate::support::launch().redis(&redis.url()).start().await, 9).await);

    let export = muster.admin().get("/admin/v1/export").await.json();
    let lift = format!("/admin/v1/bans/{}", export["bans"][0]["id"].as_str().unwrap());
    muster.admin().send("DELETE", &lift, "").await.expect(204);
    assert!(muster.stop().await.contains("copied the bans"));
    let muster = launch.start().await;
    assert!(!is_banned(&muster, 9).await);
    assert!(!muster.stop().await.contains("WARN"));

    redis.run(&["FLUSHALL"]);
    let muster = launch.start().await;
    assert!(!is_banned(&muster, 9).await);
    assert!(muster.stop().await.contains("Redis has lost its data"));
    fs::remove_file(launch.data_dir().join("moved-to-redis")).unwrap();
    assert!(is_banned(&launch.start().await, 9).await);
}

#[tokio::test]
async fn bans_that_a_redis_in_use_lacks_are_reported_until_they_are_imported() {
    let redis = Redis::start("").await;
    let other = launch().redis(&redis.url()).start().await;
    ban(&other, json!({"target": host(8)})).await.expect(201);
    let embedded = with_a_ban().await;
    let moved = embedded.clone().redis(&redis.url());
    assert!(moved.start().await.stop().await.contains("not in force"));

    let export = embedded.start().await.admin().get("/admin/v1/export").await.text();
    other.admin().send("POST", "/admin/v1/import", export).await.expect(200);
    let muster = moved.start().await;
    assert!(is_banned(&muster, 8).await && is_banned(&muster, 9).await);
    assert!(!muster.stop().await.contains("not in force"));
}
