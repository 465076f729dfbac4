//! Tests a server's fields: JSON as game engines write it, large fields, and the cap on player counts.

use std::time::Duration;

use muster_rigs::{LOCALHOST, Launch, Muster, Redis, eventually, host, within};
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(
    large_fields_are_only_in_a_look_up_and_outlast_a_restart,
    past_the_limit_on_large_fields_only_growth_is_left_out,
);

fn large() -> Value {
    let mods: Vec<_> = (0..758).map(|n| format!("a_mod_with_a_name_{n}")).collect();
    json!({"description": "Rules:\n\tbe nice 🦀\n", "player_names": ["Zoë", ""], "mods": mods})
}

async fn large_of(muster: &Muster, n: u32) -> Value {
    let mut server = look_up(muster, &format!("{}:7777", host(n))).await.json()["server"].take();
    if let Value::Object(members) = &mut server {
        members.retain(|name, _| large().get(name).is_some());
    }
    server
}

#[tokio::test]
async fn json_is_taken_as_engines_write_it_unless_it_is_ambiguous() {
    let muster = launch().start().await;
    let post = async |body: &str| muster.from(LOCALHOST).key(KEY).send("POST", SERVER, body).await;
    post("[]").await.expect(201);
    for (field, written, read) in [
        ("meta", "[]", json!({})),
        ("meta", r#"{"wave": 3, "pvp": true}"#, json!({"wave": "3", "pvp": "true"})),
        ("password", "1.0", json!(true)),
        ("password", "0", json!(false)),
        ("version", "42", json!("42")),
        ("version", "42.0", json!("42")),
        ("version", "1.10", json!("1.10")),
        ("version", "123456789012345678901234567890", json!("123456789012345678901234567890")),
        ("name", "false", json!("false")),
        ("players", r#""3""#, json!(3)),
        ("tags", "{}", Value::Null),
        ("tags", r#"["pvp", 64]"#, json!(["pvp", "64"])),
    ] {
        let reply = post(&format!(r#"{{"{field}": {written}}}"#)).await;
        assert_eq!(reply.expect(200)["server"][field], read, "{field}: {written}");
    }
    let many = |count: usize, length: usize| json!(vec!["x".repeat(length); count]).to_string();
    for (field, written) in [
        ("meta", "[1]"),
        ("meta", r#"{"a": {}}"#),
        ("password", "2"),
        ("password", r#""false""#),
        ("version", "1e3"),
        ("name", "[]"),
        ("name", r#""\ud800""#),
        ("players", "true"),
        ("players", r#""3.5""#),
        ("players", r#""""#),
        ("bots", "-1"),
        ("tags", r#""pvp""#),
        ("tags", r#"{"1": "pvp"}"#),
        ("tags", r#"[""]"#),
        ("tags", &many(17, 1)),
        ("tags", &many(1, 33)),
        ("mods", &many(1025, 1)),
        ("mods", r#"["a\u0007bell"]"#),
        ("player_names", &many(257, 1)),
        ("player_names", &many(1, 65)),
        ("description", &format!("{:?}", "x".repeat(2001))),
        ("description", r#""\u001b[2J""#),
        ("identity", r#""too short""#),
    ] {
        let detail = post(&format!(r#"{{"{field}": {written}}}"#)).await.refused(400, "invalid");
        assert!(detail.starts_with(&format!("the field \"{field}\" ")), "{written}: {detail}");
    }
    let most = format!(
        r#"{{"mods": {}, "player_names": {}, "tags": {}}}"#,
        many(1024, 40),
        many(256, 64),
        many(16, 32)
    );
    post(&most).await.expect(200);
}

async fn large_fields_are_only_in_a_look_up_and_outlast_a_restart(launch: Launch) {
    let muster = launch.start().await;
    let reply = register(&muster, host(1), large()).await;
    let plain = register(&muster, host(2), json!({})).await.json()["server"].take();
    assert_eq!(reply.json()["server"].as_object().unwrap().len(), plain.as_object().unwrap().len());
    let list = muster.from(LOCALHOST).get(LIST).await;
    assert!(!list.text().contains("a_mod"));
    assert_eq!((large_of(&muster, 1).await, large_of(&muster, 2).await), (large(), json!({})));

    let change = json!({"player_names": [], "description": "One\r\nTwo"});
    let built = muster.metric("muster_lists_built_total").await;
    muster.from(host(1)).key(KEY).send("PATCH", SERVER, change).await.expect(200);
    assert_eq!(muster.from(LOCALHOST).get(LIST).await.body, list.body);
    assert_eq!(muster.metric("muster_lists_built_total").await, built);

    muster.stop().await;
    let muster = launch.start().await;
    assert_eq!(
        large_of(&muster, 1).await,
        json!({"description": "One\nTwo", "mods": large()["mods"]})
    );
    muster.from(host(1)).key(KEY).send("PUT", SERVER, "").await.expect(200);
    assert_eq!(large_of(&muster, 1).await, json!({}));
    assert_eq!(muster.metric("muster_large_field_bytes").await, 0.0);
}

#[tokio::test]
async fn large_fields_cross_redis_only_when_they_change() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let (near, far) = (launch.start().await, launch.start().await);
    let patch = async |fields: Value| {
        near.from(host(1)).key(KEY).send("PATCH", SERVER, fields).await.expect(200)
    };
    register(&near, host(1), large()).await;
    within(Duration::from_secs(1), "they have come", async || large_of(&far, 1).await == large())
        .await;

    // Delete the large fields' texts from Redis. A front end that fetched them again would then lose them.
    for key in redis.keys("*:large") {
        redis.run(&["DEL", &key]);
    }
    patch(json!({"players": 7, "description": "New"})).await;
    eventually("it has come", async || far.list("game").await["servers"][0]["players"] == 7).await;
    let mut expected = large();
    expected["description"] = "New".into();
    assert_eq!(large_of(&far, 1).await, expected);
    let bytes = |key: &String| redis.query::<usize>(&["MEMORY", "USAGE", key]);
    assert!(redis.keys("*").iter().all(|key| bytes(key) < 8000));
}

#[tokio::test]
async fn a_full_redis_leaves_out_a_large_field_and_renews_its_server() {
    let redis = Redis::start("").await;
    let muster = launch().redis(&redis.url()).start().await;
    register(&muster, host(1), large()).await;
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    for method in ["PATCH", "PUT"] {
        redis.age("*:s:*", Duration::from_secs(20));
        let before = redis.deadlines("*:s:*")[0];
        let mut fields = large();
        fields["description"] = "New".into();
        let reply = muster.from(host(1)).key(KEY).send(method, SERVER, fields).await;
        assert_eq!(reply.expect(200)["left_out"], json!(["description"]));
        assert!(redis.deadlines("*:s:*")[0] >= before + 20_000);
    }
    assert_eq!(large_of(&muster, 1).await, large());
}

async fn past_the_limit_on_large_fields_only_growth_is_left_out(launch: Launch) {
    let muster = launch.settings("limits.large_field_bytes = 20000").start().await;
    let send = async |n, method, fields: Value| {
        muster.from(host(n)).key(KEY).send(method, SERVER, fields).await
    };
    register(&muster, host(1), large()).await;
    let mut named = large();
    named["name"] = "Second".into();
    for (method, status) in [("PUT", 201), ("PATCH", 200)] {
        let reply = send(2, method, named.clone()).await.expect(status);
        assert_eq!(reply["left_out"], json!(["description", "player_names", "mods"]));
        assert_eq!(reply["server"]["name"], "Second");
    }
    let why = muster.admin().get(&format!("/admin/v1/addresses/{}", host(2))).await.text();
    assert!(why.contains("limits.large_field_bytes"), "{why}");
    assert_eq!(muster.metric("muster_fields_left_out_total").await, 6.0);

    reload(&muster, "limits.large_field_bytes = 1").await;
    send(1, "PUT", large()).await.expect(200);
    send(1, "PATCH", json!({"description": "Shorter", "players": 1})).await.expect(200);
    let reply = send(1, "PATCH", json!({"description": "Longer again"})).await.expect(200);
    assert_eq!(reply["left_out"], json!(["description"]));
    assert_eq!(large_of(&muster, 1).await["description"], "Shorter");
    register(&muster, host(3), json!({})).await;

    reload(&muster, "limits.large_field_bytes = 20000").await;
    send(1, "DELETE", json!({})).await.expect(204);
    send(2, "PATCH", large()).await.expect(200);
    assert_eq!(large_of(&muster, 2).await, large());
}

#[tokio::test]
async fn word_rules_read_the_new_texts() {
    let muster = launch().start().await;
    register(&muster, host(1), json!({"description": "Welcome\ncheats here"})).await;
    let rule = json!({"word": "cheats", "reason": ""});
    let hits =
        muster.admin().send("POST", "/admin/v1/rules", rule).await.expect(201)["hits"].take();
    assert_eq!(hits["servers"][0]["field"], "description");
    for field in ["tags", "mods"] {
        let reply = muster
            .from(host(1))
            .key(KEY)
            .send("PUT", SERVER, json!({field: ["fine", "Cheats"]}))
            .await;
        assert!(reply.refused(403, "text_refused").contains(field));
    }
}

#[tokio::test]
async fn a_game_s_max_players_caps_every_count_from_the_moment_it_is_set() {
    let muster = launch().start().await;
    register(&muster, host(1), json!({"players": 60000, "bots": 50000})).await;
    register(&muster, host(2), json!({"players": 20, "max_players": 64, "bots": 2})).await;
    let counts = async || {
        let list = muster.list("game").await;
        let of = |n: usize| {
            ["players", "max_players", "bots"].map(|it| list["servers"][n][it].as_u64().unwrap())
        };
        (of(0), of(1), muster.metric("muster_players{").await)
    };
    let claimed = ([60000, 0, 50000], [20, 64, 2], 60020.0);
    assert_eq!(counts().await, claimed);

    reload(&muster, "games.game.max_players = 16").await;
    assert_eq!(counts().await, ([16, 0, 16], [16, 16, 2], 32.0));
    let reply = muster.from(host(1)).key(KEY).send("POST", HEARTBEAT, "").await;
    assert_eq!(reply.expect(200)["server"]["players"], 16);
    let fakes = muster.admin().get("/admin/v1/servers?min_players=1000").await.expect(200);
    assert_eq!(fakes["servers"][0]["players"], 60000);

    reload(&muster, "").await;
    assert_eq!(counts().await, claimed);
}
