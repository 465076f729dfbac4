//! The follower: a task that keeps one shard of the mirror in sync with Redis. This file has its main loop,
//! and `recovery` has its part in restoring the shard after an outage or a loss of data.
//!
//! Each round reads the shard's feed to the end, unless the shard summary shows that nothing is new. If the
//! feed no longer has the last entry that was read, changes were missed and the full shard must be loaded
//! again. A load runs in steps, a few per round, so the follower keeps up with the feed meanwhile, and a
//! failure repeats only one step.
//!
//! If a load step does not find a record that the mirror has, the record is removed from the mirror only
//! after the next poll. Redis may have lost data since the previous poll, and only the next poll shows that.
//! If it has, the record is kept and a recovery begins.

mod recovery;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tracing::{info, warn};

use self::recovery::{LOADING_RANK, LostFeedPositions, ShardRecovery};
use super::client::RedisClient;
use super::cursor::FeedCursor;
use super::feed::FeedEntry;
use super::load::ShardLoad;
use super::poll::{FeedContinuity, PollReply, PollRequest};
use super::presence::Presence;
use super::router::RedisFailure;
use super::summary::{self, ShardSummary};
use crate::mirror::ShardEvent;
use crate::model::{MonotonicTime, Shard};
use crate::scheduler::cooperatively;

/// How long the follower waits for a shard summary before it polls the feed without one.
const LONGEST_WAIT: Duration = summary::INTERVAL.saturating_add(Duration::from_millis(100));
/// How long a load or a restore may run before the follower reads the feed again.
const BETWEEN_POLLS: Duration = Duration::from_millis(100);
/// For this long after the feed was read, a listing in the mirror is assumed to be in Redis too. It equals
/// the time within which Muster promises to show any change in every list.
const MIRROR_TRUSTED_FOR: Duration = Duration::from_secs(1);

pub(super) struct ShardFollower {
    client: Arc<RedisClient>,
    presence: Arc<Presence>,
    /// Limits how many of this front end's shards reload at once.
    loads: Arc<Semaphore>,
    shard: Shard,
    has_loaded: bool,
    load: Option<ShardLoad>,
    load_permit: Option<OwnedSemaphorePermit>,
    /// The positions that this follower had reached when Redis lost them. It is empty during a load, because
    /// a mirror that has missed changes must not be used to restore Redis.
    lost: LostFeedPositions,
    recovery: Option<ShardRecovery>,
}

impl ShardFollower {
    pub(super) fn new(
        client: Arc<RedisClient>,
        presence: Arc<Presence>,
        loads: Arc<Semaphore>,
        shard: Shard,
    ) -> Self {
        Self {
            client,
            presence,
            loads,
            shard,
            has_loaded: false,
            load: None,
            load_permit: None,
            lost: LostFeedPositions::default(),
            recovery: None,
        }
    }

    pub(super) async fn run(mut self) {
        let client = self.client.clone();
        loop {
            let is_up = self.round().await.inspect_err(|failure| self.fail(failure)).is_ok();
            let may_load = is_up && self.load.is_some() && self.recovery.is_none();
            if self.has_turn_to_load() && may_load {
                continue;
            }
            self.load_permit = None;
            tokio::select! {
                _ = timeout(LONGEST_WAIT, client.followers[self.shard].until_woken()) => {}
                permit = self.loads.clone().acquire_owned(), if may_load => self.load_permit = permit.ok(),
            }
        }
    }

    fn fail(&self, failure: &RedisFailure) {
        self.client.followers[self.shard].holds_lease.store(false, SeqCst);
        if self.client.mirror.apply_shard_event(self.shard, ShardEvent::Failed) {
            warn!("Redis is unavailable, so lists are stale and writes are refused: {failure}");
        }
    }

    async fn round(&mut self) -> Result<(), RedisFailure> {
        let client = self.client.clone();
        let handle = &client.followers[self.shard];
        let mut cursor = handle.cursor.lock().await;
        let (request, summary) = handle.take();
        let is_unchanged = |summary: &ShardSummary| {
            summary.is_recovering == self.recovery.is_some() && summary.is_at(cursor.position())
        };
        if let Some(summary) = summary.filter(|it| self.load.is_none() && is_unchanged(it)) {
            self.report(summary.asked, summary.holds_lease);
            return Ok(());
        }
        cursor.is_following = false;
        let poll = self.read_to_end(&mut cursor).await?;
        self.report(poll.asked, poll.holds_lease);
        cursor.is_following = self.load.is_none() && self.recovery.is_none();
        cursor.position().clone_into(&mut handle.position.lock());
        drop(cursor);
        handle.serve(request);
        match &mut self.recovery {
            Some(recovery) if poll.holds_lease => {
                let lost = self.load.is_none().then_some(&self.lost);
                recovery.lead(&client, self.shard, &poll, lost).await
            }
            Some(_) => Ok(()),
            None => self.load_for_a_while().await,
        }
    }

    /// Publishes the shard's state as of the time `as_of` to the mirror and to the follower's handle.
    fn report(&self, as_of: MonotonicTime, holds_lease: bool) {
        let (mirror, handle) = (&self.client.mirror, &self.client.followers[self.shard]);
        let is_recovering = self.recovery.is_some();
        mirror.records.trust_until(self.shard, as_of + MIRROR_TRUSTED_FOR);
        handle.is_recovering.store(is_recovering, SeqCst);
        // The lease is not reported until the first load has finished. Loaded records have no known deadline,
        // so during the load each would look overdue and be checked in Redis twice.
        handle.holds_lease.store(holds_lease && self.has_loaded && !is_recovering, SeqCst);
        let event = match (is_recovering, &self.load) {
            (true, _) => ShardEvent::Recovery,
            (false, Some(_)) => ShardEvent::Gap,
            (false, None) => ShardEvent::CaughtUp,
        };
        if event == ShardEvent::CaughtUp {
            handle.synced.fetch_max(as_of.0, SeqCst);
        }
        let was_recovering = mirror.is_recovering();
        if mirror.apply_shard_event(self.shard, event) {
            info!("Redis is available again");
        }
        if is_recovering && !was_recovering && mirror.is_recovering() {
            warn!(
                "Redis was away or has lost data, so the front ends are putting the servers back"
            );
        }
    }

    /// The first load needs no permit, because the mirror has no names for it to copy.
    fn has_turn_to_load(&self) -> bool {
        !self.has_loaded || self.load_permit.is_some()
    }

    async fn load_for_a_while(&mut self) -> Result<(), RedisFailure> {
        let poll_is_due = self.client.mirror.clock.monotonic_now() + BETWEEN_POLLS;
        while self.has_turn_to_load()
            && let Some(load) = self.load.as_mut().filter(|load| !load.is_done())
            && self.client.mirror.clock.monotonic_now() < poll_is_due
        {
            load.step(&self.client, self.shard).await?;
            self.client.followers[self.shard].request_poll();
        }
        Ok(())
    }

    /// Polls the feed and applies its changes until none are left. Returns the last poll's reply, with
    /// `entries` emptied. If the shard is recovering, that poll has also given Redis this front end's rank.
    async fn read_to_end(&mut self, cursor: &mut FeedCursor) -> Result<PollReply, RedisFailure> {
        let mut is_behind = false;
        loop {
            let request = PollRequest {
                cursor,
                is_behind,
                rank: self.rank(),
                recovery: self.recovery.as_ref().map_or("", |recovery| &recovery.id),
                knows_of_loss: !self.lost.is_empty(),
            };
            let known_recovery = request.recovery.to_owned();
            let mut poll = request.send(&self.client, self.shard).await?;
            let entries = std::mem::take(&mut poll.entries);
            let entries = FeedEntry::read_all(&self.client, self.shard, entries).await?;
            self.apply_all(entries, &poll, cursor).await;
            is_behind = poll.has_more;
            if is_behind {
                continue;
            }
            if poll.recovery == known_recovery {
                self.end_load_if_done();
                return Ok(poll);
            }
            let previous = self.recovery.take();
            if !poll.recovery.is_empty() {
                self.recovery = Some(ShardRecovery::new(&self.presence, &poll, previous));
            }
        }
    }

    fn rank(&self) -> String {
        match (&self.load, &self.recovery) {
            (None, Some(recovery)) => recovery.rank(&self.lost, self.client.distance.is_far()),
            (None, None) if self.has_loaded => self.client.following_rank().into(),
            _ => LOADING_RANK.into(),
        }
    }

    async fn apply_all(
        &mut self,
        entries: Vec<(String, FeedEntry)>,
        poll: &PollReply,
        cursor: &mut FeedCursor,
    ) {
        let mut missing = self.load.as_mut().map(ShardLoad::take_missing).unwrap_or_default();
        let has_recovered =
            entries.iter().any(|(_, entry)| matches!(entry, FeedEntry::Recovered(_)));
        if self.load.is_some() && (has_recovered || !poll.recovery.is_empty()) {
            missing.clear();
            self.begin_load();
        }
        match poll.continuity {
            FeedContinuity::Lost if self.load.is_none() => self.lost.add(cursor.position()),
            FeedContinuity::Trimmed => {
                cursor.forget_read_times();
                self.begin_load();
            }
            FeedContinuity::Lost | FeedContinuity::Follows => {}
        }
        for id in missing {
            cooperatively(|| self.apply(FeedEntry::Removed(id), poll)).await;
        }
        for (id, entry) in entries {
            cooperatively(|| self.apply(entry, poll)).await;
            cursor.advance(id);
        }
        // The recovery has ended without restoring some changes that this front end had read. The shard is
        // reloaded, so that the mirror drops those changes and matches Redis again.
        if poll.recovery.is_empty() && !poll.has_more && !self.lost.is_empty() {
            self.begin_load();
        }
    }

    fn apply(&mut self, entry: FeedEntry, poll: &PollReply) {
        match entry {
            FeedEntry::Recovered(restored) if self.lost.note_restored(&restored) => {
                self.begin_load()
            }
            entry => entry.apply(&self.client.mirror.records, poll.asked, poll.now),
        }
    }

    fn begin_load(&mut self) {
        self.load.get_or_insert_default().start_over();
        self.lost = LostFeedPositions::default();
    }

    fn end_load_if_done(&mut self) {
        if self.load.take_if(|load| load.is_done()).is_some() {
            self.client.metrics.directory_reloads.inc_by(self.has_loaded.into());
            self.has_loaded = true;
        }
    }
}

#[cfg(test)]
mod tests;
