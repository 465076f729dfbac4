//! Tests the queries of servers that have registered.

use muster_rigs::{Dns, Launch, eventually};
use serde_json::json;

use super::{A2S, a2s};
use crate::support::*;

on_both_stores!(an_answer_replaces_what_was_registered_for_as_long_as_the_server_answers);

async fn an_answer_replaces_what_was_registered_for_as_long_as_the_server_answers(launch: Launch) {
    let (muster, game) = (launch.settings(A2S).start().await, a2s("True", 3).await);
    let (ip, at) = (game.address.ip(), format!("{}:7777", game.address.ip()));
    let claims = json!({
        "name": "Claimed", "map": "own", "mode": "ctf", "players": 24, "max_players": 24, "password": true,
        "tags": ["own"], "query_port": game.address.port(),
    });
    assert_eq!(register(&muster, ip, claims.clone()).await.json()["check"], "a2s");
    let listed = until_field(&muster, &at, "queried", true).await;
    let fields = ["name", "map", "players", "password", "mode", "tags"].map(|field| &listed[field]);
    assert_eq!(json!(fields), json!(["True", "de_dust", 3, false, "ctf", ["own"]]));

    // No later write brings the claims back, even for a moment.
    for method in ["PUT", "PATCH"] {
        let server =
            muster.from(ip).key(KEY).send(method, SERVER, &claims).await.expect(200)["server"]
                .take();
        assert_eq!(
            json!([server["name"], server["players"], server["queried"]]),
            json!(["True", 3, true])
        );
    }
    admin(&muster, "POST", "rules", json!({"word": "cheats", "reason": "none"})).await.expect(201);
    game.change(|it| *it = muster_rigs::A2sState::named("Free cheats", 4));
    assert_eq!(until_field(&muster, &at, "players", 4).await["name"], "True");

    drop(game);
    assert_eq!(until_field(&muster, &at, "reachable", false).await.get("queried"), None);
    assert_eq!(
        muster.from(ip).key(KEY).send("PATCH", SERVER, &claims).await.expect(200)["server"]["players"],
        24
    );
}

#[tokio::test]
async fn a_hostname_is_listed_only_while_it_leads_to_the_server() {
    let (game, other) = (a2s("Honest", 0).await, a2s("Impostor", 0).await);
    let record = |ip| [format!("host-record=play.example,{ip}")];
    let mut dns = Dns::start(&record(game.address.ip())).await;
    let join_url = "games.game.join_url = 'steam://connect/{host}:{port}'\n";
    let muster = launch().settings(&format!("{A2S}{join_url}{}", dns.setting())).start().await;
    let mut shown = Vec::new();
    for address in [game.address, other.address] {
        let first = register(
            &muster,
            address.ip(),
            json!({"hostname": "Play.Example.", "query_port": address.port()}),
        )
        .await;
        assert_eq!(first.json()["server"].get("hostname"), None);
        shown.push(until_field(&muster, &format!("{}:7777", address.ip()), "queried", true).await["hostname"].take());
    }
    assert_eq!(json!(shown), json!(["play.example", null]));
    let page = muster.from(game.address.ip()).get("/games/game").await.text();
    assert_eq!(page.matches("steam://connect/play.example:7777").count(), 1);

    dns.replace(&record(other.address.ip())).await;
    let at = format!("{}:7777", game.address.ip());
    eventually("it is withdrawn", async || {
        look_up(&muster, &at).await.json()["server"]["hostname"].is_null()
    })
    .await;
    let wrong = muster
        .from(game.address.ip())
        .key(KEY)
        .send("PATCH", SERVER, json!({"hostname": "a/b"}))
        .await;
    assert!(wrong.refused(400, "invalid").contains("DNS name"));
}
