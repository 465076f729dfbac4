//! Tests the relay. `safety` covers who may send what through it, `fleet` covers separate relays that fill up,
//! drain and die, and `client` covers the Rust client. `tests/full/punching.rs` tests it through real routers.

mod client;
mod fleet;
mod safety;

use std::net::{IpAddr, SocketAddr};

use muster_rigs::{
    Caller, Events, Launch, Muster, Redis, Reply, Udp, eventually, host, random_loopback_ip,
};
use serde_json::{Value, json};

use crate::support::*;

const WITH_RELAY: &str = "games.game.relay = true\n";
const PASS_ACCEPTED: &[u8] = LISTED;

on_both_stores!(datagrams_cross_the_relay_unchanged, a_relay_only_server_never_shows_its_address);

/// Starts a front end that has a relay inside it.
async fn with_own_relay(launch: Launch, settings: &str) -> Muster {
    let relay = format!("relay = {{ listen = '{}:0', drain = '0s' }}\n", random_loopback_ip());
    let muster = launch.settings(&format!("{WITH_RELAY}{relay}{settings}")).start().await;
    eventually("the relay is up", async || muster.metric("muster_relay_free_ports{").await > 0.0)
        .await;
    muster
}

/// Returns a caller that reaches the front end over the IP version of `source`.
fn caller(muster: &Muster, source: IpAddr) -> Caller {
    Caller::plain(
        source,
        (if source.is_ipv6() { source } else { muster.http.ip() }, muster.http.port()).into(),
    )
}

/// A joinable server that waits for players.
struct Host {
    ip: IpAddr,
    code: Value,
    joins: Events,
}

/// One side's socket, aimed at its session's port.
struct Side {
    udp: Udp,
    port: SocketAddr,
    pass: Vec<u8>,
}

impl Host {
    async fn start(muster: &Muster, ip: IpAddr) -> Self {
        let game = caller(muster, ip).key(KEY);
        let code =
            game.send("PUT", SERVER, json!({"joinable": true})).await.expect(201)["join_code"]
                .take();
        Self { ip, code, joins: game.events(AWAIT_JOINS).await }
    }

    async fn ask(&self, muster: &Muster, player: IpAddr) -> Reply {
        caller(muster, player)
            .send("POST", JOINS, json!({"server": self.code, "relay": true}))
            .await
    }

    /// Opens a session, and returns the player's side and the host's. Neither has shown its pass.
    async fn open(&mut self, muster: &Muster, player: IpAddr) -> (Side, Side) {
        let offer = self.ask(muster, player).await.expect(201);
        let (name, event) = self.joins.next().await.unwrap();
        assert_eq!((&*name, &event["player_ip"]), ("join", &json!(player)));
        assert_eq!(event["relay"]["port"], offer["relay"]["port"]);
        (Side::new(player, &offer["relay"]).await, Side::new(self.ip, &event["relay"]).await)
    }

    /// Opens a session in which both sides have shown their passes.
    async fn meet(&mut self, muster: &Muster, player: IpAddr) -> (Side, Side) {
        let (player, host) = self.open(muster, player).await;
        for side in [&player, &host] {
            assert_eq!(side.udp.ask(&side.pass).await, PASS_ACCEPTED);
        }
        (player, host)
    }
}

impl Side {
    async fn new(source: IpAddr, relay: &Value) -> Self {
        let port = SocketAddr::new(
            relay["ip"].as_str().unwrap().parse().unwrap(),
            relay["port"].as_u64().unwrap() as u16,
        );
        Self {
            udp: Udp::new(source, port).await,
            port,
            pass: hex::decode(relay["pass"].as_str().unwrap()).unwrap(),
        }
    }

    /// Asserts that a datagram from this side is the next thing that `other` receives.
    async fn assert_reaches(&self, other: &Self) {
        self.udp.send(b"the game's own").await;
        assert_eq!(other.udp.receive().await, b"the game's own");
    }
}

async fn until_sessions(muster: &Muster, count: u32) {
    eventually("the sessions are counted", async || {
        muster.metric("muster_relay_sessions{").await == f64::from(count)
    })
    .await;
}

async fn datagrams_cross_the_relay_unchanged(launch: Launch) {
    let muster = with_own_relay(launch, "").await;
    let mut server = Host::start(&muster, host(1)).await;
    let (first, second) =
        (server.meet(&muster, host(2)).await, server.meet(&muster, host(2)).await);
    assert_ne!(first.0.port, second.0.port);
    for (from, to) in [(&first.0, &first.1), (&first.1, &first.0), (&second.0, &second.1)] {
        for datagram in [&b""[..], b"MSTRh", &[0xff; 1472]] {
            from.udp.send(datagram).await;
            assert_eq!(to.udp.receive().await, datagram);
        }
    }
    until_sessions(&muster, 2).await;
    eventually("the bytes are counted", async || {
        muster.metric("muster_relay_bytes_total{").await == 3.0 * 1477.0
    })
    .await;
    assert_eq!(muster.metric("muster_introductions_total{result=\"relayed\"}").await, 2.0);
}

async fn a_relay_only_server_never_shows_its_address(launch: Launch) {
    let muster = with_own_relay(launch, "").await;
    let fields = json!({"joinable": true, "relay_only": true, "lan": "192.168.1.2:7777", "identity": IDENTITY});
    let listed = register(&muster, host(1), fields).await.json();
    let (code, id) =
        (listed["join_code"].as_str().unwrap(), listed["server"]["id"].as_str().unwrap());
    let mut joins = muster.from(host(1)).key(KEY).events(AWAIT_JOINS).await;

    // Even a player behind the same router, who has not asked for a relay, is given only the relay.
    let offer = muster.from(host(1)).send("POST", JOINS, json!({"server": code})).await;
    let shown = offer.expect(201);
    assert_eq!(
        [&shown["server"]["ip"], &shown["ticket"], &shown["addresses"]],
        [&json!("0.0.0.0"), &json!(""), &json!([])]
    );
    assert_eq!(joins.next().await.unwrap().1["relay"]["port"], shown["relay"]["port"]);

    let mut public = offer.text() + &muster.list("game").await.to_string();
    for server in [code, id] {
        public += &look_up(&muster, server).await.text();
        public += &muster.from(host(2)).get(&format!("/games/game/servers/{server}")).await.text();
    }
    assert!(
        public.contains("0.0.0.0")
            && !public.contains(&host(1).to_string())
            && !public.contains("192.168"),
        "{public}"
    );
    // A guess at the address is not confirmed either.
    look_up(&muster, &format!("{}:7777", host(1))).await.refused(404, "not_registered");
}

#[tokio::test]
async fn ipv4_and_ipv6_sides_meet() {
    let relay = "relay = { listen = '[::]:0', public_ip = ['127.0.0.1', '::1'], drain = '0s' }";
    let muster =
        launch().listen_on("[::]:0").settings(&format!("{WITH_RELAY}{relay}")).start().await;
    eventually("the relay is up", async || muster.metric("muster_relay_free_ports{").await > 0.0)
        .await;
    let ipv6 = "::1".parse().unwrap();
    for (hosts, players) in [(host(1), ipv6), (ipv6, host(2))] {
        let (player, host) = Host::start(&muster, hosts).await.meet(&muster, players).await;
        player.assert_reaches(&host).await;
        host.assert_reaches(&player).await;
    }
}

#[tokio::test]
async fn a_game_without_a_relay_is_told_so() {
    let muster = launch().start().await;
    let refusal =
        Host::start(&muster, host(1)).await.ask(&muster, host(2)).await.refused(409, "no_relay");
    assert!(refusal.contains("games.game.relay"), "{refusal}");
}

#[tokio::test]
async fn a_join_is_counted_once_however_often_its_ticket_is_sent() {
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let (hosts, players) = (launch.start().await, launch.start().await);
    let mut server = Host::start(&hosts, host(1)).await;
    eventually("both know it", async || players.listed("game").await.len() == 1).await;
    let ticket = players
        .from(host(2))
        .send("POST", JOINS, json!({"server": server.code}))
        .await
        .bytes_of("ticket");
    let player = Udp::new(host(2), players.udp).await;
    for _ in 0..3 {
        assert_eq!(player.ask(&ticket).await, LISTED);
        server.joins.next().await.unwrap();
    }
    assert_eq!(
        hosts.metric("muster_introductions_total{").await
            + players.metric("muster_introductions_total{").await,
        1.0
    );
}

#[test]
fn a_relay_does_not_start_without_a_secret() {
    assert!(run(&launch(), &["relay"]).unwrap_err().contains("MUSTER_RELAY_SECRET"));
}
