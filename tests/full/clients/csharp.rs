//! Tests what is particular to the C# client: its life in an engine's loop, its sockets and its exceptions.

use std::io::Write;
use std::net::TcpListener;
use std::process::Command;

use muster_rigs::{LOCALHOST, Process, eventually, host, random_loopback_ip};
use serde_json::json;

use super::{
    Client, registrations, successes, until_listed, until_pinged, with_dual_stack_localhost,
};
use crate::namespace::{Namespace, shell};
use crate::support::*;

on_clients! {
    [mono: Mono, dotnet: Dotnet]
    stays_listed_through_a_restart_and_a_ban,
    keeps_its_listing_and_its_code_while_the_engine_is_paused,
    is_unlisted_when_it_is_cancelled_on_the_last_frame,
    a_dual_mode_socket_hosts_and_joins_over_either_family,
    lists_every_page_and_looks_up_within_a_rate_limit,
    waits_as_long_as_it_is_told_and_can_be_cancelled,
    reports_a_field_that_was_left_out_and_a_check,
    reads_history,
}

const NAME: &str = "Мир 世界 سلام 🎮 \"/\\<";

fn order(game: &mut Process, line: &str) {
    writeln!(game.stdin(), "{line}").unwrap();
}

fn last_code(game: &Process) -> String {
    game.log().rsplit_once("code ").unwrap().1[..8].to_owned()
}

async fn stays_listed_through_a_restart_and_a_ban(client: Client) {
    let launch = launch().settings("games.game.ttl = '3s'");
    let mut muster = launch.listen_on(&format!("{}:0", random_loopback_ip())).start().await;
    let mut game = client.start(&muster.url(), "announce", &[NAME, "eu"]);
    game.until_logged(&format!("listed {NAME}")).await;
    order(&mut game, "map 砂漠\nrotate");
    until_listed(&muster, "map", "砂漠").await;
    let listed = muster.list("game").await["servers"][0].take();
    assert_eq!((&listed["name"], &listed["tags"]), (&json!(NAME), &json!(["eu"])));
    eventually("it has replaced its key", async || successes(&muster, "heartbeat").await >= 2.0)
        .await;

    muster.process.kill();
    game.until_logged("after UnreachableException : cannot reach").await;
    let muster = muster.successor().start().await;
    until_listed(&muster, "map", "砂漠").await;

    let ban = ban(&muster, LOCALHOST).await;
    game.until_logged("after RefusedException banned").await;
    assert!(client.output(&muster.url(), "list", &[]).await.starts_with("RefusedException banned"));
    muster.admin().send("DELETE", &ban, "").await.expect(204);
    until_listed(&muster, "map", "砂漠").await;

    let hopeless = client.output(&muster.url(), "announce", &[&"n".repeat(129)]).await;
    assert!(hopeless.starts_with("RefusedException invalid"), "{hopeless}");
}

async fn keeps_its_listing_and_its_code_while_the_engine_is_paused(client: Client) {
    let muster = launch().settings("games.game.ttl = '3s'").start().await;
    let mut game = client.start(&muster.url(), "announce", &["name"]);
    order(&mut game, "private");
    game.until_logged("code ").await;
    let old = last_code(&game);

    order(&mut game, "recode\npause");
    eventually("the code is replaced", async || look_up(&muster, &old).await.status == 404).await;
    game.until_logged("paused").await;
    until_pinged(&muster, 4).await;
    order(&mut game, "resume");
    eventually("it is told the new code", async || last_code(&game) != old).await;
    look_up(&muster, &last_code(&game)).await.expect(200);
    assert_eq!(registrations(&muster).await, 1.0);
    assert!(!game.log().contains("not on the main thread"));
}

async fn is_unlisted_when_it_is_cancelled_on_the_last_frame(client: Client) {
    let muster = launch().start().await;
    for _ in 0..2 {
        let mut game = client.start(&muster.url(), "announce", &["name"]);
        game.until_logged("listed").await;
        order(&mut game, "quit");
        assert!(game.wait().await.success() && !game.log().contains("address_taken"));
        eventually("it has gone", async || muster.list("game").await["total"] == 0).await;
    }
}

async fn a_dual_mode_socket_hosts_and_joins_over_either_family(client: Client) {
    let _alone = Namespace::enter_new();
    let muster = launch().listen_on("[::]:0").start().await;
    let (wrapper, url) =
        (with_dual_stack_localhost(&muster), format!("http://localhost:{}", muster.http.port()));
    let start = |command, arguments: [&str; 2]| {
        let words = client.words(&url, command);
        Process::spawn(Command::new(&wrapper[0]).args(&wrapper[1..]).args(words).args(arguments))
    };
    // Each host is killed, so the next one must claim its addresses through the game's socket.
    for (hosts, listings, answers) in
        [("ipv4", 1.0, ["127.0.0.1", "127.0.0.1"]), ("dual", 3.0, ["127.0.0.1", "[::1]"])]
    {
        let mut host = start("host", ["7777", hosts]);
        host.until_logged("code ").await;
        eventually("it is listed", async || registrations(&muster).await == listings).await;
        for (players, answer) in ["ipv4", "dual"].into_iter().zip(answers) {
            let mut player = start("play", [&last_code(&host), players]);
            player.wait().await;
            assert_eq!(player.log(), format!("{answer}:7777 says welcome\n"), "{hosts}, {players}");
        }
    }
}

async fn lists_every_page_and_looks_up_within_a_rate_limit(client: Client) {
    // The test settings exempt 127.0.0.1 from rate limits, so use another address, in a new namespace.
    let _alone = Namespace::enter_new();
    shell("ip address add 198.18.0.1/32 dev lo");
    let slow = "limits.lists = { per_second = 1, burst = 1 }";
    let muster = launch().listen_on("198.18.0.1:0").settings(slow).start().await;
    for n in 0..1002 {
        let (name, map) = if n == 1001 { (NAME, "a&b é") } else { ("plain", "dust") };
        let fields = json!({"name": name, "map": map, "description": "Дом", "meta": {"a b": "ü"}});
        register(&muster, host(n), fields).await;
    }
    let (url, last) = (muster.url(), format!("{}:7777", host(1001)));
    let list = async |filters: &[&str]| client.output(&url, "list", filters).await;
    assert_eq!(list(&["map=dust"]).await.lines().count(), 1001);
    assert_eq!(list(&["limit=2"]).await.lines().count(), 2);
    assert_eq!(list(&["map=a&b é", "map=x"]).await, format!("{last} {NAME}\n"));
    assert_eq!(
        client.output(&url, "lookup", &[&last, "127.9.9.9:1"]).await,
        "Дом [a b, ü]\nnone\n"
    );
    // The client must obey `Retry-After`. If it retried sooner, each request would be refused many times.
    let refused =
        muster.metric("muster_requests_total{op=\"lookup\",outcome=\"rate_limited\"").await;
    assert!(refused <= 2.0, "{refused}");
    assert!(list(&["colour=red"]).await.starts_with("RefusedException invalid"));
}

async fn waits_as_long_as_it_is_told_and_can_be_cancelled(client: Client) {
    let muster = launch().start().await;
    muster.admin().send("PUT", "/admin/v1/pause", json!({"paused": true})).await.expect(200);
    let mut game = client.start(&muster.url(), "announce", &["name"]);
    game.until_logged("waiting 30 after RefusedException registration_paused").await;
    game.until_logged("[503 30]").await;
    order(&mut game, "quit");
    assert!(game.wait().await.success());

    let silent = TcpListener::bind((LOCALHOST, 0)).unwrap();
    let told =
        client.output(&format!("http://{}", silent.local_addr().unwrap()), "cancel", &[]).await;
    assert!(told.contains("CanceledException"), "{told}");
}

async fn reports_a_field_that_was_left_out_and_a_check(client: Client) {
    let _alone = Namespace::enter_new();
    let settings =
        "limits.large_field_bytes = 1\nchecks.allow_private = true\ngames.game.check = 'tcp'";
    let muster = launch().settings(settings).start().await;
    let mut game = client.start(&muster.url(), "describe", &["Welcome"]);
    game.until_logged("rejected RefusedException full: the tracker has no room for description")
        .await;
    game.until_logged("reachable False").await;
    assert_eq!(muster.list("game").await["total"], 1);
}

on_clients!([mono: Mono, dotnet: Dotnet] a_studio_s_server_takes_reservations_and_drains);

async fn a_studio_s_server_takes_reservations_and_drains(client: Client) {
    let muster = launch().settings(&format!("{ACCOUNTS}{PUBLISHER}")).start().await;
    let quick_play = async |arguments| client.output(&muster.url(), "quick", arguments).await;
    assert_eq!(quick_play(&["game", "3"]).await, "host\n");

    let mut server = client.start(
        &muster.url(),
        "studio",
        &[PUBLISHER_TOKEN, "127.9.9.9", &account_token("ada", 600)],
    );
    server.until_logged("the login is down").await;
    eventually("it waits", async || muster.metric("muster_waiting_hosts").await == 1.0).await;
    let listed = muster.admin().get("/admin/v1/servers").await.expect(200);
    assert_eq!(
        [&listed["servers"][0]["account"], &listed["servers"][0]["publisher"]],
        ["ada", "official"]
    );
    for arguments in [&["game", "3", "release"][..], &["game", "4"]] {
        assert_eq!(quick_play(arguments).await, "play at 127.9.9.9:7777 False\n");
    }
    server.until_logged("reserved 4 é\"").await;

    writeln!(server.stdin(), "draining").unwrap();
    eventually("it drains", async || muster.list("game").await["servers"][0]["draining"] == true)
        .await;
}

async fn reads_history(client: Client) {
    let muster = launch().settings(HISTORY).start().await;
    register(&muster, host(1), json!({"players": 4})).await;
    let address = format!("{}:7777", host(1));
    let history = format!("/v1/games/game/lookup/{address}/history");
    eventually("it is ranked", async || {
        muster.from(LOCALHOST).get(&history).await.json()["rank"] == 1
    })
    .await;
    assert_eq!(
        client.output(&muster.url(), "history", &[&address]).await,
        "1 4 1 True 4\n1 0 True\n"
    );
    assert!(client.output(&muster.url(), "history", &["192.0.2.1:1"]).await.starts_with("none"));
}
