//! Asks Redis for the entries of a shard's feed that this front end has not read.
//!
//! The feed is polled instead of being read with a blocking command. A blocking read would need a connection
//! for each shard, and would not notice that Redis is frozen or has restarted empty.

use super::client::RedisClient;
use super::cursor::FeedCursor;
use super::feed::EncodedEntry;
use super::flow_control::{BATCH_COST, WorkClass};
use super::node::RedisCommand;
use super::router::RedisFailure;
use super::scripts;
use crate::model::{MonotonicTime, Shard, Timestamp};

/// The most changes that the first poll of a round reads. It is small, so that a busy shard does not delay
/// the polls of the other shards. Further polls read [`LATER_CHANGES`] each.
const FIRST_CHANGES: usize = 64;
const FIRST_COST: u32 = 32;
const LATER_CHANGES: usize = 512;
/// The poll with which a front end starts returns no changes, and those of all shards fit into one round trip.
const STARTING_COST: u32 = 4;

/// The state that a front end sends with a poll of one shard's feed.
pub(super) struct PollRequest<'a> {
    pub cursor: &'a FeedCursor,
    /// Whether the previous poll reached its limit, so that more changes may be waiting.
    pub is_behind: bool,
    /// The front end's priority for the shard's lease. It takes the lease if this is higher than the
    /// holder's.
    pub rank: String,
    /// The id of the recovery that the front end knows to be in progress, or empty if it knows of none.
    pub recovery: &'a str,
    /// Whether the front end has read changes that Redis has since lost.
    pub knows_of_loss: bool,
}

pub(super) struct PollReply {
    /// The local time just before the poll was sent.
    pub asked: MonotonicTime,
    /// The time on the shard's Redis primary. In a cluster it may differ from the mirror's clock, which
    /// follows the first shard's primary.
    pub now: Timestamp,
    pub holds_lease: bool,
    /// The id of the shard's current recovery, or empty if the shard is not recovering.
    pub recovery: String,
    /// The number of front ends that have sent their ranks in the current recovery.
    pub present: usize,
    /// The number of `present` front ends that have read changes that Redis has since lost.
    pub loss_report_count: usize,
    pub continuity: FeedContinuity,
    /// If the position is gone and no entry follows it, this has the id of the feed's newest entry, with no bytes.
    pub entries: Vec<EncodedEntry>,
    pub has_more: bool,
}

/// Whether the feed still has the entry at the poll's position, and if not, why.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FeedContinuity {
    /// The feed has the entry, so no change was missed.
    Follows,
    /// The entry has been trimmed from the feed, or this is the first poll. The shard must be loaded in full.
    Trimmed,
    /// Redis has been emptied or has gone back to older data, and has lost the entry. The reply's entries are
    /// those that the front end has not read.
    Lost,
}

impl PollRequest<'_> {
    /// Runs `poll.lua`, which returns the changes after the request's position, and takes or renews the
    /// shard's lease if this front end should hold it.
    pub(super) async fn send(
        self,
        client: &RedisClient,
        shard: Shard,
    ) -> Result<PollReply, RedisFailure> {
        // The lease's `present` field lists the id of each front end that has sent its rank, followed by one
        // of these marks.
        const KNOWS_OF_LOSS: &str = "+";
        const KNOWS_OF_NONE: &str = "-";
        let (limit, class, cost) = if self.is_behind {
            (LATER_CHANGES, WorkClass::Reads, BATCH_COST)
        } else if self.cursor.position().is_empty() {
            (FIRST_CHANGES, WorkClass::Polls, STARTING_COST)
        } else {
            (FIRST_CHANGES, WorkClass::Polls, FIRST_COST)
        };
        // The times are long, so they are sent only if the script answers that it needs them.
        let mut read_times = String::new();
        let (asked, reply) = loop {
            let mut script = scripts::POLL.key(client.layout.key(shard, "feed"));
            script.key(client.layout.key(shard, "lease")).key(client.layout.key(shard, "large"));
            script.arg(self.cursor.position()).arg(client.front_end_id.as_str()).arg(limit);
            script.arg(&self.rank).arg(self.recovery);
            script
                .arg(if self.knows_of_loss { KNOWS_OF_LOSS } else { KNOWS_OF_NONE })
                .arg(&read_times);
            let (command, asked) =
                (RedisCommand::Script(script), client.mirror.clock.monotonic_now());
            match client.router.query_with_flow_control(shard, class, cost, &command).await? {
                Some(reply) => break (asked, reply),
                None if read_times.is_empty() => read_times = self.cursor.read_times(),
                None => return Err(RedisFailure::Damaged("a feed cannot be read".into())),
            }
        };
        let (now, holds_lease, recovery, present, continuity, entries): (
            _,
            _,
            _,
            String,
            String,
            Vec<_>,
        ) = reply;
        let loss_report_count = present.matches(KNOWS_OF_LOSS).count();
        Ok(PollReply {
            asked,
            now: Timestamp(now),
            holds_lease,
            recovery,
            present: loss_report_count + present.matches(KNOWS_OF_NONE).count(),
            loss_report_count,
            continuity: match continuity.as_str() {
                "follows" => FeedContinuity::Follows,
                "trimmed" => FeedContinuity::Trimmed,
                _ => FeedContinuity::Lost,
            },
            has_more: entries.len() == limit,
            entries,
        })
    }
}
