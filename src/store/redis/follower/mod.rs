//! Keeps one shard of the mirror in step with Redis.
//!
//! Each round reads the feed to its end, unless a glance shows that nothing is new. If the feed has
//! a gap, the shard must also be read whole. That is done in steps, a few to a round, so the feed
//! cannot move on past the follower meanwhile, and a failure costs only the step that it hit.
//!
//! A step sees a later Redis than the last poll did, so the next poll has the last word on it. Only
//! that poll shows whether Redis lost the records that the step missed, and until then the feed may
//! still bring the expiry of a record that the step found registered anew.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tracing::{info, warn};

use super::feed::{Change, Continuity, Poll};
use super::load::Load;
use super::router::Failure;
use super::{RedisStore, glance};
use crate::mirror::{Editor, ShardEvent};
use crate::model::{Listing, Moment, Shard, Timestamp};

/// For a glance, before polling without one.
const LONGEST_WAIT: Duration = glance::INTERVAL.saturating_add(Duration::from_millis(100));
/// Between two reads of the feed.
const LOADING_SPELL: Duration = Duration::from_millis(100);
/// For this long after the feed was read, a listing in the mirror is taken to be in Redis. It is
/// the time within which any change is promised to be in every list.
const TRUST: Duration = Duration::from_secs(1);
/// An outage is dated from the lease's last renewal, and replication may have stopped a little before.
const REPLICATION_SLACK: Duration = Duration::from_secs(1);

pub(super) struct Follower {
    store: Arc<RedisStore>,
    shard: Shard,
    /// Without its changes, which have been applied.
    last_poll: Option<Poll>,
    /// On the shard's own clock. `None` until the first load has ended.
    loaded_at: Option<Timestamp>,
    load: Option<Load>,
    /// If the load is for a Redis that has lost records, when that was found.
    lost_at: Option<Moment>,
    turn_to_load: Option<OwnedSemaphorePermit>,
}

impl Follower {
    pub(super) fn new(store: Arc<RedisStore>, shard: Shard) -> Self {
        Self {
            store,
            shard,
            last_poll: None,
            loaded_at: None,
            load: None,
            lost_at: None,
            turn_to_load: None,
        }
    }

    pub(super) async fn run(mut self) {
        let store = self.store.clone();
        loop {
            let is_up = self.round().await.inspect_err(|failure| self.fail(failure)).is_ok();
            if self.turn_to_load.is_some() {
                continue;
            }
            tokio::select! {
                _ = timeout(LONGEST_WAIT, store.progress[self.shard].until_woken()) => {}
                turn = store.loads.clone().acquire_owned(), if is_up && self.load.is_some() => {
                    self.turn_to_load = turn.ok();
                }
            }
        }
    }

    fn fail(&mut self, failure: &Failure) {
        // Another shard's primary may be up.
        self.turn_to_load = None;
        self.store.progress[self.shard].holds_lease.store(false, SeqCst);
        if self.store.mirror.advance(self.shard, ShardEvent::Failed) {
            warn!("Redis is unavailable, so lists are stale and writes are refused: {failure}");
        }
    }

    async fn round(&mut self) -> Result<(), Failure> {
        let store = self.store.clone();
        let (mirror, progress) = (&store.mirror, &store.progress[self.shard]);
        let (request, glance) = progress.take();
        let glance = glance
            .filter(|glance| self.last_poll.as_ref().is_some_and(|poll| glance.matches(poll)));
        let (as_of, holds_lease) = match glance {
            Some(glance) => (glance.asked, glance.holds_lease),
            None => self.read_to_end().await?,
        };
        mirror.records.trust_until(self.shard, as_of + TRUST);
        progress.serve(request);
        // Until the shard is loaded, every record would look overdue and be asked about twice.
        progress.holds_lease.store(holds_lease && self.load.is_none(), SeqCst);

        let event = if self.load.is_some() { ShardEvent::Gap } else { ShardEvent::CaughtUp };
        if mirror.advance(self.shard, event) {
            info!("Redis is available again");
        }
        if self.load.is_none() {
            progress.synced.fetch_max(as_of.0, SeqCst);
        }
        let feed_is_due = mirror.clock.moment() + LOADING_SPELL;
        while let Some(load) = self.load.as_mut().filter(|load| !load.is_done())
            && self.turn_to_load.is_some()
            && mirror.clock.moment() < feed_is_due
        {
            load.step(&store, self.shard).await?;
            progress.request_poll();
        }
        Ok(())
    }

    /// Returns as of when the feed has been read, and whether this front end holds the lease.
    async fn read_to_end(&mut self) -> Result<(Moment, bool), Failure> {
        let store = self.store.clone();
        let mut is_behind = false;
        loop {
            let position = self.last_poll.as_ref().map_or("0-0", |poll| &poll.position);
            let mut poll = store.poll(self.shard, position, is_behind).await?;
            let changes = self.read_changes(std::mem::take(&mut poll.changes)).await?;
            if poll.continuity != Continuity::Follows {
                self.begin_load(&poll);
            }
            if self.last_poll.as_ref().is_some_and(|last| poll.outage.end > last.outage.end) {
                let ago = poll.now - poll.outage.end + poll.outage.length + REPLICATION_SLACK;
                store.mirror.records.owe_again(self.shard, poll.asked.earlier_by(ago));
            }
            let missing = self.load.as_mut().map(Load::take_missing).unwrap_or_default();
            let changes = missing.into_iter().map(Change::Expired).chain(changes);
            self.apply(changes, &poll, &mut store.mirror.records.edit(self.shard));
            let &mut Poll { has_more, asked, now, holds_lease, .. } = self.last_poll.insert(poll);
            if !has_more {
                self.end_load_if_done(now);
                return Ok((asked, holds_lease));
            }
            is_behind = true;
        }
    }

    async fn read_changes(&self, entries: Vec<Vec<u8>>) -> Result<Vec<Change>, Failure> {
        let mut changes = Vec::with_capacity(entries.len());
        for entry in entries {
            match Change::read(&entry) {
                Some(change) => changes.push(change),
                None => self.store.metrics.report_damage("an entry in a feed"),
            }
        }
        self.store.fetch_texts(self.shard, changes.iter_mut().filter_map(Change::listing)).await?;
        Ok(changes)
    }

    fn apply(&self, changes: impl Iterator<Item = Change>, poll: &Poll, editor: &mut Editor<'_>) {
        for change in changes {
            match change {
                Change::Listed(listing, deadline) => {
                    editor.upsert(listing, Some(poll.asked + (deadline - poll.now)));
                }
                Change::Removed(id) => drop(editor.remove_if(&id, |_| true)),
                Change::Expired(id) => {
                    editor.retire(&id, |listing| self.shown_until(listing, poll))
                }
            }
        }
    }

    fn begin_load(&mut self, poll: &Poll) {
        let load = self.load.get_or_insert_default();
        load.start_over();
        if poll.continuity != Continuity::Trimmed && self.last_poll.is_some() {
            self.lost_at = Some(poll.asked);
        }
        // The load would find as much, but slowly once servers rush to register. Meanwhile those that
        // it had not come to would be told that they are listed.
        if poll.continuity == Continuity::Emptied {
            let listings = self.store.mirror.records.listings(self.shard);
            load.presume_missing(listings.into_iter().map(|listing| listing.id));
        }
    }

    fn end_load_if_done(&mut self, now: Timestamp) {
        if self.load.take_if(|load| load.is_done()).is_some() {
            self.store.metrics.directory_reloads.inc_by(self.loaded_at.is_some().into());
            self.loaded_at.get_or_insert(now);
            (self.lost_at, self.turn_to_load) = (None, None);
        }
    }

    /// How long to go on showing a listing that Redis no longer has, if that is Redis's fault.
    fn shown_until(&self, listing: &Listing, poll: &Poll) -> Option<Moment> {
        let grace = self.store.recovery_grace;
        if let Some(lost_at) = self.lost_at {
            // Even if that time has passed: a slow load is not the server's fault.
            return (!grace.is_zero()).then(|| lost_at + grace);
        }
        let is_excused =
            poll.outage.end > self.loaded_at? && poll.outage.explains_expiry(listing, poll.now);
        let left = poll.outage.end + grace - poll.now;
        (is_excused && !left.is_zero()).then(|| poll.asked + left)
    }
}

#[cfg(test)]
mod tests;
