//! Tests that the default settings allow many players behind one address, as at a LAN party or behind a
//! carrier's NAT.

use futures_util::future::join_all;
use muster_rigs::{Quake3, Udp, Via, eventually, host};
use serde_json::json;

use crate::support::*;

const ROUTER: u32 = 2;

#[tokio::test]
async fn sixty_players_find_a_server_and_join_it_by_its_code_at_once() {
    let muster = launch().start().await;
    let listed =
        register(&muster, host(1), json!({"joinable": true, "private": true})).await.json();
    let code = listed["join_code"].as_str().unwrap();
    let mut joins = muster.from(host(1)).key(KEY).events(AWAIT_JOINS).await;
    let join = async |_| {
        let player = muster.from(host(ROUTER));
        player.get(LIST).await.expect(200);
        player.get(&format!("/v1/games/game/lookup/{code}")).await.expect(200);
        let ticket = player.send("POST", JOINS, json!({"server": code})).await.bytes_of("ticket");
        assert_eq!(Udp::new(host(ROUTER), muster.udp).await.ask(&ticket).await, LISTED);
    };
    join_all((0..60).map(join)).await;
    for _ in 0..60 {
        assert_eq!(joins.next().await.unwrap().0, "join");
    }
}

#[tokio::test]
async fn twenty_quake3_players_all_get_the_list() {
    let muster = launch().start().await;
    let server = Quake3::server(host(1), muster.udp, "QuakeArena-1", "").await;
    eventually("it is listed", async || muster.metric("muster_servers{").await == 1.0).await;
    let list = async |_| {
        let player = Quake3(Udp::new(host(ROUTER), muster.udp).await);
        assert_eq!(player.list("getservers 68").await.0, [server.0.address()]);
    };
    join_all((0..20).map(list)).await;
}

#[tokio::test]
async fn an_idle_connection_is_closed_for_a_new_one_on_every_transport() {
    let muster = launch().start().await;
    let mut idle = Vec::new();
    for via in Via::ALL.into_iter().cycle().take(64 + 8) {
        let player = muster.caller(host(ROUTER), via);
        player.get(LIST).await.expect(200);
        idle.push(player);
    }
    eventually("the oldest have closed", async || connections_shed(&muster, "idle").await == 8.0)
        .await;
    assert_eq!(connections_shed(&muster, "per_host").await, 0.0);
}

#[tokio::test]
async fn a_host_whose_connections_are_all_in_use_is_told_so_and_so_is_the_admin() {
    let mut muster = launch().settings("limits.connections_per_ip = 2").start().await;
    let mut streams = Vec::new();
    for _ in 0..2 {
        streams.push(muster.from(host(ROUTER)).events("/v1/games/game/events").await);
    }
    for via in [Via::Http, Via::Https, Via::Http2] {
        let reply = muster.caller(host(ROUTER), via).get(LIST).await;
        assert!(reply.refused(429, "rate_limited").contains("limits.connections_per_ip"));
    }
    let why =
        muster.admin().get(&format!("/admin/v1/addresses/{}", host(ROUTER))).await.expect(200);
    assert!(why["summary"].to_string().contains("limits.connections_per_ip"), "{why}");
    muster.process.until_logged("limits.connections_per_ip").await;

    register(&muster, host(1), json!({})).await;
    for stream in &mut streams {
        assert_eq!(
            [stream.next().await.unwrap().0, stream.next().await.unwrap().0],
            ["snapshot", "upsert"]
        );
    }
}
