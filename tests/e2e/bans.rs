//! Tests which servers and players are affected by bans, block lists, word rules and the pause.

use std::time::Duration;

use futures_util::future::join_all;
use muster_rigs::{LOCALHOST, Launch, Link, RedFaction, Redis, Udp, Via, eventually, host, within};
use serde_json::{Value, json};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

on_both_stores!(
    a_ban_of_one_server_hides_only_that_server,
    rules_match_whole_words_through_disguises,
    the_pause_keeps_known_servers
);

#[tokio::test]
async fn a_ban_reaches_every_front_end_and_protocol_within_a_second() {
    let redis = Redis::start("").await;
    let a = launch().redis(&redis.url()).start().await;
    let b = launch().redis(&redis.url()).start().await;
    let ticket = register(&b, host(1), json!({"players": 5})).await.bytes_of("ping");
    register(&b, host(2), json!({"players": 1})).await;
    let RedFaction(game) = RedFaction::server(host(1), b.udp).await;
    b.from(host(1)).send("POST", "//s/new/name/key", "").await.expect(200);
    let open = Via::ALL.map(|via| b.caller(host(1), via).key(KEY));
    for caller in &open {
        caller.get(LIST).await.expect(200);
    }

    let path = ban(&a, "127.1.1.0/24").await;
    within(SECOND, "the other front end enforces it", async || {
        b.from(LOCALHOST).get("/v1/games").await.json()["games"]
            == json!([{"game": "game", "servers": 1, "players": 1}])
            && b.metric("muster_bans").await == 1.0
    })
    .await;
    for caller in &open {
        for reply in [
            caller.get(LIST).await,
            caller.send("PUT", SERVER, "").await,
            caller.send("POST", "//s/pulse/key/next", "").await,
        ] {
            assert!(reply.refused(403, "banned").contains("fakes"));
            assert_eq!(
                (&reply.json()["reason"], &reply.json()["expires_at"]),
                (&json!("fakes"), &Value::Null)
            );
        }
        caller.get("/readyz").await.expect(200);
    }
    for datagram in [&ticket[..], &RedFaction::PING, &RedFaction::LIST] {
        assert!(game.is_ignored(datagram).await);
    }
    for muster in [&a, &b] {
        assert_eq!(muster.metric("muster_servers{").await, 1.0);
        assert_eq!(muster.admin().get("/admin/v1/stats").await.expect(200)["servers"], 1);
    }
    assert_eq!(redis.keys("*:s:*").len(), 1);

    b.admin().send("DELETE", &path, "").await.expect(204);
    a.admin().send("DELETE", &path, "").await.refused(404, "not_found");
    register(&a, host(1), json!({})).await;
    eventually("both front ends are known", async || {
        a.admin().get("/admin/v1/stats").await.json()["frontends"][1].is_object()
    })
    .await;
}

#[tokio::test]
async fn changes_racing_through_two_front_ends_are_all_kept() {
    let redis = Redis::start("").await;
    let pair =
        [launch().redis(&redis.url()).start().await, launch().redis(&redis.url()).start().await];
    join_all((0..30).map(|n| ban(&pair[n % 2], host(n as u32)))).await;
    for muster in &pair {
        for collection in ["bans", "audit"] {
            assert_eq!(
                muster.admin().get(&format!("/admin/v1/{collection}")).await.expect(200)["total"],
                30
            );
        }
    }
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    ban(&pair[0], host(99)).await;
}

async fn a_ban_of_one_server_hides_only_that_server(launch: Launch) {
    let muster = launch.settings("limits.servers_per_ip = 2").start().await;
    let caller = muster.from(host(1)).key(KEY);
    let ticket = register(&muster, host(1), json!({})).await.bytes_of("ping");
    caller.send("PUT", &format!("{LIST}/1"), "").await.expect(201);
    ban(&muster, format!("{}:7777", host(1))).await;
    assert_eq!(caller.get(LIST).await.expect(200)["servers"][0]["port"], 1);
    assert_eq!(muster.list("game").await["total"], 1);
    caller.send("PUT", SERVER, "").await.refused(403, "banned");
    assert!(Udp::new(host(1), muster.udp).await.is_ignored(&ticket).await);
}

#[tokio::test]
async fn a_ban_ends_covers_an_ipv6_host_and_never_locks_out_the_operator() {
    let muster = launch()
        .settings("proxy = { trusted = [\"127.0.0.2\"], http = \"x-forwarded-for\" }")
        .start()
        .await;
    let admin = muster.admin();
    let trusted = "127.0.0.2".parse().unwrap();
    let post = async |body: Value| admin.send("POST", "/admin/v1/bans", body).await;
    let from = async |ip| muster.from(trusted).header("x-forwarded-for", ip).get(LIST).await;

    let brief =
        post(json!({"target": "2001:db8::1", "reason": "", "duration": "2s"})).await.expect(201);
    assert_eq!(brief["target"], "2001:db8::/64");
    assert_eq!(from("2001:db8::ffff").await.expect(403)["expires_at"], brief["expires_at"]);
    from("2001:db8:0:1::1").await.expect(200);
    eventually("it ends", async || muster.metric("muster_bans").await == 0.0).await;
    from("2001:db8::ffff").await.expect(200);

    for vast in ["0.0.0.0/0", "126.0.0.0/7", "2000::/15"] {
        assert!(
            post(json!({"target": vast, "reason": ""}))
                .await
                .refused(400, "invalid")
                .contains("force")
        );
    }
    post(json!({"target": "0.0.0.0/0", "reason": "", "force": true})).await.expect(201);
    from("192.0.2.1").await.refused(403, "banned");
    from("2001:db8::1").await.expect(200);
    muster.caller(trusted, Via::Https).get(LIST).await.expect(200);
    muster.from(host(1)).get("/healthz").await.expect(200);
    admin.get("/admin/v1/bans").await.expect(200);
}

async fn rules_match_whole_words_through_disguises(launch: Launch) {
    let muster = launch.start().await;
    let guilty = [
        json!({"name": "the TÀRT server"}),
        json!({"name": "^1t^2a\u{200b}rt"}),
        json!({"map": "dm_tart2"}),
        json!({"meta": {"motd": "ｔａｒｔ!"}}),
    ];
    for (n, fields) in (0..).zip(guilty.clone()) {
        register(&muster, host(n), fields).await;
    }
    register(&muster, host(9), json!({"name": "Start, tartan and tarts"})).await;
    let rule = json!({"word": "Tart", "reason": "be nice"});
    assert_eq!(
        muster.admin().send("POST", "/admin/v1/rules?dry_run=true", &rule).await.expect(200)["hits"]
            ["total"],
        4
    );
    assert_eq!(muster.list("game").await["total"], 5);

    let id = muster.admin().send("POST", "/admin/v1/rules", &rule).await.expect(201)["id"].take();
    assert_eq!(muster.listed("game").await, [format!("{}:7777", host(9))]);
    for fields in guilty {
        assert!(
            muster
                .from(host(0))
                .key(KEY)
                .send("PUT", SERVER, &fields)
                .await
                .refused(403, "text_refused")
                .contains("be nice")
        );
        muster
            .from(host(9))
            .key(KEY)
            .send("PATCH", SERVER, &fields)
            .await
            .refused(403, "text_refused");
    }
    muster
        .from(host(0))
        .key(KEY)
        .send("PUT", "/v1/games/big-tart/servers/1", "")
        .await
        .refused(403, "text_refused");
    muster.from(host(0)).send("POST", "//s/new/tart/key", "").await.refused(403, "text_refused");
    muster
        .admin()
        .send("POST", "/admin/v1/rules", json!({"word": " ", "reason": ""}))
        .await
        .refused(400, "invalid");

    muster
        .admin()
        .send("DELETE", &format!("/admin/v1/rules/{}", id.as_str().unwrap()), "")
        .await
        .expect(204);
    register(&muster, host(0), json!({"name": "tart"})).await;
}

async fn the_pause_keeps_known_servers(launch: Launch) {
    let muster = launch.start().await;
    register(&muster, host(1), json!({})).await;
    muster.admin().send("PUT", "/admin/v1/pause", json!({"paused": true})).await.expect(200);
    muster.from(host(1)).key(KEY).send("PUT", SERVER, "").await.expect(200);
    muster.from(host(2)).key(KEY).send("PUT", SERVER, "").await.refused(503, "registration_paused");
    assert!(Udp::new(host(2), muster.udp).await.is_ignored(&RedFaction::PING).await);
    muster.admin().send("PUT", "/admin/v1/pause", json!({"paused": false})).await.expect(200);
    register(&muster, host(2), json!({})).await;
}

#[tokio::test]
async fn a_bad_block_list_leaves_the_old_one_in_force() {
    let muster = launch().start().await;
    register(&muster, host(1), json!({})).await;
    let admin = muster.admin();
    let put = async |query, file: &str| {
        admin.send("PUT", &format!("/admin/v1/blocklists/drop{query}"), file).await
    };
    assert_eq!(put("?dry_run=true", "127.1.1.0/24").await.expect(200)["hits"]["total"], 1);
    assert!(!is_banned(&muster, 1).await);

    let report = put("", "127.1.1.0/24\nnonsense\n").await.expect(200);
    assert_eq!((&report["networks"], &report["skipped"]), (&json!(1), &json!(1)));
    assert_eq!(muster.list("game").await["total"], 0);
    for file in ["", "<html>Not found</html>"] {
        put("", file).await.refused(400, "invalid");
    }
    assert!(
        muster.from(host(1)).get(LIST).await.refused(403, "banned").contains("block list drop")
    );

    put("", "127.1.2.1").await.expect(200);
    assert_eq!((is_banned(&muster, 1).await, is_banned(&muster, 2).await), (false, true));
    assert_eq!(admin.get("/admin/v1/blocklists/drop").await.text(), "127.1.2.1/32\n");
    admin.send("DELETE", "/admin/v1/blocklists/drop", "").await.expect(204);
    assert!(!is_banned(&muster, 2).await);
}

#[tokio::test]
async fn under_a_stream_of_bans_each_holds_within_a_second_and_front_ends_start() {
    let redis = Redis::start("").await;
    let link = Link::slow(redis.address, Duration::from_millis(4)).await;
    let launch = launch().redis(&format!("redis://{}", link.entrance));
    let (near, far) = (launch.start().await, launch.start().await);
    let stream = join_all((0..180).map(async |n| {
        tokio::time::sleep(SECOND * n / 45).await;
        ban(&near, host(n)).await;
        if n % 15 == 0 {
            within(SECOND, "the other front end has it", async || is_banned(&far, n).await).await;
        }
    }));
    let starts = async {
        for _ in 0..3 {
            launch.start().await;
        }
    };
    tokio::join!(stream, starts);
}

#[tokio::test]
async fn a_rule_reads_values_through_markup_and_an_overlong_one_costs_no_other() {
    let muster = launch().start().await;
    let rule = async |query: &str, word: &str| {
        let path = format!("/admin/v1/rules{query}");
        muster.admin().send("POST", &path, json!({"word": word, "reason": ""})).await
    };
    let guilty = [
        json!({"name": "free ^dcheats"}),
        json!({"map": "che^#ff8800ats"}),
        json!({"meta": {"motd": "che<color=#f00>ats"}}),
    ];
    for (n, fields) in (1..).zip(guilty.clone()) {
        register(&muster, host(n), fields).await;
    }
    register(&muster, host(9), json!({"meta": {"cheats": "0"}})).await;
    let hits = rule("?dry_run=true", "cheats").await.expect(200)["hits"]["servers"].take();
    assert!(hits.as_array().unwrap().iter().map(|hit| &hit["field"]).eq([
        "name",
        "map",
        "meta.motd"
    ]));

    assert_eq!(rule("", "cheats").await.expect(201)["warnings"], json!([]));
    assert!(rule("", &"ẞ".repeat(33)).await.refused(400, "invalid").starts_with("word: must be"));
    let again = rule("", "CHEATS").await.expect(201)["warnings"].to_string();
    assert!(again.contains("already a rule"), "{again}");
    assert_eq!(muster.listed("game").await, [format!("{}:7777", host(9))]);
    register(&muster, host(8), json!({"meta": {"cheats": "0"}})).await;
    for fields in guilty {
        muster
            .from(host(1))
            .key(KEY)
            .send("PUT", SERVER, fields)
            .await
            .refused(403, "text_refused");
    }
}

#[tokio::test]
async fn an_error_names_the_field_and_what_would_be_right() {
    let muster = launch().start().await;
    let post = async |duration: Value| {
        let ban = json!({"target": "192.0.2.1", "reason": "", "duration": duration});
        muster.admin().send("POST", "/admin/v1/bans", ban).await
    };
    for duration in ["7D", "1 Week", "90S", "15MIN"] {
        post(json!(duration)).await.expect(201);
    }
    let form = r#"duration: must be a duration with its unit, such as "90s", "15m" or "7d""#;
    for duration in [json!(7), json!("7"), json!("soon")] {
        assert_eq!(post(duration).await.refused(400, "invalid"), form);
    }
    assert!(post(json!("1M")).await.refused(400, "invalid").contains("M is ambiguous"));
    for body in [r#"{"target": 1}"#, r#"{"reason": ""}"#, r#"{"target" 1}"#, r#"{"targte": 1}"#] {
        let reply = muster.admin().send("POST", "/admin/v1/bans", body).await;
        assert!(!reply.refused(400, "invalid").contains("line"), "{reply:?}");
    }
}
