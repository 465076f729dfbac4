//! Finds the primary that holds each shard, in a single Redis, a cluster or a Sentinel group.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::join_all;
use redis::{InfoDict, Value};
use tracing::warn;

use super::layout;
use super::node::{Dialer, RedisCommand, RedisNode};
use crate::config::{self, RedisAddress, RedisTopology, RedisUrl};
use crate::model::PerShard;

/// For each shard, the connection to its primary, or the reason why there is none.
pub(super) type ShardPrimaries = PerShard<Result<Arc<RedisNode>, String>>;

/// Asks a discovery node (a sentinel or a cluster node) where each shard's primary is, and connects to the
/// primaries.
pub(super) struct PrimaryLocator {
    topology: RedisTopology,
    dialer: Dialer,
    discovery_dialer: Dialer,
    /// The sentinels or cluster nodes that can be asked where the primaries are. The first is the one in use.
    discovery_nodes: VecDeque<RedisAddress>,
    /// The addresses in the configured URL.
    seeds: Vec<RedisAddress>,
    discovery_node: Option<RedisNode>,
    slots: PerShard<u16>,
    /// The last known address of each shard's primary. The addresses are kept when no discovery node answers,
    /// because the primaries may still be up.
    addresses: PerShard<Option<RedisAddress>>,
    nodes: HashMap<RedisAddress, Arc<RedisNode>>,
    /// The primaries whose eviction policy has already been warned about.
    warned: HashSet<RedisAddress>,
}

impl PrimaryLocator {
    pub(super) fn new(url: &RedisUrl, settings: &config::StoreSettings) -> Result<Self> {
        let dialer = Dialer::new(&url.credentials, url.database, url.tls, settings)?;
        let discovery_dialer = match &url.topology {
            RedisTopology::Sentinel { credentials, .. } => {
                Dialer::new(credentials, 0, url.tls, settings)?
            }
            RedisTopology::Single | RedisTopology::Cluster => dialer.clone(),
        };
        Ok(Self {
            topology: url.topology.clone(),
            dialer,
            discovery_dialer,
            discovery_nodes: url.addresses.iter().cloned().collect(),
            seeds: url.addresses.clone(),
            discovery_node: None,
            slots: PerShard::new(layout::slot),
            addresses: PerShard::default(),
            nodes: HashMap::new(),
            warned: HashSet::new(),
        })
    }

    pub(super) fn dialer(&self) -> Dialer {
        self.dialer.clone()
    }

    /// Returns how often to look up the primaries while no command is failing.
    pub(super) fn discovery_interval(&self) -> Duration {
        match self.topology {
            // A primary that Sentinel has replaced keeps accepting writes without any error, so only frequent
            // look-ups reveal the failover.
            RedisTopology::Sentinel { .. } => Duration::from_millis(500),
            RedisTopology::Single | RedisTopology::Cluster => Duration::from_secs(5),
        }
    }

    /// Updates the primaries' addresses by asking each discovery node in turn until one answers.
    pub(super) async fn discover(&mut self) -> Result<()> {
        let mut failure = anyhow!("there is no address to ask");
        for _ in 0..self.discovery_nodes.len() {
            let discovery_node = self.discovery_nodes[0].clone();
            match self.ask(&discovery_node).await {
                Ok(addresses) => {
                    self.addresses = addresses;
                    return Ok(());
                }
                Err(error) => failure = error.context(discovery_node),
            }
            self.change_discovery_node();
        }
        Err(failure)
    }

    /// Switches to the next discovery node. It is called after a failure, because the current node may be
    /// unreachable or have outdated information.
    pub(super) fn change_discovery_node(&mut self) {
        self.discovery_node = None;
        self.discovery_nodes.rotate_left(1);
    }

    /// Connects to each primary that has no working connection, and returns the connections for all shards.
    pub(super) async fn connect(&mut self) -> ShardPrimaries {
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

    /// Connects to a primary and checks that Muster can use it. Returns the connection, and Redis's eviction
    /// policy if `INFO` reports it.
    async fn dial(&self, address: &RedisAddress) -> Result<(RedisNode, Option<String>)> {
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
        // Valkey reports `redis_mode` under the name `server_mode`.
        let mode: Option<String> = info.get("redis_mode").or_else(|| info.get("server_mode"));
        match (mode.as_deref(), &self.topology) {
            (Some("cluster"), RedisTopology::Single) => {
                bail!("it is a cluster node; use redis+cluster://")
            }
            (Some("sentinel"), _) => bail!("it is a sentinel; use redis+sentinel://"),
            _ => Ok(()),
        }
    }

    fn check_eviction(&mut self, address: &RedisAddress, policy: Option<String>) {
        if let Some(policy) = policy.filter(|policy| policy != "noeviction")
            && self.warned.insert(address.clone())
        {
            warn!(%address, policy, "Redis may evict live servers and bans; set maxmemory-policy to noeviction");
        }
    }

    async fn ask(
        &mut self,
        discovery_node: &RedisAddress,
    ) -> Result<PerShard<Option<RedisAddress>>> {
        match self.topology.clone() {
            RedisTopology::Single => Ok(PerShard::new(|_| Some(discovery_node.clone()))),
            RedisTopology::Sentinel { name, .. } => {
                let primary: Option<(String, u16)> = self
                    .query(discovery_node, "SENTINEL", &["GET-MASTER-ADDR-BY-NAME", &name])
                    .await?;
                let (host, port) = primary
                    .with_context(|| format!("the sentinel knows no primary named {name:?}"))?;
                Ok(PerShard::new(|_| Some(RedisAddress { host: host.clone(), port })))
            }
            RedisTopology::Cluster => {
                let reply: Vec<Vec<Value>> =
                    self.query(discovery_node, "CLUSTER", &["SLOTS"]).await?;
                let ranges = reply.into_iter().map(|range| SlotRange::read(range, discovery_node));
                let ranges: Vec<_> =
                    ranges.collect::<Option<_>>().context("CLUSTER SLOTS gave an unknown shape")?;
                ensure!(!ranges.is_empty(), "the cluster has no slots assigned");
                self.learn_discovery_nodes(
                    discovery_node,
                    ranges.iter().flat_map(|range| &range.nodes).collect(),
                );
                Ok(PerShard::new(|shard| {
                    let range =
                        ranges.iter().find(|range| range.slots.contains(&self.slots[shard]))?;
                    range.nodes.first().cloned()
                }))
            }
        }
    }

    /// Makes every current cluster member a discovery node, because the configured seeds may all be replaced
    /// over time. Former members are dropped, except for the seeds and the node in use.
    fn learn_discovery_nodes(&mut self, present: &RedisAddress, members: HashSet<&RedisAddress>) {
        self.discovery_nodes.retain(|discovery_node| {
            discovery_node == present
                || members.contains(discovery_node)
                || self.seeds.contains(discovery_node)
        });
        let new: Vec<_> = members
            .into_iter()
            .filter(|member| !self.discovery_nodes.contains(member))
            .cloned()
            .collect();
        self.discovery_nodes.extend(new);
    }

    async fn query<T: redis::FromRedisValue>(
        &mut self,
        discovery_node: &RedisAddress,
        name: &str,
        arguments: &[&str],
    ) -> Result<T> {
        let node = match self.discovery_node.take() {
            Some(node) => node,
            None => self.discovery_dialer.dial(discovery_node).await?,
        };
        let reply =
            node.query(&RedisCommand::Plain(redis::cmd(name).arg(arguments).take())).await?;
        self.discovery_node = Some(node);
        Ok(reply)
    }
}

/// One entry in the reply to `CLUSTER SLOTS`: a range of slots and the nodes that serve it.
pub(super) struct SlotRange {
    slots: std::ops::RangeInclusive<u16>,
    /// The address of the primary, followed by those of its replicas.
    nodes: Vec<RedisAddress>,
}

impl SlotRange {
    pub(super) fn read(range: Vec<Value>, asked: &RedisAddress) -> Option<Self> {
        fn next<T: redis::FromRedisValue>(values: &mut impl Iterator<Item = Value>) -> Option<T> {
            redis::from_redis_value(values.next()?).ok()
        }
        let mut range = range.into_iter();
        let slots = next(&mut range)?..=next(&mut range)?;
        let node = |node: Value| {
            let mut node = node.into_sequence().ok()?.into_iter();
            // A node that does not know its own host name reports an empty one, which stands for the host
            // that was asked.
            let host = next::<Option<String>>(&mut node)?.filter(|host| !host.is_empty());
            Some(RedisAddress {
                host: host.unwrap_or_else(|| asked.host.clone()),
                port: next(&mut node)?,
            })
        };
        Some(Self { slots, nodes: range.map(node).collect::<Option<_>>()? })
    }
}
