//! Takes each command to its shard's primary, through failovers and reshardings.
//!
//! The redis crate has a client for each topology, but a connection from its Sentinel client stays
//! with the old primary after a failover. Muster needs code of its own for that, and with only 64
//! slots to find, the same small router serves a cluster too.

use std::time::Duration;

use arc_swap::ArcSwap;
use redis::FromRedisValue;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::locator::{Locator, Primaries};
use super::node::Command;
use crate::model::Shard;

/// For a command and all its retries, so that a write is refused within 2 s.
const DEADLINE: Duration = Duration::from_millis(1500);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A primary that Sentinel has replaced goes on taking writes, so errors alone are not enough.
const SURVEY_INTERVAL: Duration = Duration::from_millis(500);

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
            locator: locator.into(),
            trouble: Notify::new(),
        })
    }

    /// The command must be safe to repeat. While its slot moves, it waits for the move to end.
    pub(super) async fn query<T: FromRedisValue>(
        &self,
        shard: Shard,
        command: &Command,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let primary = self.primaries.load()[shard].clone();
            let reason = match primary {
                Ok(node) => match timeout_at(deadline, node.query(command)).await {
                    Ok(Ok(reply)) => return Ok(reply),
                    Ok(Err(error)) => match error.code() {
                        Some("OOM") => return Err(Failure::OutOfMemory),
                        Some("WRONGTYPE") => return Err(Failure::Damaged(error.to_string())),
                        Some("ERR" | "NOPERM" | "NOAUTH") => {
                            return Err(Failure::Unavailable(error.to_string()));
                        }
                        _ => error.to_string(),
                    },
                    Err(_) => "timed out".into(),
                },
                Err(reason) => reason,
            };
            self.trouble.notify_one();
            if Instant::now() + RETRY_PAUSE >= deadline {
                return Err(Failure::Unavailable(reason));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Keeps the routes current, for ever.
    pub(super) async fn maintain(&self) {
        let mut locator = self.locator.lock().await;
        loop {
            if timeout(SURVEY_INTERVAL, self.trouble.notified()).await.is_ok() {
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
