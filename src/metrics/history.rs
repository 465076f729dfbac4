//! The metrics of history.

use prometheus::{IntCounter, IntGauge, Result};

use super::{MetricsBuilder, PerLabel, SampleResult};

pub(crate) struct HistoryMetrics {
    pub samples: PerLabel<SampleResult, IntCounter>,
    pub pending: IntGauge,
    pub servers_without_room: IntCounter,
}

impl HistoryMetrics {
    pub(super) fn new(new: &MetricsBuilder) -> Result<Self> {
        Ok(Self {
            samples: new.counters(
                "history_samples_total",
                "Samples that this front end took.",
                "result",
            )?,
            pending: new.gauge("history_samples_pending", "Samples that wait for the database.")?,
            servers_without_room: new.counter(
                "history_servers_without_room_total",
                "Servers that were left out of a sample, because history.max_servers was reached.",
            )?,
        })
    }
}
