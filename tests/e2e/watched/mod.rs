//! Tests watched servers as admins use them. `registered` tests the queries of servers that register, `names` tests
//! the DNS, `fleet` tests faults, and `submissions` tests what owners do. `tests/full/watched.rs` has real servers.

mod fleet;
mod names;
mod registered;
mod submissions;

use std::net::SocketAddr;

use muster_rigs::{
    A2sState, GameServer, LOCALHOST, Launch, Muster, eventually, random_loopback_ip,
};
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(a_watched_server_is_listed_until_it_misses_three_queries_and_then_returns);

const A2S: &str = "checks.allow_private = true\ndatabase.url = 'sqlite:watched.sqlite'\n\
                   games.game.check = 'a2s'\ngames.game.check_interval = '1s'\n";
const WATCHED: &str = "games/game/watched";

async fn a2s(name: &str, players: usize) -> GameServer<A2sState> {
    GameServer::a2s((random_loopback_ip(), 0), A2sState::named(name, players)).await
}

/// Waits until the watched server with this id is down for a reason that includes `cause`.
async fn until_down(muster: &Muster, id: &str, cause: &str) {
    eventually(cause, async || {
        let server =
            admin(muster, "GET", &format!("watched?q={id}"), "").await.expect(200)["watched"][0]
                .take();
        server["state"] == "down" && server["problem"].as_str().unwrap().contains(cause)
    })
    .await;
    look_up(muster, id).await.refused(404, "not_registered");
}

async fn a_watched_server_is_listed_until_it_misses_three_queries_and_then_returns(launch: Launch) {
    let muster = launch.settings(&format!("{A2S}games.game.ttl = '2s'\n")).start().await;
    let game = a2s("\u{1}  Café\t PvP", 2).await;
    game.change(|it| (it.bots, it.password, it.keywords) = (1, true, "\t\tpvp,,eu".into()));
    let (address, query_port) = (SocketAddr::new(game.address.ip(), 7777), game.address.port());
    let body = json!({"address": address, "query_port": query_port});
    let id =
        admin(&muster, "POST", WATCHED, body).await.expect(201)["id"].as_str().unwrap().to_owned();
    let expected = json!({
        "ip": address.ip(), "port": 7777, "query_port": query_port, "id": id, "queried": true, "reachable": true,
        "name": "Café PvP", "map": "de_dust", "mode": "Counter-Strike", "version": "1.0.7", "meta": {},
        "players": 2, "max_players": 24, "bots": 1, "password": true, "tags": ["pvp", "eu"],
    });
    until_field(&muster, &id, "players", 2).await;
    assert_eq!(
        muster.from(LOCALHOST).get(&format!("{LIST}?search=cafe&tag=eu")).await.json()["servers"],
        json!([expected])
    );
    assert_eq!(
        look_up(&muster, &id).await.json()["server"]["player_names"],
        json!(["Player 000", "Player 001"])
    );

    game.change(|it| (it.players, it.hides_players) = (vec![String::new(); 5], true));
    assert_eq!(until_field(&muster, &id, "players", 5).await.get("player_names"), None);
    let taken = muster.from(address.ip()).key(KEY).send("PUT", SERVER, "").await;
    assert!(taken.refused(409, "address_taken").contains("watched"));

    let misses =
        async || muster.metric("muster_watched_queries_total{result=\"unreachable\"}").await;
    let (at, state) = (game.address, A2sState::named("Back", 0));
    drop(game);
    eventually("it is unlisted", async || {
        let (before, is_listed, after) =
            (misses().await, look_up(&muster, &id).await.status == 200, misses().await);
        assert!(
            if is_listed { before <= 3.0 } else { after >= 3.0 },
            "{is_listed} after {after} misses"
        );
        !is_listed
    })
    .await;
    until_down(&muster, &id, &format!("nothing listens at {at}")).await;
    let game = GameServer::a2s(at, state).await;
    until_field(&muster, &id, "name", "Back").await;

    admin(&muster, "DELETE", &format!("{WATCHED}/{id}"), "").await.expect(204);
    eventually("it is forgotten", async || {
        muster.metric("muster_watched_servers").await == 0.0
            && muster.listed("game").await.is_empty()
    })
    .await;
    let asked = game.queries().len();
    muster_rigs::throughout(std::time::Duration::from_millis(1500), async || {
        assert!(game.queries().len() <= asked + 1)
    })
    .await;
}

#[tokio::test]
async fn bans_word_rules_history_and_badges_apply_but_the_address_quotas_do_not() {
    let muster = launch()
        .settings(&format!("{A2S}{HISTORY}{PUBLISHER}games.game.publishers_only = true\n"))
        .start()
        .await;
    let first = a2s("First", 3).await;
    let second = GameServer::a2s((first.address.ip(), 0), A2sState::named("Second", 0)).await;
    let ids = [watch(&muster, first.address).await, watch(&muster, second.address).await];
    eventually("both are listed", async || muster.listed("game").await.len() == 2).await;
    let get = async |path: String| muster.from(LOCALHOST).get(&path).await;
    eventually("it has history", async || {
        get(format!("/v1/games/game/lookup/{}/history", ids[0])).await.json()["peak"] == 3
    })
    .await;
    assert!(
        get(format!("/games/game/servers/{}/badge.svg", ids[0])).await.text().contains("3 / 24")
    );

    admin(&muster, "POST", "rules", json!({"word": "cheats", "reason": "no cheats"}))
        .await
        .expect(201);
    second.change(|it| it.name = "Free cheats".into());
    until_down(&muster, &ids[1], "no cheats").await;
    let lift = ban(&muster, first.address.ip()).await;
    until_down(&muster, &ids[0], "banned").await;
    let (asked, others) = (first.queries().len(), a2s("Clock", 0).await);
    watch(&muster, others.address).await;
    eventually("two intervals have passed", async || others.queries().len() > 2).await;
    assert_eq!(first.queries().len(), asked);
    muster.admin().send("DELETE", &lift, "").await.expect(204);
    until_field(&muster, &ids[0], "name", "First").await;

    assert!(reload(&muster, "database.url = 'sqlite:watched.sqlite'").await);
    until_down(&muster, &ids[0], "set games.game.check").await;
}

#[tokio::test]
async fn a_server_that_is_silent_or_speaks_another_protocol_is_explained() {
    let muster =
        launch().settings(&format!("{A2S}games.craft = {{ check = 'minecraft' }}\n")).start().await;
    let silent =
        GameServer::a2s((LOCALHOST, 0), A2sState { is_silent: true, ..A2sState::default() }).await;
    let id = watch(&muster, silent.address).await;
    let web = admin(&muster, "POST", "games/craft/watched", json!({"address": muster.http}))
        .await
        .expect(201);
    until_down(&muster, web["id"].as_str().unwrap(), "not as a server of the kind \"minecraft\"")
        .await;
    until_down(&muster, &id, "does not answer; check its firewall").await;
}

#[tokio::test]
async fn an_answer_from_another_address_is_ignored() {
    let muster = launch().settings(A2S).start().await;
    let silent =
        GameServer::a2s((LOCALHOST, 0), A2sState { is_silent: true, ..A2sState::default() }).await;
    let id = watch(&muster, silent.address).await;
    eventually("it is asked", async || !silent.queries().is_empty()).await;
    let forger = std::net::UdpSocket::bind((LOCALHOST, 0)).unwrap();
    let state = A2sState { skips_challenge: true, ..A2sState::named("Forged", 0) };
    forger.send_to(&state.replies(b"....T")[0], &silent.queries()[0]).unwrap();
    until_down(&muster, &id, "does not answer").await;
    assert_eq!(muster.metric("muster_watched_queries_total{result=\"reachable\"}").await, 0.0);
}

#[tokio::test]
async fn the_commands_add_import_search_and_remove() {
    let muster = launch().settings(A2S).start().await;
    let games = [a2s("Alpha", 1).await, a2s("\u{1b}[31mBeta", 2).await];
    let [alpha, beta] = [0, 1].map(|it| games[it].address.to_string());
    assert!(
        command(&muster, &["watch", "add", "game", &alpha])
            .starts_with(&format!("Watching {alpha} in game"))
    );
    let file = format!(
        "\u{feff}Our servers\r\nName;Address\r\nA;{alpha}\r\n;\r\nB;{beta}\r\nC;127.0.0.1:1\r\nD;soon\r\n"
    );
    std::fs::write(muster.launch.directory().join("list.csv"), file).unwrap();
    assert_eq!(
        command(&muster, &["watch", "import", "game", "list.csv"]),
        "Added 2 servers, already had 1, and skipped 1 line.\nwarning: line 7: \"soon\" is not a server's address\n"
    );
    eventually("each has its state", async || {
        command(&muster, &["watch", "list", "--state", "waiting"]).lines().count() == 1
    })
    .await;
    let down = command(&muster, &["watch", "list", "game", "--state", "down"]);
    assert!(down.lines().count() == 2 && down.contains("nothing listens at 127.0.0.1:1"), "{down}");
    let found = command(&muster, &["watch", "list", "--search", "BETA"]);
    assert!(
        found.contains(&beta) && !found.contains(&alpha) && !found.contains('\u{1b}'),
        "{found}"
    );
    let host = games[0].address.ip().to_string();
    assert_eq!(command(&muster, &["watch", "remove", "game", &host]), format!("Removed {host}.\n"));
    assert!(
        command(&muster, &["watch", "remove", "game", &alpha]).contains("has no watched server")
    );
    let audit = command(&muster, &["audit"]);
    assert!(
        ["watch.add", "watch.import", "watch.remove"].iter().all(|it| audit.contains(it)),
        "{audit}"
    );
}

#[tokio::test]
async fn a_mistake_is_named() {
    let team = "admin.tokens = [{ name = 't', token = 'the-token-of-a-team', role = 'moderator', games = ['other'] }]\n";
    let muster = launch().settings(&format!("{A2S}{team}")).start().await;
    for (path, body, cause) in [
        (WATCHED, json!({"address": "http://a.example/"}), "is not a server's address"),
        (WATCHED, json!({"address": "a.example:99999"}), "is not a port"),
        (WATCHED, json!({"address": "a.example", "query_port": 0}), "query_port"),
        ("games/other/watched", json!({"address": "a.example"}), "set games.other.check"),
    ] {
        let detail = admin(&muster, "POST", path, body).await.refused(400, "invalid");
        assert!(detail.contains(cause), "{detail}");
    }
    let (id, team) = (
        watch(&muster, "127.0.0.1:1").await,
        muster_rigs::Caller::plain(LOCALHOST, muster.admin).key("the-token-of-a-team"),
    );
    assert_eq!(
        team.get("/admin/v1/watched").await.expect(200)["watched"],
        Value::Array(Vec::new())
    );
    team.send("DELETE", &format!("/admin/v1/{WATCHED}/{id}"), "").await.refused(403, "forbidden");
    team.send("DELETE", &format!("/admin/v1/games/other/watched/{id}"), "")
        .await
        .refused(404, "not_found");

    for (settings, cause) in [
        ("games.g.submissions = true", "needs games.g.check"),
        ("games.g = { check = 'a2s', check_interval = '500ms' }", "from 1s to 1h"),
        (
            "store.redis = 'redis://127.0.0.1:1'\ngames.g = { check = 'a2s', submissions = true }",
            "needs a database",
        ),
    ] {
        let error = run(&launch().settings(settings), &["check-config"]).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
