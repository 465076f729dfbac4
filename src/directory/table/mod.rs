//! The table of one game's servers.
//!
//! Each server has a *slot*, a number below the count of servers, so any subset of the servers is a bit set,
//! which is fast to combine and to count. When a server is removed, the last one moves into its slot.
//!
//! `rows` stores the rows by slot, with their searchable text in `texts` and their address order in `sorted`.
//! A large game also has an `index`, made of `postings` for attributes and `bit_sliced` for numbers. A query
//! finds its matches with `scan`, which `active_scans` tells about concurrent changes, and then picks a page
//! of them with `top_rows` or `random`. `numbers` indexes the `meta` values that ranges compare. `quick_play`
//! chooses the server for a reservation, with the help of `seat_index`. `standings` has each slot's rank.

mod active_scans;
mod bit_sliced;
mod index;
mod numbers;
mod postings;
mod quick_play;
mod random;
mod rows;
mod scan;
mod seat_index;
mod sorted;
mod standings;
mod texts;
mod top_rows;

use std::time::Duration;

use fixedbitset::FixedBitSet;
use parking_lot::Mutex;

use self::active_scans::ActiveScans;
use self::index::TableIndex;
use self::postings::Postings;
use self::rows::RowStorage;
pub(super) use self::scan::FilterScan;
use self::seat_index::SeatIndex;
use self::standings::Standings;
use super::attribute::{FilterAttribute, protocol_value};
use super::display::PublicListing;
use super::filter::Filter;
use super::menus::ValueCount;
use super::order::{ListOrder, SortKey};
use super::row::{ChangedTexts, OwnedRow, Row};
use crate::model::{Endpoint, Protocol};
use crate::scheduler::time_for;

pub(super) type RowSlot = u32;

/// The number of servers at which a game gets an index. Smaller games are scanned row by row, because an
/// index takes several kilobytes and anyone can create a game.
const INDEXED_FROM: usize = 128;

#[derive(Default)]
pub(super) struct ServerTable {
    rows: RowStorage,
    index: Option<Box<TableIndex>>,
    active_scans: ActiveScans,
    /// It is `None` until the game's first reservation. It has its own lock, because a query adds pending seats.
    seats: Mutex<Option<Box<SeatIndex>>>,
    /// It is `None` unless the game has history.
    standings: Option<Box<Standings>>,
}

pub(super) fn count(slots: &FixedBitSet) -> usize {
    slots.as_slice().iter().map(|word| word.count_ones() as usize).sum()
}

/// Counts the set bits in `words`, but stops and returns `enough` as soon as the count reaches it.
fn count_up_to(enough: usize, words: impl Iterator<Item = usize>) -> usize {
    let mut count = 0;
    for word in words.filter(|&word| word != 0) {
        count += word.count_ones() as usize;
        if count >= enough {
            return enough;
        }
    }
    count
}

impl ServerTable {
    /// Inserts or replaces a server's row. `second` is its address in the other IP family. If this changes
    /// anything, it calls `on_change` with the old row, if any, and the new row.
    pub(super) fn insert(
        &mut self,
        row: Row,
        second: Option<Endpoint>,
        on_change: impl FnOnce(Option<&Row>, &Row),
    ) {
        let (position, slot) = self.rows.find(row.endpoint);
        let old = slot.map(|slot| self.rows.row(slot));
        if old == Some(&row) && slot.and_then(|slot| self.rows.second(slot)) == second {
            return;
        }
        let texts = ChangedTexts::of(old.map(|old| &*old.details), &row.details);
        let slot = slot.unwrap_or(self.rows.len() as RowSlot);
        let old = self.set(slot, row, second, &texts);
        if old.is_none() {
            self.rows.place_last(position);
            if self.index.is_none() && self.rows.len() >= INDEXED_FROM {
                self.index = Some(TableIndex::of(&self.rows).into());
            }
        }
        on_change(old.as_ref(), self.rows.row(slot));
    }

    /// Removes and returns the row at `endpoint`. The last row moves into the freed slot.
    pub(super) fn remove(&mut self, endpoint: Endpoint) -> Option<Row> {
        let (position, slot) = self.rows.find(endpoint);
        let (slot, last_slot) = (slot?, self.rows.len() as RowSlot - 1);
        self.rows.by_address.remove(position);
        let OwnedRow { row: last, second, texts } = self.rows.copy(last_slot);
        if let Some(index) = &mut self.index {
            index.replace_row(last_slot, Some(&last), None, self.rows.len());
            index.replace_name(&self.rows, last_slot, Some((&texts.name, last.endpoint)), None);
        }
        let mut replaced = None;
        if slot != last_slot {
            self.rows.by_address.set(self.rows.find(last.endpoint).0, slot);
            replaced = self.set(slot, last, second, &texts.map(|text| Some(text.clone())));
        }
        self.active_scans.note(last_slot);
        let last = self.rows.pop();
        self.refresh_optional_indexes(last_slot);
        if self.rows.len() < INDEXED_FROM / 2 {
            self.index = None;
        }
        replaced.or(last)
    }

    /// Writes a row to `slot`, updates the index, and returns the previous row. `slot` must be in use, or be
    /// the first unused slot.
    fn set(
        &mut self,
        slot: RowSlot,
        row: Row,
        second: Option<Endpoint>,
        texts: &ChangedTexts,
    ) -> Option<Row> {
        if let Some(index) = &mut self.index {
            let rows = &self.rows;
            let old = (slot < rows.len() as RowSlot).then(|| rows.row(slot));
            index.replace_row(slot, old, Some(&row), rows.len());
            if let Some(name) = &texts.name {
                let old = old.map(|old| (rows.names.get(slot), old.endpoint));
                index.replace_name(rows, slot, old, Some((name, row.endpoint)));
            }
        }
        self.active_scans.note(slot);
        let old = self.rows.set(slot, row, second, texts);
        self.refresh_optional_indexes(slot);
        old
    }

    fn refresh_optional_indexes(&mut self, slot: RowSlot) {
        self.refresh_standings(slot as usize..slot as usize + 1);
        if let Some(seats) = self.seats.get_mut() {
            seats.refresh(&self.rows, slot);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.len() == 0
    }

    pub(super) fn copy(&self, endpoint: Endpoint) -> Option<OwnedRow> {
        self.rows.find(endpoint).1.map(|slot| self.rows.copy(slot))
    }

    pub(super) fn public_listing(&self, slot: RowSlot) -> PublicListing {
        self.rows.row(slot).public_listing(self.rows.second(slot))
    }

    pub(super) fn addresses(&self, slot: RowSlot) -> (Endpoint, Option<Endpoint>) {
        (self.rows.endpoint(slot), self.rows.second(slot))
    }

    pub(super) fn sort_key(&self, slot: RowSlot, order: ListOrder) -> SortKey<&str> {
        order.key(self.rows.row(slot), || self.rows.names.get(slot), || self.standing(slot))
    }

    /// Returns up to `limit` addresses that come after `after`, in address order, of the servers that
    /// registered through `protocol`.
    pub(super) fn addresses_after(
        &self,
        protocol: Protocol,
        after: Option<Endpoint>,
        limit: usize,
    ) -> Vec<Endpoint> {
        let is_mixed = |index: &&TableIndex| {
            let own = index.postings(FilterAttribute::Protocol).get(&protocol_value(protocol));
            own.is_none_or(|own| own.count() < self.rows.len())
        };
        // Walking the rows in address order is fastest if the game is small or all its servers use this
        // protocol. Otherwise the walk might have to skip any number of rows, so the index is used.
        let Some(index) = self.index.as_deref().filter(is_mixed) else {
            let rows = self.rows.runs_after(after).flatten().map(|&slot| self.rows.row(slot));
            let own = rows.filter(|row| row.protocol == protocol);
            return own.map(|row| row.endpoint).take(limit).collect();
        };
        let own = index.matches(&self.rows, &Filter::of_protocol(protocol));
        let slots = self.first_by_address(&own, after, limit);
        slots.into_iter().map(|slot| self.rows.endpoint(slot)).collect()
    }

    /// Returns an upper estimate of the time needed to evaluate `filter` on the index, and to find and copy
    /// the first `wanted` matches. Neither of these can be split into scheduler steps.
    pub(super) fn time_to_select(&self, filter: &Filter, wanted: usize) -> Duration {
        let servers = self.rows.len();
        let index = self.index.as_ref().filter(|_| !filter.version_prefix.is_empty());
        let versions = index.map_or(0, |index| index.postings(FilterAttribute::Version).len());
        time_for(servers + filter.sets() * servers / 32, 1)
            + time_for(versions, 30)
            + time_for(wanted.min(servers), 100)
    }

    pub(super) fn rows_in(&self, slots: &FixedBitSet) -> Vec<Row> {
        slots.ones().map(|slot| self.rows.row(slot as RowSlot).clone()).collect()
    }

    /// Returns the `limit` most common values of a facet, or `None` if the game has no index.
    pub(super) fn indexed_values(
        &self,
        facet: FilterAttribute,
        limit: usize,
    ) -> Option<Vec<String>> {
        let counts = self.index.as_ref()?.postings(facet).commonest(limit);
        Some(counts.into_iter().map(|(value, _)| value).collect())
    }

    /// Counts the `matches` that have this value. Returns `None` if none has it, or if there is no index.
    pub(super) fn count_value(
        &self,
        attribute: FilterAttribute,
        value: &str,
        matches: &FixedBitSet,
    ) -> Option<ValueCount> {
        let posting = self.index.as_ref()?.postings(attribute).get(value)?;
        let servers = Some(posting.count_in(matches)).filter(|&servers| servers > 0)?;
        let example = self.rows.row(posting.first()?).clone();
        Some(ValueCount { value: value.into(), servers, example })
    }

    /// Returns, for each facet, its `limit` most common values and the number of servers that have each.
    pub(super) fn commonest(
        &self,
        limit: usize,
    ) -> [Vec<(String, usize)>; FilterAttribute::FACETS.len()] {
        FilterAttribute::FACETS.map(|attribute| {
            if let Some(index) = &self.index {
                return index.postings(attribute).commonest(limit);
            }
            let (mut postings, servers) = (Postings::new(true), self.rows.len());
            for slot in 0..servers as RowSlot {
                let values = attribute.values(self.rows.row(slot));
                values.for_each(|value| postings.set(value, slot, true, servers));
            }
            postings.commonest(limit)
        })
    }
}
