//! Starts the front ends and Redis nodes of one chaos run, and checks what they hold.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use muster_rigs::{FarWay, LOCALHOST, Launch, Muster, Redis, RedisGroup};
use serde::Serialize;

use super::balancer::Balancer;
use super::leavers::{self, Leavers};
use super::pings::UdpServers;
use super::population::{Population, Protocol};
use super::servers::{LUANTI_PORT, NATIVE_PORT, SKULLRUSH_PORT};

/// The kind of store: one Redis, Redis with Sentinel, a Redis Cluster, or the embedded store.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Topology {
    Single,
    Sentinel,
    Cluster,
    Embedded,
}

/// The processes under test, and the simulated load balancer and UDP servers that send to them.
pub(super) struct Deployment<'a> {
    pub front_ends: Vec<Muster>,
    /// The Redis nodes. There are none if the store is embedded.
    pub redis: RedisGroup,
    pub pings: UdpServers,
    balancer: &'a Balancer,
    population: Population,
    launch: Launch,
    /// The number of front ends that reach Redis by the far way.
    far_front_ends: usize,
    far_way: FarWay,
}

/// Returns a front end's Redis user name. Each front end has its own user, so that a fault can cut off one
/// front end by disabling that user.
pub(super) fn redis_user(front_end: usize) -> String {
    format!("front-end-{front_end}")
}

impl<'a> Deployment<'a> {
    pub(super) async fn start(
        muster: &Path,
        topology: Topology,
        population: Population,
        balancer: &'a Balancer,
        far_front_ends: usize,
    ) -> Result<Self> {
        let redis = match topology {
            Topology::Single => RedisGroup::single().await,
            Topology::Sentinel => RedisGroup::sentinel().await,
            Topology::Cluster => {
                RedisGroup::cluster(true, "cluster-require-full-coverage no").await
            }
            Topology::Embedded => RedisGroup::default(),
        };
        let (launch, pings) =
            (Launch::new(muster).settings(&population.settings()), UdpServers::start(population)?);
        let far_way = redis.from_afar();
        Ok(Self {
            front_ends: Vec::new(),
            redis,
            pings,
            balancer,
            population,
            launch,
            far_front_ends,
            far_way,
        })
    }

    fn is_embedded(&self) -> bool {
        self.redis.nodes.is_empty()
    }

    pub(super) async fn add_front_end(&mut self) -> &Muster {
        let (number, mut launch) = (self.front_ends.len(), self.launch.clone());
        for node in &self.redis.nodes {
            enable_redis_user(node, number);
        }
        if !self.is_embedded() {
            let is_far = number % 2 == 1 && number / 2 < self.far_front_ends;
            let url = if is_far { &self.far_way.url } else { &self.redis.url };
            launch =
                launch.redis(&url.replacen("://", &format!("://{}:any@", redis_user(number)), 1));
        }
        self.front_ends.push(launch.start().await);
        self.route_to_all_except(None);
        &self.front_ends[number]
    }

    /// Routes UDP and HTTP traffic to every front end except `dead`, as a load balancer's health checks
    /// would.
    pub(super) fn route_to_all_except(&self, dead: Option<usize>) {
        let running =
            self.front_ends.iter().enumerate().filter(|&(number, _)| Some(number) != dead);
        let (udp, http) = running.map(|(_, muster)| (muster.udp, muster.http)).unzip();
        self.pings.state().front_ends = udp;
        self.balancer.front_ends.replace(http);
    }

    /// Returns true if Redis has at least as many keys with a TTL as there are servers, since each record is
    /// one such key. Always returns true for the embedded store.
    pub(super) fn is_store_complete(&self) -> bool {
        let with_ttl = |node: &Redis| {
            let keyspace = node.info("db0");
            keyspace.split(',').find_map(|it| it.strip_prefix("expires=")?.parse::<u32>().ok())
        };
        self.is_embedded()
            || self.redis.primaries().filter_map(with_ttl).sum::<u32>()
                >= self.population.fleet.size
    }

    pub(super) async fn check_leavers(&self, leavers: &Leavers) -> Result<()> {
        for muster in &self.front_ends {
            let asked = Instant::now();
            leavers.check(listed(muster, leavers::GAME).await.iter().map(SocketAddr::ip), asked)?;
        }
        Ok(())
    }

    /// Checks that every front end lists exactly the running servers, and has every ban in `bans`. On Redis
    /// it first starts one more front end, whose data can only come from Redis, so that Redis's contents are
    /// checked too.
    pub(super) async fn check_agreement(&mut self, stopped: u32, bans: &[String]) -> Result<()> {
        ensure!(!bans.is_empty(), "no ban was ever acknowledged");
        if !self.is_embedded() {
            self.add_front_end().await;
        }
        for (number, muster) in self.front_ends.iter().enumerate() {
            for protocol in Protocol::ALL {
                ensure!(
                    listed(muster, protocol.game()).await == self.running(protocol, stopped),
                    "front end {number} does not list just the living servers of {protocol:?}"
                );
            }
            let export = muster.admin().get("/admin/v1/export").await.json();
            let held = export["bans"].as_array().into_iter().flatten();
            let held: HashSet<_> = held.filter_map(|ban| ban["target"].as_str()).collect();
            let lost: Vec<_> = bans.iter().filter(|ban| !held.contains(ban.as_str())).collect();
            ensure!(lost.is_empty(), "front end {number} has lost the bans of {lost:?}");
        }
        Ok(())
    }

    fn running(&self, protocol: Protocol, stopped: u32) -> Vec<SocketAddr> {
        let port = match protocol {
            Protocol::Native => NATIVE_PORT,
            Protocol::RedFaction | Protocol::Quake3 => self.pings.port,
            Protocol::Luanti => LUANTI_PORT,
            Protocol::Skullrush => SKULLRUSH_PORT,
        };
        let address = |server| (self.population.fleet.address(server), port).into();
        let mut running: Vec<_> = self.population.running(protocol, stopped).map(address).collect();
        running.sort();
        running
    }
}

pub(super) fn enable_redis_user(node: &Redis, front_end: usize) {
    node.run(&["ACL", "SETUSER", &redis_user(front_end), "on", "nopass", "~*", "+@all"]);
}

/// Returns the addresses in a game's compact list, which has an 8-byte header and then 6 bytes for each
/// server.
async fn listed(muster: &Muster, game: &str) -> Vec<SocketAddr> {
    let player = muster.from(LOCALHOST).header("x-forwarded-for", "127.0.0.1");
    let list = player.get(&format!("/v1/games/{game}/servers?format=compact")).await.body;
    let servers = list.get(8..).unwrap_or_default().as_chunks().0.iter();
    servers
        .map(|&[a, b, c, d, high, low]| ([a, b, c, d], u16::from_be_bytes([high, low])).into())
        .collect()
}
