//! Floods a front end whose memory is capped, in a namespace that has only loopback. During each flood, the
//! servers that were already registered must stay listed, and a player must still get the list.

use std::io::IoSlice;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsRawFd;
use std::time::Duration;

use muster_rigs::{Muster, Quake3, RedFaction, Servers, Udp, Via, eventually, host, within};
use nix::libc::{in_addr, in_pktinfo};
use nix::sys::socket::{ControlMessage, MsgFlags, SockaddrStorage, sendmsg};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::namespace::Namespace;
use crate::support::*;

const KNOWN: u32 = 20;

/// The front end that is flooded, and the well-behaved servers that must stay listed on it.
struct Victim {
    muster: Muster,
    servers: Servers,
    _namespace: Namespace,
}

impl Victim {
    async fn start(settings: &str) -> Self {
        let namespace = Namespace::enter_new();
        // An allocation beyond this 512 MiB cap fails, and the process aborts. mimalloc is told to reserve
        // memory in small steps, so that it does not use up the cap at once.
        let launch =
            launch().under(&["prlimit", "--data=536870912"]).env("MIMALLOC_ARENA_RESERVE", "32MiB");
        let settings = format!("listen.udp_workers = 1\ngames.game.ttl = \"8s\"\n{settings}");
        let muster = launch.settings(&settings).start().await;
        Self { servers: Servers::start(KNOWN, &[&muster]).await, muster, _namespace: namespace }
    }

    async fn assert_serves(&self) {
        for (n, via) in (15_000..).zip(Via::ALL) {
            assert_eq!(
                self.muster.caller(host(n), via).get(LIST).await.expect(200)["total"],
                KNOWN
            );
        }
        self.servers.assert_never_unlisted().await;
        assert_eq!(self.servers.registered_more_than(1), 0);
    }

    async fn shed(&self, reason: &str) -> f64 {
        self.muster.metric(&format!("muster_connections_shed_total{{reason=\"{reason}\"}}")).await
    }

    async fn connect(&self, source: IpAddr) -> std::io::Result<TcpStream> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((source, 0).into())?;
        socket.connect(self.muster.http).await
    }

    /// Sends one datagram from each of `addresses` loopback addresses, cycling through `datagrams`. It waits
    /// for a reply after every 125, so that it sends no faster than the front end reads.
    async fn flood(&self, addresses: u32, datagrams: &[&[u8]]) {
        let socket = std::net::UdpSocket::bind("0.0.0.0:0").unwrap();
        let target = SockaddrStorage::from(self.muster.udp);
        let pace = Udp::new(muster_rigs::LOCALHOST, self.muster.udp).await;
        for (n, datagram) in (0..addresses).zip(datagrams.iter().cycle()) {
            let source = Ipv4Addr::from_bits(0x7f80_0000 | n.wrapping_mul(40_503) & 0x7f_ffff);
            let ipi_spec_dst = in_addr { s_addr: u32::from_ne_bytes(source.octets()) };
            let from = in_pktinfo { ipi_ifindex: 0, ipi_spec_dst, ipi_addr: in_addr { s_addr: 0 } };
            let control = [ControlMessage::Ipv4PacketInfo(&from)];
            sendmsg(
                socket.as_raw_fd(),
                &[IoSlice::new(datagram)],
                &control,
                MsgFlags::empty(),
                Some(&target),
            )
            .unwrap();
            if n % 125 == 124 {
                pace.ask(&RedFaction::LIST).await;
            }
        }
    }
}

#[tokio::test]
async fn garbage_and_list_requests_from_a_million_addresses() {
    let victim = Victim::start("").await;
    let forged_ticket = [b"MSTR".as_slice(), &[7; 60]].concat();
    let query = Quake3::datagram("getservers 68 empty full");
    let before = victim.muster.process.resident_bytes();
    victim
        .flood(1_000_000, &[b"garbage", &RedFaction::LIST, &[0xff; 1400], &forged_ticket, &query])
        .await;
    victim.assert_serves().await;
    assert_eq!(
        victim.muster.metric("muster_udp_dropped_total{reason=\"malformed\"}").await,
        400_000.0
    );
    assert!(victim.muster.process.resident_bytes() < before + (32 << 20));
}

#[tokio::test]
async fn registrations_past_max_servers() {
    let victim = Victim::start("limits.max_servers = 1000").await;
    victim.flood(50_000, &[&RedFaction::PING]).await;
    victim
        .muster
        .from(host(100))
        .key(KEY)
        .send("PUT", SERVER, json!({}))
        .await
        .refused(503, "full");
    victim.assert_serves().await;
    // Each thread may have checked the count just before another raised it.
    assert!((1000.0..1100.0).contains(&victim.muster.metric("muster_servers{").await));
    let full = victim.muster.metric("muster_requests_total{op=\"ping\",outcome=\"full\"").await;
    assert!(
        full + victim.muster.metric("muster_udp_dropped_total{reason=\"overloaded\"}").await
            > 45_000.0
    );
}

#[tokio::test]
async fn ten_thousand_idle_or_dribbling_connections() {
    assert!(rlimit::increase_nofile_limit(12_000).unwrap() >= 12_000);
    let victim = Victim::start("").await;
    let mut connections = Vec::new();
    for n in 0..10_000 {
        connections.push(victim.connect(host(1000 + n / 64)).await.unwrap());
        if n == 63 {
            let mut excess = victim.connect(host(1000)).await.unwrap();
            assert_eq!(excess.read(&mut [0]).await.unwrap(), 0);
            eventually("it is counted", async || victim.shed("per_host").await == 1.0).await;
        }
    }
    victim.assert_serves().await;
    let mut dribble = b"PUT / HTTP/1.1\r\nX: ".iter().chain(std::iter::repeat(&b'x'));
    eventually("all have been cut", async || {
        let byte = [*dribble.next().unwrap()];
        connections.iter().step_by(2).for_each(|connection| drop(connection.try_write(&byte)));
        tokio::time::sleep(Duration::from_secs(1)).await;
        victim.shed("timeout").await == 10_000.0
    })
    .await;
    victim.assert_serves().await;
}

#[tokio::test]
async fn connections_past_max_connections() {
    let victim = Victim::start("limits.max_connections = 100").await;
    let mut connections = Vec::new();
    for n in 0..200 {
        connections.push(victim.connect(host(1000 + n)).await.unwrap());
    }
    eventually("the excess is refused", async || victim.shed("full").await >= 100.0).await;
    assert!(victim.muster.caller(host(2000), Via::Http3).quic().await.is_err());
    drop(connections);
    eventually("there is room", async || victim.muster.metric("muster_connections{").await < 50.0)
        .await;
    victim.assert_serves().await;
}

#[tokio::test]
async fn an_endless_body_a_slow_one_and_endless_http3_frames() {
    const GIB: usize = 1 << 14;
    let victim = Victim::start("").await;
    let filler = vec![b' '; 64 << 10];
    let head = format!(
        "PUT {SERVER} HTTP/1.1\r\nAuthorization: Bearer {KEY}\r\nTransfer-Encoding: chunked\r\n\r\n7fffffff\r\n"
    );
    let mut slow = victim.connect(host(1000)).await.unwrap();
    let mut endless = victim.connect(host(1001)).await.unwrap();
    slow.write_all(head.as_bytes()).await.unwrap();
    endless.write_all(head.as_bytes()).await.unwrap();
    let slow_caller = victim.muster.caller(host(1003), Via::Http3).key(KEY);
    let mut slow_http3 = slow_caller.start_http3("PUT", SERVER).await.unwrap();
    let mut sent = 0;
    while endless.write_all(&filler).await.is_ok() {
        sent += 1;
        assert!(sent < GIB);
    }
    assert_eq!(
        victim.muster.metric("muster_requests_total{op=\"register\",outcome=\"too_large\"").await,
        1.0
    );

    // Send two HTTP/3 frames that announce a huge length: first HEADERS on a request stream, and then a frame
    // of unknown type after SETTINGS on the control stream.
    for (count, start) in [(1.0, &[0x01][..]), (2.0, &[0x00, 0x04, 0x00, 0x21])] {
        let quic = victim.muster.caller(host(1002), Via::Http3).quic().await.unwrap();
        let mut stream = if count == 1.0 {
            quic.open_bi().await.unwrap().0
        } else {
            quic.open_uni().await.unwrap()
        };
        stream.write_all(&[start, &[0xc0, 0, 0, 0xff, 0, 0, 0, 0]].concat()).await.unwrap();
        let mut sent = 0;
        while stream.write_all(&filler).await.is_ok() {
            sent += 1;
            assert!(sent < 16);
        }
        within(Duration::from_secs(5), "it is counted", async || {
            victim.shed("oversized").await == count
        })
        .await;
    }

    let mut reply = String::new();
    slow.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains("must arrive within 10 s"), "{reply}");
    assert_eq!(slow_http3.recv_response().await.unwrap().status(), 400);
    victim.assert_serves().await;
}

#[tokio::test]
async fn waiting_hosts_guesses_and_large_announcements() {
    assert!(rlimit::increase_nofile_limit(12_000).unwrap() >= 12_000);
    let victim = Victim::start(&format!("{LUANTI}limits.large_field_bytes = 16000000")).await;
    let (muster, path) = (&victim.muster, "/v1/games/other/servers/7777");
    let mut waiting = Vec::new();
    for n in 1000..4000 {
        let caller = muster.from(host(n)).key(KEY);
        caller.send("PUT", path, json!({"joinable": true, "private": true})).await.expect(201);
        waiting.push(caller.events(&format!("{path}/joins")).await);
        let guess = muster
            .from(host(n))
            .send("POST", "/v1/games/other/joins", json!({"server": "K7QM2XWD"}))
            .await;
        assert!(matches!(guess.status, 404 | 429));
    }
    assert_eq!(muster.metric("muster_waiting_hosts").await, 3000.0);

    let large =
        json!({"action": "start", "port": 1, "mods": vec!["m".repeat(63); 900]}).to_string();
    let mut taken = 0;
    for n in 5000..5400 {
        let reply = announce_luanti(&muster.from(host(n)), &large).await;
        assert_eq!(reply.status, 200);
        taken += u32::from(reply.text() == "ok\n");
    }
    assert_eq!(taken, 16_000_000 / 4 * 3 / (64 * 900));
    let mut readers = Vec::new();
    for n in 6000..6200 {
        readers.push(victim.connect(host(n)).await.unwrap());
        readers
            .last_mut()
            .unwrap()
            .write_all(b"GET /list HTTP/1.1\r\nHost: tracker\r\n\r\n")
            .await
            .unwrap();
    }
    victim.assert_serves().await;
}
