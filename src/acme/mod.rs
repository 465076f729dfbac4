//! Gets a certificate from an ACME authority such as Let's Encrypt, renews it, and shares it with the fleet.
//!
//! This file keeps the `state` the same in memory, in the data directory and in the store, and serves what it holds. The
//! front end that has the first shard's lease makes the `order`, and stores each step, so any front end can answer its
//! challenge or finish it. `authority` connects to the authority and explains its errors.

mod authority;
mod order;
mod state;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::{error, info, warn};

use self::state::{AcmeState, OrderFailure};
use crate::config::{AcmeSettings, Settings};
use crate::files::{data_dir, secret_file};
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{Shard, json};
use crate::net::tls::{CertificateAndKey, CertificateResolver};
use crate::store::Store;

const SYNC_INTERVAL: Duration = Duration::from_millis(500);
/// Within this time, every front end that can reach the store has read a change, or has put back a state that it lost.
const TIME_TO_SPREAD: Duration = Duration::from_secs(2);

pub(crate) struct Acme {
    settings: AcmeSettings,
    /// Whether there is a plain HTTP listener, and whether other front ends may share the store.
    has_http: bool,
    is_fleet: bool,
    trusted_pem: Option<Vec<u8>>,
    file: PathBuf,
    /// The state's name in the store. Front ends that have other domains have another.
    name: String,
    state: Mutex<AcmeState>,
    /// Why the data directory lacks the state, if it does.
    unsaved: Mutex<Option<String>>,
    resolver: Arc<CertificateResolver>,
    store: Arc<dyn Store>,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
}

impl Acme {
    /// Serves the certificate that the data directory or the store already has, if either has one.
    pub(crate) async fn open(
        all: &Settings,
        resolver: Arc<CertificateResolver>,
        store: Arc<dyn Store>,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<Self>> {
        let (settings, file) = (all.tls.acme.clone(), all.data_dir.join("acme.json"));
        let saved: Result<AcmeState> = match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(AcmeState::default()),
            bytes => {
                bytes.map_err(Into::into).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            }
        };
        let saved = saved.with_context(|| {
            format!("cannot read {}; restore it, or delete it to order anew", file.display())
        })?;
        let mut domains = Vec::from_iter(settings.domains.iter().map(ToString::to_string));
        domains.sort_unstable();
        domains.dedup();
        let hash = blake3::hash(&json::to_bytes(&(&settings.directory, &domains)));
        let state = saved.for_settings(&settings.directory, domains);
        let acme = Self {
            has_http: all.listen.http.0.is_some(),
            is_fleet: all.store.redis.is_some(),
            trusted_pem: trusted_pem(&settings)?,
            name: format!("acme:{}", &hash.to_hex()[..16]),
            state: Mutex::default(),
            unsaved: Mutex::default(),
            settings,
            file,
            resolver,
            store,
            mirror,
            metrics,
        };
        acme.serve(state);
        // If the store cannot be read now, `run` reads it later.
        let _ = acme.sync().await;
        Ok(acme.into())
    }

    /// Returns why the last order failed, unless a later one has succeeded, or why the state cannot be saved.
    pub(crate) fn problem(&self) -> Option<String> {
        self.state.lock().problem.clone().or_else(|| self.unsaved.lock().clone())
    }

    /// Runs forever, following the store, and ordering a certificate whenever one is due.
    pub(crate) async fn run(self: Arc<Self>) -> Result<()> {
        let (mut may_order_since, mut has_just_started, mut last_error) =
            (None, true, String::new());
        let patience = if self.is_fleet { TIME_TO_SPREAD } else { Duration::ZERO };
        loop {
            sleep(SYNC_INTERVAL).await;
            let synced = self.sync().await;
            let error = synced
                .as_ref()
                .err()
                .filter(|_| self.mirror.is_store_up())
                .map(|error| format!("{error:#}"));
            if let Some(error) = error.filter(|error| *error != last_error) {
                warn!("cannot share the certificate: {error}");
                last_error = error;
            }
            // An order waits a moment, in case another front end is about to put a certificate into the store.
            let is_due = self.state.lock().is_order_due(self.mirror.clock.now(), has_just_started);
            let may_order = synced.is_ok() && is_due && self.store.holds_lease(Shard::FIRST);
            may_order_since = may_order.then(|| may_order_since.unwrap_or_else(Instant::now));
            if may_order_since.is_some_and(|since| since.elapsed() >= patience) {
                (may_order_since, has_just_started) = (None, false);
                self.order_and_report().await;
            }
        }
    }

    async fn order_and_report(&self) {
        info!(domains = self.state.lock().domains.join(","), "ordering a certificate");
        let Err(error) = self.order().await else { return };
        // Any other error is the store's, and the order is taken up again from its last stored step.
        let Some(failure) = error.downcast_ref::<OrderFailure>() else {
            return warn!("the order of a certificate was interrupted: {error:#}");
        };
        let now = self.mirror.clock.now();
        if self.change(|state| state.note_failure(failure, now)).await.is_err() {
            sleep(TIME_TO_SPREAD).await;
        }
        error!(next_try = %self.state.lock().next_try(), "cannot get a certificate: {}", failure.advice.escape_debug());
    }

    /// Brings this front end and the store to the newer of their states.
    async fn sync(&self) -> Result<()> {
        let bytes =
            self.store.read_shared(&self.name).await.ok().context("the store cannot be reached")?;
        let shared = bytes.map(|bytes| serde_json::from_slice::<AcmeState>(&bytes)).transpose();
        let (shared, own) =
            (shared.context("the store's copy is damaged")?, self.state.lock().clone());
        let merged = shared.as_ref().map_or_else(|| own.clone(), |shared| own.merged_with(shared));
        if merged.revision > shared.map_or(0, |it| it.revision) && self.is_fleet {
            self.share(&merged).await?;
        }
        if merged != own || self.unsaved.lock().is_some() {
            self.adopt(merged).await;
        }
        Ok(())
    }

    /// Changes the state, unless another front end has changed it first.
    async fn change(&self, edit: impl FnOnce(&mut AcmeState)) -> Result<()> {
        let mut state = self.state.lock().clone();
        edit(&mut state);
        state.revision += 1;
        self.share(&state).await?;
        self.adopt(state).await;
        Ok(())
    }

    async fn share(&self, state: &AcmeState) -> Result<()> {
        let is_stored =
            self.store.replace_shared(&self.name, state.revision, json::to_bytes(state)).await;
        ensure!(
            is_stored.ok().context("the store cannot be written")?,
            "another front end has changed the state"
        );
        Ok(())
    }

    async fn adopt(&self, state: AcmeState) {
        let (file, text) =
            (self.file.clone(), String::from_utf8_lossy(&json::to_bytes(&state)).into_owned());
        // The lock keeps front ends that share a data directory from writing at the same time.
        let save = move || {
            data_dir::lock(file.parent().unwrap_or(&file))
                .and_then(|_lock| secret_file::write(&file, &text))
        };
        let problem = spawn_blocking(save).await.ok().and_then(Result::err).map(|error| {
format!("cannot save {}, so a restart may order again ({error}); make room, or check its owner", self.file.display())
});
        let before = std::mem::replace(&mut *self.unsaved.lock(), problem.clone());
        if let Some(problem) = problem.filter(|_| before.is_none()) {
            error!("{problem}");
        }
        self.serve(state);
    }

    fn serve(&self, state: AcmeState) {
        let challenges = state.order.as_ref().map_or(&[][..], |order| &order.challenges);
        if let Err(error) = self.resolver.set_challenges(challenges) {
            error!("cannot answer the authority's challenge: {error:#}");
        }
        self.metrics.certificate_failures.set(state.failures.into());
        match state.certificate.as_ref().map(|it| CertificateAndKey::from_pem(&it.chain, &it.key)) {
            Some(Ok(certificate)) if !self.resolver.is(&certificate) => {
                info!(expires = %certificate.validity.expires_at, "serving a certificate from the authority");
                self.resolver.replace(certificate, &self.metrics);
            }
            Some(Err(error)) => error!("the stored certificate is damaged: {error:#}"),
            _ => {}
        }
        *self.state.lock() = state;
    }
}

pub(crate) fn trusted_pem(settings: &AcmeSettings) -> Result<Option<Vec<u8>>> {
    settings
        .ca
        .as_deref()
        .map(std::fs::read)
        .transpose()
        .context("tls.acme.ca: cannot read the file")
}
