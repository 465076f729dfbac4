//! Tests how each game's colour codes, and text as people really paste it, are listed, matched and shown.

use muster_rigs::{LOCALHOST, Muster, Quake3, eventually, host};
use serde_json::json;

use crate::support::*;

async fn names(muster: &Muster, game: &str, parameters: &str) -> Vec<String> {
    let list = muster
        .from(LOCALHOST)
        .get(&format!("/v1/games/{game}/servers?{parameters}"))
        .await
        .expect(200);
    list["servers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap().into())
        .collect()
}

async fn page(muster: &Muster, game: &str) -> String {
    muster.from(LOCALHOST).get(&format!("/games/{game}")).await.text()
}

#[tokio::test]
async fn each_game_of_the_quake_family_has_its_own_codes() {
    let muster = launch().start().await;
    let servers = [
        ("EnemyTerritory-1", r"\hostname\^aZulu"),
        ("EnemyTerritory-1", r"\hostname\Alpha"),
        ("EnemyTerritory-1", r"\hostname\^dRook^sies"),
        ("Unvanquished", r"\hostname\^#ff8800Hive^* one"),
        ("DarkPlaces", r"\gamename\Xonotic\hostname\^xF80two^^three^d"),
        ("DarkPlaces", r"\gamename\Quake3Arena\hostname\^dArena"),
        ("DarkPlaces", r"\gamename\q3urt43\password\1"),
    ];
    for (n, (tag, pairs)) in (0..).zip(servers) {
        Quake3::server(host(n), muster.udp, tag, pairs).await;
    }
    eventually("all are listed", async || muster.metric("muster_servers{").await == 7.0).await;
    assert_eq!(names(&muster, "et", "q=rookies").await, ["^dRook^sies"]);
    assert_eq!(names(&muster, "et", "sort=name").await, ["Alpha", "^dRook^sies", "^aZulu"]);
    for (game, name) in
        [("UNVANQUISHED", "Hive one"), ("Xonotic", "two^three^d"), ("Quake3Arena", "Arena")]
    {
        assert!(page(&muster, game).await.contains(&format!("<bdi>{name}</bdi>")), "{name}");
    }
    assert_eq!(muster.list("q3urt43").await["servers"][0]["password"], true);
}

#[tokio::test]
async fn a_native_server_has_no_colour_codes_unless_the_settings_say_so() {
    let muster = launch().start().await;
    register(&muster, host(1), json!({"name": "^dRook^1ies"})).await;
    assert!(page(&muster, "game").await.contains("<bdi>^dRook^1ies</bdi>"));
    assert_eq!(names(&muster, "game", "q=^drookies").await.len(), 1);

    assert!(reload(&muster, "games.game.markup = 'quake3'").await);
    assert!(page(&muster, "game").await.contains("<bdi>Rookies</bdi>"));
    assert_eq!(names(&muster, "game", "q=rookies").await, ["^dRook^1ies"]);
    assert_eq!(names(&muster, "game", "q=drookies").await, [""; 0]);
    assert!(
        run(&muster.launch, &["list", "game", "--url", &muster.url()])
            .unwrap()
            .ends_with(" Rookies\n")
    );
}

#[tokio::test]
async fn pasted_tabs_become_spaces_and_small_capitals_are_found() {
    let muster = launch().start().await;
    let fields = json!({"name": "ꜰʀɪᴅᴀʏ\tɴɪɢʜᴛ\r\n", "tags": ["a\nb"], "meta": {"motd": "a\tb"}, "lan": "100.64.1.2:7777"});
    let server = register(&muster, host(1), fields).await.json()["server"].take();
    assert_eq!([&server["tags"], &server["meta"]], [&json!(["a b"]), &json!({"motd": "a b"})]);
    assert_eq!(names(&muster, "game", "q=friday+night").await, ["ꜰʀɪᴅᴀʏ ɴɪɢʜᴛ  "]);
    for fields in [
        json!({"name": "\u{1b}"}),
        json!({"meta": {"a\tb": ""}}),
        json!({"meta": {"\u{fffe}": ""}}),
    ] {
        muster.from(host(2)).key(KEY).send("PUT", SERVER, fields).await.refused(400, "invalid");
    }
}

#[tokio::test]
async fn a_large_game_s_menus_count_what_the_other_filters_leave() {
    let muster = launch().start().await;
    for n in 0..200 {
        let fields = json!({"map": format!("map{}", n % 150), "mode": format!("mode{}", n % 4), "tags": [format!("tag{}", n % 2)]});
        register(&muster, host(n), fields).await;
    }
    let whole = page(&muster, "game").await;
    assert_eq!(whole.matches("<option value=\"map").count(), 150);
    let narrowed = page(&muster, "game?mode=mode1&tag=tag1").await;
    let offered = ["mode1 (50)", "mode3 (50)", "tag1 (50)", "map1 (1)", "mode0", "tag0", "map2 "];
    assert_eq!(
        offered.map(|it| narrowed.contains(it)),
        [true, true, true, true, false, false, false]
    );
}
