//! This front end's copy of the store: everything that can be answered without asking the store.
//!
//! Only the store adds or removes records here. A ping renews one.

mod clock;
mod editor;
mod incidents;
mod owed;
mod records;
mod slots;
mod state;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use strum::IntoEnumIterator;
use tokio::sync::{Notify, watch};

use self::clock::Clock;
pub(crate) use self::editor::Editor;
use self::incidents::Incidents;
pub(crate) use self::owed::Owed;
use self::records::Records;
pub(crate) use self::records::{Change, Entry, Observer, Renewal};
pub(crate) use self::state::{ShardEvent, ShardState};
use crate::model::{Incident, IncidentKind, ServerId, Shard};

pub(crate) struct Mirror {
    pub records: Records,
    pub clock: Clock,
    pub incidents: Incidents,
    states: Mutex<[ShardState; Shard::COUNT]>,
    /// A bit for each shard that is not reachable, so that a request need not lock `states`.
    unreachable: AtomicU64,
    loaded: watch::Sender<bool>,
    reloaded: Notify,
}

impl Mirror {
    pub(crate) fn new(observer: Arc<dyn Observer>) -> Self {
        Self {
            records: Records::new(observer),
            clock: Clock::new(),
            incidents: Incidents::default(),
            states: Mutex::new([ShardState::default(); Shard::COUNT]),
            unreachable: AtomicU64::new(0),
            loaded: watch::Sender::new(false),
            reloaded: Notify::new(),
        }
    }

    pub(crate) fn note_removal(&self, id: &ServerId, why: &'static str) {
        self.incidents.note(Incident {
            kind: IncidentKind::Removal,
            at: self.clock.now(),
            ip: id.endpoint.ip,
            port: Some(id.endpoint.port),
            game: Some(id.game.clone()),
            code: why.into(),
            detail: String::new(),
        });
    }

    /// The one way in which a shard's state changes. Returns whether [`Self::is_store_up`] did.
    pub(crate) fn advance(&self, shard: Shard, event: ShardEvent) -> bool {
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
        let bits = states.iter().rev().map(|state| u64::from(!state.is_reachable()));
        self.unreachable.store(bits.fold(0, |mask, bit| mask << 1 | bit), Relaxed);
        was_up != self.is_store_up()
    }

    /// How many shards are in each state.
    pub(crate) fn census(&self) -> Vec<(&'static str, usize)> {
        let states = *self.states.lock();
        let count = |state| states.iter().filter(|&&other| other == state).count();
        ShardState::iter().map(|state| (state.into(), count(state))).collect()
    }

    /// Whether every shard has been read once.
    pub(crate) fn is_loaded(&self) -> bool {
        *self.loaded.borrow()
    }

    pub(crate) async fn until_loaded(&self) {
        // It cannot fail, because the sender lives as long as `self`.
        let _ = self.loaded.subscribe().wait_for(|&loaded| loaded).await;
    }

    /// Waits until a shard has been read again. If the store went back in time, that may have
    /// brought back servers that were unlisted. Only one task may wait here.
    pub(crate) async fn until_reloaded(&self) {
        self.reloaded.notified().await;
    }

    pub(crate) fn is_store_up(&self) -> bool {
        self.unreachable.load(Relaxed) == 0
    }

    /// Whether the lists may hold servers that the store does not.
    pub(crate) fn is_stale(&self) -> bool {
        !self.is_store_up() || self.records.ghosts() > 0
    }

    pub(crate) fn state(&self, shard: Shard) -> ShardState {
        self.states.lock()[shard.index()]
    }

    pub(crate) fn is_reachable(&self, shard: Shard) -> bool {
        self.unreachable.load(Relaxed) & 1 << shard.number() == 0
    }
}
