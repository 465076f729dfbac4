//! Tests the master server protocol of Quake III and DarkPlaces.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use muster_rigs::{LOCALHOST, Launch, Muster, Quake3, Redis, Udp, eventually, host};
use serde_json::json;

use crate::support::*;

const ARENA: &str = "QuakeArena-1";

on_both_stores!(queries_follow_tags_filters_and_families);

async fn until_total(muster: &Muster, servers: usize) {
    eventually("all are listed", async || muster.metric("muster_servers{").await == servers as f64)
        .await;
}

async fn queries_follow_tags_filters_and_families(launch: Launch) {
    let tag = "[[quake3.tags]]\ntag = \"MyArena-1\"\ngame = \"mine\"\nprotocols = [90]\nalways_full = true";
    let muster = launch.env("MUSTER_UDP", "[::]:0").settings(tag).start().await;
    let mut servers = Vec::new();
    for (n, (tag, pairs)) in (0..).zip([
        (ARENA, r""),
        (ARENA, r"\clients\0"),
        (ARENA, r"\clients\8"),
        (ARENA, r"\gametype\4"),
        (ARENA, r"\protocol\71\gamename\Quake3Arena"),
        ("DarkPlaces", r"\protocol\71\gamename\3DGame"),
        ("EnemyTerritory-1", r"\protocol\84\clients\0"),
        ("Wolfenstein-1", r"\protocol\60"),
        ("MyArena-1", r"\protocol\90\clients\8"),
    ]) {
        servers.push(Quake3::server(host(n), muster.udp, tag, pairs).await.0.address());
    }
    let v6 = IpAddr::from(Ipv6Addr::LOCALHOST);
    servers.push(Quake3::server(v6, (v6, muster.udp.port()).into(), ARENA, "").await.0.address());
    let native = json!({"version": "68", "mode": "0", "players": 1});
    muster
        .from(host(20))
        .key(KEY)
        .send("PUT", "/v1/games/Quake3Arena/servers/1", native)
        .await
        .expect(201);
    until_total(&muster, 11).await;

    let player = Quake3(Udp::new(LOCALHOST, muster.udp).await);
    for (query, expected) in [
        ("getservers 68", &[0, 3][..]),
        ("getservers 68 empty ipv6", &[0, 1, 3]),
        ("getservers Quake3Arena 68 empty full\n", &[0, 1, 2, 3]),
        ("getservers 68 ctf", &[3]),
        ("getservers 68 gametype=0 full", &[0, 2]),
        ("getservers 68 tourney", &[]),
        ("getservers 71", &[4]),
        ("getservers 3DGame 71", &[5]),
        ("getservers 84", &[6]),
        ("getservers 60", &[7]),
        ("getservers 90", &[8]),
        ("getserversExt Quake3Arena 68", &[0, 3, 9]),
        ("getserversExt Quake3Arena 68 ipv4", &[0, 3]),
        ("getserversExt Quake3Arena 68 ipv6", &[9]),
    ] {
        assert_eq!(
            player.list(query).await.0,
            expected.iter().map(|&n| servers[n]).collect::<Vec<_>>(),
            "{query}"
        );
    }
}

#[tokio::test]
async fn only_a_timely_answer_from_the_same_address_lists_on_any_front_end() {
    let redis = Redis::start("").await;
    let a = launch().redis(&redis.url()).start().await;
    let b = launch().redis(&redis.url()).start().await;
    let server = Quake3(Udp::new(host(1), a.udp).await);
    // To get an expired challenge, ask a front end that has the same secret and a clock that is 4 s behind.
    let secret: String = redis.query(&["HGET", &redis.keys("*:control")[0], "secret"]);
    let behind = launch().env("MUSTER_SECRETS", secret).date_off_by("-4").start().await;
    server.0.turn_to(behind.udp).await;
    let late = server.heartbeat(ARENA).await;
    server.0.turn_to(a.udp).await;
    let challenge = server.heartbeat(ARENA).await;
    for other in [host(1), host(2)] {
        Udp::new(other, a.udp).await.send(&Quake3::info(&challenge, "")).await;
    }
    for info in [
        Quake3::info(&late, ""),
        Quake3::info(b"AAAAAAAA", ""),
        Quake3::info(&challenge, r"\gamename\other"),
    ] {
        server.0.send(&info).await;
    }
    eventually("all five are dropped", async || {
        a.metric("muster_udp_dropped_total{reason=\"malformed\"}").await == 5.0
    })
    .await;
    assert!(redis.keys("*:s:*").is_empty());

    let challenge = server.heartbeat(ARENA).await;
    server.0.turn_to(b.udp).await;
    server.0.send(&Quake3::info(&challenge, "")).await;
    until_total(&a, 1).await;
    for tag in [ARENA, "DarkPlaces", "Wolfenstein-1", "EnemyTerritory-1"] {
        server.heartbeat(tag).await;
    }
    for shutdown in ["heartbeat ETFlatline-1\n", "heartbeat WolfFlatline-1\n"] {
        assert!(server.0.is_ignored(&Quake3::datagram(shutdown)).await);
    }
    assert_eq!(b.listed("Quake3Arena").await, [server.0.address().to_string()]);
}

#[tokio::test]
async fn any_bytes_in_a_name_leave_the_json_valid_and_the_usual_rules_apply() {
    let muster = launch().start().await;
    let pairs = b"\\hostname\\^1Caf\xe9 \x1b[2J\x07\n\"tart\"\\mapname\\q3dm17\\g_needpass\\1";
    let server = Quake3::server(host(1), muster.udp, ARENA, pairs).await;
    until_total(&muster, 1).await;
    let listed = json!({
        "ip": host(1), "port": server.0.address().port(), "name": "^1Caf\u{fffd} [2J \"tart\"", "map": "q3dm17",
        "mode": "0", "version": "68", "players": 1, "max_players": 8, "password": true, "meta": {}, "markup": "quake3",
    });
    assert_eq!(muster.list("Quake3Arena").await["servers"], json!([listed]));
    let page = muster.from(LOCALHOST).get("/games/Quake3Arena").await.text();
    assert!(page.contains("Caf") && !page.contains("^1"));

    let until_refused = async |code: &str| {
        let series = format!(
            "muster_requests_total{{op=\"register\",outcome=\"{code}\",protocol=\"quake3\"}}"
        );
        eventually(code, async || muster.metric(&series).await == 1.0).await;
    };
    Quake3::server(host(1), muster.udp, ARENA, "").await;
    until_refused("quota_exceeded").await;
    muster
        .admin()
        .send("POST", "/admin/v1/rules", json!({"word": "tart", "reason": ""}))
        .await
        .expect(201);
    Quake3::server(host(1), muster.udp, ARENA, pairs).await;
    until_refused("text_refused").await;
    muster
        .admin()
        .send("POST", "/admin/v1/bans", json!({"target": host(1), "reason": ""}))
        .await
        .expect(201);
    assert!(server.0.is_ignored(&Quake3::datagram("getservers 68")).await);
    until_total(&muster, 0).await;
}

#[tokio::test]
async fn budgets_cut_lists_fairly_across_subnets() {
    let budgets = "[limits]\nquake3_bytes_per_subnet = { per_second = 1, burst = 400 }\nquake3_bytes = { per_second = 1, burst = 600 }";
    let muster = launch().settings(budgets).start().await;
    let honest: Vec<_> = (100..120).map(host).collect();
    for ip in (1..=200).map(|n| Ipv4Addr::new(127, 0, 9, n).into()).chain(honest.clone()) {
        Quake3::server(ip, muster.udp, ARENA, "").await;
    }
    until_total(&muster, 220).await;
    let player = async |n| Quake3(Udp::new(host(n), muster.udp).await);
    let cut = async |budget| {
        muster.metric(&format!("muster_lists_cut_total{{budget=\"{budget}\"}}")).await
    };

    let (servers, bytes) = player(1).await.list("getservers 68").await;
    assert!(
        (390..=400).contains(&bytes)
            && honest.iter().all(|&ip| servers.iter().any(|server| server.ip() == ip))
    );
    assert!(
        player(1 + 16_384).await.0.is_ignored(&Quake3::datagram("getservers 68")).await,
        "its subnet has spent all"
    );
    assert_eq!((cut("subnet").await, cut("front_end").await), (2.0, 0.0));
    assert!(player(2).await.list("getservers 68").await.1 < 240);
    assert_eq!(cut("front_end").await, 1.0);
}

#[tokio::test]
async fn each_engine_is_understood_by_its_own_keys() {
    let muster = launch().settings("games.Russian.encoding = 'windows-1251'").start().await;
    let cases: [(_, &[u8], _, _); 7] = [
        (
            "Unvanquished",
            br"\gamename\unv\protocol\86\clients\2\bots\3",
            "UNVANQUISHED",
            json!({"players": 5, "bots": 3}),
        ),
        (
            "EnemyTerritory-1",
            br"\protocol\84\needpass\1\clients\5\humans\2",
            "et",
            json!({"password": true, "players": 5, "bots": 3}),
        ),
        (
            "DarkPlaces",
            br"\gamename\Warsow\sv_hostname\Duel\clients\4\bots\1",
            "Warsow",
            json!({"name": "Duel", "players": 4, "bots": 1}),
        ),
        (ARENA, br"\clients\4\g_humanplayers\1", "Quake3Arena", json!({"players": 4, "bots": 3})),
        (
            "Wolfenstein-1",
            br"\clients\1\g_humanplayers\9",
            "wolfmp",
            json!({"players": 1, "bots": null}),
        ),
        (
            "DarkPlaces",
            b"\\gamename\\Russian\\hostname\\\xcc\xe8\xf0",
            "Russian",
            json!({"name": "Мир"}),
        ),
        (
            "DarkPlaces",
            b"\\gamename\\Other\\hostname\\a\xcc",
            "Other",
            json!({"name": "a\u{fffd}"}),
        ),
    ];
    let mut servers = Vec::new();
    for (n, (tag, pairs, game, expected)) in (0..).zip(cases) {
        servers.push(Quake3::server(host(n), muster.udp, tag, pairs).await.0.address());
        until_total(&muster, servers.len()).await;
        let listed = muster.list(game).await["servers"][0].take();
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&listed[field], value, "{field} in {game}");
        }
    }
    let player = Quake3(Udp::new(LOCALHOST, muster.udp).await);
    assert_eq!(player.list("getserversExt UNVANQUISHED 86 dual").await.0, servers[..1]);

    for label in ["cyrillic-ish", "utf-16"] {
        let settings = launch().settings(&format!("games.game.encoding = '{label}'"));
        assert!(run(&settings, &["check-config"]).unwrap_err().contains("such as \"utf-8\""));
    }
}
