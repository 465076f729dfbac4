//! Tests Red Faction's tracker protocol.

use std::time::Duration;

use muster_rigs::{LOCALHOST, Launch, RedFaction, Udp, eventually, host};

use crate::support::*;

on_both_stores!(
    lists_1000_servers_once_each_despite_loss,
    pings_and_stops_touch_only_its_own_listings
);

async fn lists_1000_servers_once_each_despite_loss(launch: Launch) {
    let muster = launch.start().await;
    let mut servers = Vec::new();
    for n in 0..1000 {
        servers.push(RedFaction::server(host(n), muster.udp).await.0.address().to_string());
    }
    muster
        .from(host(1000))
        .key(KEY)
        .send("PUT", "/v1/games/redfaction/servers/1", "")
        .await
        .expect(201);
    let player = RedFaction(Udp::new(LOCALHOST, muster.udp).await);
    assert_eq!(player.list(|_| false).await, servers);
    let mut despite_loss = player.list(|n| n % 5 == 0).await;
    despite_loss.sort();
    servers.sort();
    assert_eq!(despite_loss, servers);
    assert_eq!(muster.list("redfaction").await["total"], 1001);
}

async fn pings_and_stops_touch_only_its_own_listings(launch: Launch) {
    let muster = launch.start().await;
    let RedFaction(server) = RedFaction::server(host(1), muster.udp).await;
    assert_eq!(server.ask(&RedFaction::PING).await, RedFaction::PONG);
    let second = Udp::new(host(1), muster.udp).await;
    assert!(second.is_ignored(&RedFaction::PING).await, "it is over the quota");
    assert_eq!(second.ask(&RedFaction::STOP).await, RedFaction::PONG);
    assert_eq!(muster.listed("redfaction").await, [server.address().to_string()]);
    assert_eq!(server.ask(&RedFaction::STOP).await, RedFaction::PONG);
    assert_eq!(muster.list("redfaction").await["total"], 0);

    let path = format!("/v1/games/redfaction/servers/{}", server.address().port());
    muster.from(host(1)).key(KEY).send("PUT", &path, "").await.expect(201);
    assert!(server.is_ignored(&RedFaction::PING).await);
    assert_eq!(server.ask(&RedFaction::STOP).await, RedFaction::PONG);
    assert_eq!(muster.list("redfaction").await["total"], 1);
}

#[tokio::test]
async fn only_a_verified_address_gets_the_list_and_only_once() {
    let muster = launch().start().await;
    for n in 0..100 {
        RedFaction::server(host(n), muster.udp).await;
    }
    let player = RedFaction(Udp::new(host(200), muster.udp).await);
    let first_page = player.0.ask(&RedFaction::LIST).await;
    assert!(first_page.len() <= 33);
    assert_eq!(player.0.receive_within(Duration::from_secs(2)).await, None);

    let acknowledgement = RedFaction::acknowledgement(&first_page);
    assert!(Udp::new(host(201), muster.udp).await.is_ignored(&acknowledgement).await);
    player.0.send(&acknowledgement).await;
    player.0.send(&acknowledgement).await;
    assert_eq!(player.read_list(|_| false).await.len(), 100);
    assert!(player.0.is_ignored(&acknowledgement).await);
}

#[tokio::test]
async fn a_silent_server_expires() {
    let muster = launch().settings("games.redfaction.ttl = \"1s\"").start().await;
    RedFaction::server(host(1), muster.udp).await;
    let player = RedFaction(Udp::new(LOCALHOST, muster.udp).await);
    eventually("it expires", async || player.list(|_| false).await.is_empty()).await;
}
