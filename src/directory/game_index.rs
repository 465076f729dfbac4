//! The servers of all games, with a separate lock for each game.
//!
//! A writer takes its game's lock, and then briefly the lock of the catalog, which all games share. No thread
//! waits for a game's lock while it holds the catalog's, so a busy game cannot block other games.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use parking_lot::{Mutex, RwLock};

use super::catalog::{GameCatalog, SharedGameState};
use super::counts::{CountryAndCheckCounts, ServerCounts};
use super::display::DisplaySettings;
use super::game_state::{GameState, RowChange};
use super::journal::{EventJournal, TotalJournalBytes};
use super::ranking::Ranking;
use crate::mirror::{ChangeObserver, ListingChange};
use crate::model::{BoundedText, Game, ListingId, Timestamp, has_folded, smallest_by};
use crate::scheduler::{before_step, time_for};

/// The number of game names that a search reads before it releases the catalog's lock.
const NAMES_PER_STEP: usize = 1024;
/// An upper estimate of the time needed to read or copy one game's name and counts.
const NANOSECONDS_PER_GAME: u64 = 200;
/// The maximum number of listings per game that one call of [`GameIndex::superseded`] returns.
const MOST_SUPERSEDED: usize = 1024;

/// The state of every game, kept up to date by observing the mirror's changes.
#[derive(Default)]
pub(crate) struct GameIndex {
    catalog: RwLock<GameCatalog>,
    pub(super) display_settings: ArcSwap<DisplaySettings>,
    /// The journal of each game that has event readers. [`Self::prune_journals`] iterates over these.
    journals: Mutex<BTreeMap<Game, Weak<EventJournal>>>,
    journal_bytes: TotalJournalBytes,
    /// The ranking of each game that has history. It is kept here too, because a game's state is dropped with its
    /// last listing.
    pub(super) rankings: RwLock<BTreeMap<Game, Arc<Ranking>>>,
}

impl GameIndex {
    pub(crate) fn new(display_settings: DisplaySettings) -> Self {
        Self { display_settings: Arc::new(display_settings).into(), ..Self::default() }
    }

    pub(super) fn country_and_check_counts(&self) -> CountryAndCheckCounts {
        self.catalog.read().country_and_check_counts.clone()
    }

    pub(super) fn publisher_counts(&self, game: &Game, name: &BoundedText<64>) -> [i64; 2] {
        self.catalog
            .read()
            .publishers
            .get(&(game.clone(), name.clone()))
            .copied()
            .unwrap_or_default()
    }

    pub(crate) fn totals(&self) -> ServerCounts {
        self.catalog.read().totals
    }

    pub(crate) fn counts(&self, game: &Game) -> ServerCounts {
        self.catalog.read().counts(game)
    }

    /// Ranks the games by their number of servers, largest first. Returns the games at `positions` in that
    /// ranking, the number of games, and the totals of all games, all read at the same moment.
    pub(super) fn largest(
        &self,
        positions: Range<usize>,
    ) -> (Vec<(Game, ServerCounts)>, usize, ServerCounts) {
        let catalog = self.catalog.read();
        (catalog.largest(positions), catalog.count_games(), catalog.totals)
    }

    /// Finds the games whose names or titles contain `text`, which must be folded. Returns the matches at
    /// `positions` when ranked by their number of servers, and the number of matches.
    pub(super) async fn find(
        &self,
        text: &str,
        positions: Range<usize>,
    ) -> (Vec<(Game, ServerCounts)>, usize) {
        let all = self.catalog.read().count_games();
        if text.is_empty() {
            before_step(time_for(all.min(positions.end), NANOSECONDS_PER_GAME)).await;
            let (games, total, _) = self.largest(positions);
            return (games, total);
        }
        let display_settings = self.display_settings.load_full();
        let is_match = |game: &Game| {
            has_folded(game.as_str(), text)
                || display_settings.titles.get(game).is_some_and(|title| has_folded(title, text))
        };
        let (mut found, mut after) = (Vec::new(), None);
        loop {
            before_step(time_for(all.min(NAMES_PER_STEP), NANOSECONDS_PER_GAME)).await;
            let catalog = self.catalog.read();
            let games: Vec<_> = catalog.games_after(after.as_ref()).take(NAMES_PER_STEP).collect();
            let Some(&(last, _)) = games.last() else { break };
            let matches =
                games.iter().filter(|(game, counts)| counts.servers() > 0 && is_match(game));
            found.extend(matches.map(|&(game, counts)| (game.clone(), counts)));
            after = Some(last.clone());
        }
        before_step(time_for(found.len(), NANOSECONDS_PER_GAME)).await;
        let (total, size) = (found.len(), |counts: &ServerCounts| Reverse(counts.servers()));
        let largest = smallest_by(&mut found, positions.end, |a, b| {
            (size(&a.1), &a.0).cmp(&(size(&b.1), &b.0))
        });
        (largest.iter().skip(positions.start).cloned().collect(), total)
    }

    /// Returns the listings that a newer listing with the same stable id or account has replaced, each with its
    /// registration time.
    pub(super) fn superseded(&self) -> Vec<(ListingId, Timestamp)> {
        let games = self.catalog.read().with_superseded.clone();
        let of_game = |game: &Game| -> Vec<_> {
            let with_game = |(endpoint, at)| (ListingId { endpoint, game: game.clone() }, at);
            self.read(game, |it| {
                it.listings_by_id
                    .superseded()
                    .chain(it.listings_by_account.superseded())
                    .take(MOST_SUPERSEDED)
                    .map(with_game)
                    .collect()
            })
        };
        games.iter().flat_map(of_game).collect()
    }

    /// Returns the game's journal, creating it if necessary. It records the game's changes until the last
    /// reference to it is dropped.
    pub(super) fn journal(&self, game: &Game) -> Arc<EventJournal> {
        self.edit(game, |state| {
            state.journal.upgrade().unwrap_or_else(|| {
                let journal = Arc::new(EventJournal::new(self.journal_bytes.clone()));
                state.journal = Arc::downgrade(&journal);
                self.journals.lock().insert(game.clone(), state.journal.clone());
                journal
            })
        })
    }

    pub(super) fn journal_bytes(&self) -> usize {
        self.journal_bytes.load(Relaxed)
    }

    /// Discards old changes from every journal, and drops the readers that had not read them yet. Also
    /// removes the games that have no listings and whose last reader has gone.
    pub(super) fn prune_journals(&self) {
        let journals = self.journals.lock().clone();
        for (game, journal) in journals {
            match journal.upgrade() {
                Some(journal) => journal.prune(),
                None => self.edit(&game, |state| {
                    if state.journal.strong_count() == 0 {
                        self.journals.lock().remove(&game);
                    }
                }),
            }
        }
    }

    /// Returns the game's state, or a new empty state if the game is not in the catalog.
    pub(super) fn state(&self, game: &Game) -> SharedGameState {
        self.catalog.read().get(game).unwrap_or_default()
    }

    /// Calls `read` under the game's read lock. Writes to the game are blocked meanwhile, so `read` must take
    /// no longer than one step of a query.
    pub(super) fn read<T>(&self, game: &Game, read: impl FnOnce(&GameState) -> T) -> T {
        read(&self.state(game).read())
    }

    fn add(&self, game: &Game) -> SharedGameState {
        let state = self.catalog.write().get_or_add(game);
        if let Some(ranking) = self.ranking(game) {
            state.write().table.set_ranking(ranking);
            // Another writer may have added a few rows since the game was added.
            let rows = state.read().table.len();
            state.write().table.refresh_standings(0..rows);
        }
        state
    }

    /// Makes the game's cached lists out of date, although none of its rows has changed.
    pub(super) fn note_new_order(&self, game: &Game) {
        self.catalog.write().count_row(game, RowChange { old: None, new: None });
    }

    /// Calls `edit` under the game's write lock. The game is first added to the catalog if it is new, and is
    /// removed afterwards if it has no listings and no event readers.
    fn edit<T>(&self, game: &Game, edit: impl FnOnce(&mut GameState) -> T) -> T {
        loop {
            let known = self.catalog.read().get(game);
            let shared = known.unwrap_or_else(|| self.add(game));
            let mut state = shared.write();
            if state.is_removed {
                continue;
            }
            let result = edit(&mut state);
            if state.is_unused() {
                state.is_removed = true;
                self.catalog.write().remove(game);
            }
            return result;
        }
    }
}

impl ChangeObserver for GameIndex {
    fn changed(&self, change: &ListingChange) {
        let (game, display_settings) = (&change.id.game, self.display_settings.load());
        self.edit(game, |state| {
            let had_superseded = state.has_superseded();
            state.apply(change, &display_settings, |row| self.catalog.write().count_row(game, row));
            if ServerCounts::are_changed_by(change.details()) {
                self.catalog.write().count_listing(change);
            }
            match (had_superseded, state.has_superseded()) {
                (false, true) => drop(self.catalog.write().with_superseded.insert(game.clone())),
                (true, false) => drop(self.catalog.write().with_superseded.remove(game)),
                _ => {}
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::PublicListing;
    use crate::model::{Endpoint, Listing, Protocol};
    use crate::scheduler::run_in_steps;
    use crate::testing::listing;

    impl GameIndex {
        /// Sets or removes a row directly, bypassing the display settings, so that a test can give a server a
        /// location without a country database.
        pub(in crate::directory) fn put(
            &self,
            endpoint: Endpoint,
            public_listing: Option<PublicListing>,
        ) {
            let (game, id) = (&Game::FIRST, ListingId { endpoint, game: Game::FIRST });
            self.edit(game, |state| {
                if let Some(PublicListing { details, .. }) = public_listing.clone() {
                    let member = Listing { id, details, ..listing("game", "192.0.2.1:1") };
                    state.listings_by_id.apply(&ListingChange::new(None, member));
                }
                let row = public_listing.map(|public_listing| (Protocol::Native, public_listing));
                state.replace(endpoint, row, |row| self.catalog.write().count_row(game, row));
            });
        }
    }

    #[test]
    fn a_revision_never_comes_round_again() {
        let index = GameIndex::default();
        let listing = listing("game", "192.0.2.1:1");
        let mut revisions = vec![index.counts(&listing.id.game).revision];
        for _ in 0..2 {
            for change in
                [ListingChange::new(None, listing.clone()), ListingChange::removal(listing.clone())]
            {
                index.changed(&change);
                revisions.push(index.counts(&listing.id.game).revision);
            }
        }
        assert!(revisions.is_sorted_by(|a, b| a < b), "{revisions:?}");
    }

    #[test]
    fn a_locked_game_holds_up_no_other_game_and_no_count() {
        let index = GameIndex::default();
        let [busy, other] = ["busy", "other"].map(|game| listing(game, "192.0.2.1:1"));
        index.changed(&ListingChange::new(None, busy.clone()));
        let state = index.state(&busy.id.game);
        let _locked = state.write();
        index.changed(&ListingChange::new(None, other.clone()));
        assert!(index.read(&other.id.game, |state| !state.table.is_empty()));
        assert_eq!((index.counts(&busy.id.game).servers(), index.largest(0..9).1), (1, 2));
    }

    #[test]
    fn a_game_goes_with_its_last_listing_and_its_last_reader() {
        let index = GameIndex::default();
        let listing = listing("game", "192.0.2.1:1");
        let is_known = || index.catalog.read().get(&listing.id.game).is_some();
        let journal = index.journal(&listing.id.game);
        index.changed(&ListingChange::new(None, listing.clone()));
        index.changed(&ListingChange::removal(listing.clone()));
        assert!(is_known());
        drop(journal);
        index.prune_journals();
        assert!(!is_known() && index.journals.lock().is_empty());
    }

    #[test]
    fn a_search_of_many_games_takes_many_steps_and_ranks_them_all() {
        let index = GameIndex::default();
        for number in 0..5 * NAMES_PER_STEP {
            index.changed(&ListingChange::new(
                None,
                listing(&format!("Game{number}"), "192.0.2.1:1"),
            ));
        }
        index.changed(&ListingChange::new(None, listing("Game999", "192.0.2.1:2")));
        let mut steps = 0;
        let (games, total) = run_in_steps(index.find("game99", 0..2), || steps += 1);
        let names: Vec<_> = games.iter().map(|(game, _)| game.as_str()).collect();
        assert_eq!((names, total), (vec!["Game999", "Game99"], 11));
        assert!(steps > 5);
    }
}
