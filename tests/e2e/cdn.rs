//! Tests what a CDN in front of the tracker may cache, and that joins work through one.

use muster::client::{Client, Event, Fields};
use muster_rigs::{LOCALHOST, Link, host};
use serde_json::json;
use tokio::net::UdpSocket;

use crate::support::*;

#[tokio::test]
async fn nothing_personal_or_passing_may_be_cached() {
    let muster = launch().settings("lists.max_age = '5s'").start().await;
    register(&muster, host(1), json!({})).await;
    let code =
        register(&muster, host(2), json!({"private": true})).await.json()["join_code"].take();
    let player = muster.from(LOCALHOST).header("accept", "text/html");
    assert_eq!(player.get(LIST).await.header("cache-control"), "public, max-age=5");
    for path in [
        &format!("/v1/games/game/lookup/{}", code.as_str().unwrap()),
        "/v1/games/game/lookup/192.0.2.1:1",
        "/v1/games/game/servers?sort=wrong",
        "/games/game/servers/192.0.2.1:1",
        "/games/game?favourites=true&starred=192.0.2.1:1",
        "/v1/me",
        "/nothing",
        "/healthz",
        "/readyz",
    ] {
        assert_eq!(player.get(path).await.header("cache-control"), "no-store", "{path}");
    }
}

#[tokio::test]
async fn a_player_joins_through_a_name_that_carries_no_udp() {
    let muster = launch().settings("listen.public_ping_host = '127.0.0.1'").start().await;
    let cdn = Link::to(muster.http).await;
    let client = Client::new(&format!("http://{}", cdn.entrance)).unwrap();
    let socket = std::net::UdpSocket::bind((LOCALHOST, 0)).unwrap();
    let address = socket.local_addr().unwrap();
    let mut game =
        client.announce("game", address.port(), Fields::new()).joinable(socket).start().unwrap();
    assert!(matches!(game.next_event().await, Some(Event::Listed(_))));

    for _ in 0..5 {
        let player = UdpSocket::bind((LOCALHOST, 0)).await.unwrap();
        assert_eq!(
            client.join("game", &address.to_string(), &player).await.unwrap().address,
            address
        );
    }
    // The stream of joins has a connection of its own, and the joins do not need one each.
    assert!(cdn.connections() <= 3, "{}", cdn.connections());

    let wrong = launch().settings("listen.public_ping_host = 'udp.example.com:18444'");
    assert!(run(&wrong, &["check-config"]).unwrap_err().contains("with no port"));
}
