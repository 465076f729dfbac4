//! A front end's part in the recovery of a shard, in which one front end restores Redis from its mirror.
//!
//! A poll begins a recovery when it finds that no front end could reach the shard for a while, or that Redis
//! has lost the last feed entry that the caller read. Until the recovery ends, no record expires and writes
//! wait.
//!
//! 1. Each front end sends its *rank* with its polls. The front end that had read furthest into the lost
//!    changes ranks highest, because it knows of the most removals. Of those that tie, one near Redis wins, and
//!    then a random number, which spreads the shards over the front ends.
//! 2. The front end with the highest rank takes the lease, and waits until the others have sent their ranks.
//! 3. The lease holder overwrites Redis's records with its own, except for those written since the loss.
//! 4. The lease holder publishes how far it had read. A front end that had read equally far has the same
//!    records, and every other front end reloads the shard.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::BETWEEN_POLLS;
use crate::model::{Listing, MonotonicTime, Shard};
use crate::store::redis::client::RedisClient;
use crate::store::redis::feed::published_at;
use crate::store::redis::poll::PollReply;
use crate::store::redis::presence::Presence;
use crate::store::redis::restore::ShardRestore;
use crate::store::redis::router::RedisFailure;

/// The rank of a front end that has not fully loaded the shard. Every other rank is higher.
pub(super) const LOADING_RANK: &str = "0";
/// How long the lease holder waits for the other front ends to send their ranks. The wait is limited because
/// a front end that was running before the fault may have died.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// How long a lease holder that has not fully loaded the shard, and so cannot restore it, waits for a better
/// front end to take the lease. After that it ends the recovery without restoring anything.
const LOADING_WAIT: Duration = Duration::from_millis(500);

/// The feed positions that this front end had reached when Redis lost them, one for each loss that has not
/// been restored yet. Each is stored as its time in 20 digits, so the front end that has read further has the
/// greater string.
#[derive(Default)]
pub(super) struct LostFeedPositions(String);

impl LostFeedPositions {
    pub(super) fn add(&mut self, position: &str) {
        self.0 += &format!("{:020}", published_at(position).unwrap_or(0));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Handles the end of a recovery that restored the changes up to `restored`, and clears these positions
    /// if it covered them. Returns whether Redis has changes that this front end never read, so that it must
    /// reload.
    pub(super) fn note_restored(&mut self, restored: &str) -> bool {
        let is_behind = *self.0 < *restored;
        if *self.0 <= *restored {
            self.0.clear();
        }
        is_behind
    }
}

/// This front end's state for a recovery that is in progress.
pub(super) struct ShardRecovery {
    pub id: String,
    seen_at: MonotonicTime,
    /// The number of front ends that were running before the fault.
    fleet_size: usize,
    tie_breaker: u32,
    /// The restore in progress, and the positions to publish when it ends. Only the lease holder has one.
    restore: Option<(ShardRestore, String)>,
}

impl ShardRecovery {
    /// Starts tracking the recovery that `poll` reports. A recovery restarts with a new id whenever another
    /// front end notices the loss. `previous` is then the earlier one, whose count of front ends is kept.
    pub(super) fn new(presence: &Presence, poll: &PollReply, previous: Option<Self>) -> Self {
        Self {
            id: poll.recovery.clone(),
            seen_at: poll.asked,
            fleet_size: previous.map_or_else(|| presence.fleet_size(), |it| it.fleet_size),
            tie_breaker: fastrand::u32(..),
            restore: None,
        }
    }

    /// Returns this front end's rank in the recovery. `poll.lua` compares ranks as strings in Redis's locale,
    /// so a rank has only digits and a fixed length.
    pub(super) fn rank(&self, lost: &LostFeedPositions, is_far: bool) -> String {
        format!("1{:0<60.60}{}{:010}", lost.0, u8::from(!is_far), self.tie_breaker)
    }

    /// Does the lease holder's work until the next poll is due: waits for the other ranks, restores records,
    /// and finally ends the recovery. `lost` is `None` if this front end has not fully loaded the shard.
    pub(super) async fn lead(
        &mut self,
        client: &RedisClient,
        shard: Shard,
        poll: &PollReply,
        lost: Option<&LostFeedPositions>,
    ) -> Result<(), RedisFailure> {
        let waited = poll.asked - self.seen_at;
        let (restore, positions) = match (&mut self.restore, lost) {
            (_, None) if waited < LOADING_WAIT => return Ok(()),
            (_, None) => &mut (ShardRestore::new(shard, &self.id, Vec::new()), String::new()),
            (Some(begun), Some(_)) => begun,
            (None, Some(_)) if poll.present < self.fleet_size && waited < LONGEST_WAIT => {
                return Ok(());
            }
            (none, Some(lost)) => {
                none.insert(plan(client, shard, poll, lost, self.fleet_size).await?)
            }
        };
        let poll_is_due = client.mirror.clock.monotonic_now() + BETWEEN_POLLS;
        while client.mirror.clock.monotonic_now() < poll_is_due {
            if restore.is_done() {
                restore.finish(client, positions).await?;
                break;
            }
            if !restore.step(client).await? {
                break;
            }
        }
        client.followers[shard].request_poll();
        Ok(())
    }
}

/// Decides which records to restore. Returns the restore, and the positions to publish when it ends.
async fn plan(
    client: &RedisClient,
    shard: Shard,
    poll: &PollReply,
    lost: &LostFeedPositions,
    fleet_size: usize,
) -> Result<(ShardRestore, String), RedisFailure> {
    let (mut listings, mut positions) = (client.mirror.records.listings(shard), lost.0.clone());
    if lost.is_empty() {
        return Ok((ShardRestore::new(shard, &poll.recovery, listings), positions));
    }
    // Unless a majority of the front ends (and at least two) report the loss, this one cannot tell whether
    // Redis was down or it alone was disconnected. Its mirror may be outdated, so it restores only the
    // servers that it knows to be alive.
    if poll.loss_report_count <= fleet_size.max(2) / 2 {
        let all = listings.len();
        retain_known_alive(client, shard, &mut listings);
        if listings.len() < all {
            // The suffix makes the published positions differ from those of every front end. They all reload
            // the shard, and so drop the listings that were not restored.
            positions.push('!');
        }
    }
    let mut restore = ShardRestore::new(shard, &poll.recovery, listings);
    restore.add_removals(client).await?;
    Ok((restore, positions))
}

/// Keeps only the listings that, within their last TTL, were known to be in Redis or pinged this front end.
fn retain_known_alive(client: &RedisClient, shard: Shard, listings: &mut Vec<Listing>) {
    let (now, synced) =
        (client.mirror.clock.monotonic_now(), client.followers[shard].synced.load(SeqCst));
    let pending_renewals = client.mirror.records.pending_renewals(shard).into_iter();
    let pinged: HashSet<_> =
        pending_renewals.filter(|it| it.wanted > now).map(|it| it.id).collect();
    listings.retain(|listing| {
        now < MonotonicTime(synced) + listing.ttl() || pinged.contains(&listing.id)
    });
}
