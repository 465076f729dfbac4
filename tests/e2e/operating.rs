//! Tests settings reloads, logs, metrics and the command line's help.

use std::cell::Cell;

use futures_util::future::join_all;
use muster_rigs::{ADMIN_TOKEN, Caller, LOCALHOST, Process, Via, eventually, host};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_certificate_swapped_under_traffic_fails_no_request() {
    let launch = launch().settings("tls = { cert = \"cert.pem\", key = \"key.pem\" }");
    let write =
        |name: &str, text: &str| std::fs::write(launch.directory().join(name), text).unwrap();
    let [(old_cert, old_key), (new_cert, new_key)] = [2090, 2091].map(|year| {
        let mut params = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
    });
    for (name, text) in [
        ("cert.pem", &old_cert),
        ("key.pem", &old_key),
        ("new.pem", &new_cert),
        ("both.pem", &[&*old_cert, &new_cert].concat()),
    ] {
        write(name, text);
    }
    let muster = launch.start().await;
    let trusting =
        |file, via| Caller::secure(LOCALHOST, muster.https, via, &launch.directory().join(file));
    let vias = [Via::Https, Via::Http2, Via::Http3];

    let (is_done, served) = (Cell::new(false), Cell::new(0));
    let traffic = join_all(vias.map(async |via| {
        let open = trusting("both.pem", via);
        while !is_done.get() {
            open.get(LIST).await.expect(200);
            trusting("both.pem", via).get(LIST).await.expect(200);
            served.set(served.get() + 1);
        }
    }));
    let swap = async {
        write("cert.pem", &new_cert);
        assert!(!reload_by_sighup(&muster).await, "half a pair is refused");
        for via in vias {
            assert!(trusting("new.pem", via).try_send("GET", LIST, "").await.is_err());
        }
        write("key.pem", &new_key);
        assert!(reload_by_sighup(&muster).await);
        for via in vias {
            trusting("new.pem", via).get(LIST).await.expect(200);
        }
        let before = served.get();
        eventually("traffic has gone on", async || served.get() > before + 9).await;
        is_done.set(true);
    };
    tokio::join!(traffic, swap);
    assert_eq!(
        muster.metric("muster_tls_certificate_expiry_timestamp_seconds").await,
        3_818_448_000.0
    );
}

#[tokio::test]
async fn limits_games_and_tokens_reload_and_a_bad_file_changes_nothing() {
    let token =
        |token| format!("[[admin.tokens]]\nname = \"a\"\nrole = \"viewer\"\ntoken = \"{token}\"\n");
    let muster =
        launch().without_env("MUSTER_ADMIN_TOKEN").settings(&token(ADMIN_TOKEN)).start().await;
    let caller = muster.from(host(1)).key(KEY);
    let ticket = register(&muster, host(1), json!({})).await.bytes_of("ping");
    caller.send("PUT", "/v1/games/other/servers/1", "").await.expect(201);

    let good = format!(
        "allowed_games = [\"game\"]\nstore.prefix = \"x\"\ngames.game = {{ ttl = \"5m\", servers_per_ip = 2 }}\n{}",
        token(OTHER_KEY)
    );
    for (settings, is_good, logged) in [
        (&*good, true, "at the next start"),
        ("limits.typo = 1", false, "limits.typo"),
        ("", false, "no token"),
    ] {
        assert_eq!(reload(&muster, settings).await, is_good);
        assert_eq!(caller.send("PUT", &format!("{LIST}/2"), "").await.json()["ttl"], 300);
        muster.admin().get("/admin/v1/stats").await.refused(403, "wrong_key");
        muster.admin().key(OTHER_KEY).get("/admin/v1/stats").await.expect(200);
        eventually("it says why", async || muster.process.log().contains(logged)).await;
    }
    eventually("the game that is no longer allowed has gone", async || {
        muster.list("other").await["total"] == 0
    })
    .await;
    assert_eq!(muster_rigs::Udp::new(host(1), muster.udp).await.ask(&ticket).await, LISTED);
}

#[tokio::test]
async fn logs_can_be_json_and_a_flood_does_not_flood_them() {
    let launch = launch().env("RUST_LOG", "debug");
    let mut process = Process::spawn(launch.command().args(["--log-format", "json"]));
    process.until_logged("\"protocol\":\"admin\"").await;
    let lines = || {
        process
            .log()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    };
    let http = lines().into_iter().find(|line| line["protocol"] == "http").unwrap();
    let caller = Caller::plain(LOCALHOST, http["address"].as_str().unwrap().parse().unwrap());
    for _ in 0..1000 {
        caller.get("/healthz").await;
    }
    assert!(
        (32..100).contains(&lines().iter().filter(|line| line["message"] == "request").count())
    );
}

#[tokio::test]
async fn unauthenticated_callers_cannot_add_unlimited_metric_series() {
    let muster = launch().settings("[games.configured]").start().await;
    let series = async || {
        let text = muster.admin().get("/metrics").await.text();
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .map(|line| line.rsplit_once(' ').unwrap().0.to_owned())
            .collect::<Vec<_>>()
    };
    let before = series().await;
    assert!(before.contains(&"muster_servers{game=\"configured\"}".into()));
    for n in 0..152 {
        let path = format!("/v1/games/game-{}/servers/1", n.min(150));
        muster.from(host(n)).key(KEY).send("PUT", &path, json!({"players": 2})).await.expect(201);
        muster.from(host(n)).send(&format!("M{n}"), &format!("/{n}"), "").await.expect(404);
    }
    assert_eq!(series().await.len(), before.len() + 2 * 99);
    assert_eq!(
        (muster.metric("muster_servers{").await, muster.metric("muster_players{").await),
        (152.0, 304.0)
    );
    assert_eq!(muster.metric("muster_servers{game=\"game-150\"}").await, 2.0);
    assert_eq!(muster.metric("muster_servers{game=\"(other)\"}").await, 52.0);
}

#[test]
fn help_has_examples_and_completions_know_the_commands() {
    assert!(run(&launch(), &["--help"]).unwrap().contains("Examples:"));
    assert!(!run(&launch(), &["list", "--help"]).unwrap().contains("--redis"));
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(&launch(), &["completions", shell]).unwrap().contains("blocklist"));
    }
}
