//! One event reader's view of a game's journal.

use std::sync::Arc;

use tokio::sync::watch;

use super::encode::{self, Server};
use super::filter::Filter;
use super::game_index::GameIndex;
use super::journal::{Change, Journal};
use crate::model::Game;

/// What a reader takes at once, and so about all the memory that it holds.
const BATCH_BYTES: usize = 16 << 10;
const BATCH_CHANGES: usize = 1024;

impl Change {
    fn write(&self, filter: &Filter, out: &mut Vec<u8>) {
        if let Some(new) = self.new.as_ref().filter(|row| filter.matches(row.view())) {
            let encode = || encode::event("upsert", &Server::new(&new.view().shown())).into();
            out.extend_from_slice(self.upsert.get_or_init(encode));
        } else if self.old.as_ref().is_some_and(|row| filter.matches(row.view())) {
            out.extend(encode::event("remove", &self.endpoint));
        }
    }
}

/// The changes to one game from the moment of subscribing.
pub(crate) struct Subscription {
    games: Arc<GameIndex>,
    game: Game,
    filter: Filter,
    journal: watch::Receiver<Journal>,
    next: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct FellBehind;

impl Subscription {
    pub(super) fn new(games: Arc<GameIndex>, game: Game, filter: &Filter) -> Self {
        let journal = games.open_journal(&game);
        let next = journal.borrow().end();
        Self { games, game, filter: filter.clone(), journal, next }
    }

    pub(crate) async fn until_changed(&mut self) {
        let next = self.next;
        // It cannot fail, because the index keeps the sender for as long as there is a receiver.
        let _ = self.journal.wait_for(|journal| journal.end() > next).await;
    }

    pub(crate) fn is_caught_up(&self) -> bool {
        self.journal.borrow().end() == self.next
    }

    /// The next changes as server-sent events. A server that stops matching is removed.
    pub(crate) fn read(&mut self) -> Result<Vec<u8>, FellBehind> {
        let journal = self.journal.borrow();
        let mut events = Vec::new();
        for change in journal.since(self.next).ok_or(FellBehind)?.take(BATCH_CHANGES) {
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
        self.games.close_journal_if_unread(&self.game);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::journal::{MAX_AGE, MAX_BYTES, MAX_CHANGES};
    use crate::mirror::{self, Observer};
    use crate::model::{Listing, Meta, Patch};
    use crate::testing::listing;

    #[tokio::test(start_paused = true)]
    async fn journals_are_bounded_in_bytes_and_shrink_when_changes_stop() {
        let games = Arc::new(GameIndex::default());
        let meta = Meta::new(vec![("k", &"v".repeat(1000))]).ok();
        let details = Patch { meta, ..Patch::default() }.into_details();
        let [large, quiet] = ["large", "quiet"]
            .map(|game| Listing { details: details.clone(), ..listing(game, "192.0.2.1:1") });
        let [_reader, mut bystander] = [&large, &quiet].map(|listing| {
            Subscription::new(games.clone(), listing.id.game.clone(), &Filter::default())
        });
        for (players, listing) in (0..).zip(std::iter::repeat_n(&large, 40_000).chain([&quiet])) {
            let details = details.patched(Patch { players: Some(players), ..Patch::default() });
            games.changed(&[mirror::Change::new(None, Listing { details, ..listing.clone() })]);
        }
        assert!((MAX_BYTES / 2..MAX_BYTES + 8192).contains(&games.journal_bytes()));
        assert!(!bystander.read().unwrap().is_empty());

        tokio::time::advance(2 * MAX_AGE).await;
        games.prune_journals();
        assert_eq!(games.journal_bytes(), 0);
    }

    #[test]
    fn a_reader_that_falls_behind_is_dropped_and_one_that_keeps_up_is_not() {
        let games = Arc::new(GameIndex::default());
        let listing = listing("game", "192.0.2.1:1");
        let subscribe =
            || Subscription::new(games.clone(), listing.id.game.clone(), &Filter::default());
        let (mut slow, mut quick) = (subscribe(), subscribe());
        for _ in 0..=MAX_CHANGES / 2 {
            games.changed(&[mirror::Change::new(None, listing.clone())]);
            games.changed(&[mirror::Change::removal(listing.clone())]);
            assert!(
                quick
                    .read()
                    .unwrap()
                    .ends_with(b"event: remove\ndata: {\"ip\":\"192.0.2.1\",\"port\":1}\n\n")
            );
        }
        assert_eq!(slow.read(), Err(FellBehind));
        assert_eq!(quick.journal.borrow().len(), MAX_CHANGES);

        drop((slow, quick));
        assert_eq!(subscribe().journal.borrow().end(), 0, "the journal went with its last reader");
    }
}
