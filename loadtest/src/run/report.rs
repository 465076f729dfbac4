//! Records the latencies and failures of one operation, and summarizes them as a row of the report.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::Result;
use hdrhistogram::Histogram;
use serde::Serialize;

use super::operations::Operation;
use crate::table::Row;

pub(super) struct ResultRecorder {
    microseconds: RefCell<Histogram<u64>>,
    failed: Cell<u64>,
    first_failure: RefCell<Option<String>>,
}

#[derive(Serialize)]
pub(super) struct OperationReport {
    operation: Operation,
    offered: u64,
    succeeded_per_second: f64,
    /// The number of requests that were refused or got a wrong reply.
    failed: u64,
    /// The number of requests that timed out.
    lost: u64,
    /// The median latency. Like the other latencies, it covers only the requests that succeeded.
    p50_ms: f64,
    p99_ms: f64,
    p999_ms: f64,
    max_ms: f64,
    first_failure: Option<String>,
}

impl ResultRecorder {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            microseconds: Histogram::new(3)?.into(),
            failed: 0.into(),
            first_failure: None.into(),
        })
    }

    /// Records one request. `result` is `None` if the request timed out.
    pub(super) fn record(&self, result: Option<Result<()>>, time: Duration) {
        match result {
            Some(Ok(())) => *self.microseconds.borrow_mut() += time.as_micros() as u64,
            Some(Err(error)) => {
                self.failed.set(self.failed.get() + 1);
                self.first_failure.borrow_mut().get_or_insert_with(|| format!("{error:#}"));
            }
            None => {}
        }
    }

    pub(super) fn to_report(
        &self,
        operation: Operation,
        offered: u64,
        length: Duration,
    ) -> OperationReport {
        let times = self.microseconds.borrow();
        let failed = self.failed.get();
        let [p50_ms, p99_ms, p999_ms, max_ms] =
            [0.5, 0.99, 0.999, 1.0].map(|share| times.value_at_quantile(share) as f64 / 1000.0);
        let succeeded_per_second = times.len() as f64 / length.as_secs_f64();
        let lost = offered - times.len() - failed;
        OperationReport {
            operation,
            offered,
            succeeded_per_second,
            failed,
            lost,
            p50_ms,
            p99_ms,
            p999_ms,
            max_ms,
            first_failure: self.first_failure.take(),
        }
    }
}

impl OperationReport {
    pub(super) fn all_succeeded(&self) -> bool {
        self.failed + self.lost == 0
    }
}

impl Row for OperationReport {
    const HEADER: &str =
        "OPERATION\tOFFERED\tOK/S\tFAILED\tLOST\tP50 MS\tP99 MS\tP99.9 MS\tMAX MS\tFIRST FAILURE";

    fn cells(&self) -> String {
        let Self { operation, offered, succeeded_per_second: rate, failed, lost, .. } = self;
        let times = [self.p50_ms, self.p99_ms, self.p999_ms, self.max_ms]
            .map(|ms| format!("{ms:.1}"))
            .join("\t");
        let failure =
            self.first_failure.as_deref().unwrap_or_default().replace(char::is_control, " ");
        format!("{operation:?}\t{offered}\t{rate:.0}\t{failed}\t{lost}\t{times}\t{failure}")
    }
}
