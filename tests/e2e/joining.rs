//! Tests introductions, which tell a player and a host behind a NAT each other's address.
//! `tests/full/punching.rs` tests them through real routers.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use muster::client::{Client, Error, Event, Fields};
use muster_rigs::{
    Events, LOCALHOST, Launch, Link, Muster, Process, Redis, Reply, Udp, Via, eventually, host,
};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use crate::support::*;

const PASSED_ON: &[u8] = LISTED;
const ASK_AGAIN: &[u8] = REGISTER_AGAIN;

on_both_stores!(each_side_is_told_where_the_other_is, a_code_lasts_as_long_as_the_registration);

async fn ask(muster: &Muster, player: u32, request: Value) -> Reply {
    muster.from(host(player)).send("POST", JOINS, request).await
}

async fn wait(muster: &Muster, via: Via) -> Events {
    muster.caller(host(1), via).key(KEY).events(AWAIT_JOINS).await
}

fn addresses(all: &[SocketAddr]) -> Value {
    all.iter().map(|it| json!({"ip": it.ip(), "port": it.port()})).collect()
}

fn join(player: &[SocketAddr]) -> Option<(String, Value)> {
    Some(("join".into(), json!({"addresses": addresses(player)})))
}

async fn each_side_is_told_where_the_other_is(launch: Launch) {
    let muster = launch.start().await;
    let [hosts_lan, players_lan] =
        ["192.168.1.2:7777", "192.168.1.3:5"].map(|it| it.parse().unwrap());
    let fields = json!({"joinable": true, "lan": hosts_lan, "identity": IDENTITY});
    let listed = register(&muster, host(1), fields).await;
    let game = Udp::new(host(1), muster.udp).await;
    assert_eq!(game.ask(&listed.bytes_of("locate")).await, LISTED);
    // An ordinary ping from another socket must not change the address that the `locate` datagram recorded.
    assert_eq!(Udp::new(host(1), muster.udp).await.ask(&listed.bytes_of("ping")).await, LISTED);
    let (listed, public) = (listed.json(), [(host(1), 7777).into(), game.address()]);

    let names = [&listed["join_code"], &listed["server"]["id"], &json!(public[0])];
    for (via, server) in Via::ALL.into_iter().zip(names.iter().cycle()) {
        let mut joins = wait(&muster, via).await;
        let request = json!({"server": server, "lan": players_lan});

        let offer = ask(&muster, 2, request.clone()).await;
        assert_eq!(offer.expect(201)["server"], listed["server"]);
        assert_eq!(offer.json()["addresses"], addresses(&public));
        let ticket = offer.bytes_of("ticket");
        assert_eq!(Udp::new(host(3), muster.udp).await.ask(&ticket).await, WRONG_ADDRESS);
        let stranger = Udp::new(host(2), muster.udp).await;
        assert_eq!(stranger.ask(&ticket).await, PASSED_ON);
        assert_eq!(joins.next().await, join(&[stranger.address()]));

        let offer = ask(&muster, 1, request).await;
        assert_eq!(offer.json()["addresses"], addresses(&[public[0], public[1], hosts_lan]));
        let neighbour = Udp::new(host(1), muster.udp).await;
        assert_eq!(neighbour.ask(&offer.bytes_of("ticket")).await, PASSED_ON);
        assert_eq!(joins.next().await, join(&[neighbour.address(), players_lan]));
    }
    assert_eq!(muster.metric("muster_introductions_total{result=\"delivered\"}").await, 8.0);
    let public = format!(
        "{}{}",
        muster.list("game").await,
        look_up(&muster, &public[0].to_string()).await.text()
    );
    assert!(!public.contains("192.168") && !public.contains(listed["join_code"].as_str().unwrap()));
    eventually("none waits", async || muster.metric("muster_waiting_hosts").await == 0.0).await;
}

async fn a_code_lasts_as_long_as_the_registration(launch: Launch) {
    let muster = launch.start().await;
    let (game, fields) = (muster.from(host(1)).key(KEY), json!({"joinable": true}));
    assert_eq!(register(&muster, host(1), json!({})).await.json().get("join_code"), None);
    ask(&muster, 2, json!({"server": format!("{}:7777", host(1))}))
        .await
        .refused(409, "not_joinable");
    game.get(AWAIT_JOINS).await.refused(409, "not_joinable");

    let code = game.send("PATCH", SERVER, &fields).await.expect(200)["join_code"].take();
    for (method, path) in [("PUT", SERVER), ("PATCH", SERVER), ("POST", HEARTBEAT)] {
        assert_eq!(game.send(method, path, &fields).await.expect(200)["join_code"], code);
    }
    let (first, second) = code.as_str().unwrap().split_at(4);
    let typed = json!({"server": format!(" {first} - {second}").to_lowercase()});
    let ticket = ask(&muster, 2, typed.clone()).await.bytes_of("ticket");
    game.key(OTHER_KEY).get(AWAIT_JOINS).await.refused(403, "wrong_key");

    game.send("DELETE", SERVER, "").await.expect(204);
    assert_ne!(register(&muster, host(1), fields).await.json()["join_code"], code);
    ask(&muster, 2, typed).await.refused(404, "not_registered");
    assert_eq!(Udp::new(host(2), muster.udp).await.ask(&ticket).await, ASK_AGAIN);
}

#[tokio::test]
async fn a_wrong_request_is_told_why() {
    let muster = launch().start().await;
    for lan in ["203.0.113.1:1", "127.0.0.1:22", "192.168.1.2"] {
        let put = muster.from(host(1)).key(KEY).send("PUT", SERVER, json!({"lan": lan})).await;
        for reply in [put, ask(&muster, 2, json!({"server": "K7QM2XWD", "lan": lan})).await] {
            assert!(reply.refused(400, "invalid").contains("\"lan\" must be IP:PORT in 10."));
        }
    }
    let misread = ask(&muster, 2, json!({"server": "K7QM2XW0"})).await.refused(400, "invalid");
    assert!(misread.contains("join code, which is 8 of"), "{misread}");
    assert!(ask(&muster, 2, json!({})).await.refused(400, "invalid").contains("server"));
}

#[tokio::test]
async fn guesses_joins_and_streams_are_limited() {
    let slow = |name, burst| format!("limits.{name} = {{ per_second = 1, burst = {burst} }}\n");
    let limits = [
        ("join_codes", 3),
        ("join_codes_per_subnet", 5),
        ("all_join_codes", 22),
        ("joins", 9),
        ("joins_per_server", 14),
    ];
    let settings = limits.map(|(name, burst)| slow(name, burst)).concat();
    let muster = launch().settings(&settings).start().await;
    register(&muster, host(1), json!({"joinable": true})).await;
    let first_refusal = async |player: fn(u32) -> u32, server: &str| {
        for n in 0..40 {
            let reply = ask(&muster, player(n), json!({"server": server})).await;
            if reply.status == 429 {
                assert!(reply.headers.contains_key("retry-after"));
                return reply.refused(429, "rate_limited");
            }
        }
        panic!("none was refused");
    };
    let address = format!("{}:7777", host(1));
    let ticket = ask(&muster, 2, json!({"server": address})).await.bytes_of("ticket");
    assert!(first_refusal(|_| 3, "K7QM2XWD").await.contains("limits.join_codes "));
    muster.from(host(3)).get("/v1/games/game/lookup/K7QM2XWD").await.refused(429, "rate_limited");
    let neighbour = |n| 50 + 16_384 * n;
    assert!(first_refusal(neighbour, "K7QM2XWD").await.contains("limits.join_codes_per_subnet "));
    let by_fours = |n| 100 + n / 4 + 16_384 * (n % 4);
    assert!(first_refusal(by_fours, "K7QM2XWD").await.contains("limits.all_join_codes "));
    assert!(first_refusal(|_| 4, &address).await.contains("limits.joins "));
    assert!(first_refusal(|n| 200 + n, &address).await.contains("limits.joins_per_server "));

    let player = Udp::new(host(2), muster.udp).await;
    eventually("a ticket cannot be sent for ever", async || player.is_ignored(&ticket).await).await;

    let muster = launch().settings("limits.connections_per_ip = 2").start().await;
    let game = muster.caller(host(1), Via::Http2).key(KEY);
    game.send("PUT", SERVER, json!({"joinable": true})).await.expect(201);
    let _open = [game.events(AWAIT_JOINS).await, game.events("/v1/games/game/events").await];
    assert!(
        game.get(AWAIT_JOINS).await.refused(429, "rate_limited").contains("connections_per_ip")
    );
}

#[tokio::test]
async fn every_step_may_reach_another_front_end() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let fleet = futures_util::future::join_all([(); 4].map(|()| launch.start())).await;
    let listed = register(&fleet[0], host(1), json!({"joinable": true, "private": true})).await;
    let mut joins = wait(&fleet[1], Via::Http).await;
    let game = Udp::new(host(1), fleet[2].udp).await;
    assert_eq!(game.ask(&listed.bytes_of("locate")).await, LISTED);

    let request = json!({"server": listed.json()["join_code"]});
    for muster in &fleet {
        let offered = async || ask(muster, 2, request.clone()).await.json()["addresses"].take();
        eventually("it knows the port", async || {
            offered().await[1]["port"] == game.address().port()
        })
        .await;
    }
    let ticket = ask(&fleet[3], 2, request).await.bytes_of("ticket");
    for muster in &fleet {
        let player = Udp::new(host(2), muster.udp).await;
        assert_eq!(player.ask(&ticket).await, PASSED_ON);
        assert_eq!(joins.next().await, join(&[player.address()]));
    }
}

#[tokio::test]
async fn without_redis_a_player_is_told_to_ask_again() {
    let mut redis = Redis::start("").await;
    let muster = launch().redis(&redis.url()).start().await;
    let code =
        register(&muster, host(1), json!({"joinable": true})).await.json()["join_code"].take();
    redis.process.kill();
    let ticket = ask(&muster, 2, json!({"server": code})).await.bytes_of("ticket");
    assert_eq!(Udp::new(host(2), muster.udp).await.ask(&ticket).await, ASK_AGAIN);
}

#[tokio::test]
async fn the_clients_host_and_player_outlive_their_front_ends() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let [mut hosts, mut players, survivor] =
        [launch.start().await, launch.start().await, launch.start().await];
    let (mut to_hosts, mut to_players) = (Link::to(hosts.http).await, Link::to(players.http).await);
    let client = |link: &Link| {
        let builder = Client::builder(&format!("http://{}", link.entrance));
        builder.ping_address(&survivor.udp.to_string()).build().unwrap()
    };
    let socket = std::net::UdpSocket::bind((LOCALHOST, 0)).unwrap();
    let address = socket.local_addr().unwrap();
    let announcement = client(&to_hosts).announce("game", 7777, Fields::new().private(true));
    let mut listing = announcement.joinable(socket).start().unwrap();
    let code = loop {
        if let Event::JoinCode(code) = listing.next_event().await.unwrap() {
            break code;
        }
    };
    for muster in [&players, &survivor] {
        eventually("it knows the code", async || look_up(muster, &code).await.status == 200).await;
    }
    assert_eq!(listing.join_code().as_ref(), Some(&code));
    let player = client(&to_players);
    let join =
        async || player.join("game", &code, &UdpSocket::bind((LOCALHOST, 0)).await.unwrap()).await;
    assert_eq!(join().await.unwrap().address, address);

    hosts.process.kill();
    players.process.kill();
    to_players.cut().await;
    let balancer_notices = async {
        while !matches!(listing.next_event().await, Some(Event::Retrying { .. })) {}
        to_hosts.turn_to(survivor.http).await;
        to_players.turn_to(survivor.http).await;
    };
    let (joined, ()) = tokio::join!(join(), balancer_notices);
    assert!(joined.is_ok_and(|it| it.address == address && it.server.private));
}

#[tokio::test]
async fn the_client_hosts_over_http3_and_on_a_dual_stack_socket() {
    let muster = launch().start().await;
    let url = format!("https://localhost:{}", muster.https.port());
    let trusted = std::fs::read(muster.certificate()).unwrap();
    let tracker = Client::builder(&url).trust(trusted).http3().build().unwrap();
    let socket = std::net::UdpSocket::bind("[::]:0").unwrap();
    let port = socket.local_addr().unwrap().port();
    let _listing = tracker.announce("game", port, Fields::new()).joinable(socket).start().unwrap();
    eventually("it waits", async || muster.metric("muster_waiting_hosts").await == 1.0).await;

    let (tracker, socket) =
        (Client::new(&muster.url()).unwrap(), UdpSocket::bind("[::]:0").await.unwrap());
    let (server, ttl) = (format!("{LOCALHOST}:{port}"), socket.ttl().unwrap());
    let joined = tracker.join("game", &server, &socket).await.unwrap().address;
    assert_eq!((joined.ip().to_canonical(), joined.port()), (LOCALHOST, port));
    assert_eq!(socket.ttl().unwrap(), ttl);
}

#[tokio::test]
async fn a_join_that_fails_says_what_to_do_within_10_seconds() {
    let muster = launch().start().await;
    let code =
        register(&muster, host(1), json!({"joinable": true})).await.json()["join_code"].take();
    let silent = UdpSocket::bind((LOCALHOST, 0)).await.unwrap();
    let advice = async |ping_address: SocketAddr, http_from: u32| {
        let builder = Client::builder(&muster.url()).ping_address(&ping_address.to_string());
        let tracker = builder.local_address(host(http_from)).build().unwrap();
        let socket = UdpSocket::bind((host(2), 0)).await.unwrap();
        let joining = tracker.join("game", code.as_str().unwrap(), &socket);
        assert!(size_of_val(&joining) < 16 << 10, "{} bytes", size_of_val(&joining));
        match tokio::time::timeout(Duration::from_secs(10), joining).await.unwrap() {
            Err(Error::Blocked(advice)) => advice,
            other => panic!("{other:?}"),
        }
    };
    let (no_host, no_udp, two_ips) = tokio::join!(
        advice(muster.udp, 2),
        advice(silent.local_addr().unwrap(), 2),
        advice(muster.udp, 3)
    );
    assert!(no_host.contains("ask the host to forward UDP port 7777"), "{no_host}");
    assert!(no_udp.contains("allow UDP in your firewall"), "{no_udp}");
    assert!(two_ips.contains("proxy or VPN"), "{two_ips}");
}

#[tokio::test]
async fn the_rust_example_is_joined_by_its_code() {
    let muster = launch().start().await;
    let program = Path::new(env!("CARGO_BIN_EXE_muster")).with_file_name("examples/join");
    let start = |role, argument| {
        Process::spawn(Command::new(&program).args([&*muster.url(), role, argument]))
    };
    let mut game = start("host", "0");
    game.until_logged("code ").await;
    let code = game.log()["code ".len()..][..8].to_lowercase();
    start("play", &code).until_logged("says welcome").await;
    start("play", "K7QM2XWD").until_logged("example has no server with that join code").await;
}
