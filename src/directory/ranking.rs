//! The order of `sort=rank`. History works it out, and gives each game's table a copy.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Directory, GameIndex};
use crate::model::{Game, IdOrAddress};

/// The ranks of one game's servers, counted from 1. Servers that tie have the same rank.
#[derive(Default)]
pub(crate) struct Ranking(HashMap<IdOrAddress, u32>);

impl Ranking {
    /// Ranks the servers by their scores, the highest first.
    pub(crate) fn of(scores: impl Iterator<Item = (IdOrAddress, u64)>) -> Self {
        let mut scores: Vec<_> = scores.collect();
        scores.sort_unstable_by_key(|&(_, score)| std::cmp::Reverse(score));
        let mut ranks = HashMap::with_capacity(scores.len());
        for tied in scores.chunk_by(|a, b| a.1 == b.1) {
            let rank = ranks.len() as u32 + 1;
            ranks.extend(tied.iter().map(|&(server, _)| (server, rank)));
        }
        Self(ranks)
    }

    pub(crate) fn rank(&self, server: IdOrAddress) -> Option<u32> {
        self.0.get(&server).copied()
    }

    /// Returns a number that is higher for a better rank, and 0 for no rank. A table sorts by this number as it
    /// does by a count of players.
    pub(super) fn standing(&self, server: IdOrAddress) -> u32 {
        self.rank(server).map_or(0, |rank| u32::MAX - rank)
    }
}

impl Directory {
    pub(crate) fn rank(&self, game: &Game, server: IdOrAddress) -> Option<u32> {
        self.games.ranking(game)?.rank(server)
    }

    /// Replaces the game's ranking. This visits each of its servers, so do not call it on a thread that serves
    /// connections.
    pub(crate) fn set_ranking(&self, game: &Game, ranking: Ranking) {
        self.games.set_ranking(game, ranking.into());
    }
}

impl GameIndex {
    pub(super) fn ranking(&self, game: &Game) -> Option<Arc<Ranking>> {
        self.rankings.read().get(game).cloned()
    }

    /// Gives the ranking to the game's table, a few rows at a time, so that the game's lock is held only briefly.
    pub(super) fn set_ranking(&self, game: &Game, ranking: Arc<Ranking>) {
        const ROWS_PER_STEP: usize = 1024;
        self.rankings.write().insert(game.clone(), ranking.clone());
        let state = self.state(game);
        state.write().table.set_ranking(ranking);
        let rows = state.read().table.len();
        for start in (0..rows).step_by(ROWS_PER_STEP) {
            state.write().table.refresh_standings(start..start + ROWS_PER_STEP);
        }
        self.note_new_order(game);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::StableId;

    /// A cursor holds a standing, so pages would otherwise skip servers.
    #[test]
    fn a_standing_does_not_change_when_servers_are_ranked_below_it() {
        let server = |number: u8| IdOrAddress::Id(StableId([number; 16]));
        let standing = |count: u8| {
            Ranking::of((0..count).map(|it| (server(it), 100 - u64::from(it)))).standing(server(1))
        };
        assert!(standing(2) == standing(50) && standing(2) > 0);
    }
}
