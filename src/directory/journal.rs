//! The journal: a game's recent changes, which all readers of its event streams share.
//!
//! Changes are collected in an open batch, which is closed when it is full or old enough. A closed batch is
//! immutable, so readers filter and encode it without a lock. The journal has no queue per reader, only the
//! number of the next batch that each one needs, so a slow reader takes no extra memory. A reader whose next
//! batch has already been discarded is dropped.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::batch::EventBatch;
use super::row::OwnedRow;
use crate::model::{Endpoint, SharedBudget};

/// How long a batch stays open to collect changes. Batching means that even a busy game causes only about ten
/// socket writes per second for each reader.
pub(super) const BATCH_INTERVAL: Duration = Duration::from_millis(100);
pub(super) const MAX_CHANGES: usize = 65_536;
pub(super) const MAX_AGE: Duration = Duration::from_secs(10);
/// The memory budget for the journals of all games together.
pub(super) const MAX_BYTES: usize = 32 << 20;
/// The number of bytes that a journal may always hold, even if other journals have used up the budget.
const OWN_BYTES: usize = 64 << 10;

/// A shared counter of the bytes in all journals.
pub(super) type TotalJournalBytes = Arc<AtomicUsize>;

pub(super) struct EventJournal {
    state: Mutex<JournalState>,
    /// The number of batches that have been opened so far. Readers watch it to wait for new changes.
    opened: watch::Sender<u64>,
}

#[derive(Default)]
struct JournalState {
    /// The sequence number of the oldest batch that has not been discarded.
    first: u64,
    closed: VecDeque<Arc<EventBatch>>,
    open: Option<EventBatch>,
    changes: usize,
    bytes: usize,
    all_bytes: TotalJournalBytes,
    readers: Vec<Weak<JournalReader>>,
}

/// One event stream's position in the journal.
pub(super) struct JournalReader {
    /// The sequence number of the next batch that this reader needs.
    next: AtomicU64,
    /// The callback that [`EventJournal::prune`] calls when this reader's next batch has been discarded. A
    /// stalled reader does not poll the journal, so it would not notice that by itself.
    on_falling_behind: Box<dyn Fn() + Send + Sync>,
}

/// The error for a reader that cannot get its next batch, so its client must start again from a snapshot.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ReaderFellBehind;

impl EventJournal {
    pub(super) fn new(all_bytes: TotalJournalBytes) -> Self {
        Self {
            state: Mutex::new(JournalState { all_bytes, ..JournalState::default() }),
            opened: watch::Sender::new(0),
        }
    }

    pub(super) fn push(&self, endpoint: Endpoint, old: Option<OwnedRow>, new: Option<OwnedRow>) {
        let mut state = self.state.lock();
        let is_first = state.open.is_none();
        let open = state.open.get_or_insert_with(EventBatch::new);
        let bytes = open.push(endpoint, old, new);
        if open.is_full() {
            state.close();
        }
        state.changes += 1;
        state.bytes += bytes;
        state.all_bytes.fetch_add(bytes, Relaxed);
        state.drop_batches_before(0);
        drop(state);
        if is_first {
            self.opened.send_modify(|opened| *opened += 1);
        }
    }

    /// Adds a reader that receives only the changes that are made after this call.
    pub(super) fn add_reader(
        &self,
        on_falling_behind: Box<dyn Fn() + Send + Sync>,
    ) -> Arc<JournalReader> {
        let mut state = self.state.lock();
        state.close();
        let next = (state.first + state.closed.len() as u64).into();
        let reader = Arc::new(JournalReader { next, on_falling_behind });
        state.readers.push(Arc::downgrade(&reader));
        reader
    }

    /// Returns the reader's next batch if that batch is closed, without advancing the reader.
    pub(super) fn peek(
        &self,
        reader: &JournalReader,
    ) -> Result<Option<Arc<EventBatch>>, ReaderFellBehind> {
        let mut state = self.state.lock();
        let index =
            reader.next.load(Relaxed).checked_sub(state.first).ok_or(ReaderFellBehind)? as usize;
        if index == state.closed.len() {
            state.close_if_gathered();
        }
        Ok(state.closed.get(index).cloned())
    }

    /// Waits until the reader's next batch has been opened.
    pub(super) async fn until_opened(&self, reader: &JournalReader) {
        let next = reader.next.load(Relaxed);
        // `wait_for` fails only if the sender is dropped, and `self` owns the sender.
        let _ = self.opened.subscribe().wait_for(|&opened| opened > next).await;
    }

    /// Discards the batches that every reader has read or that exceed the age and size limits. Then notifies
    /// and removes the readers whose next batch has been discarded.
    pub(super) fn prune(&self) {
        let mut state = self.state.lock();
        state.close_if_gathered();
        let readers = state.readers.iter().filter_map(Weak::upgrade);
        let needed = readers.map(|reader| reader.next.load(Relaxed)).min();
        state.drop_batches_before(needed.unwrap_or(u64::MAX));
        let first = state.first;
        state.readers.retain(|reader| {
            let Some(reader) = reader.upgrade() else { return false };
            let is_behind = reader.next.load(Relaxed) < first;
            if is_behind {
                (reader.on_falling_behind)();
            }
            !is_behind
        });
        if state.closed.is_empty() {
            state.closed.shrink_to_fit();
        }
    }
}

impl JournalReader {
    pub(super) fn advance(&self) {
        self.next.fetch_add(1, Relaxed);
    }
}

impl JournalState {
    fn close(&mut self) {
        self.closed.extend(self.open.take().map(Arc::new));
    }

    fn close_if_gathered(&mut self) {
        if self.open.as_ref().is_some_and(|open| open.began.elapsed() >= BATCH_INTERVAL) {
            self.close();
        }
    }

    /// Discards the closed batches whose number is below `needed`, and then the oldest remaining ones until
    /// the journal is within its limits on age, changes and bytes.
    fn drop_batches_before(&mut self, needed: u64) {
        while let Some(oldest) = self.closed.front()
            && (self.first < needed || oldest.began.elapsed() > MAX_AGE || self.is_too_large())
        {
            self.first += 1;
            self.changes -= oldest.len();
            self.bytes -= oldest.bytes;
            self.all_bytes.fetch_sub(oldest.bytes, Relaxed);
            self.closed.pop_front();
        }
    }

    fn is_too_large(&self) -> bool {
        let budget = SharedBudget { limit: MAX_BYTES, used: self.all_bytes.load(Relaxed) };
        self.changes > MAX_CHANGES || (self.bytes > OWN_BYTES && !budget.has_room(self.bytes, 0))
    }
}

impl Drop for EventJournal {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        state.all_bytes.fetch_sub(state.bytes, Relaxed);
    }
}
