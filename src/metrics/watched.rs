//! The metrics of watched servers.

use prometheus::{IntCounter, IntGauge, Result};

use super::{CheckResult, MetricsBuilder, PerLabel};

pub(crate) struct WatchedMetrics {
    pub servers: IntGauge,
    pub queries: PerLabel<CheckResult, IntCounter>,
    pub lag: IntGauge,
}

impl WatchedMetrics {
    pub(super) fn new(new: &MetricsBuilder) -> Result<Self> {
        Ok(Self {
            servers: new
                .gauge("watched_servers", "Watched servers, whether they are up or down.")?,
            queries: new.counters(
                "watched_queries_total",
                "Queries that this front end made of watched and submitted servers.",
                "result",
            )?,
            lag: new.gauge(
                "watched_lag_seconds",
                "How late the queries of watched servers are starting.",
            )?,
        })
    }
}
