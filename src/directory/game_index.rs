//! Each game's servers, with running counts.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use arrayvec::ArrayVec;
use parking_lot::RwLock;
use strum::EnumCount;
use tokio::sync::watch;
use tokio::time::Instant;

use super::census::{Census, Counts};
use super::codes::Codes;
use super::journal::{Journal, SharedBytes};
use super::members::{Joined, Members};
use super::presentation::{Presentation, Shown};
use super::row::OwnedRow;
use super::table::Table;
use crate::mirror::{Change, Observer};
use crate::model::{Endpoint, Game, Listing, Protocol};

#[derive(Default)]
pub(crate) struct GameIndex {
    index: RwLock<Games>,
    pub(super) presentation: ArcSwap<Presentation>,
    journal_bytes: SharedBytes,
}

#[derive(Default)]
struct Games {
    games: HashMap<Game, GameRows>,
    /// By servers, so that the largest games are found without looking at the rest.
    ranking: BTreeSet<(Reverse<u64>, Game)>,
    totals: Counts,
    census: Census,
    members: Members,
    codes: Codes,
    /// How many listings each protocol has made or changed.
    changes: [u64; Protocol::COUNT],
    /// The revision of every game that has no servers. If it were constant, a list that was being
    /// made as a server came could be cached under it, and be served again when the server had gone.
    last_emptied: u64,
    /// Only for the games that have event readers.
    journals: HashMap<Game, watch::Sender<Journal>>,
}

#[derive(Default)]
struct GameRows {
    table: Table,
    counts: Counts,
}

impl GameIndex {
    pub(crate) fn new(presentation: Presentation) -> Self {
        Self { presentation: Arc::new(presentation).into(), ..Self::default() }
    }

    pub(super) fn changes_through(&self, protocol: Protocol) -> u64 {
        self.index.read().changes[protocol as usize]
    }

    pub(super) fn census(&self) -> Census {
        self.index.read().census.clone()
    }

    pub(super) fn members<T>(&self, read: impl FnOnce(&Members) -> T) -> T {
        read(&self.index.read().members)
    }

    pub(super) fn codes<T>(&self, read: impl FnOnce(&Codes) -> T) -> T {
        read(&self.index.read().codes)
    }

    pub(crate) fn totals(&self) -> Counts {
        self.index.read().totals
    }

    pub(crate) fn counts(&self, game: &Game) -> Counts {
        let index = self.index.read();
        let none = Counts::none(index.last_emptied);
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

    /// `text` is in lower case.
    pub(super) fn find(&self, text: &str, places: Range<usize>) -> (Vec<(Game, Counts)>, usize) {
        let index = self.index.read();
        let games = index.ranking.iter().map(|(_, game)| game);
        let matches = games.filter(|game| game.as_str().to_ascii_lowercase().contains(text));
        let page = matches.clone().take(places.end).skip(places.start);
        let total = if text.is_empty() { index.games.len() } else { matches.count() };
        (page.map(|game| (game.clone(), index.games[game].counts)).collect(), total)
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

    /// All changes wait for `read`, so it must do no more than choose, order and copy.
    pub(super) fn read<T>(&self, game: &Game, read: impl FnOnce(&Table, &Members) -> T) -> T {
        let index = self.index.read();
        match index.games.get(game) {
            Some(listed) => read(&listed.table, &index.members),
            None => read(&Table::default(), &index.members),
        }
    }
}

impl Observer for GameIndex {
    fn changed(&self, changes: &[Change]) {
        let presentation = self.presentation.load_full();
        // Made before the lock is taken. The row of a listing with a stable id depends on others, and
        // a private one has no row: that alone keeps it out of every list, count and event.
        let own_row = |Listing { id, protocol, details, .. }: &Listing| {
            let show = || presentation.show(&id.game, id.endpoint, details);
            let has_own = details.extras().id.is_none() && !details.joining().is_private();
            has_own.then(|| OwnedRow::new(*protocol, show()))
        };
        let rows: Vec<_> = changes.iter().map(|it| it.listing.as_ref().and_then(own_row)).collect();
        let mut index = self.index.write();
        for (change, row) in changes.iter().zip(rows) {
            index.codes.apply(change);
            if let Some(listing) = &change.listing {
                index.changes[listing.protocol as usize] += 1;
            }
            if change.was.is_none()
                && change.listing.as_ref().and_then(Listing::stable_id).is_none()
            {
                index.replace(&change.id.game, change.id.endpoint, row);
            } else {
                index.rejoin(change, row, &presentation);
            }
        }
    }
}

impl Games {
    /// Applies a change of a listing that has a stable id, or had one. `own_row` is its row if it has
    /// none now.
    fn rejoin(&mut self, change: &Change, own_row: Option<OwnedRow>, presentation: &Presentation) {
        let game = &change.id.game;
        let now = change.listing.as_ref().and_then(Listing::stable_id);
        let ids = || change.was.into_iter().chain(now.filter(|_| now != change.was));
        let mut before: ArrayVec<_, 3> =
            ids().filter_map(|id| Some(self.members.join(id)?.endpoint)).collect();
        before.extend(change.was.is_none().then_some(change.id.endpoint));

        self.members.apply(change);
        // Only Muster's own protocol can give an identity.
        let row = |Joined { endpoint, details, second, .. }: Joined<'_>| {
            let shown = Shown { second, ..presentation.show(game, endpoint, details) };
            OwnedRow::new(Protocol::Native, shown)
        };
        let public = ids().filter_map(|id| self.members.join(id)).filter(|it| !it.is_private);
        let after: ArrayVec<_, 3> = public.map(row).chain(own_row).collect();

        // Removals first, so that no event reader ever has the server twice.
        for gone in before.into_iter().filter(|&it| after.iter().all(|new| new.row.endpoint != it))
        {
            self.replace(game, gone, None);
        }
        for new in after {
            self.replace(game, new.row.endpoint, Some(new));
        }
    }

    fn replace(&mut self, game: &Game, endpoint: Endpoint, new: Option<OwnedRow>) {
        let Self { games, ranking, totals, census, last_emptied, journals, .. } = self;
        if new.is_none() && !games.contains_key(game) {
            return;
        }
        let listed = games.entry(game.clone()).or_default();
        let size_before = listed.counts.servers();
        let old = listed.table.replace(endpoint, new.as_ref());
        if old == new {
            return;
        }
        let (revision, [old_row, new_row]) =
            (totals.revision + 1, [&old, &new].map(|owned| owned.as_ref().map(|owned| &owned.row)));
        totals.replace(old_row, new_row, revision);
        listed.counts.replace(old_row, new_row, revision);
        census.replace(old_row, new_row);

        if let Some(journal) = journals.get(game) {
            journal.send_modify(|journal| journal.push(endpoint, old, new));
        }

        let size = listed.counts.servers();
        if size != size_before {
            ranking.remove(&(Reverse(size_before), game.clone()));
            if size > 0 {
                ranking.insert((Reverse(size), game.clone()));
            }
        }
        if size == 0 {
            games.remove(game);
            *last_emptied = revision;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ServerId;
    use crate::testing::listing;

    impl GameIndex {
        /// Lists or unlists a server just as it is given, so that a test needs no country database.
        pub(in crate::directory) fn put(&self, endpoint: Endpoint, shown: Option<Shown>) {
            let (mut index, id) = (self.index.write(), ServerId { endpoint, game: Game::FIRST });
            if let Some(Shown { details, .. }) = shown.clone() {
                let member = Listing { id, details, ..listing("game", "192.0.2.1:1") };
                index.members.apply(&Change::new(None, member));
            }
            let row = shown.map(|shown| OwnedRow::new(Protocol::Native, shown));
            index.replace(&Game::FIRST, endpoint, row);
        }
    }

    #[test]
    fn a_revision_never_comes_round_again() {
        let index = GameIndex::default();
        let listing = listing("game", "192.0.2.1:1");
        let mut revisions = vec![index.counts(&listing.id.game).revision];
        for _ in 0..2 {
            for change in [Change::new(None, listing.clone()), Change::removal(listing.clone())] {
                index.changed(&[change]);
                revisions.push(index.counts(&listing.id.game).revision);
            }
        }
        assert!(revisions.is_sorted_by(|a, b| a < b), "{revisions:?}");
    }
}
