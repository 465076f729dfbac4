//! Each game's servers in address order, with running counts.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{RwLock, RwLockReadGuard};
use strum::EnumCount;
use tokio::sync::watch;
use tokio::time::Instant;

use super::journal::{Journal, SharedBytes};
use super::row::{OwnedRow, Row, View};
use super::rows::Rows;
use crate::mirror::{Change, Observer};
use crate::model::{Endpoint, Game, Protocol, ServerId};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    servers: [u32; Protocol::COUNT],
    pub players: u64,
    /// Rises whenever the rows that are counted here change.
    pub revision: u64,
}

impl Counts {
    pub(crate) fn servers(&self) -> u64 {
        self.servers.iter().copied().map(u64::from).sum()
    }

    pub(crate) fn servers_of(&self, protocol: Protocol) -> u64 {
        self.servers[protocol as usize].into()
    }

    fn replace(&mut self, old: Option<&Row>, new: Option<&Row>, revision: u64) {
        if let Some(old) = old {
            self.servers[old.protocol as usize] -= 1;
            self.players -= u64::from(old.players);
        }
        if let Some(new) = new {
            self.servers[new.protocol as usize] += 1;
            self.players += u64::from(new.players);
        }
        self.revision = revision;
    }
}

#[derive(Default)]
pub(crate) struct GameIndex {
    index: RwLock<Games>,
    journal_bytes: SharedBytes,
}

#[derive(Default)]
struct Games {
    games: HashMap<Game, GameRows>,
    /// By servers, so that the largest games are found without looking at the rest.
    ranking: BTreeSet<(Reverse<u64>, Game)>,
    totals: Counts,
    /// The revision of every game that has no servers. If it were constant, a list that was being
    /// made as a server came could be cached under it, and be served again when the server had gone.
    last_emptied: u64,
    /// Only for the games that have event readers.
    journals: HashMap<Game, watch::Sender<Journal>>,
}

#[derive(Default)]
struct GameRows {
    rows: Rows,
    counts: Counts,
}

impl GameIndex {
    pub(crate) fn totals(&self) -> Counts {
        self.index.read().totals
    }

    pub(crate) fn counts(&self, game: &Game) -> Counts {
        let index = self.index.read();
        let none = Counts { revision: index.last_emptied, ..Counts::default() };
        index.games.get(game).map_or(none, |listed| listed.counts)
    }

    /// The `limit` largest games, how many games there are, and the totals at that moment.
    pub(crate) fn largest(&self, limit: usize) -> (Vec<(Game, Counts)>, usize, Counts) {
        let index = self.index.read();
        let largest = index
            .ranking
            .iter()
            .take(limit)
            .map(|(_, game)| (game.clone(), index.games[game].counts));
        (largest.collect(), index.games.len(), index.totals)
    }

    pub(super) fn open_journal(&self, game: &Game) -> watch::Receiver<Journal> {
        let new = || watch::Sender::new(Journal::new(self.journal_bytes.clone()));
        self.index.write().journals.entry(game.clone()).or_insert_with(new).subscribe()
    }

    pub(super) fn journal_bytes(&self) -> usize {
        self.journal_bytes.load(Relaxed)
    }

    /// Drops the changes that are too old to keep, which a quiet game would otherwise hold for ever.
    pub(super) fn prune_journals(&self) {
        let journals: Vec<_> = self.index.read().journals.values().cloned().collect();
        for journal in journals {
            journal.send_if_modified(|journal| {
                journal.prune(Instant::now());
                false
            });
        }
    }

    pub(super) fn close_journal_if_unread(&self, game: &Game) {
        let journals = &mut self.index.write().journals;
        if journals.get(game).is_some_and(watch::Sender::is_closed) {
            journals.remove(game);
        }
    }

    /// Visits a game's servers in address order. Changes go on between one run of rows and the next,
    /// and every server that stays listed throughout is visited exactly once.
    pub(crate) fn scan(
        &self,
        game: &Game,
        mut after: Option<Endpoint>,
        mut visit: impl FnMut(View<'_>) -> ControlFlow<()>,
    ) {
        let mut index = self.index.read();
        while let Some(run) = index.games.get(game).and_then(|listed| listed.rows.run_after(after))
        {
            if run.views_after(after).try_for_each(&mut visit).is_break() {
                return;
            }
            after = run.last();
            RwLockReadGuard::bump(&mut index);
        }
    }
}

impl Observer for GameIndex {
    fn changed(&self, changes: &[Change]) {
        let rows: Vec<_> =
            changes.iter().map(|(id, listing)| (id, listing.as_ref().map(OwnedRow::new))).collect();
        let mut index = self.index.write();
        for (id, new) in rows {
            index.replace(id, new);
        }
    }
}

impl Games {
    fn replace(&mut self, id: &ServerId, new: Option<OwnedRow>) {
        let Self { games, ranking, totals, last_emptied, journals } = self;
        let listed = games.entry(id.game.clone()).or_default();
        let size_before = listed.counts.servers();
        let old = listed.rows.replace(id.endpoint, new.as_ref());
        let (revision, [old_row, new_row]) =
            (totals.revision + 1, [&old, &new].map(|owned| owned.as_ref().map(|owned| &owned.row)));
        totals.replace(old_row, new_row, revision);
        listed.counts.replace(old_row, new_row, revision);

        if let Some(journal) = journals.get(&id.game) {
            journal.send_modify(|journal| journal.push(id.endpoint, old, new));
        }

        let size = listed.counts.servers();
        if size != size_before {
            ranking.remove(&(Reverse(size_before), id.game.clone()));
            if size > 0 {
                ranking.insert((Reverse(size), id.game.clone()));
            }
        }
        if size == 0 {
            games.remove(&id.game);
            *last_emptied = revision;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::listing;

    #[test]
    fn a_revision_never_comes_round_again() {
        let index = GameIndex::default();
        let listing = listing("game", "192.0.2.1:1");
        let mut revisions = vec![index.counts(&listing.id.game).revision];
        for change in [Some(&listing), None, Some(&listing), None] {
            index.changed(&[(listing.id.clone(), change.cloned())]);
            revisions.push(index.counts(&listing.id.game).revision);
        }
        assert!(revisions.is_sorted_by(|a, b| a < b), "{revisions:?}");
    }
}
