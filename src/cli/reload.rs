//! Reloads the settings, and the files that they name, on a signal or when the settings file is saved. A
//! separate task reloads the TLS certificate whenever its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::sleep;
use tracing::{error, info, warn};

use crate::config::{ListenSettings, Settings, SettingsFlags, TlsSettings};
use crate::net::tls::{CertificateAndKey, CertificateResolver};
use crate::os::ReloadSignal;
use crate::protocols;
use crate::tracker::{Resources, Tracker};

const CERTIFICATE_CHECK: Duration = Duration::from_secs(2);
const SETTINGS_CHECK: Duration = Duration::from_secs(1);

/// Polls the configured certificate and key files forever, and serves the new certificate when they change.
/// Polling is needed because Kubernetes and ACME clients replace the files without sending a signal.
pub(super) async fn watch_certificate(
    certificate: Arc<CertificateResolver>,
    tracker: Arc<Tracker>,
) -> Result<()> {
    let mut last_error = String::new();
    loop {
        sleep(CERTIFICATE_CHECK).await;
        let settings = tracker.gate().policy().settings.clone();
        if settings.tls.cert.is_none() {
            continue;
        }
        match spawn_blocking(move || CertificateAndKey::load(&settings)).await? {
            Ok(certificate_and_key) if certificate.is(&certificate_and_key) => last_error.clear(),
            Ok(certificate_and_key) => {
                certificate.replace(certificate_and_key, tracker.metrics());
                info!("the certificate's files have changed, and the new one is being served");
            }
            Err(error) => {
                let error = super::output::terminal_safe(&format!("{error:#}")).to_string();
                if error != last_error {
                    warn!("kept the old certificate: {error}");
                    last_error = error;
                }
            }
        }
    }
}

/// The events that trigger a reload: the reload signal and, if `watch_settings` is on, a change to the
/// settings file.
pub(super) struct ReloadTriggers {
    signal: ReloadSignal,
    file: Option<PathBuf>,
    /// The modification time that the settings file had when it was last read.
    modified: Option<SystemTime>,
}

impl ReloadTriggers {
    pub(super) fn new(signal: ReloadSignal, flags: &SettingsFlags) -> Self {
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

/// Waits until the file's modification time differs from `read` and is the same in two polls in a row. The
/// second poll avoids reading a half-saved file, since an editor may empty the file before writing it.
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

/// Reloads the settings each time a trigger fires, and never returns. A failed reload keeps the old settings.
pub(super) async fn run(
    mut triggers: ReloadTriggers,
    flags: SettingsFlags,
    certificate: Option<Arc<CertificateResolver>>,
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
                error!(
                    "kept the old settings: {}",
                    super::output::terminal_safe(&format!("{error:#}"))
                )
            }
        }
    }
}

/// Loads and applies the new settings, certificate and display settings. All of them are read and validated
/// before any is applied, so an error leaves the front end unchanged.
fn reload(
    flags: &SettingsFlags,
    certificate: Option<&CertificateResolver>,
    tracker: &Tracker,
) -> Result<()> {
    let old = tracker.gate().policy().settings.clone();
    let read = flags.load(&protocols::sections())?;
    ensure!(
        old.admin.tokens.is_empty() || !read.admin.tokens.is_empty(),
        "admin.tokens: no token would be left"
    );
    let ListenSettings { legacy, drain, idle_timeout, named_in_file, .. } = read.listen.clone();
    let listen = ListenSettings { legacy, drain, idle_timeout, named_in_file, ..old.listen };
    let new = Settings {
        listen,
        data_dir: old.data_dir,
        store: old.store,
        database: old.database,
        log: old.log,
        relay: old.relay,
        tls: if old.tls.acme.is_on() || read.tls.acme.is_on() {
            TlsSettings { required: read.tls.required, ..old.tls }
        } else {
            read.tls.clone()
        },
        ..read.clone()
    };
    let certificate = certificate.filter(|_| !new.tls.acme.is_on());
    let certificate_and_key = certificate.map(|_| CertificateAndKey::load(&new)).transpose()?;
    new.check_has_database()?;
    let resources = Resources::load(&new)?;
    tracker.moderation().restrictions().check_has_asn_database(resources.asn_database.is_some())?;
    new.warnings().for_each(|warning| warn!("{warning}"));
    if new != read {
        warn!(
            "changes to data_dir, [store], [database], [log], [relay], [tls.acme] and the listeners take \
             effect at the next start"
        );
    }
    if old.admin.tokens.is_empty() && !new.admin.tokens.is_empty() {
        warn!("the settings now name admin tokens, so the generated one no longer works");
    }
    if let Some((certificate, certificate_and_key)) = certificate.zip(certificate_and_key) {
        certificate.replace(certificate_and_key, tracker.metrics());
    }
    tracker.reload(new, resources);
    Ok(())
}
