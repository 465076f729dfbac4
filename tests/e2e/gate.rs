//! Tests quotas, rate limits, wildcard listeners, and the settings that disable a protocol or require TLS.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use futures_util::future::join_all;
use muster_rigs::{Caller, LOCALHOST, RedFaction, Redis, Udp, Via, eventually, host};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn of_50_racing_registrations_through_two_front_ends_one_is_listed() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let front_ends = [launch.start().await, launch.start().await];
    let racers = (1..=50).map(async |port| {
        front_ends[port % 2].from(host(1)).key(KEY).send("PUT", &format!("{LIST}/{port}"), "").await
    });
    let (winners, losers): (Vec<_>, Vec<_>) =
        join_all(racers).await.into_iter().partition(|reply| reply.status == 201);
    assert_eq!(winners.len(), 1);
    for loser in losers {
        assert!(loser.refused(409, "quota_exceeded").contains("servers_per_ip"));
    }
    let winner = format!("{}:{}", host(1), winners[0].json()["server"]["port"]);
    for front_end in &front_ends {
        eventually("both list the winner", async || {
            front_end.listed("game").await == [winner.clone()]
        })
        .await;
    }
}

#[tokio::test]
async fn a_dual_stack_listener_lists_ipv4_as_ipv4_and_answers_from_the_address_asked() {
    let muster = launch().listen_on("[::]:0").start().await;
    for (n, via) in (1..).zip(Via::ALL) {
        let reply = muster.caller(host(n), via).key(KEY).send("PUT", SERVER, "").await;
        assert_eq!(reply.expect(201)["server"]["ip"], host(n).to_string());
        let other_address = SocketAddr::new(host(100), muster.udp.port());
        assert_eq!(
            Udp::new(host(n), other_address).await.ask(&reply.bytes_of("ping")).await,
            LISTED
        );
    }
    let server = RedFaction::server(host(1), muster.udp).await;
    assert_eq!(muster.listed("redfaction").await, [server.0.address().to_string()]);

    let v6 = IpAddr::from(Ipv6Addr::LOCALHOST);
    let reply =
        Caller::plain(v6, (v6, muster.http.port()).into()).key(KEY).send("PUT", SERVER, "").await;
    let game = Udp::new(v6, (v6, muster.udp.port()).into()).await;
    assert_eq!(game.ask(&reply.bytes_of("ping")).await, LISTED);
    assert!(game.is_ignored(&RedFaction::PING).await, "Red Faction has no IPv6");

    let compact = muster.from(LOCALHOST).get(&format!("{LIST}?format=compact")).await.body;
    assert_eq!(compact[..14], [0, 0, 0, 4, 0, 0, 0, 1, 127, 1, 1, 1, 0x1e, 0x61]);
    assert_eq!(compact[32..], [&Ipv6Addr::LOCALHOST.octets()[..], &[0x1e, 0x61]].concat());
}

#[tokio::test]
async fn an_ipv4_wildcard_answers_from_the_address_asked() {
    let muster = launch().env("MUSTER_UDP", "0.0.0.0:0").start().await;
    let RedFaction(server) =
        RedFaction::server(host(1), (host(100), muster.udp.port()).into()).await;
    assert_eq!(server.ask(&RedFaction::PING).await, RedFaction::PONG);
}

#[tokio::test]
async fn quotas_follow_overrides_games_and_the_tracker_s_size() {
    let settings = r#"
        allowed_games = ["game", "pairs", "third", "redfaction"]
        games.pairs.servers_per_ip = 2
        [limits]
        games_per_ip = 2
        max_servers = 8
        max_unverified_servers = 1
        [[limits.overrides]]
        network = "127.1.2.0/24"
        servers_per_ip = 5
        servers_per_subnet = 3
    "#;
    let muster = launch().settings(settings).start().await;
    let put = async |n, game, port| {
        muster
            .from(host(n))
            .key(KEY)
            .send("PUT", &format!("/v1/games/{game}/servers/{port}"), "")
            .await
    };
    for (n, game, port) in [
        (1, "game", 1),
        (1, "pairs", 1),
        (1, "pairs", 2),
        (2, "game", 1),
        (2, "game", 2),
        (2, "game", 3),
    ] {
        put(n, game, port).await.expect(201);
    }
    for (n, game, quota) in [
        (1, "pairs", "servers_per_ip"),
        (1, "third", "games_per_ip"),
        (2, "game", "servers_per_subnet"),
    ] {
        assert!(put(n, game, 9).await.refused(409, "quota_exceeded").contains(quota));
    }
    put(3, "unknown", 1).await.refused(403, "game_refused");
    muster.from(host(3)).send("POST", "//s/new/name/key", "").await.refused(403, "game_refused");

    RedFaction::server(host(3), muster.udp).await;
    assert!(Udp::new(host(4), muster.udp).await.is_ignored(&RedFaction::PING).await);
    put(4, "game", 1).await.expect(201);
    let full = put(5, "game", 1).await;
    assert!(
        full.refused(503, "full").contains("max_servers") && full.header("retry-after") == "30"
    );
    put(4, "game", 1).await.expect(200);
}

#[tokio::test]
async fn each_kind_of_traffic_has_a_rate_limit_of_its_own() {
    let settings = ["pings", "writes", "lists", "udp_lists"]
        .map(|rate| format!("limits.{rate} = {{ per_second = 1, burst = 3 }}\n"));
    let muster = launch().settings(&settings.concat()).start().await;
    let caller = muster.from(host(1)).key(KEY);
    let game = Udp::new(host(1), muster.udp).await;

    let lists = join_all((0..20).map(|_| caller.get(LIST))).await;
    assert!(lists.iter().filter(|reply| reply.status == 200).count() >= 3);
    let limited = lists.iter().find(|reply| reply.status != 200).unwrap();
    assert!(limited.refused(429, "rate_limited").contains("limits.lists"));
    assert_eq!(
        (limited.header("retry-after"), limited.header("access-control-allow-origin")),
        ("1", "*")
    );
    caller.get("/readyz").await.expect(200);
    muster.from(host(2)).get(LIST).await.expect(200);

    let ticket = register(&muster, host(1), json!({})).await.bytes_of("ping");
    let forger = Udp::new(host(1), muster.udp).await;
    for datagram in
        [&RedFaction::PING[..], &RedFaction::LIST, &[b"MSTR", &[0; 60][..]].concat()].repeat(20)
    {
        forger.send(datagram).await;
    }
    let dropped = async || muster.metric("muster_udp_dropped_total{reason=\"rate_limited\"}").await;
    eventually("the forgeries are dropped", async || dropped().await >= 40.0).await;
    for _ in 0..3 {
        assert_eq!(game.ask(&ticket).await, LISTED);
    }
}

#[tokio::test]
async fn a_legacy_protocol_can_be_switched_off() {
    let muster = launch().settings("listen.legacy = []").start().await;
    assert!(Udp::new(host(1), muster.udp).await.is_ignored(&RedFaction::PING).await);
    muster.from(host(1)).send("POST", "//s/new/name/key", "").await.refused(404, "not_found");
    muster.from(host(1)).get("/jsoned").await.refused(404, "not_found");
    assert_eq!(muster.metric("muster_udp_dropped_total{reason=\"disabled\"}").await, 1.0);
}

#[tokio::test]
async fn tls_can_be_required_of_writes() {
    let muster = launch().settings("tls.required = true").start().await;
    let plain = muster.from(host(1)).key(KEY).header("x-forwarded-proto", "https");
    plain.send("PUT", SERVER, "").await.refused(403, "tls_required");
    plain.send("POST", "//s/new/name/key", "").await.refused(403, "tls_required");
    plain.get(LIST).await.expect(200);
    muster.caller(host(1), Via::Https).key(KEY).send("PUT", SERVER, "").await.expect(201);
}
