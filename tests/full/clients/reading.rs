//! Tests that every client reads whatever a tracker may send, and survives whatever else answers.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use muster_rigs::{CannedServer, LOCALHOST, host};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::Client;
use crate::support::*;

on_clients! {
    [rust: Rust, mono: Mono, dotnet: Dotnet]
    every_text_that_the_tracker_accepts_is_read_back_unchanged,
    a_reply_that_is_not_a_tracker_s_is_a_plain_error,
    a_proxy_s_retry_after_is_obeyed,
}

/// Pieces of text that have broken JSON readers, or that look like JSON.
const AWKWARD: &[&str] = &[
    "\u{fffe}",
    "\u{ffff}",
    "\u{fffd}",
    "\u{feff}",
    "\u{10ffff}",
    "\u{2028}",
    "__type",
    "\\/Date(1)\\/",
    "\\u0041",
    "\"",
    "\\",
    "{\"",
    "\t",
    " ",
    "<a>",
    "1e9",
];

fn text() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        any::<char>().prop_map(String::from),
        proptest::sample::select(AWKWARD).prop_map(String::from)
    ];
    vec(piece, 0..3).prop_map(|pieces| pieces.concat())
}

/// Returns the fields of seeded random servers, and of servers whose descriptions together have every
/// character of the Basic Multilingual Plane that is not a control character.
fn servers() -> Vec<Value> {
    let fields = (text(), text(), btree_map(text(), text(), 0..3));
    let runner = &mut TestRunner::deterministic();
    let random = std::iter::repeat_with(|| fields.new_tree(runner).unwrap().current()).take(400);
    let random = random.map(|(name, other, meta)| {
        json!({"name": name, "map": other, "meta": meta, "tags": [format!("t{name}")], "player_names": [other]})
    });
    let characters: Vec<_> = ('\0'..='\u{ffff}').filter(|c| !c.is_control()).collect();
    let all = characters.chunks(2000).map(|chunk| {
        json!({"description": String::from_iter(chunk), "tags": ["t"], "player_names": ["p"]})
    });
    random.chain(all).collect()
}

/// Returns a server's texts in hexadecimal, as the `texts` command of `Game.cs` prints them.
fn texts(server: &Value) -> String {
    let hex = |text: &Value| hex::encode(text.as_str().unwrap_or_default());
    let own = ["name", "map", "description"].map(|field| hex(&server[field]));
    let lists = ["tags", "player_names"].into_iter().flat_map(|it| server[it].as_array().unwrap());
    let meta = server["meta"].as_object().unwrap().iter();
    let meta: BTreeMap<_, _> = meta.map(|(key, value)| (hex::encode(key), hex(value))).collect();
    let pairs = meta.into_iter().flat_map(<[String; 2]>::from);
    Vec::from_iter(own.into_iter().chain(lists.map(hex)).chain(pairs)).join(",")
}

async fn every_text_that_the_tracker_accepts_is_read_back_unchanged(client: Client) {
    let muster = launch().start().await;
    for (n, fields) in (0..).zip(servers()) {
        let reply = muster.from(host(n)).key(KEY).send("PUT", SERVER, &fields).await;
        let mut keys = fields["meta"].as_object().into_iter().flat_map(|meta| meta.keys());
        if keys.any(|key| key.contains(['\u{fffe}', '\u{ffff}'])) {
            reply.refused(400, "invalid");
        }
    }
    let (player, mut expected) = (muster.from(LOCALHOST), Vec::new());
    for address in muster.listed("game").await {
        expected.push(texts(
            &player.get(&format!("/v1/games/game/lookup/{address}")).await.json()["server"],
        ));
    }
    assert!(
        expected.len() > 200 && expected.iter().any(|it| it.contains("efbfbf")),
        "{}",
        expected.len()
    );

    let mut read = Vec::new();
    if client == Client::Rust {
        let tracker = muster::client::Client::new(&muster.url()).unwrap();
        tracker.facets("game").await.unwrap();
        for server in tracker.servers("game", &[]).await.unwrap().servers {
            let whole =
                tracker.look_up("game", &server.address().to_string()).await.unwrap().unwrap();
            let mut server = json!(server);
            (server["description"], server["player_names"]) =
                (json!(whole.description), json!(whole.player_names));
            read.push(texts(&server));
        }
    } else {
        read.extend(client.output(&muster.url(), "texts", &[]).await.lines().map(String::from));
        assert_eq!(read.pop().unwrap(), "5 facets");
    }
    assert_eq!(read, expected);
}

async fn a_reply_that_is_not_a_tracker_s_is_a_plain_error(client: Client) {
    let nested = "[".repeat(100_000);
    let wrong_ip =
        json!({"servers": [{"ip": "x", "port": 1}], "server": {"ip": "::1", "port": 1e99}})
            .to_string();
    let replies = [
        ("200 OK", "{}"),
        ("200 OK", "null"),
        ("204 No Content", ""),
        ("200 OK", "<html>"),
        ("200 OK", &nested),
        ("200 OK", &wrong_ip),
        ("200 OK", r#"{"servers": [], "next": "again", "stale": false}"#),
        ("404 Not Found", r#"{"code": 7}"#),
    ];
    let survives = async |(head, body): (&str, &str)| {
        let site = CannedServer::start(head, body).await;
        let told = client.output(&site.url(), "list", &[]).await;
        assert!(told.contains("a tracker") && told.lines().count() == 1, "{head}: {told}");
        let mut server = client.announce(&site.url(), 7777);
        server.process.until_logged("a tracker").await;
        server.quit().await;
    };
    for pair in replies.chunks(2) {
        join_all(pair.iter().copied().map(survives)).await;
    }
}

async fn a_proxy_s_retry_after_is_obeyed(client: Client) {
    for (status, seconds, obeyed) in [(502, 77, 77), (429, i32::MAX, 600)] {
        let proxy =
            CannedServer::start(&format!("{status} No\r\nRetry-After: {seconds}"), "<html>").await;
        let mut server = client.announce(&proxy.url(), 7777);
        let wait = if client == Client::Rust { "again in" } else { "waiting" };
        server.process.until_logged(&format!("{wait} {obeyed}")).await;
        assert!(server.process.log().contains(&format!(" {status}")), "{}", server.process.log());
    }
}
