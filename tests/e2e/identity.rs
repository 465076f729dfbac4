//! Tests that a server with an identity is treated as one server, even if it has several addresses or moves.

use std::time::Duration;

use muster_rigs::{LOCALHOST, Launch, Muster, Redis, eventually, host, within};
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(
    a_new_address_of_the_same_host_needs_no_room_in_the_quota,
    an_identity_takes_its_address_back_after_a_crash,
    a_join_code_follows_its_identity_until_a_new_one_is_asked_for,
    no_identity_or_token_is_stored_or_logged,
);

const SECOND: Duration = Duration::from_secs(1);

/// Registers a server at `ip` with `IDENTITY`, and returns the `server` object from the reply.
async fn put(muster: &Muster, ip: &str, mut fields: Value) -> Value {
    fields["identity"] = IDENTITY.into();
    proxied(muster, ip).key(KEY).send("PUT", SERVER, fields).await.expect(201)["server"].take()
}

async fn pair() -> (Redis, Muster, Muster) {
    let redis = Redis::start("").await;
    let launch = launch().settings(PROXY).redis(&redis.url());
    (redis, launch.start().await, launch.start().await)
}

#[tokio::test]
async fn two_families_are_one_server_on_every_front_end() {
    let (_redis, a, b) = pair().await;
    let mut events = b.from(LOCALHOST).events("/v1/games/game/events").await;
    let mut next = async || events.next().await.unwrap();
    next().await;
    let v6 = put(&a, "2001:db8::1", json!({"name": "six", "players": 5})).await;
    assert_eq!(next().await, ("upsert".into(), v6.clone()));

    let both = put(&b, "192.0.2.1", json!({"name": "four", "players": 3})).await;
    let addresses = json!([{"ip": "192.0.2.1", "port": 7777}, {"ip": "2001:db8::1", "port": 7777}]);
    assert_eq!((&both["id"], &both["addresses"]), (&v6["id"], &addresses));
    assert_eq!(next().await, ("remove".into(), addresses[1].clone()));
    assert_eq!(next().await, ("upsert".into(), both.clone()));

    for muster in [&a, &b] {
        within(SECOND, "it is one", async || muster.list("game").await["servers"] == json!([both]))
            .await;
        let player = muster.from(LOCALHOST);
        assert_eq!(muster.list("game").await["total"], 1);
        assert_eq!(
            player.get("/v1/games").await.json()["games"],
            json!([{"game": "game", "servers": 1, "players": 3}])
        );
        assert_eq!(
            (muster.metric("muster_servers{").await, muster.metric("muster_players{").await),
            (1.0, 3.0)
        );
        for sort in ["address", "players"] {
            let compact = player.get(&format!("{LIST}?format=compact&sort={sort}")).await.body;
            assert_eq!(
                hex::encode(compact),
                "0000000100000001c00002011e6120010db80000000000000000000000011e61"
            );
        }
        for handle in [both["id"].as_str().unwrap(), "192.0.2.1:7777", "%5B2001:db8::1%5D%3A7777"] {
            let mut found = look_up(muster, handle).await.expect(200)["server"].take();
            found.as_object_mut().unwrap().remove("first_seen");
            assert_eq!(found, both);
        }
    }

    proxied(&a, "192.0.2.1").key(KEY).send("DELETE", SERVER, "").await.expect(204);
    assert_eq!(next().await, ("remove".into(), addresses[0].clone()));
    assert_eq!(next().await, ("upsert".into(), v6));
}

#[tokio::test]
async fn a_new_ip_replaces_the_old_one_and_knowing_the_id_gives_no_power() {
    let (redis, a, b) = pair().await;
    let id = put(&a, "192.0.2.1", json!({})).await["id"].take();
    let id = id.as_str().unwrap();
    eventually("it is known", async || b.listed("game").await == ["192.0.2.1:7777"]).await;
    assert_eq!(put(&b, "198.51.100.1", json!({})).await["id"], id);
    assert_eq!(b.listed("game").await, ["198.51.100.1:7777"]);
    within(SECOND, "it has moved", async || a.listed("game").await == ["198.51.100.1:7777"]).await;
    look_up(&a, "192.0.2.1:7777").await.refused(404, "not_registered");
    eventually("the old record has gone", async || redis.keys("*:s:*").len() == 1).await;

    for (ip, body, status) in [
        ("203.0.113.1", json!({"id": id}), 400),
        ("203.0.113.1", json!({"identity": id}), 201),
        ("198.51.100.1", json!({"identity": id}), 409),
    ] {
        let reply = proxied(&a, ip).key(OTHER_KEY).send("PUT", SERVER, body).await;
        assert_ne!(reply.expect(status)["server"]["id"], id);
    }
    assert_eq!(look_up(&a, id).await.expect(200)["server"]["ip"], "198.51.100.1");
    let player = a.from(LOCALHOST);
    player.get(&format!("/v1/games/other/lookup/{id}")).await.refused(404, "not_registered");
    assert!(look_up(&a, "Friday").await.refused(400, "invalid").contains("neither"));
}

async fn a_new_address_of_the_same_host_needs_no_room_in_the_quota(launch: Launch) {
    let muster = launch.settings(PROXY).start().await;
    put(&muster, "2001:db8::1", json!({})).await;
    let stranger = proxied(&muster, "2001:db8::2").key(KEY);
    stranger
        .send("PUT", SERVER, json!({"identity": OTHER_KEY}))
        .await
        .refused(409, "quota_exceeded");
    muster.admin().send("PUT", "/admin/v1/pause", json!({"paused": true})).await.expect(200);
    put(&muster, "2001:db8::2", json!({})).await;
    assert_eq!(muster.listed("game").await, ["[2001:db8::2]:7777"]);
    assert_eq!(muster.metric("muster_servers_removed_total{reason=\"replaced\"}").await, 1.0);
}

async fn an_identity_takes_its_address_back_after_a_crash(launch: Launch) {
    let muster = launch.start().await;
    let body = json!({"identity": IDENTITY});
    register(&muster, host(1), body.clone()).await;
    muster.from(host(1)).key(OTHER_KEY).send("PUT", SERVER, &body).await.expect(201);
    muster.from(host(1)).key(KEY).send("POST", HEARTBEAT, "").await.refused(403, "wrong_key");
    let misplaced = muster.from(host(1)).key(OTHER_KEY).send("PATCH", SERVER, &body).await;
    assert!(misplaced.refused(400, "invalid").contains("belongs in a PUT"));
}

async fn a_join_code_follows_its_identity_until_a_new_one_is_asked_for(launch: Launch) {
    let muster = launch.settings(PROXY).start().await;
    let write = async |ip, key, method, body: Value| {
        let reply = proxied(&muster, ip).key(key).send(method, SERVER, body).await;
        reply.json()["join_code"].as_str().unwrap().to_owned()
    };
    let fields = json!({"joinable": true, "identity": IDENTITY});
    let first = write("192.0.2.1", KEY, "PUT", fields.clone()).await;
    // The second address sorts after the first, and the third sorts before it. The last write is a restart:
    // it has the same address and a new key.
    for (ip, key) in [("198.51.100.1", KEY), ("192.0.1.1", KEY), ("192.0.1.1", OTHER_KEY)] {
        assert_eq!(write(ip, key, "PUT", fields.clone()).await, first);
        assert_eq!(look_up(&muster, &first).await.expect(200)["server"]["ip"], ip);
    }
    let stranger = json!({"joinable": true, "identity": OTHER_KEY});
    assert_ne!(write("203.0.113.1", KEY, "PUT", stranger).await, first);

    let second = write("192.0.1.1", OTHER_KEY, "PATCH", json!({"new_join_code": true})).await;
    eventually("the old one finds nothing", async || look_up(&muster, &first).await.status == 404)
        .await;
    assert_eq!(write("192.0.3.1", KEY, "PUT", fields).await, second);
    let misplaced = proxied(&muster, "192.0.3.1")
        .key(KEY)
        .send("PUT", SERVER, json!({"new_join_code": true}))
        .await;
    assert!(misplaced.refused(400, "invalid").contains("belongs in a PATCH"));
}

#[tokio::test]
async fn a_move_that_is_refused_leaves_the_old_listing() {
    let (redis, muster, _) = pair().await;
    put(&muster, "2001:db8::1", json!({})).await;
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    let moved = proxied(&muster, "2001:db8::2")
        .key(KEY)
        .send("PUT", SERVER, json!({"identity": IDENTITY}))
        .await;
    moved.refused(503, "full");
    assert_eq!(muster.listed("game").await, ["[2001:db8::1]:7777"]);
}

async fn no_identity_or_token_is_stored_or_logged(launch: Launch) {
    let token = "a-token-that-must-stay-secret";
    let publishers =
        format!("games.game.publishers = [{{ name = 'official', token = '{token}' }}]");
    let launch = launch.settings(&publishers).env("RUST_LOG", "trace");
    let muster = launch.start().await;
    let mut seen = run(&launch, &["check-config"]).unwrap().into_bytes();
    for (token, identity) in [
        (token, json!(IDENTITY)),
        (token, json!([IDENTITY])),
        (token, json!(IDENTITY.repeat(9))),
        (&token[1..], json!(IDENTITY)),
    ] {
        let caller = muster.from(host(1)).key(KEY).header("muster-publisher", token);
        seen.extend(
            caller
                .send("PUT", SERVER, json!({"identity": identity, "name": "A marker"}))
                .await
                .body,
        );
    }
    for path in ["/admin/v1/servers", "/admin/v1/export", "/metrics"] {
        seen.extend(muster.admin().get(path).await.body);
    }
    seen.extend(
        run(&launch.clone().env("MUSTER_ADMIN", muster.admin), &["why", &host(1).to_string()])
            .unwrap()
            .bytes(),
    );
    seen.extend(muster.stop().await.bytes());

    let stored = match launch.variable("MUSTER_REDIS") {
        None => {
            [std::fs::read(launch.data_dir().join("store.redb")).unwrap(), saved_bytes(&launch)]
                .concat()
        }
        Some(url) => {
            let cli = |arguments: &[&str]| {
                let mut command = std::process::Command::new("redis-cli");
                assert!(
                    command
                        .args(["-u", url])
                        .args(arguments)
                        .current_dir(launch.directory())
                        .output()
                        .unwrap()
                        .status
                        .success()
                );
            };
            cli(&["CONFIG", "SET", "rdbcompression", "no"]);
            cli(&["--rdb", "all.rdb"]);
            std::fs::read(launch.directory().join("all.rdb")).unwrap()
        }
    };
    let [stored, seen] = [stored, seen].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(stored.contains("A marker") && stored.contains("official"));
    assert!(!stored.contains("must-stay-secret") && !seen.contains("must-stay-secret"), "{seen}");
}

#[tokio::test]
async fn a_registration_that_may_not_replace_can_move_but_cannot_displace() {
    let muster = launch().start().await;
    let fields = json!({"identity": IDENTITY, "private": true});
    let code = register(&muster, host(1), fields.clone()).await.json()["join_code"].take();
    let put = async |n, key| {
        muster
            .from(host(n))
            .key(key)
            .header("muster-replace", "false")
            .send("PUT", SERVER, &fields)
            .await
    };
    for n in [1, 2] {
        let detail = put(n, OTHER_KEY).await.refused(409, "identity_in_use");
        assert!(!detail.contains("127."), "{detail}");
    }
    assert_eq!(put(2, KEY).await.expect(201)["join_code"], code);
}
