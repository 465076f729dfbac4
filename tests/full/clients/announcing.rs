//! Tests that every client keeps its server listed, and its fields right, through faults.

use std::time::Duration;

use muster_rigs::{CannedServer, Link, Muster, eventually};
use serde_json::json;
use tokio::time::sleep;

use super::{
    Client, registrations, successes, until_listed, until_pinged, with_dual_stack_localhost,
};
use crate::namespace::Namespace;
use crate::support::*;

on_clients! {
    [rust: Rust, mono: Mono, dotnet: Dotnet]
    pings_keep_it_listed_while_http_is_down,
    it_sends_only_what_has_changed,
    a_change_outlasts_a_passing_refusal,
    a_bad_field_is_reported_once_and_blocks_no_other,
    of_two_servers_with_one_identity_the_newer_stays,
    it_moves_to_the_next_url,
    it_is_listed_over_both_families_and_unlisted_from_both,
}

/// Starts a tracker behind a proxy that, like a CDN, has another IP and carries no UDP.
async fn behind_a_proxy() -> (Muster, Link, String) {
    let settings = "games.game.ttl = '3s'\nlisten.public_ping_host = '127.0.0.1'";
    let muster = launch().settings(settings).start().await;
    let link = Link::to(muster.http).await;
    let url = format!("http://{}", link.entrance);
    (muster, link, url)
}

async fn pings_keep_it_listed_while_http_is_down(client: Client) {
    let (muster, mut link, url) = behind_a_proxy().await;
    let mut server = client.announce(&url, 7777);
    until_pinged(&muster, 1).await;
    link.cut().await;
    server.set("map", "dust");
    server.process.until_logged("cannot reach").await;
    until_pinged(&muster, 4).await;
    link.restore().await;
    until_listed(&muster, "map", "dust").await;
    assert_eq!(registrations(&muster).await, 1.0);
}

async fn it_sends_only_what_has_changed(client: Client) {
    let muster = launch().start().await;
    let mut server = client.announce(&muster.url(), 7777);
    server.process.until_logged("listed").await;
    server.set("players", 3);
    until_listed(&muster, "players", 3).await;
    for _ in 0..20 {
        server.set("players", 3);
        sleep(Duration::from_millis(50)).await;
    }
    let received = async || muster.metric("muster_received_bytes_total{").await;
    let before = received().await;
    server.set("map", "dust");
    until_listed(&muster, "map", "dust").await;
    assert_eq!(received().await - before, r#"{"map":"dust"}"#.len() as f64);
    assert_eq!(
        [successes(&muster, "register").await, successes(&muster, "update").await],
        [1.0, 2.0]
    );
}

async fn a_change_outlasts_a_passing_refusal(client: Client) {
    let (muster, mut link, url) = behind_a_proxy().await;
    let mut server = client.announce(&url, 7777);
    server.process.until_logged("listed").await;
    let problem = json!({"code": "full", "detail": "the store is out of memory"}).to_string();
    let full = CannedServer::start("503 Service Unavailable\r\nRetry-After: 1", &problem).await;
    link.turn_to(full.address).await;
    server.set("private", true);
    server.process.until_logged("out of memory").await;
    link.turn_to(muster.http).await;
    eventually("it is hidden", async || muster.list("game").await["total"] == 0).await;
    server.process.until_logged("code").await;
    assert_eq!(registrations(&muster).await, 1.0);
}

async fn a_bad_field_is_reported_once_and_blocks_no_other(client: Client) {
    let muster = launch().start().await;
    let mut server = client.announce(&muster.url(), 7777);
    server.process.until_logged("listed").await;
    server.set("map", "m".repeat(65));
    for players in 1..=20 {
        server.set("players", players);
        sleep(Duration::from_millis(20)).await;
    }
    until_listed(&muster, "players", 20).await;
    server.process.until_logged("at most 64").await;
    server.set("map", "dust");
    until_listed(&muster, "map", "dust").await;
    assert_eq!(server.process.log().matches("at most 64").count(), 1);
    assert!(muster.metric("muster_requests_total{op=\"update\",outcome=\"invalid\"").await <= 2.0);
}

async fn of_two_servers_with_one_identity_the_newer_stays(client: Client) {
    let muster = launch().settings("games.game = { ttl = '3s', servers_per_ip = 9 }").start().await;
    let mut older = client.announce(&muster.url(), 1);
    until_pinged(&muster, 1).await;
    let newer = client.announce(&muster.url(), 2);
    older.process.until_logged("another running server has the same identity").await;
    until_pinged(&muster, 2).await;
    assert_eq!(
        (muster.listed("game").await, registrations(&muster).await),
        (vec!["127.0.0.1:2".into()], 2.0)
    );
    newer.quit().await;
    until_listed(&muster, "port", 1).await;
}

async fn it_moves_to_the_next_url(client: Client) {
    let broken = CannedServer::start("502 Bad Gateway", "<html>").await;
    let launch = || launch().settings("games.game.ttl = '3s'");
    let (mut first, second) = (launch().start().await, launch().start().await);
    let urls = [broken.url(), first.url(), second.url()].join(",");
    let mut server = client.announce(&urls, 7777);
    server.set("map", "dust");
    until_listed(&first, "map", "dust").await;
    first.process.kill();
    until_listed(&second, "map", "dust").await;
    until_pinged(&second, 1).await;
    assert_eq!(broken.requests(), 1);
    assert!(client.output(&urls, "list", &[]).await.contains("127.0.0.1:7777"));
    server.quit().await;
    assert_eq!(second.list("game").await["total"], 0);
}

async fn it_is_listed_over_both_families_and_unlisted_from_both(client: Client) {
    let _alone = Namespace::enter_new();
    let muster = launch().listen_on("[::]:0").settings("games.game.ttl = '3s'").start().await;
    let (wrapper, certificate) = (with_dual_stack_localhost(&muster), muster.certificate());
    let url = format!("https://localhost:{}", muster.https.port());
    let flags = ["--ca", certificate.to_str().unwrap()];
    let mut server = client.announce_under(&wrapper.each_ref().map(|it| &**it), &url, 7777, &flags);

    let addresses = json!([{"ip": "127.0.0.1", "port": 7777}, {"ip": "::1", "port": 7777}]);
    until_listed(&muster, "addresses", addresses).await;
    server.set("map", "dust");
    eventually("both have the change", async || {
        muster.admin().get("/admin/v1/servers?q=dust").await.json()["total"] == 2
    })
    .await;
    until_pinged(&muster, 8).await;
    assert_eq!(
        (muster.list("game").await["total"].take(), registrations(&muster).await),
        (json!(1), 2.0)
    );
    server.quit().await;
    assert_eq!(muster.metric("muster_servers_removed_total{reason=\"unlisted\"}").await, 2.0);
}
