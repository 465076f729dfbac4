//! Reloads the settings and the files that they name on SIGHUP, and the certificate whenever it changes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::signal::unix::Signal;
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::sleep;
use tracing::{error, info, warn};

use crate::config::{Flags, Listen, Settings};
use crate::directory::Presentation;
use crate::net::tls::{Certificate, Identity};
use crate::protocols;
use crate::tracker::Tracker;

const CERTIFICATE_CHECK: Duration = Duration::from_secs(2);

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

pub(super) async fn on_signal(
    mut hangups: Signal,
    flags: Flags,
    certificate: Option<Arc<Certificate>>,
    tracker: Arc<Tracker>,
) -> Result<()> {
    while hangups.recv().await.is_some() {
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
    Ok(())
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
