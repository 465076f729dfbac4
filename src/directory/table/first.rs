//! Finds the first of some servers in an order, without sorting them all.
//!
//! Every order is a series of groups, each in address or in name order: the servers with 9 players,
//! then those with 8; or those in the caller's country, then the others.

use std::cmp::Reverse;

use compact_str::ToCompactString;
use fixedbitset::FixedBitSet;

use super::index::Index;
use super::postings::Posting;
use super::{Slot, Table, count_up_to, random};
use crate::directory::attribute::{Attribute, Measure};
use crate::directory::order::{Order, Rank, Sort};
use crate::model::{Endpoint, least_by};

/// Ranking a server takes about as long as passing over this many in a kept order.
const RANKING_COST: usize = 32;

impl Table {
    /// The first `wanted` of `matches` that come after `after`, in order.
    pub(in crate::directory) fn first(
        &self,
        matches: FixedBitSet,
        order: Order,
        after: Option<Rank<&str>>,
        wanted: usize,
    ) -> Vec<Slot> {
        let mut search = Search { table: self, wanted, found: Vec::new() };
        match (order.sort, &self.index) {
            (Sort::Random, _) => return random::draw(&matches, wanted),
            (Sort::Address, _) => search.by_address(&matches, after.map(|it| it.endpoint)),
            (_, None) => search.by_ranking(&matches, order, after),
            (Sort::Name, Some(index)) => search.by_name(index, matches, after),
            (Sort::Players, Some(index)) => search.by_most(index, Measure::Players, matches, after),
            (Sort::Humans, Some(index)) => search.by_most(index, Measure::Humans, matches, after),
            (Sort::Near, Some(index)) => search.by_distance(index, matches, order, after),
        }
        search.found
    }
}

/// Each method adds servers that rank after those found so far, until there are enough.
struct Search<'a> {
    table: &'a Table,
    wanted: usize,
    found: Vec<Slot>,
}

impl Search<'_> {
    fn left(&self) -> usize {
        self.wanted - self.found.len()
    }

    /// Whether ranking all of `slots` is less work than walking a kept order until enough are met.
    fn are_few(&self, slots: &FixedBitSet) -> bool {
        // To meet `left` of n slots, a walk takes `left * servers / n` steps, or all of them.
        let whole_walk = self.table.rows.len() / RANKING_COST;
        let most = whole_walk.min(self.left().saturating_mul(whole_walk).isqrt());
        count_up_to(most + 1, slots.as_slice().iter().copied()) <= most
    }

    fn walk<'a>(&mut self, slots: &FixedBitSet, runs: impl Iterator<Item = &'a [Slot]>) {
        for run in runs {
            self.found.extend(run.iter().filter(|&&slot| slots.contains(slot as usize)));
            if self.found.len() >= self.wanted {
                return self.found.truncate(self.wanted);
            }
        }
    }

    fn by_ranking(&mut self, slots: &FixedBitSet, order: Order, after: Option<Rank<&str>>) {
        let table = self.table;
        self.by_key(slots, after, |slot| order.rank(table.view(slot)));
    }

    fn by_key<Key: Ord>(
        &mut self,
        slots: &FixedBitSet,
        after: Option<Key>,
        key: impl Fn(Slot) -> Key,
    ) {
        let keyed = slots.ones().map(|slot| (key(slot as Slot), slot as Slot));
        let mut keyed: Vec<_> = keyed.filter(|(key, _)| Some(key) > after.as_ref()).collect();
        let least = least_by(&mut keyed, self.left(), Ord::cmp);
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

    fn by_name(&mut self, index: &Index, mut slots: FixedBitSet, after: Option<Rank<&str>>) {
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

    fn by_most(
        &mut self,
        index: &Index,
        measure: Measure,
        mut slots: FixedBitSet,
        after: Option<Rank<&str>>,
    ) {
        let slices = index.slices(measure);
        if let Some(after) = after {
            let last = u32::from(after.count());
            let mut level = slices.at_least(&slots, last);
            slots.difference_with(&level);
            level.difference_with(&slices.at_least(&level, last + 1));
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
        index: &Index,
        mut rest: FixedBitSet,
        order: Order,
        after: Option<Rank<&str>>,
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
        let near = [(Attribute::Country, country.as_deref()), (Attribute::Continent, continent)]
            .map(|(attribute, value)| take(value.and_then(|it| index.postings(attribute).get(it))));
        for (distance, slots) in (0..).zip(near.into_iter().chain([rest])) {
            if after.is_none_or(|after| after.distance <= distance) {
                let after = after.filter(|after| after.distance == distance);
                self.by_most(index, Measure::Humans, slots, after);
            }
        }
    }
}
