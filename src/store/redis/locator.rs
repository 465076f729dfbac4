//! Finds the primary that holds each shard, in a single Redis, a cluster or a Sentinel group.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::join_all;
use redis::{InfoDict, Value};
use tracing::warn;

use super::layout;
use super::node::{Command, Dialer, Node};
use crate::config::{self, Address, RedisUrl, Topology};
use crate::model::PerShard;

/// Each shard's primary, or why it has none.
pub(super) type Primaries = PerShard<Result<Arc<Node>, String>>;

pub(super) struct Locator {
    topology: Topology,
    dialer: Dialer,
    guide_dialer: Dialer,
    /// The sentinels or cluster nodes to ask, the one to ask first in front.
    guides: VecDeque<Address>,
    seeds: Vec<Address>,
    guide: Option<Node>,
    slots: PerShard<u16>,
    /// Kept while no guide answers: the primaries may well be up without them.
    addresses: PerShard<Option<Address>>,
    nodes: HashMap<Address, Arc<Node>>,
    warned: HashSet<Address>,
}

impl Locator {
    pub(super) fn new(url: &RedisUrl, settings: &config::Store) -> Result<Self> {
        let dialer = Dialer::new(&url.credentials, url.database, url.tls, settings)?;
        let guide_dialer = match &url.topology {
            Topology::Sentinel { credentials, .. } => {
                Dialer::new(credentials, 0, url.tls, settings)?
            }
            Topology::Single | Topology::Cluster => dialer.clone(),
        };
        Ok(Self {
            topology: url.topology.clone(),
            dialer,
            guide_dialer,
            guides: url.addresses.iter().cloned().collect(),
            seeds: url.addresses.clone(),
            guide: None,
            slots: PerShard::new(layout::slot),
            addresses: PerShard::default(),
            nodes: HashMap::new(),
            warned: HashSet::new(),
        })
    }

    pub(super) fn dialer(&self) -> Dialer {
        self.dialer.clone()
    }

    /// How often to ask where the shards are, while nothing goes wrong.
    pub(super) fn survey_interval(&self) -> Duration {
        match self.topology {
            // A primary that Sentinel has replaced goes on taking writes, and gives no error.
            Topology::Sentinel { .. } => Duration::from_millis(500),
            Topology::Single | Topology::Cluster => Duration::from_secs(5),
        }
    }

    /// Asks the guides in turn where the shards are, until one answers.
    pub(super) async fn survey(&mut self) -> Result<()> {
        let mut failure = anyhow!("there is no address to ask");
        for _ in 0..self.guides.len() {
            let guide = self.guides[0].clone();
            match self.ask(&guide).await {
                Ok(addresses) => {
                    self.addresses = addresses;
                    return Ok(());
                }
                Err(error) => failure = error.context(guide),
            }
            self.change_guide();
        }
        Err(failure)
    }

    /// The present guide may be the one that is cut off or out of date.
    pub(super) fn change_guide(&mut self) {
        self.guide = None;
        self.guides.rotate_left(1);
    }

    /// Connects to the primaries that have no working connection.
    pub(super) async fn connect(&mut self) -> Primaries {
        let wanted: HashSet<_> = self.addresses.iter().flatten().cloned().collect();
        self.nodes.retain(|address, node| wanted.contains(address) && !node.is_broken());
        let missing: Vec<_> =
            wanted.into_iter().filter(|address| !self.nodes.contains_key(address)).collect();
        let dialed = join_all(missing.iter().map(|address| self.dial(address))).await;
        let mut failures = HashMap::new();
        for (address, result) in missing.into_iter().zip(dialed) {
            match result {
                Ok((node, policy)) => {
                    self.check_eviction(&address, policy);
                    self.nodes.insert(address, Arc::new(node));
                }
                Err(error) => drop(failures.insert(address, error.to_string())),
            }
        }
        PerShard::new(|shard| {
            let address = self.addresses[shard].as_ref().ok_or("no primary serves a slot")?;
            self.nodes
                .get(address)
                .cloned()
                .ok_or_else(|| format!("{address}: {}", failures[address]))
        })
    }

    /// A working connection, and the eviction policy if Redis tells it.
    async fn dial(&self, address: &Address) -> Result<(Node, Option<String>)> {
        let node = self.dialer.dial(address).await?;
        let info = node.info().await;
        ensure!(!node.is_broken(), "it accepts connections, but does not answer as Redis does");
        if let Some(info) = &info {
            self.check_compatible(info)?;
        }
        Ok((node, info.and_then(|info| info.get("maxmemory_policy"))))
    }

    fn check_compatible(&self, info: &InfoDict) -> Result<()> {
        let version: String = info.get("redis_version").unwrap_or_default();
        let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        ensure!(
            major.is_none_or(|major| major >= 7),
            "it is Redis {version}, and Muster needs 7.0 or later"
        );
        // The second is Valkey's name for it.
        let mode: Option<String> = info.get("redis_mode").or_else(|| info.get("server_mode"));
        match (mode.as_deref(), &self.topology) {
            (Some("cluster"), Topology::Single) => {
                bail!("it is a cluster node; use redis+cluster://")
            }
            (Some("sentinel"), _) => bail!("it is a sentinel; use redis+sentinel://"),
            _ => Ok(()),
        }
    }

    fn check_eviction(&mut self, address: &Address, policy: Option<String>) {
        if let Some(policy) = policy.filter(|policy| policy != "noeviction")
            && self.warned.insert(address.clone())
        {
            warn!(%address, policy, "Redis may evict live servers and bans; set maxmemory-policy to noeviction");
        }
    }

    async fn ask(&mut self, guide: &Address) -> Result<PerShard<Option<Address>>> {
        match self.topology.clone() {
            Topology::Single => Ok(PerShard::new(|_| Some(guide.clone()))),
            Topology::Sentinel { name, .. } => {
                let primary: Option<(String, u16)> =
                    self.query(guide, "SENTINEL", &["GET-MASTER-ADDR-BY-NAME", &name]).await?;
                let (host, port) = primary
                    .with_context(|| format!("the sentinel knows no primary named {name:?}"))?;
                Ok(PerShard::new(|_| Some(Address { host: host.clone(), port })))
            }
            Topology::Cluster => {
                let reply: Vec<Vec<Value>> = self.query(guide, "CLUSTER", &["SLOTS"]).await?;
                let ranges = reply.into_iter().map(|range| SlotRange::read(range, guide));
                let ranges: Vec<_> =
                    ranges.collect::<Option<_>>().context("CLUSTER SLOTS gave an unknown shape")?;
                ensure!(!ranges.is_empty(), "the cluster has no slots assigned");
                self.learn_guides(guide, ranges.iter().flat_map(|range| &range.nodes).collect());
                Ok(PerShard::new(|shard| {
                    let range =
                        ranges.iter().find(|range| range.slots.contains(&self.slots[shard]))?;
                    range.nodes.first().cloned()
                }))
            }
        }
    }

    /// Any member can stand in for the seeds, which may all be replaced in time.
    fn learn_guides(&mut self, present: &Address, members: HashSet<&Address>) {
        self.guides.retain(|guide| {
            guide == present || members.contains(guide) || self.seeds.contains(guide)
        });
        let new: Vec<_> =
            members.into_iter().filter(|member| !self.guides.contains(member)).cloned().collect();
        self.guides.extend(new);
    }

    async fn query<T: redis::FromRedisValue>(
        &mut self,
        guide: &Address,
        name: &str,
        arguments: &[&str],
    ) -> Result<T> {
        let node = match self.guide.take() {
            Some(node) => node,
            None => self.guide_dialer.dial(guide).await?,
        };
        let reply = node.query(&Command::Plain(redis::cmd(name).arg(arguments).take())).await?;
        self.guide = Some(node);
        Ok(reply)
    }
}

pub(super) struct SlotRange {
    slots: std::ops::RangeInclusive<u16>,
    /// The primary, then its replicas.
    nodes: Vec<Address>,
}

impl SlotRange {
    pub(super) fn read(range: Vec<Value>, asked: &Address) -> Option<Self> {
        fn next<T: redis::FromRedisValue>(values: &mut impl Iterator<Item = Value>) -> Option<T> {
            redis::from_redis_value(values.next()?).ok()
        }
        let mut range = range.into_iter();
        let slots = next(&mut range)?..=next(&mut range)?;
        let node = |node: Value| {
            let mut node = node.into_sequence().ok()?.into_iter();
            // A node that does not know its own name means the one that was dialled.
            let host = next::<Option<String>>(&mut node)?.filter(|host| !host.is_empty());
            Some(Address {
                host: host.unwrap_or_else(|| asked.host.clone()),
                port: next(&mut node)?,
            })
        };
        Some(Self { slots, nodes: range.map(node).collect::<Option<_>>()? })
    }
}
