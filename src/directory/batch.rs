//! A batch of changes in a game's journal. It is encoded as events once, and all readers share the result.

use std::iter::successors;
use std::sync::OnceLock;

use bytes::Bytes;
use memchr::memmem::Finder;
use tokio::time::Instant;

use super::encode::{self, ServerJson};
use super::filter::Filter;
use super::row::OwnedRow;
use crate::model::{Endpoint, ServerDetails};
use crate::scheduler::{before_step, time_for};

/// The number of changes that are tested against a filter in one scheduler step.
const CHANGES_PER_STEP: usize = 16;
/// A batch is full when its encoded events reach about this size. This bounds the memory per reader, because
/// a reader with a filter holds its own copy of up to one batch's events.
const MAX_EVENT_BYTES: usize = 128 << 10;
/// A batch is also full when it uses this much memory. A journal can only discard entire batches, so one
/// batch must be a small part of the journals' budget.
const MAX_BYTES: usize = 1 << 20;
/// The estimated size in bytes of an event, excluding the server's text fields.
const EVENT_OVERHEAD: usize = 250;

pub(super) struct EventBatch {
    /// The time of the batch's first change.
    pub began: Instant,
    /// The estimated memory use of the batch, including its encoded events.
    pub bytes: usize,
    /// The estimated total length of the batch's encoded events.
    event_bytes: usize,
    changes: Vec<JournalEntry>,
    /// The encoded event of each change, which is what a reader without a filter receives. The first reader
    /// that needs the events encodes them.
    events: OnceLock<ConcatenatedBytes>,
    /// The searchable names and keywords of every change, in one buffer. Searching that buffer once is faster
    /// than searching each change separately.
    searchable: OnceLock<ConcatenatedBytes>,
}

/// A change of the row at one address. `old` is `None` if the row was added, and `new` if it was removed.
struct JournalEntry {
    endpoint: Endpoint,
    old: Option<OwnedRow>,
    new: Option<OwnedRow>,
    /// The encoded `remove` event, for readers whose filter matches the old row but not the new one.
    removal: OnceLock<Vec<u8>>,
}

/// One byte string for each change of a batch, stored back to back in one buffer.
struct ConcatenatedBytes {
    bytes: Bytes,
    /// The offset at which each change's bytes start, followed by the end offset of the last change.
    bounds: Vec<usize>,
}

impl EventBatch {
    pub(super) fn new() -> Self {
        let (events, searchable) = Default::default();
        Self {
            began: Instant::now(),
            bytes: 0,
            event_bytes: 0,
            changes: Vec::new(),
            events,
            searchable,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.changes.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.event_bytes >= MAX_EVENT_BYTES || self.bytes >= MAX_BYTES
    }

    /// Adds a change to the batch, and returns its estimated memory use.
    pub(super) fn push(
        &mut self,
        endpoint: Endpoint,
        old: Option<OwnedRow>,
        new: Option<OwnedRow>,
    ) -> usize {
        // Each row has its text fields in its details, and two copies of its searchable texts: one in the row
        // and one in `searchable`. The new row's text fields are also copied into the encoded event.
        let row_bytes = |row: &Option<OwnedRow>, copies: usize| {
            row.as_ref().map_or(0, |owned| {
                let details = &owned.row.details;
                ServerDetails::BYTES_WITHOUT_TEXT
                    + 2 * owned.view().texts.bytes()
                    + copies * details.text_bytes()
            })
        };
        let bytes = size_of::<JournalEntry>() + row_bytes(&old, 1) + row_bytes(&new, 2);
        self.event_bytes +=
            EVENT_OVERHEAD + new.as_ref().map_or(0, |new| new.row.details.text_bytes());
        self.changes.push(JournalEntry { endpoint, old, new, removal: OnceLock::new() });
        self.bytes += bytes;
        bytes
    }

    /// Returns the encoded events for a reader with this filter: `upsert` for a server that matches after its
    /// change, and `remove` for a server that matched only before it.
    pub(super) async fn events_for(&self, filter: &Filter) -> Bytes {
        if *filter == Filter::default() {
            return self.events().bytes.clone();
        }
        let (matcher, mut events) = (filter.matcher(), Vec::new());
        let is_match =
            |row: &Option<OwnedRow>| row.as_ref().is_some_and(|it| matcher.matches(it.view()));
        for (tried, index) in self.candidates(matcher.first_text()).enumerate() {
            if tried % CHANGES_PER_STEP == CHANGES_PER_STEP - 1 {
                before_step(time_for(CHANGES_PER_STEP, 1000)).await;
            }
            let change = &self.changes[index];
            if is_match(&change.new) {
                let ConcatenatedBytes { bytes, bounds } = self.events();
                events.extend_from_slice(&bytes[bounds[index]..bounds[index + 1]]);
            } else if is_match(&change.old) {
                events.extend_from_slice(change.removal());
            }
        }
        events.into()
    }

    /// Returns the indexes of the changes whose names or keywords may contain `text`, or all indexes if
    /// `text` is `None`. There can be false positives, so the caller must still apply the filter.
    fn candidates(&self, text: Option<&Finder<'_>>) -> impl Iterator<Item = usize> {
        let first_from = move |index: usize| {
            let Some(text) = text else { return (index < self.len()).then_some(index) };
            let ConcatenatedBytes { bytes, bounds } = self.searchable();
            let found = bounds[index] + text.find(&bytes[bounds[index]..])?;
            Some(bounds.partition_point(|&bound| bound <= found) - 1)
        };
        successors(first_from(0), move |index| first_from(index + 1))
    }

    fn events(&self) -> &ConcatenatedBytes {
        self.events.get_or_init(|| {
            self.join(|change, bytes| match &change.new {
                Some(OwnedRow { row, second, .. }) => {
                    let write =
                        |out: &mut _| ServerJson::new(&row.public_listing(*second)).write(out);
                    encode::write_event(bytes, "upsert", write);
                }
                None => bytes.extend_from_slice(change.removal()),
            })
        })
    }

    fn searchable(&self) -> &ConcatenatedBytes {
        self.searchable.get_or_init(|| {
            self.join(|change, bytes| {
                let rows = [&change.old, &change.new].into_iter().flatten();
                let mut texts =
                    Vec::from_iter(rows.map(|row| [&row.texts.name, &row.texts.keywords]));
                texts.dedup();
                bytes.extend(texts.into_iter().flatten().flat_map(|text| text.as_bytes()));
            })
        })
    }

    fn join(&self, write: impl Fn(&JournalEntry, &mut Vec<u8>)) -> ConcatenatedBytes {
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        for change in &self.changes {
            write(change, &mut bytes);
            bounds.push(bytes.len());
        }
        ConcatenatedBytes { bytes: bytes.into_boxed_slice().into(), bounds }
    }
}

impl JournalEntry {
    fn removal(&self) -> &[u8] {
        self.removal.get_or_init(|| encode::event("remove", &self.endpoint))
    }
}
