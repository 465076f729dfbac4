//! Asks each Redis process about all its shards at once, so that an idle shard costs no poll.
//!
//! ```text
//! glance  lease(1) published_at(4) outage_end(4)     lease: 0 unknown, 1 another's, 2 the caller's
//! ```
//!
//! The times are the low bits of those of the feed's newest entry and of the last outage. A glance
//! only saves work: a follower that gets none polls.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{MissedTickBehavior, interval};

use super::feed::Poll;
use super::node::{Command, Node};
use super::{RedisStore, scripts};
use crate::model::{Moment, Shard};

pub(super) const INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Glance {
    /// Before it was sent.
    pub asked: Moment,
    pub holds_lease: bool,
    times: [u8; 8],
}

impl Glance {
    /// Whether nothing has happened in the shard since `poll`.
    pub(super) fn matches(&self, poll: &Poll) -> bool {
        published_at(&poll.position).is_some_and(|at| {
            u64::from_be_bytes(self.times) == at << 32 | u64::from(poll.outage.end.0 as u32)
        })
    }
}

/// The time in a feed's position.
pub(super) fn published_at(position: &str) -> Option<u64> {
    position.split_once('-')?.1.parse().ok()
}

impl RedisStore {
    /// Runs for ever.
    pub(super) async fn keep_glancing(self: Arc<Self>) {
        let mut ticks = interval(INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            ticks.tick().await;
            let mut nodes: Vec<(Arc<Node>, Vec<Shard>)> = Vec::new();
            for shard in Shard::all() {
                let Some(primary) = self.router.primary(shard) else { continue };
                match nodes.iter_mut().find(|(node, _)| Arc::ptr_eq(node, &primary)) {
                    Some((_, shards)) => shards.push(shard),
                    None => nodes.push((primary, vec![shard])),
                }
            }
            // Each on its own, so that a frozen process holds up no other.
            for (node, shards) in nodes {
                tokio::spawn(self.clone().glance(node, shards));
            }
        }
    }

    async fn glance(self: Arc<Self>, node: Arc<Node>, shards: Vec<Shard>) {
        let tags = shards.iter().flat_map(|&shard| self.layout.tags[shard].to_be_bytes());
        let mut script = scripts::GLANCE.arg(&self.layout.prefix);
        script.arg(self.own.id.as_str()).arg(tags.collect::<Vec<_>>());
        let asked = self.mirror.clock.moment();
        // The followers' own polls report a failure.
        let Ok(reply) = node.query::<Vec<u8>>(&Command::Script(script)).await else { return };
        for (shard, &[lease, times @ ..]) in shards.into_iter().zip(reply.as_chunks::<9>().0) {
            let glance = (lease != 0).then_some(Glance { asked, holds_lease: lease == 2, times });
            self.progress[shard].show(glance);
        }
    }
}
