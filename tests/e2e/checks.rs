//! Tests reachability checks against listeners on loopback. `tests/full/nat.rs` tests them against a libenet
//! server behind a NAT.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use muster_rigs::{
    LOCALHOST, Launch, Muster, Process, RedFaction, Redis, eventually, free_ports, host,
    random_loopback_ip, within,
};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use crate::support::*;

on_both_stores!(a_tcp_check_tells_players_and_the_host_and_never_unlists);

const FIRST_RESULT: Duration = Duration::from_secs(10);
const TCP: &str = "checks.allow_private = true\ngames.game.check = 'tcp'\n";
const UDP: &str = "checks.allow_private = true\ngames.game.check = { udp = 'ff 70' }\n";

async fn put(muster: &Muster, address: SocketAddr) -> Value {
    let path = format!("{LIST}/{}", address.port());
    muster.from(address.ip()).key(KEY).send("PUT", &path, "").await.json()
}

async fn until_result(muster: &Muster, address: SocketAddr, expected: bool) {
    within(FIRST_RESULT, "it has its result", async || {
        look_up(muster, &address.to_string()).await.json()["server"]["reachable"] == expected
    })
    .await;
}

/// A listening TCP port. Connections wait in its accept queue until `new_connections` counts them.
struct Port(std::net::TcpListener);

impl Port {
    fn on(ip: IpAddr) -> Self {
        let listener = std::net::TcpListener::bind((ip, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    fn new_connections(&self) -> usize {
        self.0.incoming().map_while(Result::ok).count()
    }
}

async fn a_tcp_check_tells_players_and_the_host_and_never_unlists(launch: Launch) {
    let muster = launch.settings(TCP).start().await;
    let (open, [closed]) = (Port::on(random_loopback_ip()), free_ports(random_loopback_ip()));
    let first = put(&muster, open.address()).await;
    assert_eq!((&first["check"], first["server"].get("reachable")), (&json!("tcp"), None));
    put(&muster, closed).await;
    for (address, result) in [(open.address(), true), (closed, false)] {
        until_result(&muster, address, result).await;
        assert_eq!(put(&muster, address).await["server"]["reachable"], result);
    }
    assert_eq!(muster.list("game").await["total"], 2);
    for result in ["reachable", "unreachable"] {
        assert_eq!(
            muster.metric(&format!("muster_servers_by_check{{result=\"{result}\"}}")).await,
            1.0
        );
    }

    reload(&muster, "").await;
    assert!(!muster.from(LOCALHOST).get(LIST).await.text().contains("reachable"));
}

#[tokio::test]
async fn one_front_end_checks_a_server_and_all_list_the_result() {
    let redis = Redis::start("").await;
    let launch = launch().settings(UDP).redis(&redis.url());
    let fleet = [launch.start().await, launch.start().await, launch.start().await];
    // These sockets never answer, so a check lasts long enough for every front end to see that it is due.
    let sockets: Vec<_> =
        (0..12).map(|n| std::net::UdpSocket::bind((host(n), 0)).unwrap()).collect();
    for (socket, muster) in sockets.iter().zip(fleet.iter().cycle()) {
        put(muster, socket.local_addr().unwrap()).await;
    }
    for socket in &sockets {
        for muster in &fleet {
            until_result(muster, socket.local_addr().unwrap(), false).await;
        }
        socket.set_nonblocking(true).unwrap();
        let senders: Vec<_> = std::iter::from_fn(|| socket.recv_from(&mut [0; 9]).ok()).collect();
        assert_eq!(senders, [senders[0]; 3]);
    }
}

#[tokio::test]
async fn a_udp_check_takes_an_answer_only_from_the_listed_port() {
    let muster = launch().settings(UDP).start().await;
    let bind = async |ip| UdpSocket::bind((ip, 0)).await.unwrap();
    let (honest, mute, neighbour) = (bind(host(1)).await, bind(host(2)).await, bind(host(2)).await);
    for (listed, answering, result) in [(&honest, &honest, true), (&mute, &neighbour, false)] {
        put(&muster, listed.local_addr().unwrap()).await;
        let mut question = [0; 9];
        let received = tokio::time::timeout(FIRST_RESULT, listed.recv_from(&mut question)).await;
        let (length, tracker) = received.unwrap().unwrap();
        assert_eq!(&question[..length], b"\xffp");
        assert_ne!(tracker.port(), muster.udp.port());
        answering.send_to(b"anything", tracker).await.unwrap();
        until_result(&muster, listed.local_addr().unwrap(), result).await;
    }
}

#[tokio::test]
async fn no_request_can_aim_a_check_at_another_address() {
    let muster =
        launch().settings(&format!("{TCP}{PROXY}games.redfaction.check = 'tcp'")).start().await;
    let (victim, bystander) = (Port::on(random_loopback_ip()), Port::on(random_loopback_ip()));
    let (address, ip) = (victim.address().to_string(), victim.address().ip().to_string());
    let (own, path) = (random_loopback_ip(), format!("{LIST}/{}", victim.address().port()));
    let headers = ["x-forwarded-for", "x-real-ip", "host"];
    let caller =
        headers.iter().fold(muster.from(own).key(KEY), |caller, name| caller.header(name, &ip));
    let caller = caller.header("forwarded", &format!("for={ip}"));
    for field in ["ip", "address", "addresses", "host", "check", "reachable"] {
        caller.send("PUT", &path, json!({field: address})).await.refused(400, "invalid");
    }
    caller.send("PUT", &format!("{LIST}/{address}"), "").await.refused(400, "invalid");
    let fields = json!({"name": address, "meta": {"ip": ip, "address": address}});
    caller.send("PUT", &format!("{path}?ip={ip}"), fields).await.expect(201);
    // This server registers with one datagram, whose source could be forged, so it must not be checked.
    RedFaction::server(victim.address().ip(), muster.udp).await;

    until_result(&muster, (own, victim.address().port()).into(), false).await;
    put(&muster, bystander.address()).await;
    until_result(&muster, bystander.address(), true).await;
    assert_eq!((victim.new_connections(), muster.metric("muster_checks_total{").await), (0, 2.0));
}

#[tokio::test]
async fn a_private_address_is_checked_only_once_the_operator_allows_it() {
    let muster = launch().settings("games.game.check = 'tcp'").start().await;
    let port = Port::on(random_loopback_ip());
    assert_eq!(put(&muster, port.address()).await.get("check"), None);
    muster_rigs::throughout(Duration::from_secs(3), async || assert_eq!(port.new_connections(), 0))
        .await;
    reload(&muster, TCP).await;
    until_result(&muster, port.address(), true).await;
}

#[tokio::test]
async fn checks_keep_to_their_rates() {
    let limits = "limits.servers_per_ip = 9\nlimits.checks = { per_second = 1, burst = 1 }";
    for (settings, is_one_host) in [(limits, true), ("checks.per_second = 1", false)] {
        let muster = launch().settings(&format!("{TCP}{settings}")).start().await;
        let started = std::time::Instant::now();
        let ports: Vec<_> =
            (0..9).map(|n| Port::on(host(if is_one_host { 0 } else { n }))).collect();
        for port in &ports {
            put(&muster, port.address()).await;
        }
        let checks = async || muster.metric("muster_checks_total{").await;
        eventually("they go on", async || checks().await >= 2.0).await;
        assert!(checks().await <= started.elapsed().as_secs_f64() + 2.0, "{settings}");
    }
}

#[tokio::test]
async fn announce_says_what_to_forward() {
    let muster = launch().settings(TCP).start().await;
    let (open, [closed]) = (Port::on(random_loopback_ip()), free_ports(random_loopback_ip()));
    let advice = format!("forward TCP port {} on your router", closed.port());
    for (address, words) in [(closed, advice.as_str()), (open.address(), "players can reach")] {
        let arguments = format!(
            "announce game --port {} --source {} --url {}",
            address.port(),
            address.ip(),
            muster.url()
        );
        Process::spawn(muster.launch.command().args(arguments.split(' ')))
            .until_logged(words)
            .await;
    }
}
