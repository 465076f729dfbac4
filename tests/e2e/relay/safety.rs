//! Tests that a relay forwards only between two sides that have shown their passes, and within its limits.
//!
//! A port handles its datagrams in order. So a test shows that one was dropped by sending a good one after it,
//! and seeing that the good one is the first to arrive.

use std::time::Duration;

use muster_rigs::{Udp, eventually, host};
use serde_json::json;

use super::{Host, PASS_ACCEPTED, until_sessions, with_own_relay};
use crate::support::*;

async fn assert_nothing_came(udp: &Udp) {
    assert_eq!(udp.receive_within(Duration::from_millis(50)).await, None);
}

#[tokio::test]
async fn only_a_side_that_has_shown_its_own_pass_sends_or_receives() {
    let muster = with_own_relay(launch(), "").await;
    let mut server = Host::start(&muster, host(1)).await;
    let (other_session, _) = server.open(&muster, host(2)).await;
    let (player, game) = server.open(&muster, host(2)).await;
    assert_eq!(game.udp.ask(&game.pass).await, PASS_ACCEPTED);

    let stranger = Udp::new(host(3), player.port).await;
    // The passes are a stolen one, one for another port, and the other side's.
    for (udp, pass) in
        [(&stranger, &player.pass), (&player.udp, &other_session.pass), (&player.udp, &game.pass)]
    {
        udp.send(pass).await;
        udp.send(b"unproven").await;
        game.udp.send(b"too early").await;
    }
    assert_eq!(game.udp.ask(&game.pass).await, PASS_ACCEPTED);
    assert_eq!(player.udp.ask(&player.pass).await, PASS_ACCEPTED);
    stranger.send(b"still a stranger").await;
    player.assert_reaches(&game).await;
    game.assert_reaches(&player).await;
    assert_nothing_came(&stranger).await;

    let count = async |result| {
        muster
            .metric(&format!("muster_relay_datagrams_total{{relay=\"local\",result=\"{result}\"}}"))
            .await
    };
    eventually("they are counted", async || {
        [count("stranger").await, count("unpaired").await] == [7.0, 3.0]
    })
    .await;
}

#[tokio::test]
async fn a_pass_from_another_port_of_the_same_ip_moves_its_side() {
    let muster = with_own_relay(launch(), "").await;
    let (mut player, game) = Host::start(&muster, host(1)).await.meet(&muster, host(2)).await;
    let old = std::mem::replace(&mut player.udp, Udp::new(host(2), player.port).await);
    assert_eq!(player.udp.ask(&player.pass).await, PASS_ACCEPTED);
    old.send(b"from the old port").await;
    player.assert_reaches(&game).await;
    game.assert_reaches(&player).await;
    assert_nothing_came(&old).await;
}

#[tokio::test]
async fn an_expired_pass_opens_nothing_even_when_its_port_is_used_again() {
    let relay = format!(
        "{{ listen = '{}:0', ports = '20000-20000', drain = '0s' }}",
        muster_rigs::random_loopback_ip()
    );
    let settings = format!("games.game.relay = true\nlimits.relay_idle = '1s'\nrelay = {relay}");
    let muster = launch().settings(&settings).start().await;
    let until_free = async || {
        eventually("it is free", async || muster.metric("muster_relay_free_ports{").await == 1.0)
            .await
    };
    let mut server = Host::start(&muster, host(1)).await;
    until_free().await;
    let (late, _) = server.open(&muster, host(2)).await;
    assert!(reload(&muster, &settings.replace("'1s'", "'60s'")).await);
    eventually("the port is closed", async || std::net::UdpSocket::bind(late.port).is_ok()).await;
    until_free().await;

    let (player, game) = server.meet(&muster, host(2)).await;
    assert_eq!(player.port, late.port);
    late.udp.send(&late.pass).await;
    late.udp.send(b"too late").await;
    player.assert_reaches(&game).await;
    game.assert_reaches(&player).await;
    assert_nothing_came(&late.udp).await;
}

#[tokio::test]
async fn a_session_over_its_limit_does_not_affect_another() {
    let muster =
        with_own_relay(launch(), "limits.relay_bytes = { per_second = 100, burst = 5000 }").await;
    let mut server = Host::start(&muster, host(1)).await;
    let (greedy, modest) =
        (server.meet(&muster, host(2)).await, server.meet(&muster, host(3)).await);
    for _ in 0..20 {
        greedy.0.udp.send(&[0; 1200]).await;
        modest.0.assert_reaches(&modest.1).await;
    }
    for _ in 0..4 {
        greedy.1.udp.receive().await;
    }
    assert_nothing_came(&greedy.1.udp).await;
    greedy.1.assert_reaches(&greedy.0).await;
}

#[tokio::test]
async fn sessions_are_limited_for_each_ip_subnet_and_server() {
    let limits = "[limits]\nrelay_sessions_per_ip = 2\nrelay_sessions_per_subnet = 3\nrelay_sessions_per_server = 4";
    let muster = with_own_relay(launch(), limits).await;
    let (server, other) =
        (Host::start(&muster, host(1)).await, Host::start(&muster, host(2)).await);
    for (player, limit) in [
        ("127.9.0.1", None),
        ("127.9.0.1", None),
        ("127.9.0.1", Some("per_ip")),
        ("127.9.0.2", None),
        ("127.9.0.3", Some("per_subnet")),
        ("127.9.1.1", None),
        ("127.9.2.1", Some("per_server")),
    ] {
        let reply = server.ask(&muster, player.parse().unwrap()).await;
        match limit {
            Some(limit) => assert!(reply.refused(429, "rate_limited").contains(limit)),
            None => drop(reply.expect(201)),
        }
    }
    assert!(reload(&muster, &format!("{}relay.public_ip = '127.0.0.1'\n{limits}\nrelay_sessions_per_server_and_subnet = 1", super::WITH_RELAY)).await);
    other.ask(&muster, "127.9.2.1".parse().unwrap()).await.expect(201);
    assert!(
        other
            .ask(&muster, "127.9.2.2".parse().unwrap())
            .await
            .refused(429, "rate_limited")
            .contains("per_server_and_subnet")
    );
}

#[tokio::test]
async fn a_ban_ends_the_sessions_that_it_covers() {
    let muster = with_own_relay(launch(), "").await;
    let (mut honest, mut abusive) =
        (Host::start(&muster, host(1)).await, Host::start(&muster, host(2)).await);
    let kept = honest.meet(&muster, host(3)).await;
    let ended = [honest.meet(&muster, host(4)).await, abusive.meet(&muster, host(3)).await];
    until_sessions(&muster, 3).await;
    ban(&muster, host(4)).await;
    until_sessions(&muster, 2).await;
    let hosting = json!({"target": host(2), "reason": "cheats", "game": "game"});
    muster.admin().send("POST", "/admin/v1/bans", hosting).await.expect(201);
    until_sessions(&muster, 1).await;
    let by_id = json!({"joinable": true, "identity": IDENTITY});
    let listed = muster.from(host(5)).key(KEY).send("PUT", SERVER, by_id).await.expect(201);
    let request = json!({"server": listed["join_code"], "relay": true});
    muster.from(host(3)).send("POST", JOINS, request).await.expect(201);
    until_sessions(&muster, 2).await;
    ban(&muster, format!("id:{}", listed["server"]["id"].as_str().unwrap())).await;
    until_sessions(&muster, 1).await;

    for (player, game) in ended {
        player.udp.send(b"banned").await;
        assert_nothing_came(&game.udp).await;
    }
    kept.0.assert_reaches(&kept.1).await;
}
