//! Tests relays that run on their own, and how front ends choose among them.

use std::time::Duration;

use muster_rigs::{
    Muster, RELAY_SECRET, Redis, Relay, eventually, host, random_loopback_ip, within,
};

use super::{Host, WITH_RELAY, until_sessions};
use crate::support::*;

pub(super) async fn relay(flags: &[&str]) -> Relay {
    Relay::start(&launch(), random_loopback_ip(), flags).await
}

pub(super) async fn front_end_of(relays: &[&Relay]) -> Muster {
    let entries: String = relays.iter().map(|relay| relay.entry()).collect();
    let muster = launch().settings(&format!("{WITH_RELAY}{entries}")).start().await;
    for relay in relays {
        relay.until_offered_by(&muster).await;
    }
    muster
}

#[tokio::test]
async fn a_session_outlives_the_front_end_that_opened_it_and_another_can_ban_it() {
    let (redis, relay) = (Redis::start("").await, relay(&[]).await);
    let launch = launch().redis(&redis.url()).settings(&format!("{WITH_RELAY}{}", relay.entry()));
    let (hosts, players) = (launch.start().await, launch.start().await);
    let mut server = Host::start(&hosts, host(1)).await;
    relay.until_offered_by(&players).await;
    eventually("both know it", async || players.listed("game").await.len() == 1).await;
    let (player, game) = server.meet(&players, host(2)).await;
    drop((hosts, players));
    player.assert_reaches(&game).await;

    let successor = launch.start().await;
    until_sessions(&successor, 1).await;
    ban(&successor, host(2)).await;
    until_sessions(&successor, 0).await;
}

#[tokio::test]
async fn a_full_relay_is_passed_over_and_then_none_is_left() {
    let relays =
        [relay(&["--ports", "20000-20000"]).await, relay(&["--ports", "20000-20001"]).await];
    let muster = front_end_of(&relays.each_ref()).await;
    let mut server = Host::start(&muster, host(1)).await;
    for player in 2..5 {
        server.open(&muster, host(player)).await;
    }
    let refusal = server.ask(&muster, host(5)).await;
    refusal.refused(503, "relay_unavailable");
    assert_eq!(refusal.header("retry-after"), "2");
}

#[tokio::test]
async fn a_relay_that_dies_or_freezes_is_no_longer_offered() {
    for signal in ["KILL", "STOP"] {
        let (roomy, small) = (relay(&[]).await, relay(&["--ports", "20000-20009"]).await);
        let muster = front_end_of(&[&roomy, &small]).await;
        let mut server = Host::start(&muster, host(1)).await;
        assert_eq!(server.open(&muster, host(2)).await.0.port.ip(), roomy.address.ip());
        roomy.process.signal(signal);
        eventually("the signal has taken effect", async || roomy.process.is_halted()).await;
        // Even before the front end knows, it offers only a port that a relay has confirmed.
        assert_eq!(server.meet(&muster, host(2)).await.0.port.ip(), small.address.ip());
        within(Duration::from_secs(5), "it is down", async || {
            roomy.gauge(&muster, "up").await == 0.0
        })
        .await;
        if signal == "STOP" {
            roomy.process.signal("CONT");
            roomy.until_offered_by(&muster).await;
        }
    }
}

#[tokio::test]
async fn sigterm_refuses_new_sessions_and_waits_for_the_rest() {
    for (drain, ends_by_itself) in [("1h", true), ("2s", false)] {
        let mut relay = relay(&["--drain", drain]).await;
        let muster = front_end_of(&[&relay]).await;
        let mut server = Host::start(&muster, host(1)).await;
        let (player, game) = server.meet(&muster, host(2)).await;
        relay.process.signal("TERM");
        relay.process.until_logged("draining").await;
        player.assert_reaches(&game).await;
        server.ask(&muster, host(3)).await.refused(503, "relay_unavailable");
        if ends_by_itself {
            ban(&muster, host(2)).await;
        }
        assert!(relay.process.wait().await.success());
    }
}

#[tokio::test]
async fn a_wrong_secret_is_logged_and_a_reload_mends_it() {
    let mut relay = relay(&[]).await;
    let settings = format!("{WITH_RELAY}{}", relay.entry());
    let mut muster = launch().settings(&settings.replace(RELAY_SECRET, OTHER_KEY)).start().await;
    muster.process.until_logged("is its secret the same?").await;
    relay.process.until_logged("refused a connection").await;
    let mut server = Host::start(&muster, host(1)).await;
    server.ask(&muster, host(2)).await.refused(503, "relay_unavailable");

    assert!(reload(&muster, &settings).await);
    relay.until_offered_by(&muster).await;
    server.meet(&muster, host(2)).await;
    assert!(
        !format!("{}{}", muster.process.log(), relay.process.log()).contains("must-stay-secret")
    );
}
