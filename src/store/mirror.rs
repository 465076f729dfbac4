//! This front end's copy of the store.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::{Notify, watch};

use super::Ledger;
use super::clock::Clock;
use super::roster::{Observer, Roster};
use super::shard::Shard;
use crate::model::Secret;

/// Everything that can be answered without asking the store. Only the store writes to it.
pub(crate) struct Mirror {
    pub roster: Roster,
    pub clock: Clock,
    /// A shard was read again. If the store went back in time, unlisted servers have returned.
    pub reloaded: Notify,
    /// The generated secret that all front ends of this store share.
    pub(super) secret: watch::Sender<Secret>,
    pub(super) ledger: watch::Sender<Arc<Ledger>>,
    pub(super) loaded: watch::Sender<bool>,
    /// One bit for each shard.
    unreachable: AtomicU64,
}

impl Mirror {
    pub(crate) fn new(observer: Arc<dyn Observer>) -> Self {
        Self {
            roster: Roster::new(observer),
            clock: Clock::new(),
            reloaded: Notify::new(),
            secret: watch::Sender::new(Secret::generate()),
            ledger: watch::Sender::default(),
            loaded: watch::Sender::new(false),
            unreachable: AtomicU64::new(0),
        }
    }

    pub(crate) fn secret(&self) -> watch::Receiver<Secret> {
        self.secret.subscribe()
    }

    pub(crate) fn ledger(&self) -> Arc<Ledger> {
        self.ledger.borrow().clone()
    }

    pub(crate) fn watch_ledger(&self) -> watch::Receiver<Arc<Ledger>> {
        self.ledger.subscribe()
    }

    /// Whether every shard has been read once.
    pub(crate) fn is_loaded(&self) -> bool {
        *self.loaded.borrow()
    }

    pub(crate) async fn until_loaded(&self) {
        // The sender lives as long as `self`.
        let _ = self.loaded.subscribe().wait_for(|&loaded| loaded).await;
    }

    pub(crate) fn is_store_up(&self) -> bool {
        self.unreachable.load(Relaxed) == 0
    }

    /// Whether the lists may hold servers that the store does not.
    pub(crate) fn is_stale(&self) -> bool {
        !self.is_store_up() || self.roster.ghosts() > 0
    }

    pub(super) fn is_reachable(&self, shard: Shard) -> bool {
        self.unreachable.load(Relaxed) & 1 << shard.number() == 0
    }

    /// Returns whether that changed [`Self::is_store_up`].
    pub(super) fn set_reachable(&self, shard: Shard, reachable: bool) -> bool {
        let bit = 1 << shard.number();
        if reachable {
            self.unreachable.fetch_and(!bit, Relaxed) == bit
        } else {
            self.unreachable.fetch_or(bit, Relaxed) == 0
        }
    }
}
