//! Monitors how close the process is to running out of memory.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::memory_limits::MemoryLimit;

/// The cap on the reserve, which is otherwise three tenths of a memory limit. The reserve is memory that is
/// kept free for encoded lists, connections and tables that double in size as they grow.
const LARGEST_RESERVE: u64 = 1 << 30;
/// The assumed rate at which memory fills, which sets the time until the next measurement. It is faster than
/// writes can really fill memory, so that measurement comes before the reserve is used up.
const BYTES_PER_MILLISECOND: u64 = 2 << 20;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);
/// How much address space mimalloc reserves at a time under `ulimit -d` or `ulimit -v`, in KiB. Its default
/// of 1 GiB could use up the limit and leave no room for threads' stacks.
const SMALL_RESERVATION: std::ffi::c_long = 32 << 10;

/// How much of the memory reserve is in use, which decides what writes may still add.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
#[repr(u8)]
pub(crate) enum MemoryPressure {
    None,
    /// Free memory is less than the reserve. New servers are refused, and large fields may not grow.
    High,
    /// Free memory is less than half of the reserve. A listed server's other text fields may not grow either.
    Critical,
}

#[derive(Default)]
pub(crate) struct MemoryMonitor {
    limits: Vec<MemoryLimit>,
    pressure: AtomicU8,
    /// The bytes that can still be used before the reserve is reached, under the limit that has the least
    /// left.
    headroom: AtomicU64,
}

impl MemoryMonitor {
    pub(super) fn detect() -> Self {
        let limits = MemoryLimit::find_all(Path::new("/"));
        if limits.iter().any(MemoryLimit::counts_reservations) {
            mimalloc::option_set(mimalloc::sys::mi_option_arena_reserve, SMALL_RESERVATION);
        }
        let memory = Self { limits, ..Self::default() };
        memory.measure();
        memory
    }

    /// Returns the lowest memory limit in bytes, or `None` if no limit was found.
    pub(crate) fn limit(&self) -> Option<usize> {
        self.limits.iter().filter_map(|limit| limit.bytes.try_into().ok()).min()
    }

    /// Returns how many more bytes the process may use before it refuses new servers, or `None` if no limit
    /// was found.
    pub(crate) fn headroom(&self) -> Option<u64> {
        self.limit().map(|_| self.headroom.load(Relaxed))
    }

    pub(crate) fn pressure(&self) -> MemoryPressure {
        MemoryPressure::from_repr(self.pressure.load(Relaxed)).unwrap_or(MemoryPressure::None)
    }

    /// Measures memory use forever. The less headroom is left, the more often it measures.
    pub(crate) async fn watch(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            let time_to_fill =
                self.headroom().map(|it| Duration::from_millis(it / BYTES_PER_MILLISECOND));
            sleep(time_to_fill.unwrap_or(Duration::MAX).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL))
                .await;
            let memory = self.clone();
            spawn_blocking(move || memory.measure()).await?;
        }
    }

    fn measure(&self) {
        let (mut headroom, mut pressure) = (u64::MAX, MemoryPressure::None);
        for limit in &self.limits {
            let Some(used) = limit.used(Path::new("/")) else { continue };
            let free = limit.bytes.saturating_sub(used);
            let reserve = (limit.bytes / 10 * 3).min(LARGEST_RESERVE);
            headroom = headroom.min(free.saturating_sub(reserve));
            pressure = pressure.max(match free {
                _ if free < reserve / 2 => MemoryPressure::Critical,
                _ if free < reserve => MemoryPressure::High,
                _ => MemoryPressure::None,
            });
        }
        self.headroom.store(headroom, Relaxed);
        if self.pressure.swap(pressure as u8, Relaxed) == MemoryPressure::None as u8
            && pressure > MemoryPressure::None
        {
            tracing::warn!(
                limit = self.limit(),
                "memory is nearly used up, so new servers are refused"
            );
        }
    }
}
