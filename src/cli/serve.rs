//! `muster serve`: starts a front end, watches over its parts, and stops it cleanly.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::{logging, reload};
use crate::admin::{self, Admin};
use crate::config::{Flags, Settings};
use crate::frontend::http::Api;
use crate::frontend::{quic, tcp, udp};
use crate::metrics::Metrics;
use crate::net::http::server::CLOSING;
use crate::net::sockets::Sockets;
use crate::net::tls::{Certificate, Identity};
use crate::os::{ReloadSignal, StopSignals};
use crate::protocols::{self, Adapters};
use crate::tracker::Tracker;

pub(super) async fn run(flags: &Flags) -> Result<()> {
    let settings = flags.load(&protocols::sections())?;
    logging::start(settings.log.format)?;
    let mut signals = StopSignals::new().context("cannot listen for signals")?;
    let triggers = reload::Triggers::new(ReloadSignal::new()?, flags);
    let metrics = Arc::new(Metrics::new()?);
    logging::report_panics(metrics.clone());
    let sockets = Sockets::bind(&settings.listen)?;
    let identity = sockets.https.is_some().then(|| Identity::load(&settings)).transpose()?;
    let generated = identity.as_ref().and_then(|identity| identity.generated.clone());
    let certificate = identity.map(|identity| Certificate::new(identity, &metrics));
    let token = admin::generated_token(&settings)?;
    // This comes last of what can fail. Opening the embedded store takes its saved servers off the
    // disk, so an early return after this would lose them.
    let tracker = Tracker::open(settings.clone(), protocols::terms(), metrics).await?;

    let store = settings.store.redis.as_ref().map_or("embedded".into(), ToString::to_string);
    info!(version = %env!("CARGO_PKG_VERSION"), commit = %env!("MUSTER_COMMIT"), %store, "started");
    if let Some(path) = generated {
        info!(path = %path.display(), "serving a self-signed certificate; set tls.cert and tls.key to use your own");
    }
    if token.is_some() {
        info!(path = %admin::token_path(&settings).display(), "the admin token is in a file");
    }
    settings.warnings().for_each(|warning| warn!("{warning}"));
    raise_file_limit(&settings);
    sockets.log()?;
    let mut background = Parts::default();
    background.start("the background work", tracker.clone().run());
    background.start(
        "the reloader",
        reload::run(triggers, flags.clone(), certificate.clone(), tracker.clone()),
    );
    if let Some(certificate) = &certificate {
        background.start(
            "the certificate's watcher",
            reload::watch_certificate(certificate.clone(), tracker.clone()),
        );
    }
    let mut listeners =
        start_listeners(sockets, certificate, Admin::new(tracker.clone(), token), &tracker);

    let outcome = tokio::select! {
        () = signals.next() => Ok(()),
        failure = background.failure() => Err(failure),
        failure = listeners.failure() => Err(failure),
    };
    tracker.start_draining();
    let drain = tracker.gate().policy().settings.listen.drain;
    if outcome.is_ok() && !drain.is_zero() {
        info!("draining for {}; signal again to stop now", humantime::format_duration(drain));
        tokio::select! {
            () = sleep(drain) => {}
            () = signals.next() => {}
        }
    }
    tracker.stopping().cancel();
    tracker.work().close();
    let _ = timeout(CLOSING, async { tokio::join!(listeners.0.join_all(), tracker.work().wait()) })
        .await;
    tracker.close().await?;
    info!("stopped");
    outcome
}

fn start_listeners(
    sockets: Sockets,
    certificate: Option<Arc<Certificate>>,
    admin: Admin,
    tracker: &Arc<Tracker>,
) -> Parts {
    let mut parts = Parts::default();
    let bound_port = sockets.udp.first().and_then(|group| Some(group[0].local_addr().ok()?.port()));
    let ping_port =
        tracker.gate().policy().settings.listen.public_ping_port.map(u16::from).or(bound_port);
    let adapters = Adapters::start(tracker);
    let dispatcher = udp::Dispatcher::new(adapters.datagram);
    for socket in sockets.udp.into_iter().flatten() {
        parts.start("a UDP worker", udp::serve(socket, dispatcher.clone(), tracker.clone()));
    }
    let (https, http3) = sockets.https.unzip();
    let http3 = http3.zip(certificate.as_ref()).and_then(|(socket, certificate)| {
        let open = |socket| quic::open(socket, certificate.server_config(&["h3"]));
        let endpoint = socket.map_err(Into::into).and_then(open);
        endpoint
            .inspect_err(|why| warn!("HTTP/3 is off, since its socket cannot be made: {why}"))
            .ok()
    });
    let api = Arc::new(Api::new(tracker.clone(), adapters.http, ping_port, http3.is_some()));
    if let Some(socket) = sockets.http {
        parts.start("the HTTP listener", tcp::serve(socket, None, api.clone()));
    }
    if let Some((socket, certificate)) = https.zip(certificate) {
        let tls = Arc::new(certificate.server_config(&["h2", "http/1.1"]));
        parts.start("the HTTPS listener", tcp::serve(socket, Some(tls.into()), api.clone()));
    }
    if let Some(endpoint) = http3 {
        parts.start("the HTTP/3 listener", quic::serve(endpoint, api));
    }
    parts.start("the admin listener", admin.serve(sockets.admin));
    parts
}

/// The usual soft limit of 1,024 files is far below `max_connections`.
fn raise_file_limit(settings: &Settings) {
    let wanted = u64::from(settings.limits.max_connections.get()) + 1024;
    match rlimit::increase_nofile_limit(wanted) {
        Ok(limit) if limit < wanted => {
            info!(limit, "the limit on open files is below limits.max_connections")
        }
        Ok(_) => {}
        Err(error) => warn!("cannot raise the limit on open files: {error}"),
    }
}

/// Tasks that must all keep running: a front end without one of them would fail in silence.
#[derive(Default)]
struct Parts(JoinSet<anyhow::Error>);

impl Parts {
    fn start(
        &mut self,
        name: &'static str,
        part: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        self.0.spawn(async move {
            part.await.err().unwrap_or(anyhow!("it ended")).context(format!("{name} stopped"))
        });
    }

    async fn failure(&mut self) -> anyhow::Error {
        match self.0.join_next().await {
            Some(ended) => ended.unwrap_or_else(anyhow::Error::from),
            None => std::future::pending().await,
        }
    }
}
