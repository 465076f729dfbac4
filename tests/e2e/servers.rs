//! Tests the life cycle of a game server's listing: registration, pings, updates, restarts and removal.

use std::time::Duration;

use muster_rigs::{LOCALHOST, Launch, Udp, Via, eventually, host, throughout};
use serde_json::json;

use crate::support::*;

on_both_stores!(
    registers_pings_lists_and_expires,
    updates_rotates_and_unlists,
    reclaims_its_address_after_a_crash,
    a_clean_restart_keeps_listings_keys_and_tickets,
    no_key_is_ever_logged,
);

async fn registers_pings_lists_and_expires(launch: Launch) {
    let muster =
        launch.settings("games.game.ttl = \"3s\"\nstore.recovery_grace = \"0s\"").start().await;
    let reply = muster
        .caller(host(1), Via::Https)
        .key(KEY)
        .send("PUT", SERVER, json!({"name": "First"}))
        .await;
    let server = json!({
        "ip": host(1), "port": 7777, "name": "First", "map": "", "mode": "", "version": "",
        "players": 0, "max_players": 0, "password": false, "meta": {},
    });
    let ticket = reply.bytes_of("ping");
    assert_eq!(
        reply.expect(201),
        json!({"server": server, "ttl": 3, "heartbeat_interval": 1, "ping": hex::encode(&ticket)})
    );

    let game = Udp::new(host(1), muster.udp).await;
    let player = muster.caller(LOCALHOST, Via::Http3);
    throughout(Duration::from_secs(4), async || {
        assert_eq!(game.ask(&ticket).await, LISTED);
        assert_eq!(
            player.get(LIST).await.expect(200),
            json!({"servers": [server], "total": 1, "next": null, "stale": false})
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    })
    .await;
    assert_eq!(muster.metric("muster_servers{game=\"game\"}").await, 1.0);

    eventually("the silent server expires", async || {
        player.get(LIST).await.expect(200)["total"] == 0
    })
    .await;
    assert_eq!(game.ask(&ticket).await, REGISTER_AGAIN);
    assert_eq!(muster.metric("muster_servers{game=\"game\"}").await, 0.0);
}

async fn updates_rotates_and_unlists(launch: Launch) {
    let muster = launch.start().await;
    for (n, via) in (1..).zip(Via::ALL) {
        let caller = muster.caller(host(n), via);
        let game = Udp::new(host(n), muster.udp).await;
        let (old, new) = (caller.key(KEY), caller.key(OTHER_KEY));
        old.send("POST", HEARTBEAT, "").await.refused(404, "not_registered");
        let ticket =
            old.send("PUT", SERVER, json!({"name": "A", "map": "m"})).await.bytes_of("ping");

        let server = old
            .send("PATCH", SERVER, r#"{"players": 12.0, "max_players": 8}"#)
            .await
            .expect(200)["server"]
            .take();
        assert_eq!((&server["map"], &server["players"]), (&json!("m"), &json!(8)));
        let server =
            old.send("PUT", SERVER, json!({"name": "B"})).await.expect(200)["server"].take();
        assert_eq!((&server["name"], &server["map"]), (&json!("B"), &json!("")));

        for _ in 0..2 {
            old.send("POST", HEARTBEAT, json!({"new_key": OTHER_KEY, "mode": "ctf"}))
                .await
                .expect(200);
        }
        old.send("PATCH", SERVER, json!({"name": "Stolen"})).await.refused(403, "wrong_key");
        old.send("DELETE", SERVER, "").await.refused(403, "wrong_key");
        let server = new.send("POST", HEARTBEAT, "").await.expect(200)["server"].take();
        assert_eq!((&server["name"], &server["mode"]), (&json!("B"), &json!("ctf")));
        assert_eq!(game.ask(&ticket).await, LISTED);

        new.send("DELETE", SERVER, "").await.expect(204);
        assert_eq!(muster.list("game").await["total"], 0);
        assert_eq!(game.ask(&ticket).await, REGISTER_AGAIN);
    }
}

async fn reclaims_its_address_after_a_crash(launch: Launch) {
    let muster = launch.start().await;
    let game = Udp::new(host(1), muster.udp).await;
    let path = format!("{LIST}/{}", game.address().port());
    let before = muster.from(host(1)).key(KEY);
    let after = muster.from(host(1)).key(OTHER_KEY);
    let old_ticket = before.send("PUT", &path, "").await.bytes_of("ping");

    let taken = after.send("PUT", &path, "").await;
    taken.refused(409, "address_taken");
    assert!((30..=60).contains(&taken.header("retry-after").parse::<u32>().unwrap()));
    let claim = taken.bytes_of("claim");
    assert_eq!(Udp::new(host(1), muster.udp).await.ask(&claim).await, WRONG_ADDRESS);
    after.send("PUT", &path, "").await.refused(409, "address_taken");

    assert_eq!(game.ask(&claim).await, REGISTER_AGAIN);
    after.send("PUT", &path, "").await.expect(201);
    assert_eq!(game.ask(&claim).await, REGISTER_AGAIN);
    assert_eq!(game.ask(&old_ticket).await, REGISTER_AGAIN);
    assert_eq!(muster.listed("game").await, [game.address().to_string()]);
}

async fn a_clean_restart_keeps_listings_keys_and_tickets(launch: Launch) {
    let muster = launch.start().await;
    let mut tickets = Vec::new();
    for n in 0..100 {
        let fields =
            json!({"name": format!("Server {n}"), "players": n, "meta": {"n": n.to_string()}});
        tickets.push(register(&muster, host(n), fields).await.bytes_of("ping"));
    }
    muster
        .from(host(0))
        .key(KEY)
        .send("POST", HEARTBEAT, json!({"new_key": OTHER_KEY}))
        .await
        .expect(200);
    let legacy = muster_rigs::RedFaction::server(host(0), muster.udp).await;
    let before = muster.list("game").await;
    muster.stop().await;

    let muster = launch.start().await;
    assert_eq!(muster.list("game").await, before);
    assert_eq!(muster.listed("redfaction").await, [legacy.0.address().to_string()]);
    for (n, ticket) in (0..).zip(&tickets) {
        assert_eq!(Udp::new(host(n), muster.udp).await.ask(ticket).await, LISTED);
        muster
            .from(host(n))
            .key(if n == 0 { OTHER_KEY } else { KEY })
            .send("POST", HEARTBEAT, "")
            .await
            .expect(200);
    }
    muster.from(host(0)).key(KEY).send("POST", HEARTBEAT, "").await.refused(403, "wrong_key");
    muster
        .from(host(1))
        .key(KEY)
        .send("PUT", &format!("{LIST}/1"), "")
        .await
        .refused(409, "quota_exceeded");
}

async fn no_key_is_ever_logged(launch: Launch) {
    let muster = launch.env("RUST_LOG", "trace").start().await;
    let mut said = String::new();
    for (n, via) in (1..).zip(Via::ALL) {
        let caller = muster.caller(host(n), via).key(KEY);
        for (method, path, body) in [
            ("PUT", SERVER.to_owned(), json!({})),
            ("POST", HEARTBEAT.into(), json!({"new_key": OTHER_KEY})),
            ("PATCH", SERVER.into(), json!({"players": OTHER_KEY})),
            ("PUT", SERVER.into(), json!(KEY)),
            ("POST", format!("//s/new/name/{KEY}"), json!({})),
            ("POST", format!("//s/pulse/{KEY}/{OTHER_KEY}"), json!({})),
            ("POST", format!("//s/setplayers/{KEY}/1/{KEY}"), json!({})),
            ("POST", format!("//s/unknown/{KEY}"), json!({})),
        ] {
            said += &caller.send(method, &path, body).await.text();
        }
    }
    said += &muster.admin().get("/metrics").await.text();
    let log = muster.stop().await;
    assert!(log.contains("DEBUG"));
    assert!(!(said + &log).contains("must-stay-secret"));
}

#[tokio::test]
async fn a_ticket_is_good_only_from_its_own_ip() {
    let muster = launch().start().await;
    let ticket = register(&muster, host(1), json!({})).await.bytes_of("ping");
    assert_eq!(Udp::new(host(2), muster.udp).await.ask(&ticket).await, WRONG_ADDRESS);
    let game = Udp::new(host(1), muster.udp).await;
    assert_eq!(game.ask(&ticket[..ticket.len() - 1]).await, REGISTER_AGAIN);
    for malformed in [LISTED, b"", b"hello", &[b'M'; 3000]] {
        assert!(game.is_ignored(malformed).await);
    }
    assert_eq!(muster.metric("muster_udp_dropped_total{reason=\"malformed\"}").await, 4.0);
}

#[tokio::test]
async fn a_bad_request_names_its_cause() {
    let muster = launch().start().await;
    let caller = muster.from(LOCALHOST).key(KEY);
    let pairs: serde_json::Map<_, _> = (0..17).map(|n| (n.to_string(), json!(""))).collect();
    for (body, cause) in [
        (json!({"name": "é".repeat(129)}), "\"name\" must be at most 128"),
        (json!({"map": "a\u{1b}[2J"}), "\"map\" must not contain control"),
        (json!({"mode": "\u{85}"}), "\"mode\" must not contain control"),
        (json!({"version": [1]}), "\"version\" must be text"),
        (json!({"players": 1.5}), "\"players\" must be a whole number"),
        (json!({"players": -1}), "\"players\" must be a whole number"),
        (json!({"max_players": 65536}), "\"max_players\" must be a whole number"),
        (json!({"password": "yes"}), "\"password\" must be true or false"),
        (json!({"meta": pairs}), "at most 16 pairs"),
        (json!({"meta": {"k": "v".repeat(1024)}}), "at most 1024 bytes"),
        (json!({"meta": {"k": [1]}}), "values are text"),
        (json!({"ip": "192.0.2.1"}), "\"ip\" is unknown"),
        (json!({"new_key": OTHER_KEY}), "belongs in a heartbeat"),
        (json!([1]), "must be a JSON object"),
    ] {
        let detail = caller.send("PUT", SERVER, body).await.refused(400, "invalid");
        assert!(detail.contains(cause), "{detail}");
    }
    assert!(caller.send("PUT", SERVER, "{").await.refused(400, "invalid").contains("not JSON"));
    for path in
        ["/v1/games/game/servers/0", "/v1/games/game/servers/65536", "/v1/games/a%20b/servers/1"]
    {
        caller.send("PUT", path, "").await.refused(400, "invalid");
    }
    caller.key("short").send("PUT", SERVER, "").await.refused(400, "invalid");
    caller.send("POST", HEARTBEAT, json!({"new_key": "short"})).await.refused(400, "invalid");
    muster.from(LOCALHOST).send("PUT", SERVER, "").await.refused(401, "missing_key");
    caller.get("/v2").await.refused(404, "not_found");
    assert_eq!(caller.get(SERVER).await.header("allow"), "PUT, POST, PATCH, DELETE");
    for via in Via::ALL {
        for size in [65_537, 1 << 20] {
            muster
                .caller(LOCALHOST, via)
                .key(KEY)
                .send("PUT", SERVER, " ".repeat(size))
                .await
                .refused(413, "too_large");
        }
    }
    assert_eq!(muster.list("game").await["total"], 0);

    let name = "é".repeat(128);
    let saved_on_windows = format!("\u{feff}{{\r\n\"name\": \"{name}\", \"map\": null}}\r\n");
    assert_eq!(
        caller.send("PUT", SERVER, saved_on_windows).await.expect(201)["server"]["name"],
        name
    );
}
