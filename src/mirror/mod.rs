//! The mirror: this front end's in-memory copy of the store's records, which answers pings and look-ups
//! without a request to the store. Only the store adds or removes records here. A ping only renews one.
//!
//! `records` is the interface to the 64 shards, and `slots` is the memory layout of one shard. `editor`
//! changes a shard and notifies the observer (the directory). `renewals` tracks the pings that Redis has not
//! confirmed yet. `state` says whether a shard is up to date, `clock` follows the store's time,
//! `incidents` keeps the recent refusals and removals, and `departures` the ages of the servers that have left.

mod clock;
mod departures;
mod editor;
mod incidents;
mod records;
mod renewals;
mod slots;
mod state;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use strum::IntoEnumIterator;
use tokio::sync::{Notify, watch};

use self::clock::StoreClock;
pub(crate) use self::departures::Departures;
use self::incidents::IncidentLog;
pub(crate) use self::records::{ChangeObserver, ListingChange, Record, Records, RenewalResult};
pub(crate) use self::renewals::PendingRenewal;
pub(crate) use self::state::{ShardEvent, ShardState};
use crate::model::{Incident, IncidentCause, IncidentKind, ListingId, Shard};

/// This front end's copy of the records, with the sync state of each shard, the store's clock and the recent
/// incidents.
pub(crate) struct Mirror {
    pub records: Records,
    pub clock: Arc<StoreClock>,
    pub incidents: IncidentLog,
    states: Mutex<[ShardState; Shard::COUNT]>,
    /// A bit mask of the shards that are unreachable. It duplicates `states`, so that a request need not lock
    /// it.
    unreachable: AtomicU64,
    /// A bit mask of the shards that are recovering, kept for the same reason as `unreachable`.
    recovering: AtomicU64,
    loaded: watch::Sender<bool>,
    reloaded: Notify,
}

impl Mirror {
    pub(crate) fn new(observer: Arc<dyn ChangeObserver>) -> Self {
        let clock = Arc::new(StoreClock::new());
        Self {
            records: Records::new(observer, clock.clone()),
            clock,
            incidents: IncidentLog::default(),
            states: Mutex::new([ShardState::default(); Shard::COUNT]),
            unreachable: AtomicU64::new(0),
            recovering: AtomicU64::new(0),
            loaded: watch::Sender::new(false),
            reloaded: Notify::new(),
        }
    }

    pub(crate) fn note_removal(
        &self,
        id: &ListingId,
        why: &'static str,
        cause: Option<IncidentCause>,
    ) {
        self.incidents.note(Incident {
            kind: IncidentKind::Removal,
            at: self.clock.now(),
            ip: id.endpoint.ip,
            port: Some(id.endpoint.port),
            game: Some(id.game.clone()),
            code: why.into(),
            detail: String::new(),
            cause,
        });
    }

    /// Applies `event` to the shard's state. Nothing else changes that state. Returns whether the result of
    /// [`Self::is_store_up`] has changed.
    pub(crate) fn apply_shard_event(&self, shard: Shard, event: ShardEvent) -> bool {
        let mut states = self.states.lock();
        let before = states[shard.index()];
        let after = before.after(event);
        if after == before {
            return false;
        }
        states[shard.index()] = after;
        if !before.is_loaded() && states.iter().all(|state| state.is_loaded()) {
            self.loaded.send_replace(true);
        }
        if before == ShardState::Reloading {
            self.reloaded.notify_one();
        }
        let was_up = self.is_store_up();
        let mask = |is_set: fn(ShardState) -> bool| {
            states.iter().rev().fold(0, |mask, &state| mask << 1 | u64::from(is_set(state)))
        };
        self.unreachable.store(mask(|state| !state.is_reachable()), Relaxed);
        self.recovering.store(mask(|state| state == ShardState::Recovering), Relaxed);
        was_up != self.is_store_up()
    }

    /// Returns the name of each state with the number of shards that are in it.
    pub(crate) fn count_by_state(&self) -> Vec<(&'static str, usize)> {
        let states = *self.states.lock();
        let count = |state| states.iter().filter(|&&other| other == state).count();
        ShardState::iter().map(|state| (state.into(), count(state))).collect()
    }

    /// Returns whether every shard has been fully loaded at least once.
    pub(crate) fn is_loaded(&self) -> bool {
        *self.loaded.borrow()
    }

    pub(crate) async fn until_loaded(&self) {
        // The wait cannot fail, because the sender lives as long as `self`.
        let _ = self.loaded.subscribe().wait_for(|&loaded| loaded).await;
    }

    /// Waits until a shard leaves the `Reloading` state. If the store went back to older data, the reload may
    /// have brought back servers that had been removed. Only one task may wait here.
    pub(crate) async fn until_reloaded(&self) {
        self.reloaded.notified().await;
    }

    pub(crate) fn is_store_up(&self) -> bool {
        self.unreachable.load(Relaxed) == 0
    }

    /// Returns whether the lists may be out of date, because some shard is unreachable or recovering. They
    /// may then hold servers that the store does not have.
    pub(crate) fn is_stale(&self) -> bool {
        !self.is_store_up() || self.is_recovering()
    }

    pub(crate) fn is_recovering(&self) -> bool {
        self.recovering.load(Relaxed) != 0
    }

    /// Returns the number of servers in the shards that are recovering.
    pub(crate) fn count_recovering(&self) -> usize {
        let recovering = Shard::all().filter(|&shard| self.state(shard) == ShardState::Recovering);
        recovering.map(|shard| self.records.count(shard)).sum()
    }

    pub(crate) fn state(&self, shard: Shard) -> ShardState {
        self.states.lock()[shard.index()]
    }

    pub(crate) fn is_reachable(&self, shard: Shard) -> bool {
        self.unreachable.load(Relaxed) & 1 << shard.number() == 0
    }
}
