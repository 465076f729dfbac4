//! A game's latest changes, which all its event readers share.
//!
//! A reader is only a place in the journal, so a slow one costs nothing, and one that falls off the
//! end is dropped.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::watch;

use super::encode::{self, Server};
use super::filter::Matcher;
use super::row::OwnedRow;
use super::{Catalog, Filter};
use crate::model::{Endpoint, Game};

const MAX_CHANGES: usize = 65_536;
const MAX_AGE: Duration = Duration::from_secs(10);
/// What a reader takes at once, and so about all the memory that it holds.
const BATCH_BYTES: usize = 16 << 10;
const BATCH_CHANGES: usize = 1024;

#[derive(Default)]
pub(super) struct Journal {
    /// The number of the oldest change that is still here.
    first: u64,
    changes: VecDeque<Change>,
}

struct Change {
    at: Instant,
    endpoint: Endpoint,
    old: Option<OwnedRow>,
    new: Option<OwnedRow>,
    upsert: OnceLock<Bytes>,
}

impl Journal {
    pub(super) fn push(
        &mut self,
        endpoint: Endpoint,
        old: Option<OwnedRow>,
        new: Option<OwnedRow>,
    ) {
        let at = Instant::now();
        while self.changes.len() == MAX_CHANGES
            || self.changes.front().is_some_and(|oldest| at - oldest.at > MAX_AGE)
        {
            self.changes.pop_front();
            self.first += 1;
        }
        self.changes.push_back(Change { at, endpoint, old, new, upsert: OnceLock::new() });
    }

    fn end(&self) -> u64 {
        self.first + self.changes.len() as u64
    }
}

impl Change {
    fn write(&self, filter: &Matcher, out: &mut Vec<u8>) {
        if let Some(new) = self.new.as_ref().filter(|row| filter.matches(row.view())) {
            let encode =
                || encode::event("upsert", &Server::new(self.endpoint, &new.row.details)).into();
            out.extend_from_slice(self.upsert.get_or_init(encode));
        } else if self.old.as_ref().is_some_and(|row| filter.matches(row.view())) {
            out.extend(encode::event("remove", &self.endpoint));
        }
    }
}

/// The changes to one game from the moment of subscribing.
pub(crate) struct Subscription {
    catalog: Arc<Catalog>,
    game: Game,
    filter: Matcher,
    journal: watch::Receiver<Journal>,
    next: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct FellBehind;

impl Subscription {
    pub(crate) fn new(catalog: Arc<Catalog>, game: Game, filter: &Filter) -> Self {
        let journal = catalog.open_journal(&game);
        let next = journal.borrow().end();
        Self { catalog, game, filter: filter.matcher(), journal, next }
    }

    pub(crate) async fn until_changed(&mut self) {
        let next = self.next;
        // The catalog keeps the sender for as long as there is a receiver.
        let _ = self.journal.wait_for(|journal| journal.end() > next).await;
    }

    pub(crate) fn is_caught_up(&self) -> bool {
        self.journal.borrow().end() == self.next
    }

    /// The next changes as server-sent events. A server that stops matching is removed.
    pub(crate) fn read(&mut self) -> Result<Vec<u8>, FellBehind> {
        let journal = self.journal.borrow();
        let start = self.next.checked_sub(journal.first).ok_or(FellBehind)?;
        let mut events = Vec::new();
        for change in journal.changes.range(start as usize..).take(BATCH_CHANGES) {
            change.write(&self.filter, &mut events);
            self.next += 1;
            if events.len() >= BATCH_BYTES {
                break;
            }
        }
        Ok(events)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // Given up first, so that of two last readers who leave together, one sees no other.
        self.journal = watch::channel(Journal::default()).1;
        self.catalog.close_journal_if_unread(&self.game);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Observer;
    use crate::testing::listing;

    #[test]
    fn a_reader_that_falls_behind_is_dropped_and_one_that_keeps_up_is_not() {
        let catalog = Arc::new(Catalog::default());
        let listing = listing("game", "192.0.2.1:1");
        let subscribe =
            || Subscription::new(catalog.clone(), listing.id.game.clone(), &Filter::default());
        let (mut slow, mut quick) = (subscribe(), subscribe());
        for _ in 0..=MAX_CHANGES / 2 {
            catalog.changed(&listing.id, Some(&listing));
            catalog.changed(&listing.id, None);
            assert!(
                quick
                    .read()
                    .unwrap()
                    .ends_with(b"event: remove\ndata: {\"ip\":\"192.0.2.1\",\"port\":1}\n\n")
            );
        }
        assert_eq!(slow.read(), Err(FellBehind));
        assert_eq!(quick.journal.borrow().changes.len(), MAX_CHANGES);

        drop((slow, quick));
        assert_eq!(subscribe().journal.borrow().end(), 0, "the journal went with its last reader");
    }
}
