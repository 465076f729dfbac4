//! The metrics of relays. A relay has no `/metrics` of its own. It reports its figures to every front end, and
//! each of them exports those under the label `relay`.

use std::collections::BTreeMap;

use prometheus::{IntCounter, IntCounterVec, IntGaugeVec, Result, opts};
use strum::IntoEnumIterator;

use super::{MetricsBuilder, RelayResult};

pub(crate) struct RelayMetrics {
    up: IntGaugeVec,
    sessions: IntGaugeVec,
    free_ports: IntGaugeVec,
    bytes: IntCounterVec,
    datagrams: IntCounterVec,
}

/// The figures that a relay reports. The counts are since it started.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct RelayFigures {
    pub sessions: usize,
    /// How many more sessions the relay would take. It is 0 while the relay drains.
    pub free_ports: usize,
    pub forwarded_bytes: u64,
    /// The number of datagrams, by the name of their [`RelayResult`].
    pub datagrams: BTreeMap<String, u64>,
}

impl RelayMetrics {
    pub(super) fn new(new: &MetricsBuilder) -> Result<Self> {
        let counters = |name, help, labels: &[&str]| {
            new.add(IntCounterVec::new(opts!(name, help).namespace("muster"), labels))
        };
        Ok(Self {
            up: new.gauges(
                "relay_up",
                "1 if this front end is connected to the relay.",
                "relay",
            )?,
            sessions: new.gauges("relay_sessions", "Sessions on the relay.", "relay")?,
            free_ports: new.gauges(
                "relay_free_ports",
                "Sessions that the relay could still take.",
                "relay",
            )?,
            bytes: counters(
                "relay_bytes_total",
                "Bytes that the relay has forwarded.",
                &["relay"],
            )?,
            datagrams: counters(
                "relay_datagrams_total",
                "Datagrams that the relay has received, by what it did with them.",
                &["relay", "result"],
            )?,
        })
    }

    /// Sets a relay's series. `figures` is `None` while it cannot be reached, and its counters then stay still.
    pub(crate) fn set(&self, relay: &str, figures: Option<&RelayFigures>) {
        self.up.with_label_values(&[relay]).set(figures.is_some().into());
        self.sessions.with_label_values(&[relay]).set(figures.map_or(0, |it| it.sessions as i64));
        self.free_ports
            .with_label_values(&[relay])
            .set(figures.map_or(0, |it| it.free_ports as i64));
        let Some(figures) = figures else { return };
        raise_to(&self.bytes.with_label_values(&[relay]), figures.forwarded_bytes);
        for result in RelayResult::iter().map(<&str>::from) {
            let count = figures.datagrams.get(result).copied().unwrap_or(0);
            raise_to(&self.datagrams.with_label_values(&[relay, result]), count);
        }
    }

    /// Removes the series of a relay that the settings no longer name. A series that does not exist is ignored.
    pub(crate) fn remove(&self, relay: &str) {
        for gauges in [&self.up, &self.sessions, &self.free_ports] {
            let _ = gauges.remove_label_values(&[relay]);
        }
        let _ = self.bytes.remove_label_values(&[relay]);
        for result in RelayResult::iter() {
            let _ = self.datagrams.remove_label_values(&[relay, result.into()]);
        }
    }
}

/// A lower count means that the relay has restarted, which Prometheus must see as a reset of the counter.
fn raise_to(counter: &IntCounter, count: u64) {
    if count < counter.get() {
        counter.reset();
    }
    counter.inc_by(count - counter.get());
}
