//! Tests word rules on what a server does not choose itself: its players' names and its join code. The unit
//! tests of `moderation/words` cover how a word is matched.

use muster_rigs::{Launch, Muster, host};
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(a_player_s_name_is_left_out_and_never_unlists_the_server);

async fn add_rule(muster: &Muster, word: &str) -> Value {
    admin(muster, "POST", "rules", json!({"word": word, "reason": "manners"})).await.expect(201)
}

async fn a_player_s_name_is_left_out_and_never_unlists_the_server(launch: Launch) {
    let muster = launch.settings(LUANTI).start().await;
    let look_up = async |game: &str, n| {
        let path = format!("/v1/games/{game}/lookup/{}:7777", host(n));
        muster.from(host(9)).get(&path).await.expect(200)["server"].take()
    };
    let luanti = json!({"action": "start", "port": 7777, "name": "Mine", "clients_list": ["rude_1", "ann"], "mods": ["farming"]});
    announce_luanti(&muster.from(host(1)), &luanti).await.expect(200);
    register(&muster, host(2), json!({"player_names": ["Rude", "bo"]})).await;

    assert_eq!(add_rule(&muster, "rude").await["hits"]["total"], 0);
    let mine = look_up("luanti", 1).await;
    assert_eq!((&mine["player_names"], &mine["mods"]), (&json!(["ann"]), &json!(["farming"])));
    assert_eq!(look_up("game", 2).await["player_names"], json!(["bo"]));

    let names = json!({"player_names": ["cy", "so rude", "prudence"]});
    muster.from(host(2)).key(KEY).send("POST", HEARTBEAT, &names).await.expect(200);
    register(&muster, host(3), names).await;
    for n in [2, 3] {
        assert_eq!(look_up("game", n).await["player_names"], json!(["cy", "prudence"]));
    }
    announce_luanti(&muster.from(host(4)), &luanti).await.expect(200);
    assert_eq!(look_up("luanti", 4).await["player_names"], json!(["ann"]));
    muster
        .from(host(2))
        .key(KEY)
        .send("POST", HEARTBEAT, json!({"mods": ["rude"]}))
        .await
        .refused(403, "text_refused");
}

#[tokio::test]
async fn phrases_accents_and_look_alikes_work_and_survive_a_restart() {
    let launch = launch();
    let muster = launch.start().await;
    for word in ["cheats", "HÅRD", "Free  Skins", "h4x", "外挂"] {
        add_rule(&muster, word).await;
    }
    muster.stop().await;
    let muster = launch.start().await;
    for name in
        ["ᴄʜᴇᴀᴛs", "🅲🅷🅴🅰🆃🆂", "Cheats™", "cheаts", "hård PvE", "free_skins", "H4X", "免费外挂下载"]
    {
        muster
            .from(host(1))
            .key(KEY)
            .send("PUT", SERVER, json!({"name": name}))
            .await
            .refused(403, "text_refused");
    }
    register(&muster, host(1), json!({"name": "Hard PvE, free to all skins"})).await;
    assert!(command(&muster, &["rule", "remove", "Hård"]).starts_with("Removed"));
}

#[tokio::test]
async fn no_join_code_spells_a_refused_word() {
    let muster = launch().start().await;
    // One code in five has one of these 20 words, so 200 codes would have about 40.
    let words: Vec<_> =
        "ACDEF".chars().flat_map(|a| "HJKM".chars().map(move |b| format!("{a}{b}"))).collect();
    for word in &words {
        add_rule(&muster, word).await;
    }
    let server = muster.from(muster_rigs::LOCALHOST).key(KEY);
    server.send("PUT", SERVER, json!({"private": true})).await.expect(201);
    for _ in 0..200 {
        let code = server.send("PATCH", SERVER, json!({"new_join_code": true})).await.expect(200)["join_code"].take();
        assert!(!words.iter().any(|word| code.as_str().unwrap().contains(word)), "{code}");
    }
}
