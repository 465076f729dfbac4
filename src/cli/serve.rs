//! The `muster serve` command. It starts a front end, and shuts it down cleanly when a stop signal arrives or
//! when a listener or background task fails.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::future::{OptionFuture, join};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::{logging, reload};
use crate::admin::{self, AdminListener};
use crate::config::SettingsFlags;
use crate::frontend::http::PublicApi;
use crate::frontend::{quic, tcp, udp};
use crate::machine::{MachineLimits, raise_file_limit};
use crate::metrics::Metrics;
use crate::model::Secret;
use crate::net::http::server::SHUTDOWN_GRACE;
use crate::net::sockets::Sockets;
use crate::net::tls::{ACME_PROTOCOL, CertificateAndKey, CertificateResolver};
use crate::os::{ReloadSignal, StopSignals};
use crate::protocols::{self, Adapters};
use crate::relay::Relay;
use crate::scheduler::TaskSupervisor;
use crate::tracker::Tracker;

pub(super) async fn run(flags: &SettingsFlags) -> Result<()> {
    let settings = flags.load(&protocols::sections())?;
    logging::start(settings.log.format)?;
    let mut signals = StopSignals::new().context("cannot listen for signals")?;
    let triggers = reload::ReloadTriggers::new(ReloadSignal::new()?, flags);
    let metrics = Arc::new(Metrics::new()?);
    logging::report_panics(metrics.clone());
    let sockets = Sockets::bind(&settings.listen)?;
    let certificate_and_key =
        sockets.https.is_some().then(|| CertificateAndKey::load(&settings)).transpose()?;
    let generated = certificate_and_key
        .as_ref()
        .and_then(|certificate_and_key| certificate_and_key.generated.clone());
    let certificate = certificate_and_key
        .map(|certificate_and_key| CertificateResolver::new(certificate_and_key, &metrics));
    let token = admin::generated_token(&settings)?;
    let (mut background, relay_secret) = (TaskSupervisor::default(), Secret::generate());
    // A relay may take up to half of the open files, which leaves the rest for connections.
    let start_relay =
        |relay| Relay::start(relay, &relay_secret, raise_file_limit() / 2, &mut background);
    let relay = settings.relay.as_ref().map(start_relay).transpose()?;
    let machine =
        MachineLimits::detect(sockets.count() + relay.as_ref().map_or(0, |it| it.capacity));
    let addresses =
        sockets.addresses()?.into_iter().map(|(protocol, at)| format!("{protocol} {at}")).collect();
    let tracker =
        Tracker::open(settings.clone(), addresses, protocols::rules(), metrics, machine).await?;

    let store = settings.store.redis.as_ref().map_or("embedded".into(), ToString::to_string);
    info!(version = %env!("CARGO_PKG_VERSION"), commit = %env!("MUSTER_COMMIT"), %store, "started");
    if let Some(path) = generated.filter(|_| !settings.tls.acme.is_on()) {
        info!(path = %path.display(), "serving a self-signed certificate; set tls.cert and tls.key to use your own");
    }
    if token.is_some() {
        info!(path = %admin::token_path(&settings).display(), "the admin token is in a file");
    }
    settings.warnings().for_each(|warning| warn!("{warning}"));
    let connections = tracker.gate().max_connections();
    if connections < settings.limits.max_connections.get() as usize {
        info!(
            connections,
            "the limit on open files allows fewer connections than limits.max_connections"
        );
    }
    sockets.log()?;
    if let Some((settings, relay)) = settings.relay.as_ref().zip(relay.as_ref()) {
        tracker.relays().add_local(settings, relay.address, relay_secret);
    }
    if let Some(certificate) = certificate.clone().filter(|_| settings.tls.acme.is_on()) {
        tracker.start_acme(certificate, &mut background).await?;
    }
    tracker.start(&mut background);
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
        start_listeners(sockets, certificate, AdminListener::new(tracker.clone(), token), &tracker);

    let outcome = tokio::select! {
        () = signals.next() => Ok(()),
        failure = background.failure() => Err(failure),
        failure = listeners.failure() => Err(failure),
    };
    tracker.start_draining();
    let drain = tracker.gate().policy().settings.listen.drain;
    if outcome.is_ok() && (!drain.is_zero() || relay.is_some()) {
        info!("draining for {}; signal again to stop now", humantime::format_duration(drain));
        let sessions_end = OptionFuture::from(relay.as_ref().map(Relay::drain));
        tokio::select! {
            _ = join(sleep(drain), sessions_end) => {}
            () = signals.next() => {}
        }
    }
    tracker.stopping().cancel();
    tracker.work().close();
    let _ =
        timeout(SHUTDOWN_GRACE, async { tokio::join!(listeners.join(), tracker.work().wait()) })
            .await;
    tracker.close().await?;
    info!("stopped");
    outcome
}

fn start_listeners(
    sockets: Sockets,
    certificate: Option<Arc<CertificateResolver>>,
    admin: AdminListener,
    tracker: &Arc<Tracker>,
) -> TaskSupervisor {
    let mut parts = TaskSupervisor::default();
    let bound_port = sockets.udp.first().and_then(|group| Some(group[0].local_addr().ok()?.port()));
    let ping_port =
        tracker.gate().policy().settings.listen.public_ping_port.map(u16::from).or(bound_port);
    let adapters = Adapters::start(tracker);
    let dispatcher = udp::DatagramDispatcher::new(adapters.datagram);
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
    let uses_acme = tracker.gate().policy().settings.tls.acme.is_on();
    let ordered = certificate.clone().filter(|_| uses_acme);
    let api = Arc::new(PublicApi::new(
        tracker.clone(),
        adapters.http,
        ping_port,
        http3.is_some(),
        ordered,
    ));
    if let Some(socket) = sockets.http {
        parts.start("the HTTP listener", tcp::serve(socket, None, api.clone()));
    }
    if let Some((socket, certificate)) = https.zip(certificate) {
        let protocols = Vec::from_iter(
            ["h2", "http/1.1"].into_iter().chain(uses_acme.then_some(ACME_PROTOCOL)),
        );
        let tls = Arc::new(certificate.server_config(&protocols));
        parts.start("the HTTPS listener", tcp::serve(socket, Some(tls.into()), api.clone()));
    }
    if let Some(endpoint) = http3 {
        parts.start("the HTTP/3 listener", quic::serve(endpoint, api));
    }
    parts.start("the admin listener", admin.serve(sockets.admin));
    parts
}
