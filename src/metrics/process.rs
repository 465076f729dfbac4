//! The standard `process_…` metrics of Prometheus's client libraries. Most are read from `/proc`, so they
//! exist only on Linux.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use prometheus::{Counter, IntGauge, Result};

use super::MetricsBuilder;

const KIB: i64 = 1024;

pub(super) struct ProcessMetrics {
    cpu_seconds: Counter,
    open_files: IntGauge,
    max_files: IntGauge,
    resident_bytes: IntGauge,
    virtual_bytes: IntGauge,
    threads: IntGauge,
}

impl ProcessMetrics {
    pub(super) fn new(new: &MetricsBuilder) -> Result<Self> {
        let gauge = |name, help| new.add(IntGauge::new(name, help));
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        gauge("process_start_time_seconds", "When the process started, since 1970.")?
            .set(now.as_secs() as i64);
        Ok(Self {
            cpu_seconds: new
                .add(Counter::new("process_cpu_seconds_total", "User and system CPU time."))?,
            open_files: gauge("process_open_fds", "Open file descriptors.")?,
            max_files: gauge("process_max_fds", "The limit on open file descriptors.")?,
            resident_bytes: gauge("process_resident_memory_bytes", "Resident memory.")?,
            virtual_bytes: gauge("process_virtual_memory_bytes", "Virtual memory.")?,
            threads: gauge("process_threads", "Threads of the operating system.")?,
        })
    }

    /// Updates the metrics. If a value cannot be read, its metric keeps the previous value.
    pub(super) fn refresh(&self) {
        let cpu_seconds = cpu_time::ProcessTime::now().as_duration().as_secs_f64();
        self.cpu_seconds.inc_by((cpu_seconds - self.cpu_seconds.get()).max(0.0));
        if let Ok(files) = fs::read_dir("/proc/self/fd") {
            self.open_files.set(files.count() as i64);
        }
        if let Ok((soft_limit, _)) = rlimit::Resource::NOFILE.get() {
            self.max_files.set(soft_limit as i64);
        }
        for line in fs::read_to_string("/proc/self/status").unwrap_or_default().lines() {
            let mut words = line.split_whitespace();
            match (words.next(), words.next().and_then(|number| number.parse::<i64>().ok())) {
                (Some("VmRSS:"), Some(kib)) => self.resident_bytes.set(kib * KIB),
                (Some("VmSize:"), Some(kib)) => self.virtual_bytes.set(kib * KIB),
                (Some("Threads:"), Some(threads)) => self.threads.set(threads),
                _ => {}
            }
        }
    }
}
