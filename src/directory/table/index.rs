//! The index of a large game, with which a query can filter and sort without reading every row.

use compact_str::CompactString;
use fixedbitset::FixedBitSet;
use strum::{EnumCount, IntoEnumIterator};

use super::RowSlot;
use super::bit_sliced::BitSlicedIndex;
use super::postings::{Posting, Postings};
use super::rows::RowStorage;
use super::sorted::{SortedPosition, SortedSlots};
use crate::directory::attribute::{FilterAttribute, NumericField};
use crate::directory::filter::Filter;
use crate::directory::order::sort_name;
use crate::directory::row::Row;
use crate::model::Endpoint;

pub(super) struct TableIndex {
    postings: Vec<Postings>,
    slices: [BitSlicedIndex; NumericField::COUNT],
    /// The slots whose name has a letter or digit, which are the only ones that are sorted by name.
    pub named: FixedBitSet,
    /// The slots in `named`, sorted by name and then by address.
    pub by_name: SortedSlots<(CompactString, Endpoint)>,
}

impl TableIndex {
    pub(super) fn of(rows: &RowStorage) -> Self {
        let mut index = Self {
            postings: FilterAttribute::iter()
                .map(|it| Postings::new(FilterAttribute::FACETS.contains(&it)))
                .collect(),
            slices: Default::default(),
            named: FixedBitSet::new(),
            by_name: SortedSlots::default(),
        };
        for slot in 0..rows.len() as RowSlot {
            index.replace_row(slot, None, Some(rows.row(slot)), rows.len());
            index.replace_name(rows, slot, None, Some((rows.names.get(slot), rows.endpoint(slot))));
        }
        index
    }

    /// Updates the index for a change of a slot's attributes and numeric fields. `servers` is the number of
    /// servers in the game.
    pub(super) fn replace_row(
        &mut self,
        slot: RowSlot,
        old: Option<&Row>,
        new: Option<&Row>,
        servers: usize,
    ) {
        for (attribute, postings) in FilterAttribute::iter().zip(&mut self.postings) {
            let values = |row: Option<_>| row.into_iter().flat_map(|row| attribute.values(row));
            if old.is_none() || new.is_none() || !values(old).eq(values(new)) {
                values(old).for_each(|value| postings.set(value, slot, false, servers));
                values(new).for_each(|value| postings.set(value, slot, true, servers));
            }
        }
        for (field, slices) in NumericField::iter().zip(&mut self.slices) {
            let [old, new] = [old, new].map(|row| row.map_or(0, |row| field.of(&row.details)));
            slices.replace(slot, old.into(), new.into());
        }
    }

    /// Updates the name order for a change of a slot's searchable name or address. The binary search reads
    /// its keys from `rows`, so `rows` must still have the old values for every slot in the index.
    pub(super) fn replace_name(
        &mut self,
        rows: &RowStorage,
        slot: RowSlot,
        old: Option<(&str, Endpoint)>,
        new: Option<(&str, Endpoint)>,
    ) {
        let [old, new] =
            [old, new].map(|it| it.and_then(|(name, endpoint)| Some((sort_name(name)?, endpoint))));
        if old == new {
            return;
        }
        if let Some(old) = old {
            self.by_name.remove(self.seek_name(rows, |key| key < old));
        }
        if let Some(new) = new {
            self.by_name.insert(self.seek_name(rows, |key| key < new), slot, |other| {
                let (name, endpoint) = rows.name_key(other);
                (name.into(), endpoint)
            });
        }
        self.named.grow(slot as usize + 1);
        self.named.set(slot as usize, new.is_some());
    }

    pub(super) fn seek_name(
        &self,
        rows: &RowStorage,
        is_before: impl Fn((&str, Endpoint)) -> bool,
    ) -> SortedPosition {
        self.by_name.seek(
            |(name, endpoint)| is_before((name, *endpoint)),
            |slot| is_before(rows.name_key(slot)),
        )
    }

    pub(super) fn postings(&self, attribute: FilterAttribute) -> &Postings {
        &self.postings[attribute as usize]
    }

    pub(super) fn slices(&self, field: NumericField) -> &BitSlicedIndex {
        &self.slices[field as usize]
    }

    /// Returns the slots that meet `filter`'s conditions on attributes and numeric fields. Conditions on text
    /// and on specific servers are not applied.
    pub(super) fn matches(&self, rows: &RowStorage, filter: &Filter) -> FixedBitSet {
        let any = |postings: &mut dyn Iterator<Item = &Posting>| {
            let mut slots = FixedBitSet::with_capacity(rows.len());
            postings.for_each(|posting| posting.add_to(&mut slots));
            slots
        };
        let keep = |posting: Option<&Posting>, matches: &mut FixedBitSet| match posting {
            Some(posting) => posting.keep_in(matches),
            None => matches.clear(),
        };
        let tags = self.postings(FilterAttribute::Tag);
        let mut matches = rows.all();
        for (&attribute, values) in &filter.any_of {
            let mut postings = values.iter().filter_map(|it| self.postings(attribute).get(it));
            match values.len() {
                1 => keep(postings.next(), &mut matches),
                _ => matches &= any(&mut postings),
            }
        }
        for tag in &filter.tags {
            keep(tags.get(tag), &mut matches);
        }
        for posting in filter.not_tags.iter().filter_map(|it| tags.get(it)) {
            posting.remove_from(&mut matches);
        }
        if !filter.version_prefix.is_empty() {
            let versions = self.postings(FilterAttribute::Version);
            matches &= any(&mut versions.starting_with(&filter.version_prefix));
        }
        for (field, least) in filter.minimums() {
            matches = self.slices(field).at_least(&matches, least.into());
        }
        matches
    }
}
