//! Bans, block lists, rules and the pause: whom they hit, and what they survive.

use std::time::Duration;

use futures_util::future::join_all;
use muster_rigs::{
    LOCALHOST, Launch, Muster, RedFaction, Redis, Udp, Via, eventually, host, throughout, within,
};
use serde_json::{Value, json};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

on_both_stores!(
    a_ban_of_one_server_hides_only_that_server,
    rules_match_whole_words_through_disguises,
    the_pause_keeps_known_servers
);

async fn ban(muster: &Muster, target: impl ToString) -> String {
    let ban = muster
        .admin()
        .send("POST", "/admin/v1/bans", json!({"target": target.to_string(), "reason": "fakes"}))
        .await;
    format!("/admin/v1/bans/{}", ban.expect(201)["id"].as_str().unwrap())
}

async fn is_banned(muster: &Muster, n: u32) -> bool {
    muster.from(host(n)).get(LIST).await.json()["code"] == "banned"
}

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
        .send("POST", "/admin/v1/rules", json!({"word": "two words", "reason": ""}))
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

/// Bans host 1, lifts a ban of host 2, blocks host 3 in a list of several chunks, and makes a rule.
async fn moderate(muster: &Muster) -> Value {
    ban(muster, host(1)).await;
    muster.admin().send("DELETE", &ban(muster, host(2)).await, "").await.expect(204);
    let file: String =
        (0..120_000).map(|n| format!("2001:db8:{:x}:{:x}::/64\n", n >> 8, n & 255)).collect();
    muster
        .admin()
        .send("PUT", "/admin/v1/blocklists/big", format!("{file}{}", host(3)))
        .await
        .expect(200);
    muster
        .admin()
        .send("POST", "/admin/v1/rules", json!({"word": "tart", "reason": ""}))
        .await
        .expect(201);
    export(muster).await
}

async fn export(muster: &Muster) -> Value {
    muster.admin().get("/admin/v1/export").await.expect(200)
}

async fn assert_enforced(muster: &Muster) {
    assert_eq!(
        [is_banned(muster, 1).await, is_banned(muster, 2).await, is_banned(muster, 3).await],
        [true, false, true]
    );
    muster
        .from(LOCALHOST)
        .key(KEY)
        .send("PUT", SERVER, json!({"name": "tart"}))
        .await
        .refused(403, "text_refused");
}

#[tokio::test]
async fn everything_survives_a_kill_and_moves_from_the_embedded_store_to_redis() {
    let mut muster = launch().start().await;
    let before = moderate(&muster).await;
    assert_eq!(before["audit"].as_array().unwrap().len(), 5);
    muster.process.kill();
    let muster = muster.launch.start().await;
    assert_enforced(&muster).await;
    assert!(export(&muster).await == before);

    let redis = Redis::start("").await;
    let moved = launch().redis(&redis.url()).start().await;
    for _ in 0..2 {
        moved.admin().send("POST", "/admin/v1/import", &before).await.expect(200);
    }
    assert_enforced(&moved).await;
    let mut after = export(&moved).await;
    assert!(
        after["audit"]
            .as_array_mut()
            .unwrap()
            .drain(5..)
            .map(|entry| entry["action"].clone())
            .eq(["import"; 2])
    );
    assert!(after == before);
}

#[tokio::test]
async fn an_import_keeps_the_pause_and_a_newer_block_list() {
    let muster = launch().start().await;
    let admin = muster.admin();
    admin.send("PUT", "/admin/v1/blocklists/drop", host(1)).await.expect(200);
    let old = export(&muster).await;
    admin.send("PUT", "/admin/v1/pause", json!({"paused": true})).await.expect(200);
    eventually("the list is newer", async || {
        let list = admin.send("PUT", "/admin/v1/blocklists/drop", host(2)).await.expect(200);
        list["updated_at"] != old["blocklists"][0]["updated_at"]
    })
    .await;

    admin.send("POST", "/admin/v1/import", &old).await.expect(200);
    assert_eq!((is_banned(&muster, 1).await, is_banned(&muster, 2).await), (false, true));
    assert_eq!(export(&muster).await["paused"], true);
}

#[tokio::test]
async fn everything_survives_a_restart_of_redis_with_its_append_only_file() {
    let mut redis = Redis::start("appendonly yes").await;
    let launch = launch().redis(&redis.url());
    let before = moderate(&launch.start().await).await;
    redis.restart().await;
    let muster = launch.start().await;
    assert_enforced(&muster).await;
    assert!(export(&muster).await == before);
}

#[tokio::test]
async fn front_ends_restore_an_empty_redis_and_a_lifted_ban_stays_lifted() {
    let mut redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let behind = launch.start().await;
    let current = launch.start().await;
    let lifted_later = ban(&current, host(2)).await;
    eventually("both know of it", async || is_banned(&behind, 2).await).await;
    behind.process.signal("STOP");
    current.admin().send("DELETE", &lifted_later, "").await.expect(204);
    let before = moderate(&current).await;

    redis.process.kill();
    throughout(SECOND / 2, async || assert_enforced(&current).await).await;
    // The front end that still has the ban gets to the empty Redis first.
    current.process.signal("STOP");
    redis.restart().await;
    behind.process.signal("CONT");
    eventually("it has restored what it knows", async || {
        behind.process.log().contains("put them back")
    })
    .await;
    current.process.signal("CONT");

    eventually("the later state wins", async || !is_banned(&behind, 2).await).await;
    for muster in [&behind, &current, &launch.start().await] {
        assert_enforced(muster).await;
        assert!(export(muster).await == before);
    }
}

#[tokio::test]
async fn bans_made_on_both_sides_of_a_loss_are_joined() {
    // The returning front end has the longer history, and then the shorter.
    for later_bans in [1, 8] {
        let redis = Redis::start("").await;
        let launch = launch().redis(&redis.url());
        let away = launch.start().await;
        moderate(&away).await;
        away.process.signal("STOP");
        redis.run(&["FLUSHALL"]);
        let newcomer = launch.start().await;
        for n in 0..later_bans {
            ban(&newcomer, host(10 + n)).await;
        }
        away.process.signal("CONT");

        eventually("each has the other's", async || {
            is_banned(&away, 10).await && is_banned(&newcomer, 1).await
        })
        .await;
        assert_enforced(&newcomer).await;
        assert_eq!(export(&away).await["audit"].as_array().unwrap().len() as u32, 5 + later_bans);
    }
}

#[tokio::test]
async fn an_evicted_part_of_the_bans_is_put_back_for_good() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let running = launch.start().await;
    let before = moderate(&running).await;
    let evicted = &redis.keys("*:blob:*")[0];
    redis.run(&["DEL", evicted]);
    eventually("it is back with no expiry", async || redis.query::<i64>(&["TTL", evicted]) == -1)
        .await;
    assert!(export(&launch.start().await).await == before);
}

#[tokio::test]
async fn a_banned_server_that_an_old_snapshot_brings_back_is_unlisted_again() {
    let mut redis = Redis::start("").await;
    let muster = launch().redis(&redis.url()).start().await;
    register(&muster, host(1), json!({})).await;
    redis.run(&["SAVE"]);
    ban(&muster, format!("{}:7777", host(1))).await;
    // Past the second look that follows every ban.
    throughout(2 * SECOND, async || assert_eq!(muster.list("game").await["total"], 0)).await;

    redis.process.kill();
    redis.restart().await;
    eventually("it has been unlisted twice", async || {
        muster.metric("muster_servers_removed_total{reason=\"moderated\"}").await == 2.0
    })
    .await;
    assert_eq!(muster.list("game").await["total"], 0);
}
