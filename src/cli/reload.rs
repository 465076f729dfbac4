//! Reloads the settings and the files that they name when it is asked to, and the certificate whenever
//! it changes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::sleep;
use tracing::{error, info, warn};

use crate::config::{Flags, Listen, Settings};
use crate::directory::Presentation;
use crate::net::tls::{Certificate, Identity};
use crate::os::ReloadSignal;
use crate::protocols;
use crate::tracker::Tracker;

const CERTIFICATE_CHECK: Duration = Duration::from_secs(2);
const SETTINGS_CHECK: Duration = Duration::from_secs(1);

/// Kubernetes and ACME clients replace the files and send no signal. Runs for ever.
pub(super) async fn watch_certificate(
    certificate: Arc<Certificate>,
    tracker: Arc<Tracker>,
) -> Result<()> {
    let mut last_error = String::new();
    loop {
        sleep(CERTIFICATE_CHECK).await;
        let settings = tracker.gate().policy().settings.clone();
        if settings.tls.cert.is_none() {
            continue;
        }
        match spawn_blocking(move || Identity::load(&settings)).await? {
            Ok(identity) if certificate.is(&identity) => last_error.clear(),
            Ok(identity) => {
                certificate.replace(identity, tracker.metrics());
                info!("the certificate's files have changed, and the new one is being served");
            }
            Err(error) => {
                let error = super::output::harmless(&format!("{error:#}")).to_string();
                if error != last_error {
                    warn!("kept the old certificate: {error}");
                    last_error = error;
                }
            }
        }
    }
}

/// What asks for a reload: the signal, or with `watch_settings`, saving the file.
pub(super) struct Triggers {
    signal: ReloadSignal,
    file: Option<PathBuf>,
    /// Of the file as it was last read.
    modified: Option<SystemTime>,
}

impl Triggers {
    pub(super) fn new(signal: ReloadSignal, flags: &Flags) -> Self {
        let file = flags.config.clone();
        Self { signal, modified: file.as_deref().and_then(modified), file }
    }

    async fn next(&mut self, is_watching: bool) {
        let file = self.file.as_deref();
        match file.filter(|_| is_watching) {
            Some(file) => tokio::select! {
                () = self.signal.next() => {}
                () = until_saved(file, self.modified) => {}
            },
            None => self.signal.next().await,
        }
        self.modified = file.and_then(modified);
    }
}

/// It waits for the file to keep still, since an editor may empty it first.
async fn until_saved(file: &Path, read: Option<SystemTime>) {
    let mut last = read;
    loop {
        sleep(SETTINGS_CHECK).await;
        let now = modified(file);
        if now == std::mem::replace(&mut last, now) && now != read {
            return;
        }
    }
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|about| about.modified()).ok()
}

/// Runs for ever.
pub(super) async fn run(
    mut triggers: Triggers,
    flags: Flags,
    certificate: Option<Arc<Certificate>>,
    tracker: Arc<Tracker>,
) -> Result<()> {
    loop {
        let is_watching = tracker.gate().policy().settings.watch_settings;
        triggers.next(is_watching).await;
        let result = block_in_place(|| reload(&flags, certificate.as_deref(), &tracker));
        tracker.metrics().reload_succeeded.set(result.is_ok().into());
        tracker.metrics().reloads.inc();
        match result {
            Ok(()) => info!("reloaded the settings and the certificate"),
            Err(error) => {
                error!("kept the old settings: {}", super::output::harmless(&format!("{error:#}")))
            }
        }
    }
}

/// Everything is read and checked before anything is changed.
fn reload(flags: &Flags, certificate: Option<&Certificate>, tracker: &Tracker) -> Result<()> {
    let old = tracker.gate().policy().settings.clone();
    let read = flags.load(&protocols::sections())?;
    ensure!(
        old.admin.tokens.is_empty() || !read.admin.tokens.is_empty(),
        "admin.tokens: no token would be left"
    );
    let Listen { legacy, drain, idle_timeout, .. } = read.listen.clone();
    let listen = Listen { legacy, drain, idle_timeout, ..old.listen };
    let new =
        Settings { listen, data_dir: old.data_dir, store: old.store, log: old.log, ..read.clone() };
    let identity = certificate.map(|_| Identity::load(&new)).transpose()?;
    let presentation = Presentation::load(&new)?;
    new.warnings().for_each(|warning| warn!("{warning}"));
    if new != read {
        warn!(
            "changes to data_dir, [store], [log] and the listeners take effect at the next start"
        );
    }
    if old.admin.tokens.is_empty() && !new.admin.tokens.is_empty() {
        warn!("the settings now name admin tokens, so the generated one no longer works");
    }
    if let Some((certificate, identity)) = certificate.zip(identity) {
        certificate.replace(identity, tracker.metrics());
    }
    tracker.reload(new, presentation);
    Ok(())
}
