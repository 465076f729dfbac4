//! Tests SkullRush's routes with exactly the requests that the game sends.

use muster_rigs::{LOCALHOST, Launch, Muster, eventually, host};
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(registers_updates_and_rotates, keeps_a_server_that_cannot_hear_a_refusal);

async fn jsoned(muster: &Muster) -> Value {
    muster.from(LOCALHOST).get("/jsoned").await.expect(200)
}

async fn registers_updates_and_rotates(launch: Launch) {
    let muster = launch.start().await;
    let [first, second, third] = ["a", "b", "c"].map(|letter| letter.repeat(100));
    let game = muster.from(host(1));
    let post = async |path: String| game.send("POST", &path, "").await;
    post(format!("//s/new/My%20Server/{first}")).await.expect(200);
    let server = |map, mode, players, max| json!([{"Name": "My Server", "Map": map, "GameMode": mode, "Players": players, "MaxPlayers": max, "IP": host(1)}]);
    assert_eq!(jsoned(&muster).await, server("test_map", "FFA", 0, 12));

    post(format!("//s/setmapgm/Arena/CTF/{first}")).await.expect(200);
    post(format!("//s/pulse/{first}/{second}")).await.expect(200);
    post(format!("/s/setplayers/3/8/{second}")).await.expect(200);
    for wrong in [&first, &third] {
        post(format!("//s/setmapgm/Stolen/X/{wrong}")).await.refused(403, "wrong_key");
        post(format!("//s/setplayers/1/1/{wrong}")).await.refused(403, "wrong_key");
        post(format!("//s/pulse/{wrong}/{third}")).await.refused(403, "wrong_key");
        post(format!("//s/new/Stolen/{wrong}")).await.refused(409, "address_taken");
    }
    post(format!("//s/setplayers/many/8/{second}")).await.refused(400, "invalid");
    muster
        .from(host(2))
        .key(KEY)
        .send("PUT", "/v1/games/skullrush/servers/6666", "")
        .await
        .expect(201);
    assert_eq!(jsoned(&muster).await, server("Arena", "CTF", 3, 8));
    assert_eq!(muster.listed("skullrush").await, [1, 2].map(|n| format!("{}:6666", host(n))));
    post(format!("//s/pulse/{second}/{third}")).await.expect(200);
}

async fn keeps_a_server_that_cannot_hear_a_refusal(launch: Launch) {
    let muster = launch.start().await;
    let untidy = format!("//s/new/a/b?c%0A%FF{}/key", "x".repeat(200));
    muster.from(host(1)).send("POST", &untidy, "").await.expect(200);
    muster.from(host(2)).send("POST", "//s/pulse/lost/key", "").await.expect(200);
    muster.from(host(2)).send("POST", "//s/setplayers/1/2/key", "").await.expect(200);
    let game = muster.from(host(3));
    let (early, new) = tokio::join!(
        game.send("POST", "//s/setmapgm/Arena/CTF/key", ""),
        game.send("POST", "//s/new/Late/key", "")
    );
    assert_eq!((early.status, new.status), (200, 200));

    let servers = jsoned(&muster).await;
    assert_eq!(servers[0]["Name"], format!("a/b?c \u{fffd}{}", "x".repeat(121)));
    assert_eq!(servers[1]["Name"], "SkullRush server");
    assert_eq!(servers[2]["Map"], "Arena");
}

#[tokio::test]
async fn the_setters_do_not_renew() {
    let muster = launch().settings("games.skullrush.ttl = \"1s\"").start().await;
    let game = muster.from(LOCALHOST);
    game.send("POST", "//s/new/Brief/key", "").await.expect(200);
    eventually("it expires", async || {
        game.send("POST", "//s/setplayers/1/2/key", "").await.status == 404
    })
    .await;
}

#[tokio::test]
async fn after_a_lost_pulse_a_later_one_keeps_the_server_and_its_name() {
    let launch = launch().date_off_by("+0");
    let muster = launch.start().await;
    let game = muster.from(LOCALHOST);
    game.send("POST", "//s/new/Kept/first", "").await.expect(200);
    game.send("POST", "//s/pulse/third/fourth", "").await.refused(403, "wrong_key");
    let _launch = launch.date_off_by("+46");
    eventually("it is overdue", async || {
        game.send("POST", "//s/pulse/third/fourth", "").await.status == 200
    })
    .await;
    assert_eq!(jsoned(&muster).await[0]["Name"], "Kept");
    game.send("POST", "//s/pulse/wrong/stolen", "").await.refused(403, "wrong_key");
    game.send("POST", "//s/pulse/fourth/fifth", "").await.expect(200);
}
