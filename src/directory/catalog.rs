//! The table of games, with running counts for each game and for all games together.
//!
//! All games share the catalog's lock, so no operation here may read or change more than one page of games.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use super::counts::{CountryAndCheckCounts, ServerCounts};
use super::game_state::{GameState, RowChange};
use crate::mirror::ListingChange;
use crate::model::{BoundedText, Game};

pub(super) type SharedGameState = Arc<RwLock<GameState>>;

#[derive(Default)]
pub(super) struct GameCatalog {
    /// This is a B-tree because a hash table would rehash while the lock is held, and would keep its capacity
    /// after games are removed.
    games: BTreeMap<Game, CatalogEntry>,
    /// The games that have public servers, ordered by their number of servers, largest first.
    ranking: BTreeMap<(Reverse<u64>, Game), ServerCounts>,
    pub totals: ServerCounts,
    pub country_and_check_counts: CountryAndCheckCounts,
    /// Each publisher's servers and players in each game. Only the settings can name a publisher, so this stays small.
    pub publishers: BTreeMap<(Game, BoundedText<64>), [i64; 2]>,
    /// The games that contain a listing that a newer listing with the same stable id or account has replaced.
    pub with_superseded: BTreeSet<Game>,
    /// The revision that is reported for any game without an entry. It is updated whenever a game is removed.
    /// With a constant, a list that was being built while a game's first server registered could be cached
    /// under that constant, and be served again after the server had gone.
    last_removal: u64,
}

struct CatalogEntry {
    state: SharedGameState,
    counts: ServerCounts,
}

impl GameCatalog {
    pub(super) fn get(&self, game: &Game) -> Option<SharedGameState> {
        self.games.get(game).map(|entry| entry.state.clone())
    }

    pub(super) fn get_or_add(&mut self, game: &Game) -> SharedGameState {
        let new = || CatalogEntry {
            state: Arc::default(),
            counts: ServerCounts::none(self.last_removal),
        };
        self.games.entry(game.clone()).or_insert_with(new).state.clone()
    }

    /// Removes the game's entry. The game must have no listings.
    pub(super) fn remove(&mut self, game: &Game) {
        self.games.remove(game);
        self.last_removal = self.totals.revision_with_large_fields;
    }

    pub(super) fn counts(&self, game: &Game) -> ServerCounts {
        self.games.get(game).map_or(ServerCounts::none(self.last_removal), |entry| entry.counts)
    }

    /// Returns the number of games that have public servers.
    pub(super) fn count_games(&self) -> usize {
        self.ranking.len()
    }

    /// Returns the games at `positions` in the ranking by number of servers.
    pub(super) fn largest(&self, positions: Range<usize>) -> Vec<(Game, ServerCounts)> {
        let games = self.ranking.iter().take(positions.end).skip(positions.start);
        games.map(|((_, game), &counts)| (game.clone(), counts)).collect()
    }

    /// Iterates in name order over the games whose names come after `after`.
    pub(super) fn games_after(
        &self,
        after: Option<&Game>,
    ) -> impl Iterator<Item = (&Game, ServerCounts)> {
        let later = self.games.range::<Game, _>((after.map_or(Unbounded, Excluded), Unbounded));
        later.map(|(game, entry)| (game, entry.counts))
    }

    pub(super) fn count_row(&mut self, game: &Game, RowChange { old, new }: RowChange<'_>) {
        let Some(CatalogEntry { counts, .. }) = self.games.get_mut(game) else { return };
        let (revision, size_before) =
            (self.totals.revision_with_large_fields + 1, counts.servers());
        self.totals.count_row(old, new, revision);
        counts.count_row(old, new, revision);
        self.country_and_check_counts.replace(old, new);
        for (row, step) in [(old, -1), (new, 1)] {
            if let Some((row, publisher)) =
                row.and_then(|row| Some((row, row.details.publisher()?)))
            {
                let [servers, players] =
                    self.publishers.entry((game.clone(), publisher.name.clone())).or_default();
                (*servers, *players) =
                    (*servers + step, *players + step * i64::from(row.details.players()));
            }
        }
        if counts.servers() != size_before {
            self.ranking.remove(&(Reverse(size_before), game.clone()));
        }
        if counts.servers() > 0 {
            self.ranking.insert((Reverse(counts.servers()), game.clone()), *counts);
        }
    }

    /// Updates the counts that rows do not cover: the number of private listings and the size of large
    /// fields.
    pub(super) fn count_listing(&mut self, change: &ListingChange) {
        let Some(CatalogEntry { counts, .. }) = self.games.get_mut(&change.id.game) else { return };
        let revision = self.totals.revision_with_large_fields + 1;
        self.totals.count_listing(change.details(), revision);
        counts.count_listing(change.details(), revision);
    }
}
