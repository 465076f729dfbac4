//! Sends each command to the primary that holds its shard, and retries through failovers and reshardings.
//!
//! The redis crate has a client for each topology, but a connection from its Sentinel client stays with the
//! old primary after a failover. Muster therefore needs its own routing for Sentinel. Because Muster uses
//! only 64 cluster slots, the same small router handles a cluster too.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use redis::{FromRedisValue, RedisError, Value};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::flow_control::{FlowPermit, WorkClass};
use super::locator::{PrimaryLocator, ShardPrimaries};
use super::node::{RedisCommand, RedisNode};
use super::resharding::ImportingNodes;
use crate::model::Shard;

/// The time limit for a command, including all its retries. It ensures that a write that cannot reach Redis
/// is refused within 2 s.
const DEADLINE: Duration = Duration::from_millis(1500);
/// A write stops waiting for a flow control permit when only this much time is left before its deadline,
/// because Redis's reply would probably come too late.
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub(in crate::store) enum RedisFailure {
    #[error("Redis is out of memory")]
    OutOfMemory,
    #[error("{0}")]
    Unavailable(String),
    /// The data in Redis has the wrong type or cannot be parsed.
    #[error("{0}")]
    Damaged(String),
    /// A script has raised an error.
    #[error("{0}")]
    Script(String),
    #[error("Redis refuses a command whose keys are in several cluster slots")]
    SeveralSlots,
    /// The data in Redis is no longer in the stored format that this release uses.
    #[error(transparent)]
    Incompatible(anyhow::Error),
}

pub(in crate::store) struct ShardRouter {
    primaries: ArcSwap<ShardPrimaries>,
    importing_nodes: ImportingNodes,
    locator: Mutex<PrimaryLocator>,
    /// Notified when a command fails, so that [`Self::maintain`] looks for the primaries again at once.
    trouble: Notify,
}

impl ShardRouter {
    pub(super) async fn connect(mut locator: PrimaryLocator) -> anyhow::Result<Self> {
        locator.discover().await?;
        let primaries = locator.connect().await;
        if let Err(reason) = &primaries[Shard::FIRST] {
            anyhow::bail!("{reason}");
        }
        Ok(Self {
            primaries: ArcSwap::from_pointee(primaries),
            importing_nodes: ImportingNodes::new(locator.dialer()),
            locator: locator.into(),
            trouble: Notify::new(),
        })
    }

    /// Returns the connection to the shard's primary, or `None` if there is no working connection.
    pub(super) fn primary(&self, shard: Shard) -> Option<Arc<RedisNode>> {
        self.primaries.load()[shard].as_ref().ok().filter(|node| !node.is_broken()).cloned()
    }

    /// Returns each primary to which there is a working connection, with its shards.
    pub(super) fn shards_by_primary(&self) -> Vec<(Arc<RedisNode>, Vec<Shard>)> {
        let mut nodes: Vec<(Arc<RedisNode>, Vec<Shard>)> = Vec::new();
        for shard in Shard::all() {
            let Some(primary) = self.primary(shard) else { continue };
            match nodes.iter_mut().find(|(node, _)| Arc::ptr_eq(node, &primary)) {
                Some((_, shards)) => shards.push(shard),
                None => nodes.push((primary, vec![shard])),
            }
        }
        nodes
    }

    /// Sends a command to the shard's primary without flow control, which suits the few small commands that
    /// must not queue behind other work. The command may be retried, so it must be safe to repeat.
    pub(in crate::store) async fn query<T: FromRedisValue>(
        &self,
        shard: Shard,
        command: &RedisCommand,
    ) -> Result<T, RedisFailure> {
        parse(self.send(shard, None, command).await?)
    }

    /// Like [`Self::query`], but first waits for a flow control permit for `cost` units of work in `class`.
    pub(super) async fn query_with_flow_control<T: FromRedisValue>(
        &self,
        shard: Shard,
        class: WorkClass,
        cost: u32,
        command: &RedisCommand,
    ) -> Result<T, RedisFailure> {
        parse(self.send(shard, Some((class, cost)), command).await?)
    }

    /// Sends the command, and retries until [`DEADLINE`]. `share` is the work class and cost, if flow control
    /// applies. This function is not generic, so that it is compiled once and not for each reply type.
    async fn send(
        &self,
        shard: Shard,
        share: Option<(WorkClass, u32)>,
        command: &RedisCommand,
    ) -> Result<Value, RedisFailure> {
        let mut deadline = Instant::now() + DEADLINE;
        loop {
            let primary = self.primaries.load()[shard].clone();
            let reason = match primary {
                Ok(node) => {
                    let _permit = match share {
                        Some((class, cost)) => {
                            Some(acquire(&node, class, cost, &mut deadline).await?)
                        }
                        None => None,
                    };
                    match self.attempt(&node, command, deadline).await? {
                        Ok(reply) => return Ok(reply),
                        Err(reason) => reason,
                    }
                }
                Err(reason) => reason,
            };
            self.trouble.notify_one();
            if Instant::now() + RETRY_PAUSE >= deadline {
                return Err(RedisFailure::Unavailable(reason));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Sends the command once. The outer error is final. The inner error is temporary, so the caller may
    /// retry.
    async fn attempt(
        &self,
        node: &RedisNode,
        command: &RedisCommand,
        deadline: Instant,
    ) -> Result<Result<Value, String>, RedisFailure> {
        if let Some(cause) = node.broken_by() {
            return Ok(Err(format!("{}: {cause}", node.address)));
        }
        match timeout_at(deadline, self.importing_nodes.query(node, command)).await {
            Ok(Ok(reply)) => Ok(Ok(reply)),
            Ok(Err(error)) => match error.code() {
                Some("OOM") => Err(RedisFailure::OutOfMemory),
                Some("CROSSSLOT") => Err(RedisFailure::SeveralSlots),
                Some("WRONGTYPE") => Err(RedisFailure::Damaged(error.to_string())),
                Some("ERR") if is_script_error(&error) => {
                    Err(RedisFailure::Script(error.to_string()))
                }
                Some("ERR" | "NOPERM" | "NOAUTH") => {
                    Err(RedisFailure::Unavailable(error.to_string()))
                }
                _ => Ok(Err(error.to_string())),
            },
            Err(_) => Ok(Err("timed out".into())),
        }
    }

    /// Finds and connects to the shards' primaries, periodically and whenever a command has failed. It never
    /// returns.
    pub(super) async fn maintain(&self) {
        let mut locator = self.locator.lock().await;
        loop {
            if timeout(locator.discovery_interval(), self.trouble.notified()).await.is_ok() {
                locator.change_discovery_node();
            }
            if let Err(error) = locator.discover().await {
                tracing::debug!("cannot learn where the primaries are: {error:#}");
            }
            self.primaries.store(locator.connect().await.into());
            sleep(RETRY_PAUSE).await;
        }
    }
}

/// Returns whether a Lua script itself failed, which Redis shows by naming a line of `user_script`. Redis
/// also names a line when a cluster stops a script, but that is an outage and not a script error.
fn is_script_error(error: &RedisError) -> bool {
    error.detail().is_some_and(|text| text.contains("user_script") && !text.contains("cluster"))
}

fn parse<T: FromRedisValue>(reply: Value) -> Result<T, RedisFailure> {
    redis::from_redis_value(reply).map_err(|error| RedisFailure::Damaged(error.to_string()))
}

/// Waits for a flow control permit. A write waits only as long as its deadline allows. Other work waits
/// without limit, and its deadline is extended by the wait, because waiting means that Redis is busy and not
/// that it is down.
async fn acquire<'a>(
    node: &'a RedisNode,
    class: WorkClass,
    cost: u32,
    deadline: &mut Instant,
) -> Result<FlowPermit<'a>, RedisFailure> {
    let waiting = node.flow_control(class).acquire(cost);
    if class == WorkClass::Writes {
        let busy =
            |_| RedisFailure::Unavailable("Redis has more writes than it can keep up with".into());
        return timeout_at(*deadline - TIME_TO_ANSWER, waiting).await.map_err(busy);
    }
    let asked = Instant::now();
    let permit = waiting.await;
    *deadline += asked.elapsed();
    Ok(permit)
}
