//! Tests private servers, which players can find only by their join code.

use muster_rigs::{LOCALHOST, Launch, Muster, Process, Quake3, RedFaction, Udp, eventually, host};
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(leaves_no_trace, is_seen_by_admins_and_bound_by_bans_and_quotas);

/// The games that get a private server. The last of them has no public server.
const GAMES: [&str; 6] = ["game", "luanti", "redfaction", "skullrush", "Quake3Arena", "unheard-of"];

fn fields(word: &str) -> Value {
    json!({
        "name": word, "map": word, "mode": word, "version": "68", "tags": [word], "description": word,
        "players": 3, "max_players": 8, "joinable": true, "identity": format!("{IDENTITY}{word}"),
    })
}

async fn list(muster: &Muster, n: u32, game: &str, fields: &Value) -> Value {
    let path = format!("/v1/games/{game}/servers/7777");
    muster.from(host(n)).key(KEY).send("PUT", &path, fields).await.expect(201)
}

/// Returns the replies of every public route and protocol to a caller who knows a server's address and ids.
async fn all_that_is_public(muster: &Muster, ids: &[String]) -> Vec<String> {
    let (player, address) = (muster.from(LOCALHOST), format!("{}:7777", host(1)));
    let documented = player.get("/openapi.json").await.json()["paths"].take();
    let routes = documented.as_object().unwrap().iter().filter(|(path, methods)| {
        methods.get("get").is_some() && !path.ends_with("/events") && !path.ends_with("/joins")
    });
    let pages =
        ["/", "/games/{game}", "/games/{game}/servers/{server}", "/jsoned", "/list", "/geoip"];
    let queries = ["format=compact", "sort=players", "q=hush", "server={server}", "id={server}"];
    let queries = queries.map(|query| format!("/v1/games/{{game}}/servers?{query}"));
    let routes: Vec<_> =
        routes.map(|it| it.0.clone()).chain(pages.map(Into::into)).chain(queries).collect();

    let mut seen = Vec::new();
    for (game, id) in GAMES.iter().zip(ids) {
        for server in [id, &address] {
            for route in &routes {
                let reply =
                    player.get(&route.replace("{game}", game).replace("{server}", server)).await;
                seen.push(format!(
                    "{route}: {} {:?} {:?}",
                    reply.status,
                    reply.headers.get("etag"),
                    reply.body
                ));
            }
            let joins = format!("/v1/games/{game}/joins");
            seen.push(player.send("POST", &joins, json!({"server": server})).await.text());
        }
        let mut events = player.events(&format!("/v1/games/{game}/events")).await;
        seen.push(format!("{:?}", events.next().await));
    }
    let udp = async || Udp::new(LOCALHOST, muster.udp).await;
    seen.extend(RedFaction(udp().await).list(|_| false).await);
    seen.push(format!("{:?}", Quake3(udp().await).list("getservers 68 empty full").await));
    seen
}

async fn leaves_no_trace(launch: Launch) {
    let muster = launch.settings(LUANTI).start().await;
    let mut private = fields("hush");
    private["private"] = true.into();
    let mut ids = Vec::new();
    for game in GAMES {
        ids.push(list(&muster, 1, game, &private).await["server"]["id"].as_str().unwrap().into());
    }
    for game in &GAMES[..5] {
        list(&muster, 2, game, &fields("open")).await;
    }
    RedFaction::server(host(3), muster.udp).await;
    let _public = Quake3::server(host(3), muster.udp, "QuakeArena-1", "").await;
    eventually("it is listed", async || muster.list("Quake3Arena").await["total"] == 2).await;

    let mut events = muster.from(LOCALHOST).events("/v1/games/game/events").await;
    events.next().await;
    let with = all_that_is_public(&muster, &ids).await;
    muster.from(host(1)).key(KEY).send("PATCH", SERVER, json!({"players": 4})).await.expect(200);
    for game in GAMES {
        let path = format!("/v1/games/{game}/servers/7777");
        muster.from(host(1)).key(KEY).send("DELETE", &path, "").await.expect(204);
    }
    let without = all_that_is_public(&muster, &ids).await;
    assert_eq!(with.iter().zip(&without).find(|(with, without)| with != without), None);
    assert_eq!(with.len(), without.len());

    for (is_private, expected) in [(true, "remove"), (false, "upsert")] {
        muster
            .from(host(2))
            .key(KEY)
            .send("PATCH", SERVER, json!({"private": is_private}))
            .await
            .expect(200);
        let (event, server) = events.next().await.unwrap();
        assert_eq!((&*event, &server["ip"]), (expected, &json!(host(2))));
    }
}

async fn is_seen_by_admins_and_bound_by_bans_and_quotas(launch: Launch) {
    let muster = launch.settings("limits.max_servers = 2").start().await;
    let private = json!({"private": true, "name": "hush", "description": "ours"});
    let code = register(&muster, host(1), private.clone()).await.json()["join_code"].take();
    let code = code.as_str().unwrap();
    assert_eq!(look_up(&muster, code).await.expect(200)["server"]["description"], "ours");
    let seen = muster.admin().get("/admin/v1/servers").await;
    assert!(seen.text().contains("\"private\":true") && !seen.text().contains(code), "{seen:?}");
    assert_eq!(muster.metric("muster_private_servers").await, 1.0);

    let put = async |n, path| muster.from(host(n)).key(KEY).send("PUT", path, &private).await;
    put(1, "/v1/games/game/servers/7778").await.refused(409, "quota_exceeded");
    put(2, SERVER).await.expect(201);
    put(3, SERVER).await.refused(503, "full");

    ban(&muster, host(1)).await;
    eventually("it has gone", async || look_up(&muster, code).await.status == 404).await;
    put(1, SERVER).await.refused(403, "banned");
}

#[tokio::test]
async fn announce_prints_the_code() {
    let muster = launch().start().await;
    let mut command = muster.launch.command();
    command.args(["announce", "game", "--port", "7777", "--private", "--url", &muster.url()]);
    let mut announcer = Process::spawn(&mut command);
    announcer.until_logged("its join code is ").await;
    let code = announcer.log().split_once("its join code is ").unwrap().1[..8].to_owned();
    assert_eq!(look_up(&muster, &code).await.expect(200)["server"]["private"], true);
    assert_eq!(muster.list("game").await["total"], 0);
}
