//! Limits the memory that encoded lists use, and shares it fairly among client hosts.
//!
//! A slow client keeps a list in memory after the cache has evicted it. A list therefore counts against the
//! overall limit until its last reference is dropped. It also counts against a host's share while it is being
//! built for that host or sent to it.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use prometheus::IntGauge;

use crate::metrics::GaugeGuard;
use crate::model::{Host, Refusal, SharedBudget, shrink, with_guard};
use crate::scheduler::{Requester, busy};

/// Lists below this size are checked against twice the memory limit, so that they can still be served when
/// large lists have used up the limit.
const SMALL_LIST: usize = 1 << 20;
/// Sending a list below this size does not count against the host's share. The request rate limit already
/// bounds how much memory a host can hold in such lists.
const UNCOUNTED_LIST: usize = 64 << 10;

pub(super) struct ListMemoryBudget {
    limit: usize,
    used: IntGauge,
    held: Mutex<HashMap<Option<Host>, usize>>,
}

/// Bytes that count against a host's share until this is dropped.
struct HostMemoryShare {
    memory: Arc<ListMemoryBudget>,
    host: Option<Host>,
    bytes: usize,
}

/// The memory that is reserved for a list while it is being built.
pub(super) struct MemoryReservation {
    share: HostMemoryShare,
    used: Vec<GaugeGuard>,
}

impl ListMemoryBudget {
    pub(super) fn new(limit: usize, used: IntGauge) -> Arc<Self> {
        Arc::new(Self { limit, used, held: Mutex::default() })
    }

    pub(super) fn reserve(self: &Arc<Self>, host: Option<Host>) -> MemoryReservation {
        MemoryReservation {
            share: HostMemoryShare { memory: self.clone(), host, bytes: 0 },
            used: Vec::new(),
        }
    }

    /// Wraps `list` so that it counts against the requester's share until the returned bytes are dropped, and
    /// charges the requester for the CPU time of sending it. Fails if the host already holds too much.
    pub(super) fn send(
        self: &Arc<Self>,
        requester: &Requester,
        list: Bytes,
    ) -> Result<Bytes, Refusal> {
        if list.len() < UNCOUNTED_LIST {
            return Ok(list);
        }
        let mut share = HostMemoryShare { memory: self.clone(), host: requester.host(), bytes: 0 };
        share.grow_to(list.len(), 0)?;
        requester.charge_for_sending(list.len());
        Ok(with_guard(list, share))
    }
}

impl HostMemoryShare {
    /// Raises this share to `size` bytes, or fails if the budget has no room. `new_bytes` is the part of
    /// `size` that the overall `used` gauge does not include yet.
    fn grow_to(&mut self, size: usize, new_bytes: usize) -> Result<(), Refusal> {
        let ListMemoryBudget { limit, used, held } = &*self.memory;
        let limit = if size < SMALL_LIST { 2 * limit } else { *limit };
        let mut held = held.lock();
        let for_other_lists = held.get(&self.host).map_or(0, |held| held - self.bytes);
        // Sending an existing list takes no new memory, so it is always allowed if the host holds no other.
        let is_free = for_other_lists == 0 && new_bytes == 0;
        let budget = SharedBudget { limit, used: used.get() as usize };
        if !is_free && !budget.has_room(for_other_lists, new_bytes) {
            return Err(busy());
        }
        held.insert(self.host, for_other_lists + size);
        self.bytes = size;
        Ok(())
    }
}

impl Drop for HostMemoryShare {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let mut held = self.memory.held.lock();
            let left = held.remove(&self.host).map_or(0, |held| held - self.bytes);
            held.extend((left > 0).then_some((self.host, left)));
            shrink(&mut held);
        }
    }
}

impl MemoryReservation {
    /// Grows the reservation to at least `size` bytes, or fails if the budget has no room.
    pub(super) fn grow_to(&mut self, size: usize) -> Result<(), Refusal> {
        if let Some(more @ 1..) = size.checked_sub(self.share.bytes) {
            self.share.grow_to(size, more)?;
            self.used.push(GaugeGuard::new(&self.share.memory.used, more));
        }
        Ok(())
    }

    /// Returns the finished list, which counts against the overall limit until it is dropped, and the size of
    /// its allocation, which may exceed its length.
    pub(super) fn finish(mut self, mut list: Vec<u8>) -> Result<(Bytes, usize), Refusal> {
        if list.capacity() > list.len() + list.len() / 4 {
            list.shrink_to_fit();
        }
        let size = list.capacity();
        self.grow_to(size)?;
        let used = GaugeGuard::new(&self.share.memory.used, size);
        Ok((with_guard(list, used), size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Metrics;
    use crate::model::Ip;

    #[test]
    fn a_host_that_reads_nothing_leaves_room_for_other_hosts() {
        let memory = ListMemoryBudget::new(64 * SMALL_LIST, Metrics::new().unwrap().list_bytes);
        let ask = |ip: &str, size: usize| {
            let requester = Requester::new(ip.parse::<Ip>().unwrap().host(), None);
            let (list, _) = memory.reserve(requester.host()).finish(vec![0; size * SMALL_LIST])?;
            memory.send(&requester, list)
        };
        let unread: Vec<_> = (0..24).filter_map(|_| ask("192.0.2.1", 4).ok()).collect();
        assert_eq!(unread.len(), 12);
        assert!(ask("192.0.2.2", 8).is_ok());
        drop(unread);
        assert_eq!((memory.used.get(), memory.held.lock().len()), (0, 0));
    }
}
