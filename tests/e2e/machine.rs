//! Tests a front end that runs under the operating system's limits on open files and on memory.

use std::net::UdpSocket;

use futures_util::{StreamExt, stream};
use muster_rigs::{LOCALHOST, eventually, host};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn waiting_hosts_and_checks_leave_open_files_for_lists_and_the_admin() {
    const FILES: u32 = 256;
    let settings = "checks.allow_private = true\ngames.game.check = { udp = 'ff' }";
    let launch = launch().under(&["prlimit", &format!("--nofile={FILES}")]);
    let muster = launch.settings(settings).start().await;
    // The servers list this socket's port. It never answers, so each check keeps a socket open for seconds.
    let silent = UdpSocket::bind("0.0.0.0:0").unwrap();
    let path = format!("{LIST}/{}", silent.local_addr().unwrap().port());
    let mut waiting = Vec::new();
    for n in 0..FILES + 20 {
        let server = muster.from(host(n)).key(KEY).header("connection", "close");
        server.send("PUT", &path, json!({"joinable": true})).await.expect(201);
        let (status, stream) =
            ask_without_reading(&muster, host(n), &format!("{path}/joins")).await;
        assert!(matches!(status, 200 | 503));
        waiting.extend((status == 200).then_some(stream));
    }
    assert!((100..FILES as usize).contains(&waiting.len()));
    eventually("checks have been made", async || {
        assert_eq!(muster.list("game").await["total"], FILES + 20);
        muster.admin().get("/healthz").await.expect(200);
        muster.metric("muster_checks_total{result=\"unreachable\"}").await > 0.0
    })
    .await;
    assert_eq!(muster.metric("muster_checks_total{result=\"failed\"}").await, 0.0);
    assert!(!muster.process.log().contains("cannot accept"));
}

#[tokio::test]
async fn near_the_limit_on_memory_new_servers_are_refused_and_known_ones_stay() {
    let muster = launch().under(&["prlimit", "--data=134217728"]).start().await;
    let fields = json!({"mods": vec!["m".repeat(63); 900]}).to_string();
    let put = async |n| muster.from(host(n)).key(KEY).send("PUT", SERVER, &fields).await;
    let mut listed = 0;
    let refusal = loop {
        let reply = put(listed).await;
        if reply.status != 201 {
            break reply;
        }
        listed += 1;
        assert!(listed < 3000, "their mods alone are over the limit");
    };
    assert!(refusal.refused(503, "full").contains("memory") && listed > 100);
    put(0).await.expect(200);
    let list = muster.from(LOCALHOST).get(&format!("{LIST}?limit=1")).await.expect(200);
    assert_eq!(list["total"], listed);
}

#[tokio::test]
async fn the_memory_of_games_that_have_left_is_returned() {
    let muster = launch().start().await;
    let empty = muster.process.resident_bytes();
    let growth = || muster.process.resident_bytes().saturating_sub(empty);
    let register = async |n| {
        let path = format!("/v1/games/game-{n}/servers/7777");
        muster.from(host(n)).key(KEY).send("PUT", &path, distinct_fields(n)).await.expect(201);
    };
    stream::iter(0..10_000).for_each_concurrent(16, register).await;
    let peak = growth();
    assert!(reload(&muster, "allowed_games = ['another']").await);
    eventually("most of it is returned", async || growth() < peak / 2).await;
}
