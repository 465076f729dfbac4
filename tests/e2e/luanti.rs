//! Tests Luanti's routes with requests like the game's own. `tests/full/luanti.rs` runs the real game.

use muster_rigs::{LOCALHOST, Launch, Muster, Reply, WAIT_TIMEOUT, eventually, host};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use crate::support::*;

on_both_stores!(starts_updates_and_deletes, an_address_reaches_no_other_host);

fn start(port: u16) -> Value {
    json!({
        "action": "start", "port": port, "address": "", "name": "Café", "description": "Dig.\r\nBuild.",
        "url": "https://example.com", "version": "5.6.1", "gameid": "minetest", "proto_min": 37,
        "proto_max": 41, "clients": 1, "clients_max": 15, "clients_list": ["ada"], "uptime": 7,
        "game_time": 5, "creative": false, "damage": true, "pvp": true, "password": false,
        "mods": ["default", "beds"], "mapgen": "v7", "privs": "interact, shout", "dedicated": true,
        "rollback": false, "can_see_far_names": true,
    })
}

async fn announce(muster: &Muster, n: u32, fields: impl ToString) -> Reply {
    announce_luanti(&muster.from(host(n)), fields).await
}

async fn list(muster: &Muster) -> Value {
    let path = "/list?proto_version_min=37&proto_version_max=41";
    muster.from(LOCALHOST).get(path).await.expect(200)["list"].take()
}

#[track_caller]
fn assert_line(reply: &Reply, status: u16, cause: &str) {
    let line = reply.text();
    assert_eq!((reply.status, reply.header("content-type")), (status, "text/plain; charset=utf-8"));
    assert!(line.contains(cause) && !line.contains(char::is_control), "{line}");
}

async fn starts_updates_and_deletes(launch: Launch) {
    let muster = launch.settings(LUANTI).start().await;
    announce(&muster, 1, start(30000)).await.expect(200);
    let mut expected = json!({
        "address": host(1), "port": 30000, "name": "Café", "description": "Dig.\nBuild.",
        "url": "https://example.com", "version": "5.6.1", "gameid": "minetest", "proto_min": 37,
        "proto_max": 41, "clients": 1, "clients_max": 15, "clients_list": ["ada"], "creative": false,
        "damage": true, "pvp": true, "password": false, "mods": ["default", "beds"], "uptime": 7, "ping": 0.0,
    });
    assert_eq!(list(&muster).await, json!([expected]));

    // The second update changes only `clients_list`, which is a large field. The list must still show it.
    for player in ["ada", "grace"] {
        let update =
            json!({"action": "update", "port": 30000, "lag": 0.25, "clients_list": [player]});
        announce(&muster, 1, update).await.expect(200);
        (expected["lag"], expected["clients_list"]) = (json!(0.25), json!([player]));
        assert_eq!(list(&muster).await, json!([expected]));
    }
    let built = muster.metric("muster_lists_built_total").await;
    list(&muster).await;
    assert_eq!(muster.metric("muster_lists_built_total").await, built);
    let native = muster.list("luanti").await["servers"][0].take();
    assert_eq!(
        [&native["map"], &native["mode"], &native["meta"]["privs"], &native["meta"]["dedicated"]],
        ["v7", "minetest", "interact, shout", "true"]
    );

    announce(&muster, 2, json!({"action": "update", "port": 1, "clients": 9})).await.expect(200);
    let bare = list(&muster).await[0].take();
    assert_eq!(bare["address"], json!(host(2)));
    // The game's menu compares these with no guard when it sorts, so every server must have them.
    assert_eq!(
        json!(["name", "uptime", "ping", "clients"].map(|it| &bare[it])),
        json!(["", 0, 0.0, 9])
    );
    for _ in 0..2 {
        announce(&muster, 2, json!({"action": "delete", "port": 1})).await.expect(200);
    }
    assert_eq!(list(&muster).await, json!([expected]));
}

async fn an_address_reaches_no_other_host(launch: Launch) {
    let muster = launch.settings(LUANTI).start().await;
    announce(&muster, 1, start(30000)).await.expect(200);
    let before = list(&muster).await;
    for action in ["start", "update", "delete"] {
        let forged = json!({"action": action, "port": 30000, "address": host(1), "name": "Stolen"});
        announce(&muster, 2, &forged).await.expect(200);
        let now = list(&muster).await;
        assert_eq!(now[0], before[0]);
        assert_eq!(now[1]["address"], json!((action != "delete").then(|| host(2))));

        let page = muster.from(host(1)).header("origin", "https://example.com");
        assert_line(&announce_luanti(&page, forged).await, 400, "web page");
    }
    muster.from(host(3)).key(KEY).send("PUT", "/v1/games/luanti/servers/1", "").await.expect(201);
    for (action, status) in [("start", 409), ("update", 409), ("delete", 403)] {
        announce(&muster, 3, json!({"action": action, "port": 1})).await.expect(status);
    }
    assert_eq!(
        (list(&muster).await, muster.list("luanti").await["total"].take()),
        (before, json!(2))
    );
}

#[tokio::test]
async fn much_is_taken_and_each_refusal_is_one_line_with_its_cause() {
    let muster = launch().start().await;
    muster.from(LOCALHOST).get("/list").await.refused(404, "not_found");
    assert!(reload(&muster, LUANTI).await);

    let mut large = start(30000);
    large["mods"] = (0..758).map(|n| format!("a_mod_with_a_long_name_{n}")).collect();
    (large["name"], large["description"]) = ("\u{1b}n".repeat(200).into(), "é".repeat(3000).into());
    announce(&muster, 1, &large).await.expect(200);
    let listed = list(&muster).await[0].take();
    assert_eq!((&listed["mods"], &listed["name"]), (&large["mods"], &"n".repeat(128).into()));

    let form = muster.from(host(2)).header("content-type", "multipart/form-data; boundary=b");
    let other_part = "--b\r\nContent-Disposition: form-data; name=\"x\"\r\n\r\n1\r\n--b--\r\n";
    for (caller, body) in
        [(&muster.from(host(2)), "json={}"), (&form, "--b\r\nCont"), (&form, other_part)]
    {
        assert_line(&caller.send("POST", "/announce", body).await, 400, "a part named json");
    }
    for (fields, status, cause) in [
        ("{\"action\":", 400, "not an announcement: EOF"),
        ("{\"action\":\"start\"}", 400, "missing field `port`"),
        ("{\"action\":\"a\\nb\",\"port\":1}", 400, "the field \"action\""),
        ("{\"action\":\"start\",\"port\":0}", 400, "the field \"port\""),
        (&" ".repeat(70_000), 413, "at most 64 KiB"),
    ] {
        assert_line(&announce(&muster, 2, fields).await, status, cause);
    }
    assert_line(&form.get("/announce").await, 405, "POST");
    assert_line(&announce(&muster, 1, start(30001)).await, 409, "servers_per_ip");
    muster
        .admin()
        .send("POST", "/admin/v1/rules", json!({"word": "beds", "reason": ""}))
        .await
        .expect(201);
    assert_line(&announce(&muster, 2, start(1)).await, 403, "text_refused");
    let rude = json!({"action": "update", "port": 30000, "clients": 7, "clients_list": ["beds"]});
    announce(&muster, 1, rude).await.expect(200);
    let listed = list(&muster).await[0].take();
    assert_eq!((&listed["clients"], listed.get("clients_list")), (&json!(7), None));
    ban(&muster, host(1)).await;
    assert_line(&announce(&muster, 1, &large).await, 403, "banned");
    eventually("it has gone", async || list(&muster).await == json!([])).await;
}

#[tokio::test]
async fn past_8_mib_of_large_fields_a_server_is_listed_without_them() {
    let muster = launch().settings(LUANTI).start().await;
    let mut large = start(30000);
    large["mods"] = vec!["m".repeat(63); 900].into();
    for n in 0..150 {
        announce(&muster, n, &large).await.expect(200);
    }
    let servers = list(&muster).await;
    let have_mods: Vec<_> =
        servers.as_array().unwrap().iter().map(|it| it.get("mods").is_some()).collect();
    assert_eq!(have_mods, [&[true; 145][..], &[false; 5]].concat());
}

#[tokio::test]
async fn a_check_goes_to_the_sender_and_then_disconnects() {
    let muster = launch().settings(&format!("{LUANTI}{LUANTI_CHECK}")).start().await;
    let game = UdpSocket::bind((host(1), 0)).await.unwrap();
    let mut fields = start(game.local_addr().unwrap().port());
    fields["address"] = json!(host(2));
    announce(&muster, 1, fields).await.expect(200);

    let mut buffer = [0; 64];
    for expected in ["4f45740300000001", "4f4574031234000003"] {
        let received = tokio::time::timeout(WAIT_TIMEOUT, game.recv_from(&mut buffer)).await;
        let (length, tracker) = received.unwrap().unwrap();
        assert_eq!(hex::encode(&buffer[..length]), expected);
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        game.send_to(&hex::decode("4f45740300010003ffdc00011234").unwrap(), tracker).await.unwrap();
    }
    let is_reachable = async || muster.list("luanti").await["servers"][0]["reachable"] == true;
    eventually("it is reachable", is_reachable).await;
    assert!((0.005..3.0).contains(&list(&muster).await[0]["ping"].as_f64().unwrap()));
}
