//! Tests the Windows build under Wine, and the README's commands in PowerShell. `tests/platforms` runs these.

#![allow(clippy::unwrap_used)]

#[path = "../e2e/support.rs"]
#[allow(dead_code, unused_macros)]
mod support;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use muster_rigs::{LOCALHOST, Launch, Muster, Process, RedFaction, Udp, Via, eventually, host};
use serde_json::json;

use crate::support::*;

fn under_wine() -> Launch {
    let program =
        std::env::var("WINDOWS_MUSTER").expect("the build, which `tests/platforms` makes");
    let launch = Launch::new(program).under(&["wine"]);
    // Make the folders private, because Wine gives a file its folder's permissions even when told not to.
    for folder in [launch.directory(), &launch.data_dir()] {
        std::fs::create_dir_all(folder).unwrap();
        std::fs::set_permissions(folder, PermissionsExt::from_mode(0o700)).unwrap();
    }
    launch
}

/// Stops the process with SIGINT, which Wine delivers as Ctrl-C, and asserts that it exits successfully.
async fn press_ctrl_c(process: &mut Process) {
    process.signal("INT");
    assert!(process.wait().await.success());
}

/// Asserts that only its owner can access the file. Wine maps that to mode 770, and gives other files 644.
#[track_caller]
fn assert_private(file: &Path) {
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o770, "{file:?}");
}

async fn until_players(muster: &Muster, count: u16) {
    eventually("it is listed", async || {
        muster.list("game").await["servers"][0]["players"] == count
    })
    .await;
}

#[tokio::test]
async fn registers_pings_lists_bans_reloads_and_restarts() {
    let mut muster = under_wine().env("MUSTER_UDP", "0.0.0.0:0").start().await;
    let ticket = register(&muster, host(1), json!({"name": "Мир"})).await.bytes_of("ping");
    let server = Udp::new(host(1), muster.udp).await;
    assert!(server.is_ignored(&[b'M'; 3000]).await);
    assert_eq!(server.ask(&ticket).await, LISTED);
    let game = RedFaction::server(host(2), muster.udp).await;
    assert_eq!(game.list(|_| false).await, [game.0.address().to_string()]);
    let list = muster.caller(LOCALHOST, Via::Http2).get(LIST).await.expect(200);
    assert_eq!(list["servers"][0]["name"], "Мир");
    ban(&muster, host(3)).await;

    muster.launch.clone().settings("allowed_games = ['game']").write_settings();
    eventually("it has reloaded", async || muster.list("redfaction").await["total"] == 0).await;
    let second = under_wine().env("MUSTER_HTTP", muster.http);
    assert!(run(&second, &[]).unwrap_err().contains("cannot listen on"));

    press_ctrl_c(&mut muster.process).await;
    assert!(muster.process.log().contains("stopped"));
    let muster = muster.launch.clone().without_env("MUSTER_ADMIN_TOKEN").start().await;
    assert_eq!(muster.list("game").await["servers"], list["servers"]);
    assert_eq!(Udp::new(host(1), muster.udp).await.ask(&ticket).await, LISTED);
    assert!(is_banned(&muster, 3).await);
    let admin = muster.launch.clone().env("MUSTER_ADMIN", muster.admin);
    assert!(run(&admin, &["status"]).unwrap().contains("Servers: 1."));
    run(&admin, &["check-config"]).unwrap();
    for name in ["admin-token", "key.pem", "store.redb", "servers-2.log"] {
        assert_private(&muster.launch.data_dir().join(name));
    }
}

#[tokio::test]
async fn announce_lists_pings_updates_and_unlists() {
    let muster = under_wine().settings("games.game.ttl = '3s'").start().await;
    let arguments =
        ["announce", "game", "--port", "7777", "--key-file", "key", "--url", &muster.url()];
    let mut announcer = Process::spawn(muster.launch.command().args(arguments));
    until_players(&muster, 0).await;
    let pings = async || muster.metric("muster_requests_total{op=\"ping\",outcome=\"ok\"").await;
    eventually("it pings", async || pings().await > 0.0).await;
    announcer.stdin().write_all(b"{\"players\": 3}\r\n").unwrap();
    until_players(&muster, 3).await;
    assert_private(&muster.launch.directory().join("key"));

    press_ctrl_c(&mut announcer).await;
    assert_eq!(muster.metric("muster_servers_removed_total{reason=\"unlisted\"}").await, 1.0);
}

#[tokio::test]
async fn the_readme_works_in_powershell() {
    let muster = under_wine().start().await;
    let block = include_str!("../../README.md").split("```powershell\n").nth(1).unwrap();
    let script = block.split("```").next().unwrap().replace("http://127.0.0.1:8080", &muster.url());
    let output = Command::new("pwsh")
        .env("TERM", "dumb")
        .args(["-NoProfile", "-Command", &script])
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains(" My first server\n"), "{output:?}");
    assert_eq!(muster.list("mygame").await["servers"][0]["map"], "dust");
}
