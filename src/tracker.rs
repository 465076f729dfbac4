//! The parts of a running front end, which every listener shares.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::Settings;
use crate::directory::{Catalog, Directory};
use crate::gate::Gate;
use crate::metrics::Metrics;
use crate::registry::Registry;
use crate::store::{self, Mirror, Store};

pub(crate) struct Tracker {
    pub gate: Arc<Gate>,
    pub registry: Registry,
    pub directory: Arc<Directory>,
    pub store: Arc<dyn Store>,
    pub mirror: Arc<Mirror>,
    pub metrics: Arc<Metrics>,
    /// Held for an admin's change, so that those made through one front end do not collide.
    pub editing: tokio::sync::Mutex<()>,
    /// Cancelled when the front end is to report itself unready, though it still serves.
    pub draining: CancellationToken,
    /// Cancelled when it is to take no new work.
    pub stopping: CancellationToken,
    /// The work that a shutdown waits for.
    pub work: TaskTracker,
}

impl Tracker {
    pub(crate) async fn open(
        settings: Settings,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Arc<Self>> {
        let catalog = Arc::new(Catalog::default());
        let mirror = Arc::new(Mirror::new(catalog.clone()));
        let store = store::open(&settings, mirror.clone(), metrics.clone()).await?;
        let gate = Arc::new(Gate::new(settings, &mirror.secret().borrow()));
        let directory = Arc::new(Directory::new(catalog, mirror.clone(), metrics.clone()));
        let registry = Registry {
            store: store.clone(),
            mirror: mirror.clone(),
            gate: gate.clone(),
            directory: directory.clone(),
            metrics: metrics.clone(),
            adopting: Default::default(),
        };
        registry.adopt_ledger().await;
        Ok(Arc::new(Self {
            gate,
            registry,
            directory,
            store,
            mirror,
            metrics,
            editing: Default::default(),
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
            work: TaskTracker::new(),
        }))
    }

    /// Keeps the gate signing with the secret that the store holds, for ever.
    pub(crate) async fn follow_secret(self: Arc<Self>) -> anyhow::Result<()> {
        let mut secret = self.mirror.secret();
        secret.mark_changed();
        loop {
            secret.changed().await?;
            self.gate.adopt_secret(&secret.borrow_and_update());
        }
    }
}
