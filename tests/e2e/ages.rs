//! Tests that a server keeps its `first_seen` through its own restarts and through those of the tracker.

use muster_rigs::{Launch, Muster, Redis, eventually};
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(a_server_keeps_its_age_by_its_id_or_else_its_address);

async fn first_seen(muster: &Muster, ip: &str) -> Value {
    look_up(muster, &format!("{ip}:7777")).await.expect(200)["server"]["first_seen"].take()
}

async fn leave(muster: &Muster, ip: &str) {
    proxied(muster, ip).key(KEY).send("DELETE", SERVER, "").await.expect(204);
}

async fn a_server_keeps_its_age_by_its_id_or_else_its_address(launch: Launch) {
    let (launch, named, bare) = (launch.settings(PROXY), json!({"identity": IDENTITY}), json!({}));
    let muster = launch.start().await;
    register_proxied(&muster, "192.0.2.1", &named).await.expect(201);
    register_proxied(&muster, "192.0.2.2", &bare).await.expect(201);
    let ages = [first_seen(&muster, "192.0.2.1").await, first_seen(&muster, "192.0.2.2").await];
    // One server crashes and comes back with a new key, and the other sends its registration again.
    proxied(&muster, "192.0.2.1").key(OTHER_KEY).send("PUT", SERVER, &named).await.expect(201);
    register_proxied(&muster, "192.0.2.1", &named).await.expect(201);
    register_proxied(&muster, "192.0.2.2", &bare).await.expect(200);
    leave(&muster, "192.0.2.1").await;
    leave(&muster, "192.0.2.2").await;
    muster.stop().await;

    let muster = launch.start().await;
    admin(&muster, "PUT", "pause", json!({"paused": true})).await.expect(200);
    register_proxied(&muster, "192.0.2.1", &bare).await.refused(503, "registration_paused");
    register_proxied(&muster, "198.51.100.1", &named).await.expect(201);
    register_proxied(&muster, "192.0.2.2", &bare).await.expect(201);
    register_proxied(&muster, "192.0.2.2", &bare).await.expect(200);
    assert_eq!(
        [first_seen(&muster, "198.51.100.1").await, first_seen(&muster, "192.0.2.2").await],
        ages
    );
    assert_eq!(muster.metric("muster_servers_first_seen_total").await, 0.0);

    // A listing that takes another identity is another server, so one old server cannot age many new ones.
    let other = json!({"identity": "another-identity-altogether"});
    register_proxied(&muster, "198.51.100.1", &other).await.expect(200);
    let listed =
        admin(&muster, "GET", "servers?network=198.51.100.1", "").await.expect(200)["servers"][0]
            .take();
    assert!(
        listed["first_seen"] == listed["registered_at"] && listed["first_seen"] != ages[0],
        "{listed}"
    );
    register_proxied(&muster, "198.51.100.1", &named).await.expect(200);
    assert_eq!(first_seen(&muster, "198.51.100.1").await, ages[0]);
}

#[tokio::test]
async fn the_filters_count_from_first_seen_and_an_age_is_forgotten_after_24_hours() {
    let launch = launch().settings(PROXY).date_off_by("+0");
    let muster = launch.start().await;
    let total = async |query: &str| {
        admin(&muster, "GET", &format!("servers?{query}"), "").await.expect(200)["total"].take()
    };
    for ip in ["192.0.2.1", "192.0.2.2", "192.0.2.3"] {
        register_proxied(&muster, ip, &json!({})).await.expect(201);
    }
    leave(&muster, "192.0.2.1").await;
    leave(&muster, "192.0.2.2").await;
    for (offset, age, ip, young) in
        [("+23h", "22h", "192.0.2.1", 0), ("+25h", "24h", "192.0.2.2", 1)]
    {
        launch.clone().date_off_by(offset);
        eventually("the date has moved", async || total(&format!("min_age={age}")).await != 0)
            .await;
        register_proxied(&muster, ip, &json!({})).await.expect(201);
        assert_eq!(
            (total("min_age=22h").await, total("max_age=1h").await),
            (json!(2), json!(young))
        );
    }
}

#[tokio::test]
async fn a_front_end_that_starts_later_knows_an_expired_server_without_a_clean_stop() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url()).settings(&format!("{PROXY}games.game.ttl = '2s'"));
    let mut muster = launch.start().await;
    register_proxied(&muster, "192.0.2.1", &json!({})).await.expect(201);
    eventually("its age is saved", async || !redis.keys("*:departures").is_empty()).await;
    assert!(redis.query::<i64>(&["TTL", &redis.keys("*:departures")[0]]) > 23 * 3600);

    let later = launch.start().await;
    muster.process.signal("KILL");
    muster.process.wait().await;
    admin(&later, "PUT", "pause", json!({"paused": true})).await.expect(200);
    register_proxied(&later, "192.0.2.1", &json!({})).await.expect(201);

    // The killed front end is reported as silent, with its addresses. One that stops properly is not.
    launch.start().await.stop().await;
    eventually("it is reported", async || command(&later, &["status"]).contains("NOT ANSWERING"))
        .await;
    let status = command(&later, &["status"]);
    let (running, silent) = status.split_once("NOT ANSWERING").unwrap();
    assert!(running.contains(&format!("admin {}", later.admin)), "{status}");
    assert!(silent.contains(&format!("http {}", muster.http)), "{status}");
    assert_eq!(status.matches("admin 127.0.0.1").count(), 2, "{status}");
}
