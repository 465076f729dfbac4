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
/// A walk is given up when it has taken this many times the steps that evenly spread matches would need.
const WALK_TOLERANCE: usize = 4;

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

    /// Returns how many slots of a presorted list of all servers are worth visiting to find enough members of
    /// `slots`. Beyond that, it is cheaper to sort `slots`.
    fn longest_walk(&self, slots: &FixedBitSet) -> usize {
        let servers = self.table.rows.len();
        let most_sorted = servers / SORTING_COST;
        let count = count_up_to(most_sorted + 1, slots.as_slice().iter().copied());
        if count > most_sorted {
            return usize::MAX;
        }
        // The members may all come late in the list, as they do once quick play has filled the servers with the lowest
        // addresses. The walk therefore has a limit even when it is expected to be short.
        let expected = self.left().saturating_mul(servers) / count.max(1);
        if expected < count * SORTING_COST { WALK_TOLERANCE * expected } else { 0 }
    }

    /// Appends the members of `slots` in the order of a presorted list, whose runs `runs` returns. If sorting `slots` is
    /// cheaper, it appends nothing and returns false.
    fn try_walk<'a, Runs: Iterator<Item = &'a [RowSlot]>>(
        &mut self,
        slots: &FixedBitSet,
        runs: impl FnOnce() -> Runs,
    ) -> bool {
        let (start, mut steps_left) = (self.found.len(), self.longest_walk(slots));
        if steps_left == 0 {
            return false;
        }
        for run in runs() {
            if steps_left == 0 {
                self.found.truncate(start);
                return false;
            }
            self.found.extend(run.iter().filter(|&&slot| slots.contains(slot as usize)));
            if self.found.len() >= self.wanted {
                break;
            }
            steps_left = steps_left.saturating_sub(run.len());
        }
        self.found.truncate(self.wanted);
        true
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
        if self.left() > 0 && !self.try_walk(slots, || rows.runs_after(after)) {
            self.by_key(slots, after, |slot| rows.endpoint(slot));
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
            let runs = || index.by_name.runs_from(index.seek_name(rows, |key| Some(key) <= after));
            if !self.try_walk(&named, runs) {
                self.by_key(&named, after, |slot| rows.name_key(slot));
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
