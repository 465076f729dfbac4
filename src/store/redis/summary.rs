//! Asks each Redis process for a summary of all its shards in one request, so that shards without changes
//! need not be polled. Each shard's summary is five bytes:
//!
//! ```text
//! summary  lease(1) published_at(4)
//! lease    0: the caller must poll the shard, 1: another front end holds the lease, 2: the caller holds it,
//!          3: another front end is leading a recovery, and already has the caller's rank
//! ```
//!
//! `published_at` is the low 32 bits of the time of the feed's newest entry. Summaries are only an
//! optimization: a follower that gets none polls its feed.

use std::sync::{Arc, Once};
use std::time::Duration;

use tokio::time::{MissedTickBehavior, interval};
use tracing::warn;

use super::client::RedisClient;
use super::feed::published_at;
use super::node::{RedisCommand, RedisNode};
use super::scripts;
use crate::model::{MonotonicTime, Shard};

pub(super) const INTERVAL: Duration = Duration::from_millis(200);

/// Tells a shard's follower whether the feed has new entries and whether this front end holds the lease.
pub(super) struct ShardSummary {
    /// The local time just before the summary was requested.
    pub asked: MonotonicTime,
    pub holds_lease: bool,
    pub is_recovering: bool,
    published_at: u32,
}

impl ShardSummary {
    /// Returns whether `position` is the feed's newest entry, so that there is nothing new to read.
    pub(super) fn is_at(&self, position: &str) -> bool {
        published_at(position).is_some_and(|at| at as u32 == self.published_at)
    }
}

/// Fetches the summary of every shard, and hands each one to the shard's follower.
#[derive(Clone)]
pub(super) struct SummaryPoller {
    pub client: Arc<RedisClient>,
}

impl SummaryPoller {
    /// Requests the summaries every [`INTERVAL`], and never returns.
    pub(super) async fn run(self) {
        let mut ticks = interval(INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            ticks.tick().await;
            // Each Redis process is asked in its own task, so that a frozen process does not delay the
            // others.
            for (node, shards) in self.client.router.shards_by_primary() {
                tokio::spawn(self.clone().poll_node(node, shards));
            }
        }
    }

    async fn poll_node(self, node: Arc<RedisNode>, shards: Vec<Shard>) {
        let tags = shards.iter().flat_map(|&shard| self.client.layout.tags[shard].to_be_bytes());
        let mut script = scripts::SUMMARIES.arg(&self.client.layout.prefix);
        script.arg(self.client.front_end_id.as_str()).arg(tags.collect::<Vec<_>>());
        script.arg(self.client.following_rank());
        let asked = self.client.mirror.clock.monotonic_now();
        let reply = match node.query::<Vec<u8>>(&RedisCommand::Script(script)).await {
            Ok(reply) => reply,
            Err(error) if matches!(error.code(), Some("ERR" | "NOPERM" | "CROSSSLOT")) => {
                static WARNING: Once = Once::new();
                return WARNING.call_once(|| {
                    warn!(
                        "Redis refuses a script that has no keys, so each shard is polled on its own, \
                         which takes about 220 calls a second: {error}"
                    );
                });
            }
            // Other errors are not logged here. Without a summary the followers poll, and they report the
            // outage.
            Err(_) => return,
        };
        for (shard, &[lease, time @ ..]) in shards.into_iter().zip(reply.as_chunks::<5>().0) {
            let summary = ShardSummary {
                asked,
                holds_lease: lease == 2,
                is_recovering: lease == 3,
                published_at: u32::from_be_bytes(time),
            };
            self.client.followers[shard].offer_summary((lease != 0).then_some(summary));
        }
    }
}
