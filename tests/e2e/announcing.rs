//! Tests `muster announce`, the Rust client that it uses, and the example programs.

use std::io::Write;
use std::process::Command;

use muster::client::{Client, Event, Fields};
use muster_rigs::{LOCALHOST, Muster, Process, eventually, free_ports, host, random_loopback_ip};
use serde_json::{Value, json};

use crate::support::*;

fn announce(muster: &Muster, arguments: &str) -> Process {
    let mut command = muster.launch.command();
    command.args([
        "announce",
        "game",
        "--port",
        "7777",
        "--source",
        &host(1).to_string(),
        "--url",
        &muster.url(),
    ]);
    Process::spawn(command.args(arguments.split_whitespace()))
}

async fn until_listed(muster: &Muster, field: &str, value: Value) {
    eventually(&format!("{field} is {value}"), async || {
        muster.list("game").await["servers"][0][field] == value
    })
    .await;
}

async fn until_counted(muster: &Muster, op: &str, count: f64) {
    let series = format!("muster_requests_total{{op=\"{op}\",outcome=\"ok\"");
    eventually(&format!("{op} has happened"), async || muster.metric(&series).await >= count).await;
}

#[tokio::test]
async fn the_client_and_the_command_can_replace_a_join_code() {
    let muster = launch().start().await;
    let client = Client::new(&muster.url()).unwrap();
    let announcer = client.announce("game", 7777, Fields::new().private(true)).start().unwrap();
    eventually("it has a code", async || announcer.join_code().is_some()).await;
    let first = announcer.join_code().unwrap();
    announcer.replace_join_code();
    eventually("it has another", async || announcer.join_code().unwrap() != first).await;
    look_up(&muster, &first).await.refused(404, "not_registered");
    look_up(&muster, &announcer.join_code().unwrap()).await.expect(200);

    let mut command = announce(&muster, "--private");
    command.until_logged("its join code is").await;
    writeln!(command.stdin(), r#"{{"new_join_code": true}}"#).unwrap();
    eventually("it prints another", async || {
        command.log().matches("its join code is").count() == 2
    })
    .await;
}

#[tokio::test]
async fn announce_pings_rotates_updates_and_survives_an_empty_tracker() {
    let launch = launch()
        .settings("games.game.ttl = \"2s\"")
        .listen_on(&format!("{}:0", random_loopback_ip()));
    let mut muster = launch.start().await;
    let mut announcer = announce(&muster, "--name First --meta a=b --rotate 2s");
    until_listed(&muster, "meta", json!({"a": "b"})).await;
    until_counted(&muster, "ping", 2.0).await;
    until_counted(&muster, "heartbeat", 2.0).await;

    let lines = "\u{feff}{\"players\": 3}\r\n\nnonsense\n{\"colour\": 1}\n{\"map\": \"dust\"}\n";
    announcer.stdin().write_all(lines.as_bytes()).unwrap();
    announcer.until_logged("\"colour\" is unknown").await;
    until_listed(&muster, "players", json!(3)).await;
    assert!(announcer.log().contains("line 3 of the input"));
    assert_eq!(muster.metric("muster_servers_registered_total").await, 1.0);

    muster.process.kill();
    announcer.until_logged("trying again").await;
    announcer.stdin().write_all(b"{\"mode\": \"ctf\"}\n").unwrap();
    let muster = muster.successor().start().await;
    until_listed(&muster, "mode", json!("ctf")).await;
    let server = muster.list("game").await["servers"][0].take();
    assert_eq!(
        (&server["name"], &server["map"], &server["players"]),
        (&json!("First"), &json!("dust"), &json!(3))
    );

    announcer.signal("TERM");
    assert!(announcer.wait().await.success());
    assert_eq!(muster.metric("muster_servers_removed_total{reason=\"unlisted\"}").await, 1.0);
}

#[tokio::test]
async fn announce_uses_http_when_pings_go_unanswered_and_gives_up_on_a_bad_field() {
    let muster = launch().settings("games.game.ttl = \"2s\"").start().await;
    let [nowhere] = free_ports(random_loopback_ip());
    let _announcer = announce(&muster, &format!("--ping {nowhere}"));
    until_counted(&muster, "update", 4.0).await;
    assert_eq!(muster.metric("muster_servers_registered_total").await, 1.0);

    let mut hopeless = announce(&muster, &format!("--name {}", "x".repeat(129)));
    assert!(!hopeless.wait().await.success() && hopeless.log().contains("at most 128"));
}

#[tokio::test]
async fn a_key_file_survives_a_crash_in_the_middle_of_a_rotation() {
    let muster = launch().start().await;
    let mut crashed = announce(&muster, "--name Before --key-file key");
    until_listed(&muster, "name", json!("Before")).await;
    crashed.kill();
    let file = muster.launch.directory().join("key");
    let known = std::fs::read_to_string(&file).unwrap().lines().next().unwrap().to_owned();
    std::fs::write(&file, format!("{OTHER_KEY}\r\n{known}\r\n")).unwrap();

    let _restarted = announce(&muster, "--name After --key-file key");
    until_listed(&muster, "name", json!("After")).await;
    eventually("the file has the key that the tracker expects", async || {
        let saved = std::fs::read_to_string(&file).unwrap();
        let server = muster.from(host(1)).key(saved.lines().next().unwrap());
        server.send("POST", HEARTBEAT, "").await.status == 200
    })
    .await;

    let mut mistaken = announce(&muster, "--key-file muster.toml");
    assert!(
        !mistaken.wait().await.success() && mistaken.log().contains("something other than a key")
    );
}

#[tokio::test]
async fn announce_keeps_its_id_in_a_file_and_sends_large_fields_once() {
    let muster = launch().start().await;
    let arguments = "--key-file key --tag pvp --mod base --mod maps --description Hello --bots 1";
    let mut first = announce(&muster, arguments);
    until_listed(&muster, "tags", json!(["pvp"])).await;
    let id = muster.list("game").await["servers"][0]["id"].as_str().unwrap().to_owned();
    first.until_logged(&id).await;
    first.stdin().write_all(b"{\"players\": 3}\n").unwrap();
    until_listed(&muster, "bots", json!(1)).await;
    assert_eq!(muster.metric("muster_requests_total{op=\"register\"").await, 1.0);

    first.kill();
    std::fs::remove_file(muster.launch.directory().join("key")).unwrap();
    announce(&muster, arguments).until_logged(&id).await;
    let client = Client::new(&muster.url()).unwrap();
    let server = client.look_up("game", &id).await.unwrap().unwrap();
    assert_eq!((server.description.as_str(), server.mods.join(" ")), ("Hello", "base maps".into()));
    assert_eq!(client.look_up("game", "[::1]:1").await.unwrap(), None);
    assert_eq!(client.me().await.unwrap().ip, LOCALHOST);

    let neighbour = client
        .announce("game", 7778, Fields::new())
        .key_file(muster.launch.directory().join("key"));
    let event = neighbour.start().unwrap().next_event().await;
    assert!(matches!(&event, Some(Event::Listed(it)) if it.id != server.id), "{event:?}");

    let mut impostor = announce(&muster, &format!("--publisher-token {KEY}"));
    assert!(!impostor.wait().await.success() && impostor.log().contains("wrong_publisher"));
}

#[tokio::test]
async fn the_client_gives_up_a_large_field_that_has_no_room_and_stays_listed() {
    for (limit, names, cause) in
        [(53_000, 50, "no room for player_names"), (999_000, 256, "64 KiB")]
    {
        let muster =
            launch().settings(&format!("limits.large_field_bytes = {limit}")).start().await;
        let (client, items) =
            (Client::new(&muster.url()).unwrap(), |count| vec!["x".repeat(64); count]);
        let mut announcer =
            client.announce("game", 7777, Fields::new().mods(items(800))).start().unwrap();
        assert!(matches!(announcer.next_event().await, Some(Event::Listed(_))));
        announcer.update(Fields::new().player_names(items(names)).players(3));
        until_listed(&muster, "players", json!(3)).await;
        let event = announcer.next_event().await;
        assert!(
            matches!(&event, Some(Event::Rejected(it)) if it.detail.contains(cause)),
            "{event:?}"
        );
    }
}

#[tokio::test]
async fn a_client_is_told_that_too_large_a_body_ends_its_connection() {
    let muster = launch().start().await;
    let reply = muster.from(host(1)).key(KEY).send("PUT", SERVER, " ".repeat(70_000)).await;
    reply.refused(413, "too_large");
    assert_eq!(reply.header("connection"), "close");
}

#[tokio::test]
async fn the_client_claims_its_address_through_the_game_s_socket() {
    let muster = launch().start().await;
    let socket = std::net::UdpSocket::bind((host(1), 0)).unwrap();
    let address = socket.local_addr().unwrap();
    muster
        .from(host(1))
        .key(KEY)
        .send("PUT", &format!("{LIST}/{}", address.port()), "")
        .await
        .expect(201);

    let certificate = std::fs::read(muster.certificate()).unwrap();
    let client = Client::builder(&format!("https://{}", muster.https))
        .trust(certificate)
        .local_address(host(1))
        .http3()
        .build()
        .unwrap();
    let mut announcer = client
        .announce("game", address.port(), Fields::new().name("Back"))
        .game_socket(socket)
        .start()
        .unwrap();
    assert!(
        matches!(announcer.next_event().await, Some(Event::Listed(server)) if server.address() == address)
    );
    assert_eq!(client.servers("game", &[("q", "back")]).await.unwrap().servers.len(), 1);
    announcer.stop().await.unwrap();
    assert_eq!(muster.list("game").await["total"], 0);
}

#[tokio::test]
async fn every_example_stays_listed_lists_and_unlists() {
    let muster = launch().settings("games.example.ttl = \"3s\"").start().await;
    let examples = root().join("examples");
    let compiled = muster.launch.directory().join("game");
    let mut cc = Command::new("cc");
    assert!(
        cc.args(["-Wall", "-Wextra", "-Werror", "-O2", "-o"])
            .arg(&compiled)
            .arg(examples.join("game.c"))
            .status()
            .unwrap()
            .success()
    );

    for (program, renewal) in [
        (examples.join("game.sh"), "register"),
        (examples.join("game.py"), "ping"),
        (compiled, "ping"),
    ] {
        let port = std::net::UdpSocket::bind("0.0.0.0:0").unwrap().local_addr().unwrap().port();
        let before =
            muster.metric(&format!("muster_requests_total{{op=\"{renewal}\",outcome=\"ok\"")).await;
        let serve = || {
            Process::spawn(Command::new(&program).args([
                &muster.url(),
                "serve",
                &port.to_string(),
                "A \"quoted\" \\n name",
            ]))
        };
        let mut server = serve();
        until_counted(&muster, renewal, before + 2.0).await;
        assert_eq!(muster.list("example").await["servers"][0]["name"], "A \"quoted\" \\n name");
        let list = Command::new(&program).args([&muster.url(), "list"]).output().unwrap();
        assert!(list.stdout.starts_with(format!("{LOCALHOST}:{port}").as_bytes()), "{list:?}");

        if program.ends_with("game.py") {
            server.kill();
            server = serve();
            until_counted(&muster, "claim", 1.0).await;
            eventually("it is back", async || muster.list("example").await["total"] == 1).await;
        }
        let unlisted =
            async || muster.metric("muster_servers_removed_total{reason=\"unlisted\"}").await;
        let before = unlisted().await;
        server.signal("TERM");
        assert!(server.wait().await.success());
        assert_eq!(unlisted().await, before + 1.0);
    }
}
