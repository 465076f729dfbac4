//! Tests what a publisher needs to run a fleet: listing a server at another IP, replacing one and draining one.

use muster::client::{Client, Event, Fields};
use muster_rigs::{Launch, eventually, host, throughout};
use serde_json::json;

use crate::support::*;

const PUBLIC_IP: &str = "198.51.100.7";

on_both_stores!(a_publisher_lists_another_ip_and_replaces_only_its_own);

async fn a_publisher_lists_another_ip_and_replaces_only_its_own(launch: Launch) {
    let others = "{ name = 'official', token = 'a-second-token-of-the-same' }, { name = 'partner', token = 'the-token-of-a-partner' }]";
    let muster = launch.settings(&PUBLISHER.replace("}]", &format!("}}, {others}"))).start().await;
    let stranger = muster.from(host(1)).key(KEY).header("muster-server-ip", PUBLIC_IP);
    let publisher = |token| stranger.header("muster-publisher", token);
    publisher(PUBLISHER_TOKEN).send("PUT", SERVER, json!({"players": 5})).await.expect(201);
    assert_eq!(muster.listed("game").await, [format!("{PUBLIC_IP}:7777")]);
    for (method, path) in
        [("PUT", SERVER), ("PATCH", SERVER), ("POST", HEARTBEAT), ("DELETE", SERVER)]
    {
        stranger.send(method, path, "").await.refused(403, "publisher_required");
        publisher(OTHER_KEY).send(method, path, "").await.refused(403, "wrong_publisher");
    }
    for ip in ["0.0.0.0", "198.51.100.7:1", "example.com"] {
        let caller = muster.from(host(1)).key(KEY).header("muster-publisher", PUBLISHER_TOKEN);
        caller.header("muster-server-ip", ip).send("PUT", SERVER, "").await.refused(400, "invalid");
    }
    let series = |name, publisher| {
        format!("muster_publisher_{name}{{game=\"game\",publisher=\"{publisher}\"}}")
    };
    for (name, publisher, count) in
        [("servers", "official", 1.0), ("players", "official", 5.0), ("servers", "partner", 0.0)]
    {
        assert_eq!(muster.metric(&series(name, publisher)).await, count);
    }

    publisher(PUBLISHER_TOKEN).send("PATCH", SERVER, json!({"draining": true})).await.expect(200);
    for (filter, total) in [("", 1), ("not_full=true", 0), ("min_free=1", 0)] {
        assert_eq!(
            muster.from(host(2)).get(&format!("{LIST}?{filter}")).await.json()["total"],
            total
        );
    }
    publisher("the-token-of-a-partner")
        .key(OTHER_KEY)
        .send("PUT", SERVER, "")
        .await
        .refused(409, "address_taken");
    let successor = publisher("a-second-token-of-the-same").key(OTHER_KEY);
    assert_eq!(successor.send("PUT", SERVER, "").await.expect(201)["server"].get("draining"), None);
    publisher(PUBLISHER_TOKEN).send("DELETE", SERVER, "").await.refused(403, "wrong_key");
    successor.send("DELETE", SERVER, "").await.expect(204);
    assert_eq!(muster.metric(&series("servers", "official")).await, 0.0);
}

#[tokio::test]
async fn a_replaced_client_does_not_take_its_address_back() {
    let muster = launch().settings(&format!("{PUBLISHER}games.game.ttl = '3s'")).start().await;
    let start = |name| {
        let announcement =
            Client::new(&muster.url()).unwrap().announce("game", 7777, Fields::new().name(name));
        announcement
            .publisher_token(PUBLISHER_TOKEN)
            .server_ip(PUBLIC_IP.parse().unwrap())
            .start()
            .unwrap()
    };
    let is_listed = async |name| muster.list("game").await["servers"][0]["name"] == name;
    let mut old = start("old");
    eventually("the old one is listed", async || is_listed("old").await).await;
    let _new = start("new");
    while !matches!(old.next_event().await.unwrap(), Event::Retrying { error, .. } if error.code() == Some("identity_in_use"))
    {
    }
    old.stop().await.unwrap();
    // Its pings come from another IP than the listed one, so the new one must stay listed over HTTP.
    throughout(std::time::Duration::from_secs(4), async || {
        assert!(is_listed("new").await);
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    })
    .await;
}
