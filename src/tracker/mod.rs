//! Builds the parts of a running front end, connects them and starts their background tasks. All listeners
//! share one [`Tracker`].
//!
//! Request handlers use it to reach the gate, the registry, the directory, moderation and introductions. It
//! does not expose the store or the mirror to them.

mod resources;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::resources::Resources;
use crate::accounts::Accounts;
use crate::acme::Acme;
use crate::checks::{Querier, ReachabilityChecker};
use crate::config::Settings;
use crate::database::Database;
use crate::directory::{Directory, GameIndex};
use crate::gate::Gate;
use crate::history::{History, Sampler};
use crate::introductions::Introductions;
use crate::machine::{MachineLimits, return_freed_memory};
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{MonotonicTime, Timestamp};
use crate::moderation::{ListingEnforcer, Moderation, ScanScope};
use crate::net::tls::CertificateResolver;
use crate::registry::{AllProtocolRules, Registry, RegistryDependencies};
use crate::relay::RelayPool;
use crate::reservations::Reservations;
use crate::scheduler::TaskSupervisor;
use crate::site::Site;
use crate::store::{self, Store};
pub(crate) use crate::store::{FrontEndInfo, FrontEnds, RedisStatus, SilentFrontEnd};
use crate::watched::{Watched, Watcher};
use crate::webhooks::Webhooks;

pub(crate) struct Tracker {
    gate: Arc<Gate>,
    registry: Arc<Registry>,
    directory: Arc<Directory>,
    moderation: Arc<Moderation>,
    introductions: Arc<Introductions>,
    reservations: Reservations,
    accounts: Accounts,
    acme: OnceLock<Arc<Acme>>,
    history: History,
    watched: Watched,
    site: Arc<ArcSwap<Site>>,
    relays: Arc<RelayPool>,
    store: Arc<dyn Store>,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
    machine: MachineLimits,
    draining: CancellationToken,
    stopping: CancellationToken,
    work: TaskTracker,
}

/// The health of the store, and of this front end's mirror of it.
pub(crate) struct StoreStatus {
    pub is_up: bool,
    /// The time since every shard of the mirror was last known to be up to date.
    pub lag: Duration,
    /// The number of servers in the shards whose records the front ends are restoring to Redis.
    pub awaiting_recovery: usize,
    /// The number of pending renewals: pings that the store has not yet confirmed.
    pub pending_renewals: usize,
    /// The name of each shard state, with the number of shards in that state.
    pub shards: Vec<(&'static str, usize)>,
}

impl Tracker {
    /// `addresses` are those of this front end's listeners, which admins are shown.
    pub(crate) async fn open(
        settings: Settings,
        addresses: Vec<String>,
        protocol_rules: AllProtocolRules,
        metrics: Arc<Metrics>,
        machine: MachineLimits,
    ) -> anyhow::Result<Arc<Self>> {
        let Resources { display_settings, asn_database, verifiers, site } =
            Resources::load(&settings)?;
        let games = Arc::new(GameIndex::new(display_settings));
        let database = Database::of(&settings, Some(metrics.database_failing.clone()));
        let mirror = Arc::new(Mirror::new(games.clone()));
        let store = store::open(&settings, addresses, mirror.clone(), metrics.clone()).await?;
        let moderation =
            Moderation::open(store.moderation(), mirror.clone(), metrics.clone()).await;
        let moderation =
            Arc::new(moderation.context("cannot start without the bans; see docs/runbook.md")?);
        if settings.store.redis.is_some() {
            moderation.migrate_from_data_dir(&settings.data_dir).await?;
        }
        moderation.restrictions().check_has_asn_database(asn_database.is_some())?;
        let MachineLimits { files, memory } = &machine;
        let secret = store.secret().borrow().clone();
        let gate = Arc::new(Gate::new(
            settings,
            asn_database,
            &secret,
            moderation.clone(),
            files.public_connections,
        ));
        let directory =
            Arc::new(Directory::new(games, mirror.clone(), metrics.clone(), memory.limit()));
        let dependencies = RegistryDependencies {
            store: store.clone(),
            mirror: mirror.clone(),
            gate: gate.clone(),
            directory: directory.clone(),
            moderation: moderation.clone(),
            metrics: metrics.clone(),
            memory: memory.clone(),
        };
        let registry = Arc::new(Registry::new(dependencies, protocol_rules));
        // If this fails, `keep_departures` tries again.
        registry.load_departures().await;
        if mirror.is_loaded() {
            // Unlist banned servers, in case the process crashed after it saved a ban but before it saved the
            // removal of that ban's servers.
            registry.unlist(registry.refused(ScanScope::Everywhere).await?).await?;
        }
        let relays = Arc::new(RelayPool::new(gate.clone(), moderation.clone(), metrics.clone()));
        let introductions = Arc::new(Introductions::new(
            store.clone(),
            registry.clone(),
            directory.clone(),
            gate.clone(),
            relays.clone(),
            metrics.clone(),
        ));
        let reservations = Reservations {
            store: store.clone(),
            registry: registry.clone(),
            directory: directory.clone(),
            gate: gate.clone(),
            introductions: introductions.clone(),
        };
        let watched = Watched {
            database: database.clone(),
            gate: gate.clone(),
            metrics: metrics.clone(),
            mirror: mirror.clone(),
            querier: Querier::new(gate.clone(), files.checks).into(),
            registry: registry.clone(),
        };
        let history = History {
            database,
            directory: directory.clone(),
            gate: gate.clone(),
            mirror: mirror.clone(),
        };
        Ok(Arc::new(Self {
            gate,
            registry,
            directory,
            moderation,
            introductions,
            reservations,
            accounts: Accounts::new(verifiers),
            acme: OnceLock::new(),
            history,
            watched,
            site: ArcSwap::from_pointee(site).into(),
            relays,
            store,
            mirror,
            metrics,
            machine,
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

    pub(crate) fn reservations(&self) -> &Reservations {
        &self.reservations
    }

    pub(crate) fn accounts(&self) -> &Accounts {
        &self.accounts
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    pub(crate) fn watched(&self) -> &Watched {
        &self.watched
    }

    pub(crate) fn site(&self) -> Arc<Site> {
        self.site.load_full()
    }

    pub(crate) fn relays(&self) -> &RelayPool {
        &self.relays
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub(crate) fn machine(&self) -> &MachineLimits {
        &self.machine
    }

    /// Returns the current time on the store's clock.
    pub(crate) fn now(&self) -> Timestamp {
        self.mirror.clock.now()
    }

    /// Returns the current time on a monotonic clock, which never jumps.
    pub(crate) fn monotonic_now(&self) -> MonotonicTime {
        self.mirror.clock.monotonic_now()
    }

    /// Returns the token that is cancelled at shutdown, when the front end must stop accepting new work.
    pub(crate) fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// Returns the set of tasks that a graceful shutdown waits for.
    pub(crate) fn work(&self) -> &TaskTracker {
        &self.work
    }

    /// Returns `Ok` if a load balancer should send requests to this front end, or else the reason why not. An
    /// unavailable store counts only if `needs_store` is true, because the other front ends may have lost the
    /// store too, and stale lists are better than none.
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

    /// Returns true once every shard has been loaded into the mirror.
    pub(crate) fn is_loaded(&self) -> bool {
        self.mirror.is_loaded()
    }

    pub(crate) fn store_status(&self) -> StoreStatus {
        StoreStatus {
            is_up: self.mirror.is_store_up(),
            lag: self.store.lag(),
            awaiting_recovery: self.mirror.count_recovering(),
            pending_renewals: self.mirror.records.count_pending_renewals(),
            shards: self.mirror.count_by_state(),
        }
    }

    pub(crate) async fn front_ends(&self) -> FrontEnds {
        self.store.front_ends().await
    }

    pub(crate) async fn redis_status(&self) -> Vec<RedisStatus> {
        self.store.redis_status().await
    }

    /// Returns the database, if a setting needs it.
    pub(crate) fn database_in_use(&self) -> Option<&Arc<Database>> {
        let settings = &self.gate.policy().settings;
        let is_needed = settings.has_queries() || settings.games.values().any(|game| game.history);
        self.history.database.as_ref().filter(|_| is_needed)
    }

    pub(crate) fn certificate_problem(&self) -> Option<String> {
        self.acme.get()?.problem()
    }

    /// Has `resolver` serve the fleet's certificate, and starts the task that orders and renews it.
    pub(crate) async fn start_acme(
        &self,
        resolver: Arc<CertificateResolver>,
        tasks: &mut TaskSupervisor,
    ) -> anyhow::Result<()> {
        let policy = Arc::clone(&self.gate.policy());
        let acme = Acme::open(
            &policy.settings,
            resolver,
            self.store.clone(),
            self.mirror.clone(),
            self.metrics.clone(),
        )
        .await?;
        tasks.start("the certificate's renewal", self.acme.get_or_init(|| acme).clone().run());
        Ok(())
    }

    /// Applies reloaded settings. This may iterate over every server, so do not call it on a thread that
    /// serves connections.
    pub(crate) fn reload(&self, settings: Settings, resources: Resources) {
        let Resources { display_settings, asn_database, verifiers, site } = resources;
        self.site.store(site.into());
        self.accounts.reload(verifiers);
        self.gate.reload(settings, asn_database, &self.store.secret().borrow());
        self.directory.set_display_settings(display_settings);
        self.relays.follow_settings();
    }

    /// Starts each background loop as a separate task.
    pub(crate) fn start(self: &Arc<Self>, tasks: &mut TaskSupervisor) {
        let checks = ReachabilityChecker {
            registry: self.registry.clone(),
            gate: self.gate.clone(),
            mirror: self.mirror.clone(),
            metrics: self.metrics.clone(),
            querier: self.watched.querier.clone(),
        };
        self.relays.follow_settings();
        tasks.start("the store", self.store.clone().run().map(Err));
        tasks.start("the checks", checks.run());
        tasks.start("the directory's pruning", self.directory.clone().prune());
        tasks.start("the watch on memory", self.machine.memory.clone().watch());
        tasks.start_with("the return of memory", &self.directory, |it| {
            return_freed_memory(move || it.count_all())
        });
        tasks.start("the secret's follower", self.clone().follow_secret());
        let (bans, registry) = (&self.moderation, &self.registry);
        tasks.start_with("the bans' follower", bans, |it| async move { it.follow().await });
        tasks.start_with("the bans' upkeep", bans, |it| async move { it.keep_repairing().await });
        tasks.start_with("the bans' ends", bans, |it| async move { it.end_bans().await });
        tasks.start_with("the bans' enforcement", self, |it| async move {
            it.moderation.enforce(&*it.registry).await
        });
        tasks.start_with("the removal of replaced listings", registry, |it| async move {
            it.remove_superseded().await
        });
        tasks.start_with("the saving of departures", registry, |it| async move {
            it.keep_departures().await
        });
        tasks.start("the watch on operator bans", self.clone().report_unenforced_bans());
        tasks.start_with("the refresh of account keys", self, |it| async move {
            it.accounts.keep_fresh(&it.metrics).await
        });
        tasks.start_with("the introductions' follower", self, |it| async move {
            it.introductions.follow().await
        });
        if let Some(database) = self.history.database.clone() {
            let sampler =
                Sampler::new(self.history.clone(), self.store.clone(), self.metrics.clone());
            tasks.start("the sampling", sampler.clone().take_samples());
            tasks.start("the storing of samples", sampler.store_samples(database.clone()));
            let watcher =
                Watcher::new(self.watched.clone(), self.directory.clone(), self.store.clone());
            tasks.start("the polls of watched servers", watcher.clone().poll_servers());
            tasks.start("the watcher's view of the fleet", watcher.clone().follow_fleet());
            tasks.start(
                "the reading of watched servers",
                watcher.clone().follow_database(database.clone()),
            );
            tasks.start("the saving of their statuses", watcher.save_statuses(database));
        }
        let webhooks = Webhooks {
            directory: self.directory.clone(),
            gate: self.gate.clone(),
            metrics: self.metrics.clone(),
            mirror: self.mirror.clone(),
            moderation: self.moderation.clone(),
            site: self.site.clone(),
            store: self.store.clone(),
        };
        tasks.start("the webhooks", webhooks.run());
    }

    /// Makes the front end report that it is not ready, so that load balancers stop using it. It keeps
    /// serving.
    pub(crate) fn start_draining(&self) {
        self.draining.cancel();
    }

    /// Closes the store, which saves any data that exists only in this process's memory.
    pub(crate) async fn close(&self) -> anyhow::Result<()> {
        self.registry.save_departures().await;
        self.store.close().await
    }

    /// Runs forever, logging an error whenever there are more bans of operators that this front end cannot
    /// enforce. That happens if an admin makes one through a front end that has another ASN database.
    async fn report_unenforced_bans(self: Arc<Self>) -> anyhow::Result<()> {
        let mut reported = 0;
        loop {
            let bans = self.gate.count_unenforced_bans();
            if bans > std::mem::replace(&mut reported, bans) {
                tracing::error!(
                    bans,
                    "bans of network operators do not hold on this front end, because geoip.asn_database is not \
                     set or lacks those operators"
                );
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Runs forever, passing the store's generated secret to the gate whenever it changes, so that the gate
    /// signs with the current one.
    async fn follow_secret(self: Arc<Self>) -> anyhow::Result<()> {
        let mut secret = self.store.secret();
        secret.mark_changed();
        loop {
            secret.changed().await?;
            self.gate.adopt_secret(&secret.borrow_and_update());
        }
    }
}
