//! What a large game keeps beside its rows, so that a query need not read them.

use compact_str::CompactString;
use fixedbitset::FixedBitSet;
use strum::{EnumCount, IntoEnumIterator};

use super::Slot;
use super::postings::{Posting, Postings};
use super::rows::Rows;
use super::slices::Slices;
use super::sorted::{Position, Sorted};
use crate::directory::attribute::{Attribute, Measure};
use crate::directory::filter::Filter;
use crate::directory::order::sort_name;
use crate::directory::row::View;
use crate::model::{Endpoint, searchable};

#[derive(Default)]
pub(super) struct Index {
    postings: [Postings; Attribute::COUNT],
    slices: [Slices; Measure::COUNT],
    /// The slots that have a name to be sorted by, and the same in that order.
    pub named: FixedBitSet,
    pub by_name: Sorted<(CompactString, Endpoint)>,
}

impl Index {
    pub(super) fn of(rows: &Rows) -> Self {
        let mut index = Self::default();
        for slot in 0..rows.len() as Slot {
            index.replace(rows, slot, None, Some(rows.view(slot)));
        }
        index
    }

    /// Notes a change of a slot. Every slot that the index has must still be as it was in `rows`.
    pub(super) fn replace(
        &mut self,
        rows: &Rows,
        slot: Slot,
        old: Option<View<'_>>,
        new: Option<View<'_>>,
    ) {
        for (attribute, postings) in Attribute::iter().zip(&mut self.postings) {
            let values = |view: Option<_>| {
                view.into_iter().flat_map(|View { row, .. }| attribute.values(row))
            };
            if old.is_none() || new.is_none() || !values(old).eq(values(new)) {
                values(old).for_each(|value| postings.remove(&value, slot, rows.len()));
                values(new).for_each(|value| postings.insert(value, slot, rows.len()));
            }
        }
        for (measure, slices) in Measure::iter().zip(&mut self.slices) {
            let [old, new] =
                [old, new].map(|it| it.map_or(0, |view| measure.of(&view.row.details)));
            slices.replace(slot, old, new);
        }
        let [old, new] =
            [old, new].map(|view| view.and_then(|it| Some((sort_name(it.name)?, it.row.endpoint))));
        if old != new {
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
    }

    pub(super) fn seek_name(
        &self,
        rows: &Rows,
        is_before: impl Fn((&str, Endpoint)) -> bool,
    ) -> Position {
        self.by_name.seek(
            |(name, endpoint)| is_before((name, *endpoint)),
            |slot| is_before(rows.name_key(slot)),
        )
    }

    pub(super) fn postings(&self, attribute: Attribute) -> &Postings {
        &self.postings[attribute as usize]
    }

    pub(super) fn slices(&self, measure: Measure) -> &Slices {
        &self.slices[measure as usize]
    }

    /// The slots for which [`Filter::matches`] holds, given a filter that names no servers.
    pub(super) fn matches(&self, rows: &Rows, filter: &Filter) -> FixedBitSet {
        let any = |postings: &mut dyn Iterator<Item = &Posting>| {
            let mut slots = FixedBitSet::with_capacity(rows.len());
            postings.for_each(|posting| posting.add_to(&mut slots));
            slots
        };
        let keep = |posting: Option<&Posting>, matches: &mut FixedBitSet| match posting {
            Some(posting) => posting.keep_in(matches),
            None => matches.clear(),
        };
        let tags = self.postings(Attribute::Tag);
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
            let versions = self.postings(Attribute::Version).starting_with(&filter.version_prefix);
            matches &= any(&mut versions.map(|(_, posting)| posting));
        }
        for (measure, least) in filter.minimums() {
            matches = self.slices(measure).at_least(&matches, least.into());
        }

        let name = Some(&filter.name_contains).filter(|name| !name.is_empty());
        let words = filter.words.iter().map(|word| (word, &Attribute::SEARCHED[..]));
        for (text, attributes) in name.map(|name| (name, &[][..])).into_iter().chain(words) {
            if matches.is_clear() {
                break;
            }
            let values = attributes.iter().flat_map(|&it| self.postings(it).starting_with(""));
            let holders = values.filter(|(value, _)| searchable(value).contains(&**text));
            let mut found = any(&mut holders.map(|(_, posting)| posting));
            rows.names.find(text, &mut found);
            matches &= found;
        }
        if filter.meta.is_empty() {
            return matches;
        }
        rows.chosen(matches.ones(), |slot| filter.matches_meta(rows.pairs.get(slot)))
    }
}
