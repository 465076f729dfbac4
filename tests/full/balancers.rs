//! Tests real load balancers with the unmodified files in `deploy/balancers`. There are three network
//! namespaces: the clients (198.18.1.x), the balancer, and two front ends (198.18.2.x).

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::Command;
use std::time::Duration;

use muster_rigs::{Caller, Muster, Process, RedFaction, Redis, Relay, Udp, Via, eventually};
use serde_json::json;

use crate::namespace::{Namespace, shell};
use crate::support::*;

const STREAM_MODULE: &str = "/usr/lib/nginx/modules/ngx_stream_module.so";
const CLIENTS: u8 = 24;

/// The three namespaces, with two front ends and their Redis running in `backends`.
pub(crate) struct Site {
    pub clients: Namespace,
    balancer: Namespace,
    backends: Namespace,
    front_ends: Vec<Muster>,
    _redis: Redis,
}

fn client(n: u8) -> IpAddr {
    Ipv4Addr::new(198, 18, 1, 100 + n).into()
}

pub(crate) fn public(port: u16) -> SocketAddr {
    ([198, 18, 1, 1], port).into()
}

fn file(name: &str) -> String {
    format!("{}/deploy/balancers/{name}", env!("CARGO_MANIFEST_DIR"))
}

impl Site {
    /// Creates the namespaces and starts the front ends. The calling thread is left in the balancer's
    /// namespace.
    async fn build(proxy: &str) -> Self {
        let clients = Namespace::enter_new();
        let backends = Namespace::enter_new();
        let balancer = Namespace::enter_new();
        for (side, namespace, net) in [("outside", &clients, 1), ("inside", &backends, 2)] {
            shell(&format!(
                "ip link add {side} type veth peer name wire netns {}
                 ip address add 198.18.{net}.1/24 dev {side}; ip link set {side} up",
                namespace.path()
            ));
        }
        shell("echo 1 > /proc/sys/net/ipv4/ip_forward");
        for (namespace, net, hosts) in [(&clients, 1, "$(seq 100 130)"), (&backends, 2, "11 12")] {
            namespace.enter();
            shell(&format!(
                "for n in {hosts}; do ip address add 198.18.{net}.$n/24 dev wire; done
                 ip link set wire up; ip route add default via 198.18.{net}.1"
            ));
        }

        let redis = Redis::start("").await;
        let launch = launch()
            .redis(&redis.url())
            .settings(&format!("listen.drain = \"4s\"\nproxy = {{ {proxy} }}"));
        let mut front_ends = Vec::new();
        for ip in ["198.18.2.11", "198.18.2.12"] {
            let launch = launch
                .clone()
                .env("MUSTER_UDP", format!("{ip}:18444"))
                .env("MUSTER_HTTP", format!("{ip}:8080"));
            front_ends.push(launch.env("MUSTER_HTTPS", format!("{ip}:8443")).start().await);
        }
        balancer.enter();
        Self { clients, balancer, backends, front_ends, _redis: redis }
    }

    /// Builds a site with nftables as its balancer. The balancer's default route goes to the `clients`
    /// namespace, so a test can put more networks behind that one.
    pub(crate) async fn behind_nftables() -> Self {
        let site = Self::build("").await;
        shell(&format!("nft -f {}; ip route add default via {}", file("nftables.conf"), client(0)));
        site
    }

    pub(crate) async fn reload(&self, settings: &str) {
        self.backends.enter();
        for muster in &self.front_ends {
            assert!(reload(muster, settings).await);
        }
    }

    /// Starts a relay beside the clients, and has both front ends offer it for the game `example`.
    pub(crate) async fn add_relay(&self, settings: &str) -> Relay {
        self.clients.enter();
        let relay = Relay::start(&launch(), client(30), &[]).await;
        self.reload(&format!(
            "listen.drain = '4s'\ngames.example.relay = true\n{settings}{}",
            relay.entry()
        ))
        .await;
        for muster in &self.front_ends {
            relay.until_offered_by(muster).await;
        }
        relay
    }

    /// Returns the value of a metric on each front end.
    pub(crate) async fn metric(&self, series: &str) -> [f64; 2] {
        self.backends.enter();
        [self.front_ends[0].metric(series).await, self.front_ends[1].metric(series).await]
    }

    pub(crate) async fn until_both_answer(&self, path: &str) {
        self.backends.enter();
        for muster in &self.front_ends {
            let caller = muster.from(muster.http.ip());
            eventually("it answers", async || {
                // Pause between attempts, because look-ups of join codes are rate-limited.
                tokio::time::sleep(Duration::from_millis(200)).await;
                caller.get(path).await.status == 200
            })
            .await;
        }
    }

    fn caller(&self, n: u8, via: Via) -> Caller {
        self.clients.enter();
        let caller = match via {
            Via::Http => Caller::plain(client(n), public(8080)),
            _ => Caller::secure(client(n), public(8443), via, &self.front_ends[0].certificate()),
        };
        caller.key(KEY).header("x-forwarded-for", "203.0.113.1")
    }

    /// Registers a server for every client, using the transports in `vias` in rotation. Returns the tickets.
    async fn register_all(&self, vias: &[Via]) -> Vec<Vec<u8>> {
        let mut tickets = Vec::new();
        for (n, &via) in (0..CLIENTS).zip(vias.iter().cycle()) {
            let reply = self.caller(n, via).send("PUT", SERVER, "").await;
            assert_eq!(reply.expect(201)["server"]["ip"], json!(client(n)));
            tickets.push(reply.bytes_of("ping"));
        }
        tickets
    }

    async fn red_faction_works(&self) {
        self.clients.enter();
        let mut servers = Vec::new();
        for n in 0..CLIENTS {
            servers
                .push(RedFaction::server(client(n), public(18444)).await.0.address().to_string());
        }
        self.backends.enter();
        for muster in &self.front_ends {
            eventually("both list them", async || muster.listed("redfaction").await == servers)
                .await;
        }
        self.clients.enter();
        let player = RedFaction(Udp::new(client(CLIENTS), public(18444)).await);
        assert_eq!(player.list(|n| n == 2).await, servers);
    }

    pub(crate) async fn assert_both_served(&self, op: &str) {
        self.backends.enter();
        for muster in &self.front_ends {
            assert!(
                muster.metric(&format!("muster_requests_total{{op=\"{op}\",outcome=\"ok\"")).await
                    > 0.0
            );
        }
    }

    async fn start_haproxy(&self, settings: &str) -> Process {
        let path = self.front_ends[0].launch.directory().join("haproxy.cfg");
        std::fs::write(&path, settings).unwrap();
        self.balancer.enter();
        let haproxy = Process::spawn(Command::new("haproxy").args(["-db", "-f"]).arg(path));
        eventually("HAProxy serves", async || {
            self.caller(0, Via::Http).try_send("GET", "/readyz", "").await.is_ok()
        })
        .await;
        haproxy
    }
}

const PROXY_PROTOCOL: &str =
    r#"trusted = ["198.18.2.1"], http = "proxy-protocol", https = "proxy-protocol""#;

#[tokio::test]
async fn haproxy_passes_on_addresses_and_a_drained_front_end_fails_no_request() {
    let mut site = Site::build(PROXY_PROTOCOL).await;
    let _haproxy = site.start_haproxy(&std::fs::read_to_string(file("haproxy.cfg")).unwrap()).await;
    site.register_all(&[Via::Http, Via::Https, Via::Http2]).await;
    site.assert_both_served("register").await;

    site.front_ends[0].process.signal("TERM");
    for n in (0..CLIENTS).cycle().take(5000) {
        site.caller(n, if n % 2 == 0 { Via::Http } else { Via::Https })
            .send("POST", HEARTBEAT, "")
            .await
            .expect(200);
        if site.front_ends[0].process.has_ended() {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    panic!("the front end did not stop");
}

#[tokio::test]
async fn haproxy_works_with_version_1_and_a_forged_header_is_not_believed() {
    let site = Site::build(PROXY_PROTOCOL).await;
    let settings = std::fs::read_to_string(file("haproxy.cfg"))
        .unwrap()
        .replace("send-proxy-v2", "send-proxy");
    let _haproxy = site.start_haproxy(&settings).await;
    site.register_all(&[Via::Http, Via::Https]).await;

    // A client runs its own HAProxy with the same settings, to send PROXY headers from an untrusted address.
    site.clients.enter();
    let path = site.front_ends[0].launch.directory().join("rogue.cfg");
    std::fs::write(
        &path,
        settings
            .replace("default-server check", "default-server")
            .replace("track http/a", "")
            .replace("track http/b", ""),
    )
    .unwrap();
    let _rogue = Process::spawn(Command::new("haproxy").args(["-db", "-f"]).arg(path));
    let forger =
        Caller::plain(muster_rigs::host(1), (muster_rigs::LOCALHOST, 8080).into()).key(KEY);
    eventually("it is refused", async || {
        forger.try_send("PUT", SERVER, "").await.is_ok_and(|reply| reply.status == 400)
    })
    .await;
}

#[tokio::test]
async fn haproxy_passes_on_addresses_in_forwarded_for() {
    let site = Site::build(r#"trusted = ["198.18.2.1"], http = "x-forwarded-for""#).await;
    let settings =
        std::fs::read_to_string(file("haproxy.cfg")).unwrap().replace(" send-proxy-v2", "");
    let _haproxy = site
        .start_haproxy(
            &settings.replace("listen http\n", "listen http\nmode http\noption forwardfor\n"),
        )
        .await;
    site.register_all(&[Via::Http]).await;
}

#[tokio::test]
async fn nginx_passes_on_the_addresses_of_datagrams() {
    let site = Site::build(r#"trusted = ["198.18.2.1"], udp = "proxy-protocol""#).await;
    let pid = site.front_ends[0].launch.directory().join("nginx.pid");
    let global = format!(
        "load_module {STREAM_MODULE}; daemon off; master_process off; error_log stderr notice; pid {};",
        pid.display()
    );
    let _nginx = Process::spawn(Command::new("nginx").args([
        "-e",
        "stderr",
        "-c",
        &file("nginx.conf"),
        "-g",
        &global,
    ]));
    eventually("nginx listens", async || pid.exists()).await;
    site.red_faction_works().await;
    site.assert_both_served("ping").await;

    site.clients.enter();
    let forged =
        [b"PROXY TCP4 203.0.113.1 198.18.1.1 1 18444\r\n".as_slice(), &RedFaction::PING].concat();
    for target in [public(18444), site.front_ends[0].udp] {
        assert!(Udp::new(client(CLIENTS + 1), target).await.is_ignored(&forged).await);
    }
}

#[tokio::test]
async fn nftables_keeps_the_addresses_of_every_protocol() {
    let site = Site::behind_nftables().await;
    let tickets = site.register_all(&[Via::Http3, Via::Http3, Via::Https]).await;
    for (n, ticket) in (0..).zip(tickets) {
        assert_eq!(Udp::new(client(n), public(18444)).await.ask(&ticket).await, LISTED);
    }
    site.red_faction_works().await;
    site.assert_both_served("register").await;
    site.assert_both_served("ping").await;
}
