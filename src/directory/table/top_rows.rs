//! Finds the first matches in a sort order, without sorting all the matches.
//!
//! Every sort order is treated as a series of groups, each of which is in address order or in name order. For
//! example, the servers with 9 players come before those with 8, and the servers in the caller's country come
//! before the others.

use std::cmp::Reverse;

use compact_str::ToCompactString;
use fixedbitset::FixedBitSet;

use super::bit_sliced::BitSlicedIndex;
use super::index::TableIndex;
use super::postings::Posting;
use super::{RowSlot, ServerTable, count_up_to, random};
use crate::directory::attribute::{FilterAttribute, NumericField};
use crate::directory::order::{ListOrder, Sort, SortKey};
use crate::model::{Endpoint, smallest_by};

/// Computing and comparing one server's sort key takes about as long as skipping this many slots in a
/// presorted list.
const SORTING_COST: usize = 32;

impl ServerTable {
    /// Returns, in sort order, the first `wanted` slots of `matches` whose sort key comes after `after`.
    pub(in crate::directory) fn first(
        &self,
        matches: FixedBitSet,
        order: ListOrder,
        after: Option<SortKey<&str>>,
        wanted: usize,
    ) -> Vec<RowSlot> {
        let mut search = TopRowsSearch { table: self, wanted, found: Vec::new() };
        match (order.sort, &self.index) {
            (Sort::Random, _) => return random::draw(&matches, wanted),
            (Sort::Address, _) => search.by_address(&matches, after.map(|it| it.endpoint)),
            (Sort::Rank, _) => match &self.standings {
                Some(standings) => search.by_highest(&standings.by_slot, matches, after),
                None => search.by_address(&matches, after.map(|it| it.endpoint)),
            },
            (_, None) => search.by_sorting(&matches, order, after),
            (Sort::Name, Some(index)) => search.by_name(index, matches, after),
            (Sort::Players, Some(index)) => {
                search.by_highest(index.slices(NumericField::Players), matches, after)
            }
            (Sort::Humans, Some(index)) => {
                search.by_highest(index.slices(NumericField::Humans), matches, after)
            }
            (Sort::Near, Some(index)) => search.by_distance(index, matches, order, after),
        }
        search.found
    }

    /// Like [`Self::first`] for address order, but it borrows `matches`, so the caller can use the set again.
    pub(in crate::directory) fn first_by_address(
        &self,
        matches: &FixedBitSet,
        after: Option<Endpoint>,
        wanted: usize,
    ) -> Vec<RowSlot> {
        let mut search = TopRowsSearch { table: self, wanted, found: Vec::new() };
        search.by_address(matches, after);
        search.found
    }
}

/// Collects a page of slots. Each `by_*` method appends slots that sort after those already in `found`, until
/// there are `wanted` of them.
struct TopRowsSearch<'a> {
    table: &'a ServerTable,
    wanted: usize,
    found: Vec<RowSlot>,
}

impl TopRowsSearch<'_> {
    fn left(&self) -> usize {
        self.wanted - self.found.len()
    }

    /// Returns whether `slots` is so small that sorting it is cheaper than walking a presorted list of all
    /// servers until enough of its members have been found.
    fn are_few(&self, slots: &FixedBitSet) -> bool {
        // If `slots` has n members, a walk visits about `left * servers / n` slots, and at most `servers`.
        // Sorting costs `n * SORTING_COST`. `most` is the largest n for which sorting costs no more than
        // both.
        let whole_walk = self.table.rows.len() / SORTING_COST;
        let most = whole_walk.min(self.left().saturating_mul(whole_walk).isqrt());
        count_up_to(most + 1, slots.as_slice().iter().copied()) <= most
    }

    fn walk<'a>(&mut self, slots: &FixedBitSet, runs: impl Iterator<Item = &'a [RowSlot]>) {
        for run in runs {
            self.found.extend(run.iter().filter(|&&slot| slots.contains(slot as usize)));
            if self.found.len() >= self.wanted {
                return self.found.truncate(self.wanted);
            }
        }
    }

    fn by_sorting(&mut self, slots: &FixedBitSet, order: ListOrder, after: Option<SortKey<&str>>) {
        let table = self.table;
        self.by_key(slots, after, |slot| table.sort_key(slot, order));
    }

    fn by_key<Key: Ord>(
        &mut self,
        slots: &FixedBitSet,
        after: Option<Key>,
        key: impl Fn(RowSlot) -> Key,
    ) {
        let keyed = slots.ones().map(|slot| (key(slot as RowSlot), slot as RowSlot));
        let mut keyed: Vec<_> = keyed.filter(|(key, _)| Some(key) > after.as_ref()).collect();
        let least = smallest_by(&mut keyed, self.left(), Ord::cmp);
        self.found.extend(least.iter().map(|&(_, slot)| slot));
    }

    fn by_address(&mut self, slots: &FixedBitSet, after: Option<Endpoint>) {
        let rows = &self.table.rows;
        match self.left() {
            0 => {}
            _ if self.are_few(slots) => self.by_key(slots, after, |slot| rows.endpoint(slot)),
            _ => self.walk(slots, rows.runs_after(after)),
        }
    }

    fn by_name(
        &mut self,
        index: &TableIndex,
        mut slots: FixedBitSet,
        after: Option<SortKey<&str>>,
    ) {
        let nameless_after = after.filter(|after| after.name.is_none()).map(|after| after.endpoint);
        if nameless_after.is_none() {
            let after = after.and_then(|after| Some((after.name?, after.endpoint)));
            let (rows, mut named) = (&self.table.rows, slots.clone());
            named.intersect_with(&index.named);
            if self.are_few(&named) {
                self.by_key(&named, after, |slot| rows.name_key(slot));
            } else {
                let start = index.seek_name(rows, |key| Some(key) <= after);
                self.walk(&named, index.by_name.runs_from(start));
            }
        }
        if self.left() > 0 {
            slots.difference_with(&index.named);
            self.by_address(&slots, nameless_after);
        }
    }

    fn by_highest(
        &mut self,
        slices: &BitSlicedIndex,
        mut slots: FixedBitSet,
        after: Option<SortKey<&str>>,
    ) {
        if let Some(after) = after {
            let last = after.count();
            let mut level = slices.at_least(&slots, last);
            slots.difference_with(&level);
            level.difference_with(&slices.at_least(&level, last.saturating_add(1)));
            self.by_address(&level, Some(after.endpoint));
        }
        if self.left() > 0 {
            let [sure, tied] = slices.highest(slots, self.left());
            let start = self.found.len();
            self.by_address(&sure, None);
            self.found[start..].sort_by_cached_key(|&slot| Reverse(slices.get(slot)));
            self.by_address(&tied, None);
        }
    }

    fn by_distance(
        &mut self,
        index: &TableIndex,
        mut rest: FixedBitSet,
        order: ListOrder,
        after: Option<SortKey<&str>>,
    ) {
        let country = order.origin.map(|origin| origin.country.to_compact_string());
        let continent = order.origin.and_then(|origin| origin.continent).map(<&str>::from);
        let mut take = |posting: Option<&Posting>| {
            let mut slots = FixedBitSet::new();
            posting.inspect(|posting| posting.add_to(&mut slots));
            slots.intersect_with(&rest);
            rest.difference_with(&slots);
            slots
        };
        let near = [
            (FilterAttribute::Country, country.as_deref()),
            (FilterAttribute::Continent, continent),
        ]
        .map(|(attribute, value)| take(value.and_then(|it| index.postings(attribute).get(it))));
        for (distance, slots) in (0..).zip(near.into_iter().chain([rest])) {
            if after.is_none_or(|after| after.distance <= distance) {
                let after = after.filter(|after| after.distance == distance);
                self.by_highest(index.slices(NumericField::Humans), slots, after);
            }
        }
    }
}
