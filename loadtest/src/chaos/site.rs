//! The processes of one run.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_rigs::{LOCALHOST, Launch, Muster, Redis, RedisGroup};
use serde::Serialize;

use super::pings::Pings;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Topology {
    Single,
    Sentinel,
    Cluster,
}

pub(super) struct Site {
    pub front_ends: Vec<Muster>,
    pub redis: RedisGroup,
    pub pings: Pings,
    launch: Launch,
}

/// Each front end is a Redis user of its own, so that it can be cut off alone.
pub(super) fn user(front_end: usize) -> String {
    format!("front-end-{front_end}")
}

impl Site {
    pub(super) async fn start(
        muster: &Path,
        topology: Topology,
        ttl: Duration,
        pings: Pings,
    ) -> Self {
        let redis = match topology {
            Topology::Single => RedisGroup::single().await,
            Topology::Sentinel => RedisGroup::sentinel().await,
            Topology::Cluster => {
                RedisGroup::cluster(true, "cluster-require-full-coverage no").await
            }
        };
        let launch =
            Launch::new(muster).settings(&format!("games.redfaction.ttl = \"{}s\"", ttl.as_secs()));
        Self { front_ends: Vec::new(), redis, pings, launch }
    }

    pub(super) async fn add_front_end(&mut self) -> &Muster {
        let number = self.front_ends.len();
        for node in &self.redis.nodes {
            allow(node, number);
        }
        let url = self.redis.url.replacen("://", &format!("://{}:any@", user(number)), 1);
        self.front_ends.push(self.launch.clone().redis(&url).start().await);
        self.balance_without(None);
        &self.front_ends[number]
    }

    /// As a balancer's health checks would.
    pub(super) fn balance_without(&self, dead: Option<usize>) {
        let living = self.front_ends.iter().enumerate().filter(|&(number, _)| Some(number) != dead);
        self.pings.send_to(living.map(|(_, muster)| muster.udp).collect());
    }

    /// Every front end, and a new one that knows only what Redis does, has just the living servers
    /// and every one of `bans`.
    pub(super) async fn check_agreement(&mut self, bans: &[String]) -> Result<()> {
        ensure!(!bans.is_empty(), "no ban was ever acknowledged");
        self.add_front_end().await;
        let mut living = self.pings.living();
        living.sort();
        for (number, muster) in self.front_ends.iter().enumerate() {
            ensure!(
                listed(muster).await == living,
                "front end {number} does not list just the living servers"
            );
            let export = muster.admin().get("/admin/v1/export").await.json();
            let held = export["bans"].as_array().into_iter().flatten();
            let held: HashSet<_> = held.filter_map(|ban| ban["target"].as_str()).collect();
            let lost: Vec<_> = bans.iter().filter(|ban| !held.contains(ban.as_str())).collect();
            ensure!(lost.is_empty(), "front end {number} has lost the bans of {lost:?}");
        }
        Ok(())
    }
}

pub(super) fn allow(node: &Redis, front_end: usize) {
    node.run(&["ACL", "SETUSER", &user(front_end), "on", "nopass", "~*", "+@all"]);
}

async fn listed(muster: &Muster) -> Vec<SocketAddr> {
    let list = muster.from(LOCALHOST).get("/v1/games/redfaction/servers?format=compact").await.body;
    let servers = list.get(8..).unwrap_or_default().as_chunks().0.iter();
    servers
        .map(|&[a, b, c, d, high, low]| ([a, b, c, d], u16::from_be_bytes([high, low])).into())
        .collect()
}
