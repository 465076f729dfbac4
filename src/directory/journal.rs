//! A game's latest changes, which all its event readers share.
//!
//! A reader is only a position in the journal, so a slow one costs nothing, and one that falls off the
//! end is dropped.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::row::OwnedRow;
use crate::model::{Details, Endpoint, Extras, Tags};

pub(super) const MAX_CHANGES: usize = 65_536;
pub(super) const MAX_AGE: Duration = Duration::from_secs(10);
/// For the journals of all games together.
pub(super) const MAX_BYTES: usize = 32 << 20;
/// What a journal may hold whatever the others do, so that a flood in one game ends no other's
/// streams.
const OWN_BYTES: usize = 64 << 10;

/// The bytes in all journals.
pub(super) type SharedBytes = Arc<AtomicUsize>;

#[derive(Default)]
pub(super) struct Journal {
    /// The number of the oldest change that is still here.
    first: u64,
    changes: VecDeque<Change>,
    bytes: usize,
    all_bytes: SharedBytes,
}

pub(super) struct Change {
    at: Instant,
    pub endpoint: Endpoint,
    pub old: Option<OwnedRow>,
    pub new: Option<OwnedRow>,
    /// The encoded event, made by the first reader that wants it.
    pub upsert: OnceLock<Bytes>,
}

impl Change {
    /// Each row's text is in its details and mostly beside them, and the new row's is in the event too.
    fn bytes(&self) -> usize {
        let row = |row: &Option<OwnedRow>, copies| {
            row.as_ref().map_or(0, |OwnedRow { row, name, pairs }| {
                let tags = row.details.extras().tags.as_ref().map_or("", Tags::as_lines);
                let Details { map, mode, version, .. } = &*row.details;
                let texts = [name, pairs, &**map, mode, version, tags].map(str::len);
                size_of::<(Details, Extras)>() + copies * texts.iter().sum::<usize>()
            })
        };
        size_of::<Self>() + row(&self.old, 2) + row(&self.new, 3)
    }
}

impl Journal {
    pub(super) fn new(all_bytes: SharedBytes) -> Self {
        Self { first: 0, changes: VecDeque::new(), bytes: 0, all_bytes }
    }

    pub(super) fn push(
        &mut self,
        endpoint: Endpoint,
        old: Option<OwnedRow>,
        new: Option<OwnedRow>,
    ) {
        let change = Change { at: Instant::now(), endpoint, old, new, upsert: OnceLock::new() };
        self.bytes += change.bytes();
        self.all_bytes.fetch_add(change.bytes(), Relaxed);
        let now = change.at;
        self.changes.push_back(change);
        self.prune(now);
    }

    /// Drops the oldest changes until the rest are within every limit.
    pub(super) fn prune(&mut self, now: Instant) {
        while let Some(oldest) = self.changes.front()
            && (now - oldest.at > MAX_AGE
                || self.changes.len() > MAX_CHANGES
                || (self.bytes > OWN_BYTES && self.all_bytes.load(Relaxed) > MAX_BYTES))
        {
            self.bytes -= oldest.bytes();
            self.all_bytes.fetch_sub(oldest.bytes(), Relaxed);
            self.changes.pop_front();
            self.first += 1;
        }
        if self.changes.capacity() > 4 * self.changes.len().max(16) {
            self.changes.shrink_to(2 * self.changes.len());
        }
    }

    /// The changes from number `next` on, or `None` if some of them have gone.
    pub(super) fn since(&self, next: u64) -> Option<impl Iterator<Item = &Change>> {
        Some(self.changes.range(next.checked_sub(self.first)? as usize..))
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.changes.len()
    }

    /// The number that the next change will have.
    pub(super) fn end(&self) -> u64 {
        self.first + self.changes.len() as u64
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.all_bytes.fetch_sub(self.bytes, Relaxed);
    }
}
