//! Reloads the settings and the certificate on SIGHUP.

use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::signal::unix::Signal;
use tracing::{error, info, warn};

use crate::config::{Flags, Listen, Settings};
use crate::net::tls::{Certificate, Identity};
use crate::protocols;
use crate::tracker::Tracker;

pub(super) async fn on_signal(
    mut hangups: Signal,
    flags: Flags,
    certificate: Arc<Certificate>,
    tracker: Arc<Tracker>,
) -> Result<()> {
    while hangups.recv().await.is_some() {
        let result = reload(&flags, &certificate, &tracker);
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
fn reload(flags: &Flags, certificate: &Certificate, tracker: &Tracker) -> Result<()> {
    let old = tracker.gate().policy().settings.clone();
    let read = flags.load(&protocols::sections())?;
    ensure!(
        old.admin.tokens.is_empty() || !read.admin.tokens.is_empty(),
        "admin.tokens: no token would be left"
    );
    let listen =
        Listen { legacy: read.listen.legacy.clone(), drain: read.listen.drain, ..old.listen };
    let new =
        Settings { listen, data_dir: old.data_dir, store: old.store, log: old.log, ..read.clone() };
    let identity = Identity::load(&new)?;
    if new != read {
        warn!(
            "changes to data_dir, [store], [log] and the listeners take effect at the next start"
        );
    }
    if old.admin.tokens.is_empty() && !new.admin.tokens.is_empty() {
        warn!("the settings now name admin tokens, so the generated one no longer works");
    }
    certificate.replace(identity, tracker.metrics());
    tracker.reload(new);
    Ok(())
}
