//! Makes the allocator, mimalloc, return freed memory to the system.
//!
//! mimalloc is tuned for speed, and by default it would keep most of the memory of servers that have left.

use std::ffi::c_long;
use std::time::Duration;

use mimalloc::sys::{mi_option_arena_purge_min_size, mi_option_page_max_reclaim};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

const INTERVAL: Duration = Duration::from_secs(1);
/// How many partly used pages of each block size a thread may hold. If another thread frees the last block of
/// such a page, the page stays allocated until the thread that holds it is busy again, which may be never.
const PAGES_PER_THREAD: c_long = 16;
/// The smallest range of free memory that is returned while huge pages are off, in KiB.
const SMALLEST_PURGE: c_long = 64;

/// Runs forever, and returns the memory that has been free for a few seconds. mimalloc does that by itself
/// only while the process goes on freeing memory.
///
/// Huge pages make pings faster, but one small block that is still in use keeps a whole page of 2 MiB. They
/// are therefore off while the number of servers is less than half of its peak.
pub(crate) async fn return_freed_memory(count_servers: impl Fn() -> u64) -> anyhow::Result<()> {
    mimalloc::option_set(mi_option_page_max_reclaim, PAGES_PER_THREAD);
    let (mut peak, mut guard) = (0, None);
    loop {
        sleep(INTERVAL).await;
        let servers = count_servers();
        peak = peak.max(servers);
        if servers < peak / 2 {
            guard.get_or_insert_with(HugePagesDisabledGuard::new);
        } else {
            guard = None;
        }
        spawn_blocking(|| mimalloc::collect(false)).await?;
    }
}

/// While this exists, mimalloc splits huge pages to return parts of them, and Linux does not join the parts
/// again. Dropping it restores the earlier settings, which the operator may have chosen.
struct HugePagesDisabledGuard {
    smallest_purge: c_long,
    #[cfg(target_os = "linux")]
    were_disabled: bool,
}

impl HugePagesDisabledGuard {
    fn new() -> Self {
        let guard = Self {
            smallest_purge: mimalloc::option_get(mi_option_arena_purge_min_size),
            #[cfg(target_os = "linux")]
            were_disabled: rustix::thread::transparent_huge_pages_are_disabled().unwrap_or(true),
        };
        mimalloc::option_set(mi_option_arena_purge_min_size, SMALLEST_PURGE);
        // If a sandbox forbids this call, less memory is returned, and nothing else changes.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(true);
        guard
    }
}

impl Drop for HugePagesDisabledGuard {
    fn drop(&mut self) {
        mimalloc::option_set(mi_option_arena_purge_min_size, self.smallest_purge);
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(self.were_disabled);
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn huge_pages_are_off_below_half_of_the_peak_or_if_the_operator_turned_them_off() {
        let servers = Arc::new(AtomicU64::new(0));
        let counted = servers.clone();
        tokio::spawn(return_freed_memory(move || counted.load(Relaxed)));
        for by_operator in [true, false] {
            disable_transparent_huge_pages(by_operator).unwrap();
            for (count, is_below_half) in
                [(100, false), (50, false), (49, true), (0, true), (50, false)]
            {
                servers.store(count, Relaxed);
                sleep(2 * INTERVAL).await;
                assert_eq!(transparent_huge_pages_are_disabled(), Ok(by_operator || is_below_half));
            }
        }
    }
}
