//! Tests the C# client under Mono. `punching.rs` tests its hosting and joining through routers.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use muster_rigs::{LOCALHOST, Muster, Process, eventually, host, random_loopback_ip};
use serde_json::json;

use crate::namespace::{Namespace, shell};
use crate::support::*;

const NAME: &str = "Мир 世界 سلام 🎮 \"/\\<";

/// The path of a script that runs `Game.cs`. The first use compiles the game, with warnings as errors.
pub(crate) static GAME: LazyLock<PathBuf> = LazyLock::new(|| {
    let (root, game) =
        (env!("CARGO_MANIFEST_DIR"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("csharp"));
    shell(&format!(
        "mcs -langversion:7 -warn:4 -warnaserror -r:System.Net.Http -r:System.Runtime.Serialization \
         -out:'{}.exe' '{root}/clients/Muster.cs' '{root}/tests/full/Game.cs'",
        game.display()
    ));
    std::fs::write(&game, "#!/bin/sh\nLANG=C.UTF-8 no_proxy='*' exec mono \"$0.exe\" \"$@\"\n")
        .unwrap();
    std::fs::set_permissions(&game, PermissionsExt::from_mode(0o755)).unwrap();
    game
});

fn start(url: &str, arguments: &[&str]) -> Process {
    Process::spawn(Command::new(&*GAME).arg(url).args(arguments))
}

async fn output(url: &str, arguments: &[&str]) -> String {
    let mut game = start(url, arguments);
    game.wait().await;
    game.log()
}

async fn until_map(muster: &Muster, map: &str) {
    eventually("it is listed", async || muster.list("game").await["servers"][0]["map"] == map)
        .await;
}

#[tokio::test]
async fn stays_listed_through_a_restart_a_refused_update_and_a_ban() {
    let launch = launch()
        .settings("games.game.ttl = '3s'")
        .listen_on(&format!("{}:0", random_loopback_ip()));
    let mut muster = launch.start().await;
    let mut game = start(&muster.url(), &["announce", NAME, "eu"]);
    game.until_logged(&format!("listed {NAME}")).await;
    writeln!(game.stdin(), "砂漠").unwrap();
    until_map(&muster, "砂漠").await;
    let listed = muster.list("game").await["servers"][0].take();
    assert_eq!((&listed["name"], &listed["tags"]), (&json!(NAME), &json!(["eu"])));

    writeln!(game.stdin(), "{}", "m".repeat(65)).unwrap();
    game.until_logged("rejected RefusedException invalid: the field \"map\"").await;
    muster.process.kill();
    game.until_logged("after UnreachableException : cannot reach").await;
    let muster = muster.successor().start().await;
    until_map(&muster, "砂漠").await;

    let ban = ban(&muster, LOCALHOST).await;
    game.until_logged("after RefusedException banned").await;
    assert!(output(&muster.url(), &["list"]).await.starts_with("RefusedException banned"));
    muster.admin().send("DELETE", &ban, "").await.expect(204);
    until_map(&muster, "砂漠").await;

    writeln!(game.stdin()).unwrap();
    assert!(game.wait().await.success());
    assert_eq!(muster.metric("muster_servers_removed_total{reason=\"unlisted\"}").await, 1.0);
    let hopeless = output(&muster.url(), &["announce", &"n".repeat(129)]).await;
    assert!(hopeless.starts_with("RefusedException invalid"), "{hopeless}");
}

#[tokio::test]
async fn lists_every_page_and_looks_up_within_a_rate_limit() {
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
    // Unless the client handles them, U+FFFF and the key `__type` each make .NET's JSON parser fail. One
    // server could then break every player's list.
    register(
        &muster,
        host(1002),
        json!({"name": "\u{ffff}", "map": "odd", "meta": {"__type": "x"}}),
    )
    .await;
    assert!(output(&muster.url(), &["list", "map=odd"]).await.ends_with(":7777 \u{fffd}\n"));
    let (url, last) = (muster.url(), format!("{}:7777", host(1001)));
    assert_eq!(output(&url, &["list", "map=dust"]).await.lines().count(), 1001);
    assert_eq!(output(&url, &["list", "limit=2"]).await.lines().count(), 2);
    assert_eq!(output(&url, &["list", "map=a&b é", "map=x"]).await, format!("{last} {NAME}\n"));
    assert_eq!(output(&url, &["lookup", &last, "127.9.9.9:1"]).await, "Дом [a b, ü]\nnone\n");
    // The client must obey `Retry-After`. If it retried sooner, each request would be refused many times.
    let refused =
        muster.metric("muster_requests_total{op=\"lookup\",outcome=\"rate_limited\"").await;
    assert!((1.0..=2.0).contains(&refused), "{refused}");
    assert!(output(&url, &["list", "colour=red"]).await.starts_with("RefusedException invalid"));
}

#[tokio::test]
async fn waits_as_long_as_it_is_told_and_can_be_cancelled() {
    let muster = launch().start().await;
    muster.admin().send("PUT", "/admin/v1/pause", json!({"paused": true})).await.expect(200);
    let mut game = start(&muster.url(), &["announce", "name"]);
    game.until_logged("waiting 30 after RefusedException registration_paused").await;
    writeln!(game.stdin()).unwrap();
    assert!(game.wait().await.success());

    let silent = TcpListener::bind((LOCALHOST, 0)).unwrap();
    let told = output(&format!("http://{}", silent.local_addr().unwrap()), &["cancel"]).await;
    assert!(told.starts_with("OperationCanceledException"), "{told}");
}

#[tokio::test]
async fn tells_the_game_of_a_field_that_was_left_out() {
    let muster = launch().settings("limits.large_field_bytes = 1").start().await;
    let mut game = start(&muster.url(), &["describe", "Welcome"]);
    game.until_logged("rejected RefusedException full: the tracker has no room for description")
        .await;
    assert_eq!(muster.list("game").await["total"], 1);
}

#[tokio::test]
async fn replaces_its_join_code() {
    let muster = launch().start().await;
    let mut game = start(&muster.url(), &["recode"]);
    let last_code = |game: &Process| game.log().rsplit("code ").next().unwrap().trim().to_owned();
    game.until_logged("code ").await;
    let old = last_code(&game);
    writeln!(game.stdin()).unwrap();
    eventually("it has a new code", async || last_code(&game) != old).await;
    for (code, status) in [(old, 404), (last_code(&game), 200)] {
        muster.from(LOCALHOST).get(&format!("/v1/games/game/lookup/{code}")).await.expect(status);
    }
}
