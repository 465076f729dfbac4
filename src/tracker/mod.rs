//! A running front end's parts, put together. Every listener shares one [`Tracker`].
//!
//! Handlers get the gate, the registry, the directory, moderation and introductions from it. They never
//! get the store or the mirror.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::checks::Checks;
use crate::config::Settings;
use crate::directory::{Directory, GameIndex, Presentation};
use crate::gate::Gate;
use crate::introductions::Introductions;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{Moment, Timestamp};
use crate::moderation::Moderation;
use crate::registry::{AllTerms, Registry};
pub(crate) use crate::store::FrontEnd;
use crate::store::{self, Store};

pub(crate) struct Tracker {
    gate: Arc<Gate>,
    registry: Arc<Registry>,
    directory: Arc<Directory>,
    moderation: Arc<Moderation>,
    introductions: Introductions,
    store: Arc<dyn Store>,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
    draining: CancellationToken,
    stopping: CancellationToken,
    work: TaskTracker,
}

/// How this front end stands with its store.
pub(crate) struct StoreStatus {
    pub is_up: bool,
    /// How long ago the whole mirror was known to be current.
    pub lag: Duration,
    /// Servers that the store has lost, and that are listed all the same for a while.
    pub awaiting_recovery: usize,
    /// Pings that the store has yet to confirm.
    pub renewals_owed: usize,
    /// How many shards are in each state.
    pub shards: Vec<(&'static str, usize)>,
}

impl Tracker {
    pub(crate) async fn open(
        settings: Settings,
        terms: AllTerms,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Arc<Self>> {
        let games = Arc::new(GameIndex::new(Presentation::load(&settings)?));
        let mirror = Arc::new(Mirror::new(games.clone()));
        let store = store::open(&settings, mirror.clone(), metrics.clone()).await?;
        let moderation = match Moderation::open(store.clone(), mirror.clone(), metrics.clone())
            .await
        {
            Ok(moderation) => Arc::new(moderation),
            Err(damage) => {
                store.close().await?;
                return Err(damage).context("cannot start without the bans; see docs/runbook.md");
            }
        };
        if settings.store.redis.is_some() {
            moderation.bring_along(store::peek(&settings.data_dir)).await?;
        }
        let gate = Arc::new(Gate::new(settings, &store.secret().borrow(), moderation.clone()));
        let directory = Arc::new(Directory::new(games, mirror.clone(), metrics.clone()));
        let registry = Arc::new(Registry::new(
            store.clone(),
            mirror.clone(),
            gate.clone(),
            directory.clone(),
            moderation.clone(),
            metrics.clone(),
            terms,
        ));
        let introductions = Introductions::new(
            store.clone(),
            registry.clone(),
            directory.clone(),
            gate.clone(),
            metrics.clone(),
        );
        Ok(Arc::new(Self {
            gate,
            registry,
            directory,
            moderation,
            introductions,
            store,
            mirror,
            metrics,
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
            work: TaskTracker::new(),
        }))
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.gate
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    pub(crate) fn directory(&self) -> &Directory {
        &self.directory
    }

    pub(crate) fn moderation(&self) -> &Moderation {
        &self.moderation
    }

    pub(crate) fn introductions(&self) -> &Introductions {
        &self.introductions
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// The time on the store's clock.
    pub(crate) fn now(&self) -> Timestamp {
        self.mirror.clock.now()
    }

    /// The time on a clock that never jumps.
    pub(crate) fn moment(&self) -> Moment {
        self.mirror.clock.moment()
    }

    /// Cancelled when the front end is to take no new work.
    pub(crate) fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// The work that a shutdown waits for.
    pub(crate) fn work(&self) -> &TaskTracker {
        &self.work
    }

    /// Whether a balancer should send requests here, and if not, why. Losing the store counts only
    /// if it `needs_store`: when the others have lost it too, stale lists are better than none.
    pub(crate) fn readiness(&self, needs_store: bool) -> Result<(), &'static str> {
        if self.draining.is_cancelled() {
            Err("draining")
        } else if !self.mirror.is_loaded() {
            Err("loading")
        } else if needs_store && !self.mirror.is_store_up() {
            Err("store unavailable")
        } else {
            Ok(())
        }
    }

    /// Whether it has every server.
    pub(crate) fn is_loaded(&self) -> bool {
        self.mirror.is_loaded()
    }

    pub(crate) fn store_status(&self) -> StoreStatus {
        StoreStatus {
            is_up: self.mirror.is_store_up(),
            lag: self.store.lag(),
            awaiting_recovery: self.mirror.records.ghosts(),
            renewals_owed: self.mirror.records.count_owed(),
            shards: self.mirror.census(),
        }
    }

    pub(crate) async fn front_ends(&self) -> Vec<FrontEnd> {
        self.store.front_ends().await
    }

    /// It may go through every server, so it is not for a thread that serves connections.
    pub(crate) fn reload(&self, settings: Settings, presentation: Presentation) {
        self.gate.reload(settings, &self.store.secret().borrow());
        self.directory.present(presentation);
    }

    /// The background work. It returns only if a part of it has failed, and names that part.
    pub(crate) async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        let checks = Checks {
            registry: self.registry.clone(),
            gate: self.gate.clone(),
            moderation: self.moderation.clone(),
            mirror: self.mirror.clone(),
            metrics: self.metrics.clone(),
        };
        tokio::select! {
            error = self.store.clone().run() => Err(error.context("the store")),
            result = self.follow_secret() => result.context("the secret's follower"),
            result = self.directory.prune() => result.context("the directory's pruning"),
            result = self.moderation.follow() => result.context("the bans' follower"),
            result = self.moderation.tend() => result.context("the bans' upkeep"),
            result = self.moderation.end_bans() => result.context("the bans' ends"),
            result = self.moderation.enforce(&*self.registry) => result.context("the bans' enforcement"),
            result = self.registry.remove_superseded() => result.context("the removal of replaced listings"),
            result = self.introductions.follow() => result.context("the introductions' follower"),
            result = self.return_memory() => result.context("the return of memory"),
            result = checks.run() => result.context("the checks"),
        }
    }

    /// From now on the front end reports itself unready, though it still serves.
    pub(crate) fn start_draining(&self) {
        self.draining.cancel();
    }

    /// Saves what only this process holds.
    pub(crate) async fn close(&self) -> anyhow::Result<()> {
        self.store.close().await
    }

    /// The allocator keeps what is freed until it is next busy, which after an exodus may be never.
    async fn return_memory(&self) -> anyhow::Result<()> {
        let mut most = 0;
        loop {
            tokio::time::sleep(std::time::Duration::from_secs(5)).await;
            let servers = self.directory.count_all();
            most = most.max(servers);
            if servers < most - most / 4 {
                most = servers;
                tokio::task::spawn_blocking(|| mimalloc::collect(true)).await?;
            }
        }
    }

    /// Keeps the gate signing with the secret that the store holds, for ever.
    async fn follow_secret(&self) -> anyhow::Result<()> {
        let mut secret = self.store.secret();
        secret.mark_changed();
        loop {
            secret.changed().await?;
            self.gate.adopt_secret(&secret.borrow_and_update());
        }
    }
}
