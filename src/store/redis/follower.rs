//! Keeps one shard of the mirror in step with Redis, by reading the shard's feed.
//!
//! ```text
//! change  'L' length(2) name deadline(8) listing     listed, or changed
//!         'R' length(2) name                         removed
//!         'E' length(2) name                         expired
//! ```
//!
//! It polls rather than blocks. A blocking read would need a connection for each shard, and
//! would not notice a Redis that is frozen, or that has come back empty.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use bytes::Buf;
use tokio::sync::{Notify, watch};
use tokio::time::{MissedTickBehavior, interval, timeout};
use tracing::{info, warn};

use super::node::Command;
use super::recovery::Outage;
use super::router::Failure;
use super::{RedisStore, scripts};
use crate::mirror::ShardEvent;
use crate::model::{Listing, Shard, Timestamp};
use crate::store::codec;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const CHANGES_PER_POLL: usize = 512;
const CHECKS_PER_ROUND: usize = 512;
/// The longest that a write waits to appear in this front end's own lists.
const CATCH_UP: Duration = Duration::from_millis(250);

/// How the rest of the store talks to a shard's follower.
#[derive(Default)]
pub(super) struct Progress {
    wake: Notify,
    requested: AtomicU64,
    served: watch::Sender<u64>,
    /// Milliseconds from the store's opening to the last time that the feed was read to its end.
    pub synced_ms: AtomicU64,
    /// Some pings were answered, but Redis did not hear of them.
    pub owes_renewals: AtomicBool,
}

impl Progress {
    pub(super) fn wake(&self) {
        self.wake.notify_one();
    }

    /// Waits until the mirror has everything that Redis has now.
    pub(super) async fn catch_up(&self) {
        let request = self.requested.fetch_add(1, SeqCst) + 1;
        self.wake();
        let _ =
            timeout(CATCH_UP, self.served.subscribe().wait_for(|&served| served >= request)).await;
    }
}

pub(super) struct Follower {
    store: Arc<RedisStore>,
    shard: Shard,
    /// The id of the last entry applied.
    position: String,
    /// On the shard's own clock. `None` until the first load.
    loaded_at: Option<Timestamp>,
}

struct Poll {
    /// On the shard's own clock, which in a cluster may differ from the mirror's.
    now: Timestamp,
    holds_lease: bool,
    outage: Outage,
    continuity: Continuity,
    position: String,
    changes: Vec<Vec<u8>>,
}

#[derive(PartialEq, Eq)]
enum Continuity {
    Follows,
    /// The feed has moved on past this follower.
    Trimmed,
    /// Redis no longer has what this follower has read: it was emptied, or went back in time.
    Lost,
}

impl Follower {
    pub(super) fn new(store: Arc<RedisStore>, shard: Shard) -> Self {
        Self { store, shard, position: "0-0".into(), loaded_at: None }
    }

    pub(super) async fn run(mut self) {
        let store = self.store.clone();
        let mut ticks = interval(POLL_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut more_to_check = false;
        loop {
            let is_tick = tokio::select! {
                biased;
                _ = ticks.tick() => true,
                () = store.progress[self.shard].wake.notified() => false,
            };
            match self.round(is_tick || more_to_check).await {
                Ok(more) => more_to_check = more,
                Err(failure) if store.mirror.advance(self.shard, ShardEvent::Failed) => {
                    warn!(
                        "Redis is unavailable, so lists are stale and writes are refused: {failure}"
                    );
                }
                Err(_) => {}
            }
        }
    }

    /// Returns whether overdue records are left to check.
    async fn round(&mut self, housekeeping: bool) -> Result<bool, Failure> {
        let store = self.store.clone();
        let mirror = &store.mirror;
        let progress = &store.progress[self.shard];
        let request = progress.requested.load(SeqCst);
        let holds_lease = self.read_to_end().await?;
        progress.synced_ms.store(store.opened.elapsed().as_millis() as u64, SeqCst);
        progress.served.send_replace(request);
        let was_unreachable = !mirror.is_reachable(self.shard);
        if mirror.advance(self.shard, ShardEvent::CaughtUp) {
            info!("Redis is available again");
        }
        if progress.owes_renewals.swap(false, SeqCst) || was_unreachable {
            tokio::spawn(store.clone().repay_renewals(self.shard));
        }
        if !housekeeping {
            return Ok(false);
        }
        let now = mirror.clock.now();
        mirror.records.dismiss_ghosts(self.shard, now);
        if !holds_lease {
            return Ok(false);
        }
        let overdue = mirror.records.overdue(self.shard, now, CHECKS_PER_ROUND);
        store.check_expiry(self.shard, &overdue).await?;
        let more = overdue.len() == CHECKS_PER_ROUND;
        if more {
            progress.wake();
        }
        Ok(more)
    }

    /// Returns whether this front end holds the shard's lease.
    async fn read_to_end(&mut self) -> Result<bool, Failure> {
        loop {
            let poll = self.poll().await?;
            if poll.continuity != Continuity::Follows {
                self.reload().await?;
                continue;
            }
            for change in &poll.changes {
                if self.apply(change, &poll).is_none() {
                    self.store.metrics.report_damage("an entry in a feed");
                }
            }
            self.position = poll.position;
            if poll.changes.len() < CHANGES_PER_POLL {
                return Ok(poll.holds_lease);
            }
        }
    }

    async fn poll(&self) -> Result<Poll, Failure> {
        let RedisStore { layout, router, own, .. } = &*self.store;
        let mut script = scripts::POLL.key(layout.key(self.shard, "feed"));
        script
            .key(layout.key(self.shard, "lease"))
            .arg(&self.position)
            .arg(own.id.as_str())
            .arg(CHANGES_PER_POLL);
        let (now, holds_lease, outage, outage_end, continuity, position, changes): (
            _,
            _,
            _,
            _,
            String,
            _,
            _,
        ) = router.query(self.shard, &Command::Script(script)).await?;
        let continuity = match continuity.as_str() {
            "follows" => Continuity::Follows,
            "trimmed" => Continuity::Trimmed,
            _ => Continuity::Lost,
        };
        let outage = Outage { length: Duration::from_millis(outage), end: Timestamp(outage_end) };
        Ok(Poll { now: Timestamp(now), holds_lease, outage, continuity, position, changes })
    }

    fn apply(&self, mut change: &[u8], poll: &Poll) -> Option<()> {
        let mirror = &self.store.mirror;
        let kind = change.try_get_u8().ok()?;
        let id = codec::read_name(codec::read_sized(&mut change)?)?;
        match kind {
            b'L' => {
                let left = Timestamp(change.try_get_u64().ok()?) - poll.now;
                mirror
                    .records
                    .upsert(codec::read_listing(id, change)?, Some(mirror.clock.now() + left));
            }
            b'R' => drop(mirror.records.remove_if(&id, |_| true)),
            b'E' => mirror.records.retire(&id, |listing| self.shown_until(listing, poll)),
            _ => return None,
        }
        Some(())
    }

    /// Reads the whole shard, then follows the feed from just before that began.
    async fn reload(&mut self) -> Result<(), Failure> {
        let store = self.store.clone();
        if store.mirror.advance(self.shard, ShardEvent::Gap) {
            info!("Redis is available again");
        }
        let _turn = store.reloads.acquire().await;
        let poll = self.poll().await?;
        for id in store.load(self.shard).await? {
            store.mirror.records.retire(&id, |listing| self.shown_until(listing, &poll));
        }
        self.position = poll.position;
        if self.loaded_at.is_some() {
            store.metrics.directory_reloads.inc();
            store.progress[self.shard].owes_renewals.store(true, SeqCst);
        } else {
            self.loaded_at = Some(poll.now);
        }
        Ok(())
    }

    /// How long to go on showing a listing that Redis no longer has, if that is Redis's fault.
    fn shown_until(&self, listing: &Listing, poll: &Poll) -> Option<Timestamp> {
        let grace = self.store.recovery_grace;
        let left = if poll.continuity == Continuity::Lost {
            grace
        } else if poll.outage.end > self.loaded_at?
            && poll.outage.explains_expiry(listing, poll.now)
        {
            poll.outage.end + grace - poll.now
        } else {
            return None;
        };
        (!left.is_zero()).then(|| self.store.mirror.clock.now() + left)
    }
}
