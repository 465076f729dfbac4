//! Tests the server lists that players get, over HTTP and from `muster list`.

use std::io::Read;
use std::process::Command;

use muster_rigs::{LOCALHOST, Launch, Via, host};
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(pages_give_every_server_once, an_independent_http3_client_reads_the_list);

async fn pages_give_every_server_once(launch: Launch) {
    let muster = launch.start().await;
    for n in (0..25).rev() {
        register(&muster, host(n), json!({"players": 2})).await;
    }
    for via in Via::ALL {
        let player = muster.caller(LOCALHOST, via);
        let mut cursor = json!("");
        let mut seen = Vec::new();
        while let Some(next) = cursor.as_str() {
            let mut page = player.get(&format!("{LIST}?limit=10&cursor={next}")).await.expect(200);
            assert_eq!(page["total"], 25);
            seen.extend(
                page["servers"].as_array().unwrap().iter().map(|server| server["ip"].clone()),
            );
            cursor = page["next"].take();
        }
        assert_eq!(seen, (0..25).map(|n| json!(host(n))).collect::<Vec<_>>());
        assert_eq!(
            player.get(&format!("{LIST}?format=compact&limit=1")).await.body.len(),
            8 + 25 * 6
        );
        assert_eq!(
            player.get("/v1/games").await.expect(200)["games"],
            json!([{"game": "game", "servers": 25, "players": 50}])
        );
        let head = player.send("HEAD", LIST, "").await;
        assert_eq!(
            (head.body.len(), head.header("content-length")),
            (0, &*player.get(LIST).await.body.len().to_string())
        );
    }
    assert_eq!(
        muster.list("nobody").await,
        json!({"servers": [], "total": 0, "next": null, "stale": false})
    );
}

async fn an_independent_http3_client_reads_the_list(launch: Launch) {
    let muster = launch.start().await;
    register(&muster, host(1), json!({"name": "Seen by ngtcp2"})).await;
    let port = muster.https.port().to_string();
    let mut client = Command::new("gtlsclient");
    client
        .args(["-q", "--exit-on-all-streams-close", "--timeout=20s"])
        .arg(format!("--download={}", launch.directory().display()));
    client.args(["127.0.0.1", &port, &format!("https://localhost:{port}{LIST}")]).status().unwrap();
    let list: Value =
        serde_json::from_slice(&std::fs::read(launch.directory().join("servers")).unwrap())
            .unwrap();
    assert_eq!(list["servers"][0]["name"], "Seen by ngtcp2");
}

#[tokio::test]
async fn a_list_honours_etags_and_gzip_and_is_encoded_once() {
    let muster = launch().start().await;
    register(&muster, host(1), json!({"name": "Before"})).await;
    let player = muster.from(LOCALHOST);
    let plain = player.get(LIST).await;
    let returning = player.header("if-none-match", &format!("\"other\", {}", plain.header("etag")));
    muster
        .from(host(1))
        .key(KEY)
        .send("POST", HEARTBEAT, json!({"name": "Before"}))
        .await
        .expect(200);
    let unchanged = returning.get(LIST).await;
    assert_eq!((unchanged.status, unchanged.body.len()), (304, 0));
    assert_eq!(
        (unchanged.header("etag"), unchanged.header("access-control-allow-origin")),
        (plain.header("etag"), "*")
    );
    assert_eq!(muster.metric("muster_lists_built_total").await, 1.0);

    let compressed = player.header("accept-encoding", "br, GZIP;q=0.5").get(LIST).await;
    let mut unzipped = Vec::new();
    flate2::read::GzDecoder::new(&compressed.body[..]).read_to_end(&mut unzipped).unwrap();
    assert_eq!((compressed.header("content-encoding"), &unzipped[..]), ("gzip", &plain.body[..]));
    for refusal in ["gzip;q=0", "gzip;Q=0", "gzip ; q=0.000"] {
        assert_eq!(player.header("accept-encoding", refusal).get(LIST).await.body, plain.body);
    }

    muster.from(host(1)).key(KEY).send("PATCH", SERVER, json!({"name": "After"})).await.expect(200);
    assert_eq!(returning.get(LIST).await.expect(200)["servers"][0]["name"], "After");
    assert_eq!(player.send("OPTIONS", LIST, "").await.header("access-control-allow-headers"), "*");
}

#[tokio::test]
async fn a_bad_parameter_is_named() {
    let muster = launch().start().await;
    for parameters in [
        "limt=5",
        "limit=0",
        "limit=10001",
        "cursor=x",
        "sort=size",
        "not_full=1",
        "format=xml",
        "q=a&q=b",
        "min_free=-1",
        "country=Germany",
        "continent=XX",
        "id=7",
        "reachable=yes",
        "search=a+b+c+d+e+f+g+h+i+j+k+l+m+n+o+p+q",
        &"map=a&".repeat(101),
    ] {
        let detail = muster
            .from(LOCALHOST)
            .get(&format!("{LIST}?{parameters}"))
            .await
            .refused(400, "invalid");
        assert!(
            detail.contains(&format!("{:?}", parameters.split('=').next().unwrap())),
            "{detail}"
        );
    }
}

#[tokio::test]
async fn muster_list_prints_a_table_or_json_over_any_transport() {
    let muster = launch().settings("games.game.markup = 'darkplaces'").start().await;
    register(
        &muster,
        host(1),
        json!({"name": "^1Red \u{202e}<b>", "map": "dust", "players": 3, "max_players": 8}),
    )
    .await;
    let table = run(&muster.launch, &["list", "game", "--url", &muster.url()]).unwrap();
    let words: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(words, ["127.1.1.1:7777", "3/8", "dust", "Red", "<b>"]);

    let url = format!("https://localhost:{}", muster.https.port());
    for transport in [&[][..], &["--quic"]] {
        let arguments = [&["list", "game", "--json", "--url", &url], transport].concat();
        assert!(run(&muster.launch, &arguments).unwrap_err().contains("certificate"));
        let json =
            run(&muster.launch, &[&arguments[..], &["--ca", "muster-data/cert.pem"]].concat())
                .unwrap();
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), muster.list("game").await);
    }
    let page = muster.from(LOCALHOST).get("/games/game").await.text();
    assert!(page.contains("127.1.1.1:7777") && !page.contains("<b>"));
}

#[tokio::test]
async fn the_list_command_says_how_to_mend_a_wrong_url_or_parameter() {
    let muster = launch().start().await;
    for (url, parameter, advice) in [
        (format!("https://{}", muster.https), "map=a", "(--ca)"),
        (format!("https://{}", muster.http), "map=a", "may need http://"),
        (format!("http://{}", muster.https), "map=a", "may need https://"),
        (muster.url(), "cursor=5", "takes no cursor"),
    ] {
        let error = run(&muster.launch, &["list", "game", parameter, "--url", &url]).unwrap_err();
        assert!(error.contains(advice), "{error}");
    }
}
