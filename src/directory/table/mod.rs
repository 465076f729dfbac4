//! One game's servers.
//!
//! Each has a *slot*, a number below the count of servers, so any choice of servers is a set of bits
//! that is quick to combine and to count. When a server goes, the last one moves into its slot.

mod first;
mod index;
mod postings;
mod random;
mod rows;
mod slices;
mod sorted;
mod texts;

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;

use self::index::Index;
use self::rows::Rows;
use super::attribute::Attribute;
use super::filter::Filter;
use super::presentation::Shown;
use super::row::{OwnedRow, View, second_address};
use crate::model::{Endpoint, least_by};

pub(super) type Slot = u32;

/// An index takes some kilobytes, and anyone can make a game, so a small one is read row by row.
const INDEXED_FROM: usize = 128;

#[derive(Default)]
pub(super) struct Table {
    rows: Rows,
    index: Option<Box<Index>>,
}

pub(super) fn count(slots: &FixedBitSet) -> usize {
    slots.as_slice().iter().map(|word| word.count_ones() as usize).sum()
}

/// The bits that are set in `words`, or `enough` as soon as there are that many.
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

impl Table {
    /// Sets or removes the row of `endpoint`, and returns the one that was there.
    pub(super) fn replace(
        &mut self,
        endpoint: Endpoint,
        new: Option<&OwnedRow>,
    ) -> Option<OwnedRow> {
        let (position, slot) = self.rows.find(endpoint);
        let old = slot.map(|slot| self.rows.view(slot).to_owned());
        let (old_view, end) = (old.as_ref().map(OwnedRow::view), self.rows.len() as Slot);
        match (slot, new) {
            (Some(slot), Some(new)) => self.set(slot, old_view, new.view()),
            (None, Some(new)) => {
                self.set(end, None, new.view());
                self.rows.place_last(position);
            }
            (Some(slot), None) => {
                self.rows.by_address.remove(position);
                let last = self.rows.view(end - 1).to_owned();
                if let Some(index) = &mut self.index {
                    index.replace(&self.rows, end - 1, Some(last.view()), None);
                }
                if slot != end - 1 {
                    self.rows.by_address.set(self.rows.find(last.row.endpoint).0, slot);
                    self.set(slot, old_view, last.view());
                }
                self.rows.pop();
            }
            (None, None) => {}
        }
        match self.rows.len() {
            INDEXED_FROM.. if self.index.is_none() => {
                self.index = Some(Index::of(&self.rows).into())
            }
            servers if servers < INDEXED_FROM / 2 => self.index = None,
            _ => {}
        }
        old
    }

    fn set(&mut self, slot: Slot, old: Option<View<'_>>, new: View<'_>) {
        if let Some(index) = &mut self.index {
            index.replace(&self.rows, slot, old, Some(new));
        }
        self.rows.set(slot, new);
    }

    pub(super) fn view(&self, slot: Slot) -> View<'_> {
        self.rows.view(slot)
    }

    /// This and [`Self::addresses`] read less memory than [`Self::view`].
    pub(super) fn shown(&self, slot: Slot) -> Shown {
        self.rows.row(slot).shown(self.rows.pairs.get(slot))
    }

    pub(super) fn addresses(&self, slot: Slot) -> (Endpoint, Option<Endpoint>) {
        (self.rows.endpoint(slot), second_address(self.rows.pairs.get(slot)))
    }

    pub(super) fn in_address_order(
        &self,
        after: Option<Endpoint>,
    ) -> impl Iterator<Item = View<'_>> {
        self.rows.runs_after(after).flatten().map(|&slot| self.view(slot))
    }

    /// `named` gives the endpoints of the servers that the filter names, if any.
    pub(super) fn matches(
        &self,
        filter: &Filter,
        named: impl Iterator<Item = Endpoint>,
    ) -> FixedBitSet {
        let is_match = |slot| filter.matches(self.view(slot));
        if !filter.servers.is_empty() {
            let slots = named.filter_map(|endpoint| Some(self.rows.find(endpoint).1? as usize));
            return self.rows.chosen(slots, is_match);
        }
        match &self.index {
            Some(index) => index.matches(&self.rows, filter),
            None => self.rows.chosen(0..self.rows.len(), is_match),
        }
    }

    /// For each attribute, its `limit` commonest values and how many servers have each.
    pub(super) fn commonest<const N: usize>(
        &self,
        attributes: [Attribute; N],
        limit: usize,
    ) -> [Vec<(String, usize)>; N] {
        let made = self.index.is_none().then(|| Index::of(&self.rows));
        let index = self.index.as_deref().or(made.as_ref());
        attributes.map(|attribute| {
            let values = index.into_iter().flat_map(|it| it.postings(attribute).starting_with(""));
            let values = values.filter(|(value, _)| !value.is_empty());
            let mut counts: Vec<_> =
                values.map(|(value, it)| (Reverse(it.count()), value)).collect();
            let commonest = least_by(&mut counts, limit, Ord::cmp).iter();
            commonest.map(|&(Reverse(count), value)| (value.into(), count)).collect()
        })
    }
}
