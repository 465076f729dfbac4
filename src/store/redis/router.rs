//! Takes each command to its shard's primary, through failovers and reshardings.
//!
//! The redis crate has a client for each topology, but a connection from its Sentinel client stays
//! with the old primary after a failover. Muster needs code of its own for that, and with only 64
//! slots to find, the same small router serves a cluster too.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use redis::FromRedisValue;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::locator::{Locator, Primaries};
use super::migration::Importers;
use super::node::{Command, Node};
use super::pace::{Lane, Turn};
use crate::model::Shard;

/// For a command and all its retries, so that a write is refused within 2 s.
const DEADLINE: Duration = Duration::from_millis(1500);
/// A write is not sent with less time left, since its answer would probably come too late.
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("Redis is out of memory")]
    OutOfMemory,
    #[error("{0}")]
    Unavailable(String),
    /// What Redis holds cannot be read.
    #[error("{0}")]
    Damaged(String),
    /// A newer release has taken over the store.
    #[error(transparent)]
    Incompatible(anyhow::Error),
}

pub(super) struct Router {
    primaries: ArcSwap<Primaries>,
    importers: Importers,
    locator: Mutex<Locator>,
    trouble: Notify,
}

impl Router {
    pub(super) async fn connect(mut locator: Locator) -> anyhow::Result<Self> {
        locator.survey().await?;
        let primaries = locator.connect().await;
        if let Err(reason) = &primaries[Shard::FIRST] {
            anyhow::bail!("{reason}");
        }
        Ok(Self {
            primaries: ArcSwap::from_pointee(primaries),
            importers: Importers::new(locator.dialer()),
            locator: locator.into(),
            trouble: Notify::new(),
        })
    }

    /// The working connection to the shard's primary, if there is one.
    pub(super) fn primary(&self, shard: Shard) -> Option<Arc<Node>> {
        self.primaries.load()[shard].as_ref().ok().filter(|node| !node.is_broken()).cloned()
    }

    /// For the few small commands that must not wait their turn. It must be safe to repeat.
    pub(super) async fn query<T: FromRedisValue>(
        &self,
        shard: Shard,
        command: &Command,
    ) -> Result<T, Failure> {
        self.send(shard, None, command).await
    }

    /// Waits for room in the lane, and then is as [`Self::query`].
    pub(super) async fn paced<T: FromRedisValue>(
        &self,
        shard: Shard,
        lane: Lane,
        cost: u32,
        command: &Command,
    ) -> Result<T, Failure> {
        self.send(shard, Some((lane, cost)), command).await
    }

    async fn send<T: FromRedisValue>(
        &self,
        shard: Shard,
        share: Option<(Lane, u32)>,
        command: &Command,
    ) -> Result<T, Failure> {
        let mut deadline = Instant::now() + DEADLINE;
        loop {
            let primary = self.primaries.load()[shard].clone();
            let reason = match primary {
                Ok(node) => {
                    let _turn = match share {
                        Some((lane, cost)) => Some(turn(&node, lane, cost, &mut deadline).await?),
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
                return Err(Failure::Unavailable(reason));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// The inner error is one after which another attempt may succeed.
    async fn attempt<T: FromRedisValue>(
        &self,
        node: &Node,
        command: &Command,
        deadline: Instant,
    ) -> Result<Result<T, String>, Failure> {
        if node.is_broken() {
            return Ok(Err(format!("{}: the connection was lost, or timed out", node.address)));
        }
        match timeout_at(deadline, self.importers.query(node, command)).await {
            Ok(Ok(reply)) => Ok(Ok(reply)),
            Ok(Err(error)) => match error.code() {
                Some("OOM") => Err(Failure::OutOfMemory),
                Some("WRONGTYPE") => Err(Failure::Damaged(error.to_string())),
                Some("ERR" | "NOPERM" | "NOAUTH") => Err(Failure::Unavailable(error.to_string())),
                _ => Ok(Err(error.to_string())),
            },
            Err(_) => Ok(Err("timed out".into())),
        }
    }

    /// Keeps the routes current, for ever.
    pub(super) async fn maintain(&self) {
        let mut locator = self.locator.lock().await;
        loop {
            if timeout(locator.survey_interval(), self.trouble.notified()).await.is_ok() {
                locator.change_guide();
            }
            if let Err(error) = locator.survey().await {
                tracing::debug!("cannot learn where the primaries are: {error:#}");
            }
            self.primaries.store(locator.connect().await.into());
            sleep(RETRY_PAUSE).await;
        }
    }
}

/// A write waits only as long as its deadline allows. For other work, the wait does not count: it
/// shows that Redis is busy, not that it has gone.
async fn turn<'a>(
    node: &'a Node,
    lane: Lane,
    cost: u32,
    deadline: &mut Instant,
) -> Result<Turn<'a>, Failure> {
    let turn = node.pace(lane).turn(cost);
    if lane == Lane::Writes {
        let busy =
            |_| Failure::Unavailable("Redis has more writes than it can keep up with".into());
        return timeout_at(*deadline - TIME_TO_ANSWER, turn).await.map_err(busy);
    }
    let asked = Instant::now();
    let turn = turn.await;
    *deadline += asked.elapsed();
    Ok(turn)
}
