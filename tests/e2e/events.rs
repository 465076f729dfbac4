//! Tests the event streams that send live updates of a game's list.

use muster_rigs::{LOCALHOST, Redis, Via, eventually, host};
use serde_json::json;

use crate::support::*;

const EVENTS: &str = "/v1/games/game/events";

#[tokio::test]
async fn a_snapshot_is_followed_by_the_changes_that_match_on_every_transport() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let writer = launch.start().await;
    let reader = launch.start().await;
    for n in 1..=2 {
        register(&reader, host(n), json!({"map": "dust"})).await;
    }
    let mut streams = Vec::new();
    for via in Via::ALL {
        let mut stream =
            reader.caller(LOCALHOST, via).events(&format!("{EVENTS}?map=dust&limit=1")).await;
        let (name, page) = stream.next().await.unwrap();
        assert_eq!(
            (&*name, &page["total"], page["servers"].as_array().unwrap().len()),
            ("snapshot", &json!(2), 1)
        );
        streams.push(stream);
    }

    register(&writer, host(3), json!({"map": "other"})).await;
    let game = writer.from(host(3)).key(KEY);
    let gone = json!({"ip": host(3), "port": 7777});
    for (method, fields, event) in [
        ("PATCH", json!({"map": "dust"}), "upsert"),
        ("PATCH", json!({"map": "other"}), "remove"),
        ("PUT", json!({"map": "dust", "name": "a\u{2028}b"}), "upsert"),
        ("DELETE", json!({}), "remove"),
    ] {
        game.send("POST", HEARTBEAT, "").await.expect(200);
        let server = game.send(method, SERVER, fields).await.json()["server"].take();
        for stream in &mut streams {
            assert_eq!(
                stream.next().await,
                Some((event.into(), if event == "upsert" { server.clone() } else { gone.clone() }))
            );
        }
    }
    reader.stop().await;
    for stream in &mut streams {
        assert_eq!(stream.next().await, None);
    }
}

#[tokio::test]
async fn streams_are_limited_for_each_host_and_end_with_a_ban() {
    let muster =
        launch().settings("limits.connections_per_ip = 2\ngames.game.ttl = \"1s\"").start().await;
    let player = muster.caller(host(1), Via::Http2);
    let mut streams = [player.events(EVENTS).await, player.events(EVENTS).await];
    player.get(EVENTS).await.refused(429, "rate_limited");
    player.get(&format!("{EVENTS}?format=compact")).await.refused(400, "invalid");

    register(&muster, host(2), json!({})).await;
    for expected in ["snapshot", "upsert", "remove"] {
        assert_eq!(streams[0].next().await.unwrap().0, expected);
    }
    muster
        .admin()
        .send("POST", "/admin/v1/bans", json!({"target": host(1), "reason": ""}))
        .await
        .expect(201);
    assert_eq!(streams[0].next().await, None);
    eventually("both have ended", async || muster.metric("muster_event_readers").await == 0.0)
        .await;
}
