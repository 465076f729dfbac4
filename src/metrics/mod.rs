//! Prometheus metrics.

mod labels;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{
    Gauge, Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Registry,
    Result, TextEncoder, histogram_opts, opts,
};
use strum::IntoEnumIterator;

use self::labels::Label;
pub(crate) use self::labels::{
    Budget, By, Carrier, Checked, Delivery, Departure, Dropped, Fault, Operation, Shed, Transport,
};
use crate::model::Code;

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const SECONDS: &[f64] =
    &[0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5];

/// What is counted as it happens.
pub(crate) struct Metrics {
    requests: IntCounterVec,
    pub faults: By<Fault, IntCounter>,
    pub request_duration: By<Transport, Histogram>,
    pub connections: By<Transport, IntGauge>,
    pub connections_shed: By<Shed, IntCounter>,
    pub event_readers: IntGauge,
    pub waiting_hosts: IntGauge,
    pub introductions: By<Delivery, IntCounter>,
    pub received_bytes: By<Carrier, IntCounter>,
    pub sent_bytes: By<Carrier, IntCounter>,
    pub udp_dropped: By<Dropped, IntCounter>,
    pub udp_writes_pending: IntGauge,
    pub list_transfers: IntGauge,
    pub registered: IntCounter,
    pub removed: By<Departure, IntCounter>,
    pub checks: By<Checked, IntCounter>,
    pub checks_waiting: IntGauge,
    pub store_duration: Histogram,
    pub renewals: IntCounter,
    pub renewals_pending: IntGauge,
    pub directory_reloads: IntCounter,
    pub lists_built: IntCounter,
    pub lists_cut: By<Budget, IntCounter>,
    pub list_bytes: IntGauge,
    pub reloads: IntCounter,
    pub reload_succeeded: IntGauge,
    pub certificate_expiry: IntGauge,
    /// Locked for a scrape, which empties and refills the games' series.
    levels: Mutex<LevelGauges>,
    registry: Registry,
}

/// What is measured at each scrape.
pub(crate) struct Levels {
    /// The label, servers and players of each game that has a label.
    pub games: Vec<(String, u64, u64)>,
    /// Each country's label, and its servers.
    pub countries: Vec<(String, i64)>,
    /// Each result's label, and the servers whose last check had it.
    pub reachability: [(&'static str, i64); 3],
    pub private_servers: u64,
    pub large_bytes: usize,
    pub max_large_bytes: u64,
    pub max_servers: u32,
    pub bans: usize,
    pub store_up: bool,
    pub directory_lag: Duration,
    pub awaiting_recovery: usize,
    pub renewals_owed: usize,
    /// Each state, and the shards that are in it.
    pub shards: Vec<(&'static str, usize)>,
    pub journal_bytes: usize,
}

struct LevelGauges {
    servers: IntGaugeVec,
    players: IntGaugeVec,
    countries: IntGaugeVec,
    reachability: IntGaugeVec,
    private_servers: IntGauge,
    large_bytes: IntGauge,
    max_large_bytes: IntGauge,
    max_servers: IntGauge,
    bans: IntGauge,
    store_up: IntGauge,
    directory_lag: Gauge,
    awaiting_recovery: IntGauge,
    renewals_owed: IntGauge,
    shards: IntGaugeVec,
    journal_bytes: IntGauge,
}

impl Metrics {
    pub(crate) fn new() -> Result<Self> {
        let new = Builder(Registry::new_custom(None, None)?);
        #[cfg(target_os = "linux")]
        new.0.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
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
            request_duration: By::new(&new.add(HistogramVec::new(
                histogram_opts!(
                    "muster_request_duration_seconds",
                    "Time to answer an HTTP request.",
                    SECONDS.into()
                ),
                &["protocol"],
            ))?),
            connections: By::new(&new.gauges("connections", "Open connections.", "protocol")?),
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
            renewals_pending: new.gauge("renewals_pending", "Renewals on their way to Redis.")?,
            directory_reloads: new
                .counter("directory_reloads_total", "Shards reloaded after a gap in their feed.")?,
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
            certificate_expiry: new.gauge(
                "tls_certificate_expiry_timestamp_seconds",
                "When the served certificate expires.",
            )?,
            levels: Mutex::new(LevelGauges {
                servers: new.gauges("servers", "Listed servers, in the whole tracker.", "game")?,
                players: new.gauges(
                    "players",
                    "Players on listed servers, in the whole tracker.",
                    "game",
                )?,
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
                store_up: new.gauge("store_up", "1 if every shard of the store answers.")?,
                directory_lag: new.add(Gauge::new(
                    "muster_directory_lag_seconds",
                    "How long ago every shard's copy was known to be current.",
                ))?,
                awaiting_recovery: new.gauge(
                    "servers_awaiting_recovery",
                    "Servers that Redis lost, listed for recovery_grace.",
                )?,
                renewals_owed: new
                    .gauge("renewals_owed", "Pings that Redis has yet to confirm.")?,
                shards: new.gauges("shards", "The 64 shards of the mirror.", "state")?,
                journal_bytes: new
                    .gauge("journal_memory_bytes", "Changes kept for event readers.")?,
            }),
            registry: new.0,
        })
    }

    /// Makes the series of one operation of one protocol. Listeners call it as they start.
    pub(crate) fn request_counter(
        &self,
        protocol: &'static str,
        operation: Operation,
    ) -> RequestCounter {
        let outcomes = std::iter::once("ok").chain(Code::iter().map(<&str>::from));
        let series =
            |outcome| self.requests.with_label_values(&[protocol, operation.into(), outcome]);
        RequestCounter(outcomes.map(series).collect())
    }

    /// Logs and counts stored data that cannot be read.
    pub(crate) fn report_damage(&self, what: impl std::fmt::Display) {
        tracing::error!("found damaged data, or a later release's: {what}");
        self.faults[Fault::DamagedRecord].inc();
    }

    /// Everything, in Prometheus's text format.
    pub(crate) fn render(&self, levels: &Levels) -> Result<String> {
        let gauges = self.levels.lock();
        gauges.servers.reset();
        gauges.players.reset();
        for (game, servers, players) in &levels.games {
            gauges.servers.with_label_values(&[game]).set(*servers as i64);
            gauges.players.with_label_values(&[game]).set(*players as i64);
        }
        for (country, servers) in &levels.countries {
            gauges.countries.with_label_values(&[country]).set(*servers);
        }
        for (result, servers) in levels.reachability {
            gauges.reachability.with_label_values(&[result]).set(servers);
        }
        gauges.private_servers.set(levels.private_servers as i64);
        gauges.large_bytes.set(levels.large_bytes as i64);
        gauges.max_large_bytes.set(levels.max_large_bytes as i64);
        gauges.max_servers.set(levels.max_servers.into());
        gauges.bans.set(levels.bans as i64);
        gauges.store_up.set(levels.store_up.into());
        gauges.directory_lag.set(levels.directory_lag.as_secs_f64());
        gauges.awaiting_recovery.set(levels.awaiting_recovery as i64);
        gauges.renewals_owed.set(levels.renewals_owed as i64);
        gauges.journal_bytes.set(levels.journal_bytes as i64);
        for (state, count) in &levels.shards {
            gauges.shards.with_label_values(&[state]).set(*count as i64);
        }
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

/// The series of one operation: `ok`, and then one for each [`Code`].
#[derive(Clone)]
pub(crate) struct RequestCounter(Arc<[IntCounter]>);

impl RequestCounter {
    /// `refusal` is `None` if the request succeeded.
    pub(crate) fn count(&self, refusal: Option<Code>) {
        self.0[refusal.map_or(0, |code| 1 + code as usize)].inc();
    }
}

/// Adds to a gauge for as long as it lives.
pub(crate) struct Held(IntGauge, i64);

impl Held {
    pub(crate) fn new(gauge: &IntGauge, amount: usize) -> Self {
        gauge.add(amount as i64);
        Self(gauge.clone(), amount as i64)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.sub(self.1);
    }
}

/// Makes metrics under the `muster_` prefix, and registers them.
struct Builder(Registry);

impl Builder {
    fn add<M: Collector + Clone + 'static>(&self, metric: Result<M>) -> Result<M> {
        let metric = metric?;
        self.0.register(Box::new(metric.clone()))?;
        Ok(metric)
    }

    fn counter(&self, name: &str, help: &str) -> Result<IntCounter> {
        self.add(IntCounter::with_opts(opts!(name, help).namespace("muster")))
    }

    fn counters<L: Label>(&self, name: &str, help: &str, label: &str) -> Result<By<L, IntCounter>> {
        Ok(By::new(&self.add(IntCounterVec::new(opts!(name, help).namespace("muster"), &[label]))?))
    }

    fn gauge(&self, name: &str, help: &str) -> Result<IntGauge> {
        self.add(IntGauge::with_opts(opts!(name, help).namespace("muster")))
    }

    fn gauges(&self, name: &str, help: &str, label: &str) -> Result<IntGaugeVec> {
        self.add(IntGaugeVec::new(opts!(name, help).namespace("muster"), &[label]))
    }
}
