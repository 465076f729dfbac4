//! The listings that have a join code, and the counts of the private ones.

use std::collections::{BTreeSet, HashMap};

use crate::mirror::Change;
use crate::model::{Endpoint, Game, JoinCode};

#[derive(Default)]
pub(super) struct Codes {
    /// Not a map, because two front ends may, very rarely, draw the same code at once.
    all: BTreeSet<(JoinCode, Game, Endpoint)>,
    private: HashMap<Game, u64>,
    all_private: u64,
}

impl Codes {
    pub(super) fn apply(&mut self, Change { id, old_joining, listing, .. }: &Change) {
        let old = old_joining.as_deref();
        let new = listing.as_ref().and_then(|it| it.details.extras().joining.as_deref());
        if old == new {
            return;
        }
        if let Some(code) = old.and_then(|it| it.code_in_use()) {
            self.all.remove(&(code, id.game.clone(), id.endpoint));
        }
        if let Some(code) = new.and_then(|it| it.code_in_use()) {
            self.all.insert((code, id.game.clone(), id.endpoint));
        }
        let [before, after] = [old, new].map(|it| u64::from(it.is_some_and(|it| it.is_private())));
        self.all_private = self.all_private + after - before;
        let count = self.private.remove(&id.game).unwrap_or(0) + after - before;
        self.private.extend((count > 0).then(|| (id.game.clone(), count)));
    }

    pub(super) fn find(&self, game: &Game, code: JoinCode) -> Option<Endpoint> {
        let [first, last] =
            [Endpoint::LOWEST, Endpoint::HIGHEST].map(|it| (code, game.clone(), it));
        self.all.range(first..=last).next().map(|&(.., endpoint)| endpoint)
    }

    /// In one game, or in all.
    pub(super) fn count_private(&self, game: Option<&Game>) -> u64 {
        game.map_or(self.all_private, |game| self.private.get(game).copied().unwrap_or(0))
    }
}
