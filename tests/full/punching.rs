//! Tests NAT hole punching. The example games join through real Linux routers, using two front ends behind
//! the nftables balancer.
//!
//! ```text
//! host ─ router ─┬─ internet ─ balancer ─ front ends
//! player ─ router ─┘
//! ```

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use muster_rigs::Process;
use tempfile::TempDir;

use crate::balancers::{Site, public};
use crate::clients::{DOTNET_GAME, MONO_GAME};
use crate::namespace::{Namespace, shell};

/// The NAT behaviour of a home router.
#[derive(Clone, Copy)]
struct Router {
    /// Whether the router gives each flow a different, random outside port.
    is_random: bool,
    /// Whether the router itself accepts a datagram that arrives before the host has sent one to that peer.
    /// The router then tracks that flow as its own, so the host cannot use the same outside port for it.
    takes_early: bool,
    forwards_7777: bool,
    /// The outside port of flows from inside port 7777, unless `is_random` is set.
    outside_port: u16,
}

const USUAL: Router =
    Router { is_random: false, takes_early: false, forwards_7777: false, outside_port: 7777 };
const RANDOM: Router = Router { is_random: true, ..USUAL };
const TAKING: Router = Router { takes_early: true, ..USUAL };
/// A router that maps port 7777 to another port. A join can work only through the outside port that the
/// tracker learned from the host's `locate` datagram.
const REMAPPING: Router = Router { outside_port: 40_000, ..USUAL };
/// A router that forwards port 7777 and randomizes outgoing flows, so that only the forwarded port can work.
const FORWARDING: Router = Router { forwards_7777: true, ..RANDOM };

/// The tracker's site, and the network that connects the homes to it.
struct Internet {
    site: Site,
    homes: u8,
    programs: TempDir,
}

/// A private network behind its own NAT router.
struct Home {
    inside: Namespace,
    public_ip: String,
    /// The URL at which this home's games reach the tracker.
    tracker: String,
    _router: Namespace,
}

impl Internet {
    async fn build() -> Self {
        let (site, programs) = (Site::behind_nftables().await, TempDir::new().unwrap());
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/join.c");
        let program = programs.path().join("join");
        shell(&format!(
            "cc -Wall -Wextra -Werror -O2 -o '{}' '{source}' -lenet",
            program.display()
        ));
        site.clients.enter();
        shell("echo 1 > /proc/sys/net/ipv4/ip_forward");
        Self { site, homes: 0, programs }
    }

    fn libenet_game(&self) -> PathBuf {
        self.programs.path().join("join")
    }

    fn games(&self) -> [PathBuf; 4] {
        let rust = Path::new(env!("CARGO_BIN_EXE_muster")).with_file_name("examples/join");
        [self.libenet_game(), rust, MONO_GAME.clone(), DOTNET_GAME.clone()]
    }

    fn home(&mut self, kind: Router) -> Home {
        self.homes += 1;
        let (n, inside, router) = (self.homes, Namespace::enter_new(), Namespace::enter_new());
        let link = |name: &str, below: &Namespace, net: &str| {
            shell(&format!(
                "ip link add {name} type veth peer name up0 netns {}
                 ip address add {net}.1/24 dev {name}; ip link set {name} up",
                below.path()
            ));
            below.enter();
            shell(&format!(
                "ip address add {net}.2/24 dev up0; ip link set up0 up; ip route add default via {net}.1"
            ));
        };
        link("lan", &inside, "192.168.1");
        self.site.clients.enter();
        link(&format!("home{n}"), &router, &format!("198.19.{n}"));

        let random = if kind.is_random { "fully-random" } else { "" };
        let remap = match kind.outside_port {
            7777 => String::new(),
            port => format!("oifname up0 udp sport 7777 masquerade to :{port};"),
        };
        let early = if kind.takes_early { "accept" } else { "drop" };
        let forward = if kind.forwards_7777 { "dnat to 192.168.1.2" } else { "accept" };
        shell(&format!(
            "echo 1 > /proc/sys/net/ipv4/ip_forward; nft 'table ip home {{
               chain in {{ type nat hook prerouting priority dstnat; iifname up0 udp dport 7777 {forward}; }}
               chain out {{ type nat hook postrouting priority srcnat; {remap} oifname up0 masquerade {random}; }}
               chain own {{ type filter hook input priority filter; iifname up0 ct state new {early}; }}
             }}'"
        ));
        let tracker = format!("http://{}", public(8080));
        Home { inside, tracker, public_ip: format!("198.19.{n}.2"), _router: router }
    }
}

impl Home {
    fn start(&self, game: &Path, role: &str, argument: &str) -> Process {
        self.inside.enter();
        Process::spawn(Command::new(game).args([&self.tracker, role, argument]))
    }

    /// Starts `game` as a host, and waits until both front ends know it. Returns the process and its join
    /// code.
    async fn host(&self, game: &Path, site: &Site) -> (Process, String) {
        let mut host = self.start(game, "host", "7777");
        host.until_logged("code ").await;
        let code = host.log().split_once("code ").unwrap().1[..8].to_owned();
        site.until_both_answer(&format!("/v1/games/example/lookup/{code}")).await;
        (host, code)
    }

    /// Runs `game` as a player who joins by `code`. Returns the game's output and how long it ran.
    async fn play(&self, game: &Path, code: &str) -> (String, Duration) {
        let (started, mut player) = (Instant::now(), self.start(game, "play", code));
        player.wait().await;
        (player.log(), started.elapsed())
    }
}

#[tokio::test]
async fn a_player_gets_in_through_every_router_that_allows_it() {
    let mut internet = Internet::build().await;
    for game in internet.games() {
        for (hosts, players) in
            [(USUAL, USUAL), (FORWARDING, RANDOM), (TAKING, TAKING), (REMAPPING, USUAL)]
        {
            let port = hosts.outside_port;
            let (hosts, players) = (internet.home(hosts), internet.home(players));
            let (_host, code) = hosts.host(&game, &internet.site).await;
            let welcome = format!("{}:{port} says welcome\n", hosts.public_ip);
            assert_eq!(players.play(&game, &code).await.0, welcome, "{game:?}");
            // A player in the host's own home must use the LAN address, because these routers have no hairpin
            // NAT.
            assert_eq!(hosts.play(&game, &code).await.0, "192.168.1.2:7777 says welcome\n");
        }
    }
}

/// Joins between two new homes, whose games use different front ends. Returns the player's output.
async fn join_across_front_ends(
    internet: &mut Internet,
    game: &Path,
    hosts: Router,
    players: Router,
) -> String {
    let (mut hosts, mut players) = (internet.home(hosts), internet.home(players));
    (hosts.tracker, players.tracker) =
        ("http://198.18.2.11:8080".into(), "http://198.18.2.12:8080".into());
    let (_host, code) = hosts.host(game, &internet.site).await;
    let (told, after) = players.play(game, &code).await;
    println!("{after:?}: {told}");
    told
}

#[tokio::test]
async fn libenet_peers_meet_behind_every_pair_of_routers_and_use_the_relay_only_if_they_must() {
    let mut internet = Internet::build().await;
    let (_relay, game) = (internet.site.add_relay("").await, internet.libenet_game());
    for hosts in [USUAL, RANDOM, TAKING] {
        for players in [USUAL, RANDOM, TAKING] {
            let told = join_across_front_ends(&mut internet, &game, hosts, players).await;
            let way = if hosts.is_random || players.is_random { ", through a relay" } else { "" };
            assert!(told.ends_with(&format!(" says welcome{way}\n")), "{told}");
        }
    }
    // The pairs that met directly have not even opened a session.
    let relayed = internet.site.metric("muster_introductions_total{result=\"relayed\"}").await;
    assert_eq!(relayed, [5.0, 0.0]);
}

#[tokio::test]
async fn every_client_falls_back_to_the_relay() {
    let mut internet = Internet::build().await;
    let relay = internet.site.add_relay("").await;
    for game in internet.games() {
        let told = join_across_front_ends(&mut internet, &game, RANDOM, RANDOM).await;
        assert!(
            told.starts_with(&relay.address.ip().to_string())
                && told.ends_with("welcome, through a relay\n"),
            "{told}"
        );
    }
}

#[tokio::test]
async fn without_a_relay_a_player_behind_a_random_router_is_told_what_to_do() {
    let mut internet = Internet::build().await;
    let mut cases = Vec::new();
    for game in internet.games() {
        for (hosts, players) in [(RANDOM, USUAL), (USUAL, RANDOM)] {
            let (hosts, players) = (internet.home(hosts), internet.home(players));
            let (host, code) = hosts.host(&game, &internet.site).await;
            cases.push((game.clone(), code, players, hosts, host));
        }
    }
    let plays = cases.iter().map(|(game, code, players, ..)| players.play(game, code));
    for (told, after) in futures_util::future::join_all(plays).await {
        assert!(told.contains("ask the host to forward UDP port 7777"), "{told}");
        assert!(after < Duration::from_secs(10), "{after:?}");
    }
}

#[tokio::test]
async fn ninety_nine_joins_of_a_hundred_are_in_time_with_and_without_loss() {
    let mut internet = Internet::build().await;
    // Turn off the rate limits for the homes, because one player makes all the joins.
    let unlimited = "[[limits.overrides]]\nnetwork = '198.19.0.0/16'\nrate_limited = false";
    internet.site.reload(&format!("listen.drain = '4s'\n{unlimited}")).await;
    let (game, hosts, players) =
        (internet.libenet_game(), internet.home(USUAL), internet.home(USUAL));
    let (_host, code) = hosts.host(&game, &internet.site).await;

    for (percent_lost, limit) in [(0, 2), (5, 5)] {
        internet.site.clients.enter();
        shell(&format!(
            "nft 'table ip loss {{ chain lose {{ type filter hook forward priority filter;
                  meta l4proto udp numgen random mod 100 < {percent_lost} drop; }}; }}'"
        ));
        let plays = stream::repeat_with(|| players.play(&game, &code)).take(100);
        let mut plays: Vec<_> = plays.buffer_unordered(4).collect().await;
        plays.sort_by_key(|(told, after)| (!told.contains("says welcome"), *after));
        println!("{percent_lost}% lost: the 50th {:?}, the 99th {:?}", plays[49], plays[98]);
        let (told, after) = &plays[98];
        assert!(told.contains("says welcome") && *after <= Duration::from_secs(limit));
    }
    for step in ["join", "join_ticket"] {
        internet.site.assert_both_served(step).await;
    }
}
