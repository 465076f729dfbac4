//! The Prometheus metrics. This file declares them and renders them for a scrape, `labels` has the enums of
//! label values, `history`, `relays` and `watched` have those features' metrics, and
//! `process` has the standard `process_…` metrics.

mod history;
mod labels;
#[cfg(target_os = "linux")]
mod process;
mod relays;
mod watched;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{
    Gauge, Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Registry,
    Result, TextEncoder, histogram_opts, opts,
};
use strum::IntoEnumIterator;

use self::history::HistoryMetrics;
use self::labels::MetricLabel;
pub(crate) use self::labels::{
    ByteBudget, CheckResult, CloseReason, DeliveryResult, DropReason, FaultKind, HttpTransport,
    Operation, PerLabel, RelayResult, RemovalReason, SampleResult, TrafficProtocol, WebhookResult,
};
pub(crate) use self::relays::RelayFigures;
use self::relays::RelayMetrics;
use self::watched::WatchedMetrics;
use crate::model::ErrorCode;

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const SECONDS: &[f64] =
    &[0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5];

/// All of a front end's metrics. The public fields are updated as events happen.
pub(crate) struct Metrics {
    requests: IntCounterVec,
    pub faults: PerLabel<FaultKind, IntCounter>,
    pub request_duration: PerLabel<HttpTransport, Histogram>,
    pub connections: PerLabel<HttpTransport, IntGauge>,
    pub connections_shed: PerLabel<CloseReason, IntCounter>,
    pub event_readers: IntGauge,
    pub waiting_hosts: IntGauge,
    pub introductions: PerLabel<DeliveryResult, IntCounter>,
    pub relays: RelayMetrics,
    pub account_keys_failing: IntGauge,
    pub database_failing: IntGauge,
    pub history: HistoryMetrics,
    pub watched: WatchedMetrics,
    pub webhook_messages: PerLabel<WebhookResult, IntCounter>,
    pub received_bytes: PerLabel<TrafficProtocol, IntCounter>,
    pub sent_bytes: PerLabel<TrafficProtocol, IntCounter>,
    pub udp_dropped: PerLabel<DropReason, IntCounter>,
    pub udp_writes_pending: IntGauge,
    pub list_transfers: IntGauge,
    pub registered: IntCounter,
    pub first_seen: IntCounter,
    pub fields_left_out: IntCounter,
    pub removed: PerLabel<RemovalReason, IntCounter>,
    pub checks: PerLabel<CheckResult, IntCounter>,
    pub checks_waiting: IntGauge,
    pub store_duration: Histogram,
    pub renewals: IntCounter,
    pub renewals_in_flight: IntGauge,
    pub directory_reloads: IntCounter,
    pub restored: IntCounter,
    pub lists_built: IntCounter,
    pub lists_cut: PerLabel<ByteBudget, IntCounter>,
    pub list_bytes: IntGauge,
    pub reloads: IntCounter,
    pub reload_succeeded: IntGauge,
    pub certificate_expiry: IntGauge,
    pub certificate_failures: IntGauge,
    /// The gauges that are set at each scrape. A scrape clears and refills the per-game series, so it holds
    /// this lock to keep other scrapes out.
    gauges: Mutex<ScrapeGauges>,
    registry: Registry,
}

/// The current values that the caller collects for each scrape and passes to [`Metrics::render`].
pub(crate) struct ScrapeValues {
    /// The label, server count and player count of each game that has its own series, and of all the other
    /// games together.
    pub games: Vec<(String, u64, u64)>,
    /// The label of each country, with its number of servers.
    pub countries: Vec<(String, i64)>,
    /// The game and the name of each publisher, with its numbers of servers and of players.
    pub publishers: Vec<([String; 2], [i64; 2])>,
    /// The label of each check result, with the number of servers whose last check had that result.
    pub reachability: [(&'static str, i64); 3],
    pub private_servers: u64,
    pub large_bytes: usize,
    pub max_large_bytes: u64,
    pub max_servers: u32,
    pub bans: usize,
    pub unenforced_bans: usize,
    pub store_up: bool,
    pub directory_lag: Duration,
    pub awaiting_recovery: usize,
    pub pending_renewals: usize,
    /// The name of each shard state, with the number of shards in that state.
    pub shards: Vec<(&'static str, usize)>,
    pub journal_bytes: usize,
    /// The bytes that may still be used before new servers are refused, or `None` if no memory limit is
    /// known.
    pub memory_headroom: Option<u64>,
}

struct ScrapeGauges {
    servers: IntGaugeVec,
    players: IntGaugeVec,
    /// The servers, and the players, of each publisher.
    publishers: [IntGaugeVec; 2],
    countries: IntGaugeVec,
    reachability: IntGaugeVec,
    private_servers: IntGauge,
    large_bytes: IntGauge,
    max_large_bytes: IntGauge,
    max_servers: IntGauge,
    bans: IntGauge,
    unenforced_bans: IntGauge,
    store_up: IntGauge,
    directory_lag: Gauge,
    awaiting_recovery: IntGauge,
    pending_renewals: IntGauge,
    shards: IntGaugeVec,
    journal_bytes: IntGauge,
    memory_headroom: Gauge,
    #[cfg(target_os = "linux")]
    process: process::ProcessMetrics,
}

impl Metrics {
    pub(crate) fn new() -> Result<Self> {
        let new = MetricsBuilder(Registry::new_custom(None, None)?);
        let by_publisher = |name: &str, help: &str| {
            new.add(IntGaugeVec::new(opts!(name, help).namespace("muster"), &["game", "publisher"]))
        };
        let build = opts!("muster_build_info", "Always 1, with the running version and commit.");
        new.add(IntGaugeVec::new(build, &["version", "commit"]))?
            .with_label_values(&[env!("CARGO_PKG_VERSION"), env!("MUSTER_COMMIT")])
            .set(1);
        let requests = new.add(IntCounterVec::new(
            opts!(
                "muster_requests_total",
                "Requests and datagrams, by what they asked and how they ended."
            ),
            &["protocol", "op", "outcome"],
        ))?;
        Ok(Self {
            requests,
            faults: new.counters(
                "faults_total",
                "Panics, stored data that is damaged, and failed writes to the disk.",
                "kind",
            )?,
            request_duration: PerLabel::new(&new.add(HistogramVec::new(
                histogram_opts!(
                    "muster_request_duration_seconds",
                    "Time to answer an HTTP request.",
                    SECONDS.into()
                ),
                &["protocol"],
            ))?),
            connections: PerLabel::new(&new.gauges(
                "connections",
                "Open connections.",
                "protocol",
            )?),
            connections_shed: new.counters(
                "connections_shed_total",
                "Connections turned away or cut.",
                "reason",
            )?,
            event_readers: new.gauge("event_readers", "Open streams of server-sent events.")?,
            waiting_hosts: new.gauge("waiting_hosts", "Hosts that wait here for introductions.")?,
            introductions: new.counters(
                "introductions_total",
                "Players of whom a host that waits here was to be told.",
                "result",
            )?,
            account_keys_failing: new.gauge(
                "account_keys_failing",
                "Games whose keys for accounts could not be read at the last try.",
            )?,
            relays: RelayMetrics::new(&new)?,
            database_failing: new
                .gauge("database_failing", "1 if the last use of the database failed.")?,
            history: HistoryMetrics::new(&new)?,
            watched: WatchedMetrics::new(&new)?,
            webhook_messages: new.counters(
                "webhook_messages_total",
                "Messages to webhooks.",
                "result",
            )?,
            received_bytes: new.counters("received_bytes_total", "Bytes received.", "protocol")?,
            sent_bytes: new.counters("sent_bytes_total", "Bytes sent.", "protocol")?,
            udp_dropped: new.counters(
                "udp_dropped_total",
                "Datagrams that were not served.",
                "reason",
            )?,
            udp_writes_pending: new
                .gauge("udp_writes_pending", "Datagrams that wait for the store or for a list.")?,
            list_transfers: new
                .gauge("list_transfers", "Red Faction lists being sent, or lately sent.")?,
            registered: new
                .counter("servers_registered_total", "New servers that this front end listed.")?,
            first_seen: new.counter(
                "servers_first_seen_total",
                "New servers that had not been seen in the last 24 hours.",
            )?,
            fields_left_out: new
                .counter("fields_left_out_total", "Fields that a write had no room to store.")?,
            removed: new.counters(
                "servers_removed_total",
                "Servers that this front end unlisted.",
                "reason",
            )?,
            checks: new.counters("checks_total", "Checks that this front end made.", "result")?,
            checks_waiting: new
                .gauge("checks_waiting", "Checks that are due and have not begun.")?,
            store_duration: new.add(Histogram::with_opts(histogram_opts!(
                "muster_store_duration_seconds",
                "Time that the store takes for a write.",
                SECONDS.into()
            )))?,
            renewals: new.counter("renewals_total", "Renewals that Redis has confirmed.")?,
            renewals_in_flight: new.gauge("renewals_pending", "Renewals on their way to Redis.")?,
            directory_reloads: new
                .counter("directory_reloads_total", "Shards reloaded after a gap in their feed.")?,
            restored: new.counter(
                "servers_restored_total",
                "Records that this front end has put back or corrected in Redis.",
            )?,
            lists_built: new.counter("lists_built_total", "Lists that were not in the cache.")?,
            lists_cut: new.counters(
                "lists_cut_total",
                "Quake III lists that a budget of bytes cut short or stopped.",
                "budget",
            )?,
            list_bytes: new
                .gauge("list_memory_bytes", "Encoded lists that are cached or being sent.")?,
            reloads: new
                .counter("settings_reloads_total", "Reloads of the settings, good or bad.")?,
            reload_succeeded: new
                .gauge("settings_last_reload_successful", "0 if the last reload was refused.")
                .inspect(|gauge| gauge.set(1))?,
            certificate_failures: new.gauge(
                "tls_certificate_order_failures",
                "Orders of a certificate that have failed in a row.",
            )?,
            certificate_expiry: new.gauge(
                "tls_certificate_expiry_timestamp_seconds",
                "When the served certificate expires.",
            )?,
            gauges: Mutex::new(ScrapeGauges {
                servers: new.gauges("servers", "Listed servers, in the whole tracker.", "game")?,
                players: new.gauges(
                    "players",
                    "Players on listed servers, in the whole tracker.",
                    "game",
                )?,
                publishers: [
                    by_publisher(
                        "publisher_servers",
                        "A publisher's listed servers, in the whole tracker.",
                    )?,
                    by_publisher(
                        "publisher_players",
                        "Players on a publisher's listed servers, in the whole tracker.",
                    )?,
                ],
                countries: new.gauges(
                    "servers_by_country",
                    "Listed servers, in the whole tracker.",
                    "country",
                )?,
                reachability: new.gauges(
                    "servers_by_check",
                    "Listed servers by their last check, in the whole tracker.",
                    "result",
                )?,
                private_servers: new.gauge(
                    "private_servers",
                    "Servers that no list shows, in the whole tracker.",
                )?,
                large_bytes: new.gauge("large_field_bytes", "The large fields of all servers.")?,
                max_large_bytes: new
                    .gauge("max_large_field_bytes", "The limit on large fields.")?,
                max_servers: new.gauge("max_servers", "The limit on listed servers.")?,
                bans: new.gauge("bans", "Bans in force, in the whole tracker.")?,
                unenforced_bans: new.gauge(
                    "bans_unenforced",
                    "Bans of operators that this front end has no addresses for.",
                )?,
                store_up: new.gauge("store_up", "1 if every shard of the store answers.")?,
                directory_lag: new.add(Gauge::new(
                    "muster_directory_lag_seconds",
                    "How long ago every shard's copy was known to be current.",
                ))?,
                awaiting_recovery: new.gauge(
                    "servers_awaiting_recovery",
                    "Servers in the shards that are being put back in Redis.",
                )?,
                pending_renewals: new
                    .gauge("renewals_owed", "Pings that Redis has yet to confirm.")?,
                shards: new.gauges("shards", "The 64 shards of the mirror.", "state")?,
                journal_bytes: new
                    .gauge("journal_memory_bytes", "Changes kept for event readers.")?,
                #[cfg(target_os = "linux")]
                process: process::ProcessMetrics::new(&new)?,
                memory_headroom: new.add(Gauge::new(
                    "muster_memory_headroom_bytes",
                    "Memory that may still be taken before new servers are refused.",
                ))?,
            }),
            registry: new.0,
        })
    }

    /// Creates the `muster_requests_total` series for every outcome of one operation in one protocol.
    /// Listeners call this when they start.
    pub(crate) fn request_counter(
        &self,
        protocol: &'static str,
        operation: Operation,
    ) -> RequestCounter {
        let outcomes = std::iter::once("ok").chain(ErrorCode::iter().map(<&str>::from));
        let series =
            |outcome| self.requests.with_label_values(&[protocol, operation.into(), outcome]);
        RequestCounter(outcomes.map(series).collect())
    }

    /// Logs and counts stored data that cannot be read.
    pub(crate) fn report_damage(&self, what: impl std::fmt::Display) {
        tracing::error!("found damaged data: {what}");
        self.faults[FaultKind::DamagedRecord].inc();
    }

    /// Sets the scrape-time gauges from `values`, and returns all metrics in Prometheus's text format.
    pub(crate) fn render(&self, values: &ScrapeValues) -> Result<String> {
        let gauges = self.gauges.lock();
        #[cfg(target_os = "linux")]
        gauges.process.refresh();
        gauges.servers.reset();
        gauges.players.reset();
        for (game, servers, players) in &values.games {
            gauges.servers.with_label_values(&[game]).set(*servers as i64);
            gauges.players.with_label_values(&[game]).set(*players as i64);
        }
        for (which, gauge) in gauges.publishers.iter().enumerate() {
            gauge.reset();
            for (labels, counts) in &values.publishers {
                gauge.with_label_values(labels).set(counts[which]);
            }
        }
        for (country, servers) in &values.countries {
            gauges.countries.with_label_values(&[country]).set(*servers);
        }
        for (result, servers) in values.reachability {
            gauges.reachability.with_label_values(&[result]).set(servers);
        }
        gauges.private_servers.set(values.private_servers as i64);
        gauges.large_bytes.set(values.large_bytes as i64);
        gauges.max_large_bytes.set(values.max_large_bytes as i64);
        gauges.max_servers.set(values.max_servers.into());
        gauges.bans.set(values.bans as i64);
        gauges.unenforced_bans.set(values.unenforced_bans as i64);
        gauges.store_up.set(values.store_up.into());
        gauges.directory_lag.set(values.directory_lag.as_secs_f64());
        gauges.awaiting_recovery.set(values.awaiting_recovery as i64);
        gauges.pending_renewals.set(values.pending_renewals as i64);
        gauges.journal_bytes.set(values.journal_bytes as i64);
        gauges.memory_headroom.set(values.memory_headroom.map_or(f64::INFINITY, |it| it as f64));
        for (state, count) in &values.shards {
            gauges.shards.with_label_values(&[state]).set(*count as i64);
        }
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

/// The request counters of one operation, by outcome: first `ok`, and then one for each [`ErrorCode`].
#[derive(Clone)]
pub(crate) struct RequestCounter(Arc<[IntCounter]>);

impl RequestCounter {
    /// Counts one request. `refusal` is its error code, or `None` if it succeeded.
    pub(crate) fn count(&self, refusal: Option<ErrorCode>) {
        self.0[refusal.map_or(0, |code| 1 + code as usize)].inc();
    }
}

/// A guard that adds an amount to a gauge when it is created, and subtracts it again when it is dropped.
pub(crate) struct GaugeGuard(IntGauge, i64);

impl GaugeGuard {
    pub(crate) fn new(gauge: &IntGauge, amount: usize) -> Self {
        gauge.add(amount as i64);
        Self(gauge.clone(), amount as i64)
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.sub(self.1);
    }
}

/// Creates metrics whose names start with `muster_`, and adds them to the Prometheus registry.
struct MetricsBuilder(Registry);

impl MetricsBuilder {
    fn add<M: Collector + Clone + 'static>(&self, metric: Result<M>) -> Result<M> {
        let metric = metric?;
        self.0.register(Box::new(metric.clone()))?;
        Ok(metric)
    }

    fn counter(&self, name: &str, help: &str) -> Result<IntCounter> {
        self.add(IntCounter::with_opts(opts!(name, help).namespace("muster")))
    }

    fn counters<L: MetricLabel>(
        &self,
        name: &str,
        help: &str,
        label: &str,
    ) -> Result<PerLabel<L, IntCounter>> {
        Ok(PerLabel::new(
            &self.add(IntCounterVec::new(opts!(name, help).namespace("muster"), &[label]))?,
        ))
    }

    fn gauge(&self, name: &str, help: &str) -> Result<IntGauge> {
        self.add(IntGauge::with_opts(opts!(name, help).namespace("muster")))
    }

    fn gauges(&self, name: &str, help: &str, label: &str) -> Result<IntGaugeVec> {
        self.add(IntGaugeVec::new(opts!(name, help).namespace("muster"), &[label]))
    }
}
