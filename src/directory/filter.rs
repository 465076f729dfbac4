//! Which servers a player wants, and the plain way to tell whether one is among them.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use strum::{EnumCount, IntoEnumIterator};

use super::attribute::{Attribute, Measure, protocol_value};
use super::handle::Handle;
use super::row::{View, meta_value};
use crate::model::{Protocol, plain, searchable};

pub(super) type Values = BTreeSet<CompactString>;

/// A server must meet every part. The parts are sets, so filters that mean the same share a list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Filter {
    pub(super) any_of: BTreeMap<Attribute, Values>,
    pub(super) tags: Values,
    pub(super) not_tags: Values,
    pub(super) version_prefix: CompactString,
    pub(super) meta: BTreeMap<CompactString, Values>,
    /// Any of these, unless it is empty.
    pub(super) servers: BTreeSet<Handle>,
    /// By [`Measure`].
    least: [u16; Measure::COUNT],
    pub(super) name_contains: CompactString,
    /// Each is in the name, or in one of [`Attribute::SEARCHED`].
    pub(super) words: Values,
}

impl Filter {
    /// A game's own protocol lists only the servers that registered through it.
    pub(crate) fn of_protocol(protocol: Protocol) -> Self {
        let mut filter = Self::default();
        filter.allow(Attribute::Protocol, &protocol_value(protocol));
        filter
    }

    /// Asks for this value, or for any other that is allowed in the same way.
    pub(crate) fn allow(&mut self, attribute: Attribute, value: &str) {
        self.any_of.entry(attribute).or_default().insert(plain(value));
    }

    pub(crate) fn require(&mut self, measure: Measure, least: u16) {
        self.least[measure as usize] = self.least[measure as usize].max(least);
    }

    pub(super) fn minimums(&self) -> impl Iterator<Item = (Measure, u16)> {
        Measure::iter().zip(self.least).filter(|&(_, least)| least > 0)
    }

    /// How many times the texts of every server may have to be read.
    pub(super) fn passes_over_text(&self) -> usize {
        usize::from(!self.name_contains.is_empty()) + self.words.len() + self.meta.len()
    }

    /// About how many of the index's sets of servers it combines.
    pub(super) fn sets(&self) -> usize {
        self.any_of.values().chain([&self.tags, &self.not_tags]).map(Values::len).sum()
    }

    /// About how much memory it takes, for which the cache of lists charges.
    pub(super) fn bytes(&self) -> usize {
        const ITEM: usize = 2 * size_of::<CompactString>();
        let Self {
            any_of,
            tags,
            not_tags,
            version_prefix,
            meta,
            servers,
            name_contains,
            words,
            ..
        } = self;
        let sets = any_of.values().chain(meta.values()).chain([tags, not_tags, words]);
        let texts = sets.flatten().chain(meta.keys()).chain([version_prefix, name_contains]);
        texts.map(|text| ITEM + text.len()).sum::<usize>() + ITEM * servers.len()
    }

    pub(super) fn matches(&self, view: View<'_>) -> bool {
        let row = view.row;
        let has_any = |attribute: Attribute, wanted: &Values| {
            attribute.values(row).any(|value| wanted.contains(&value))
        };
        let has_word = |word: &CompactString| {
            let mut values = Attribute::SEARCHED.into_iter().flat_map(|it| it.values(row));
            view.name.contains(&**word) || values.any(|value| searchable(&value).contains(&**word))
        };
        let handles = || {
            let id = row.details.extras().id;
            id.map(Handle::Id).into_iter().chain([Handle::Address(row.endpoint)])
        };
        self.minimums().all(|(measure, least)| measure.of(&row.details) >= least)
            && self.any_of.iter().all(|(&attribute, wanted)| has_any(attribute, wanted))
            && self.tags.iter().all(|tag| Attribute::Tag.values(row).any(|own| own == *tag))
            && (self.not_tags.is_empty() || !has_any(Attribute::Tag, &self.not_tags))
            && (self.version_prefix.is_empty()
                || Attribute::Version.values(row).any(|own| own.starts_with(&*self.version_prefix)))
            && (self.servers.is_empty() || handles().any(|own| self.servers.contains(&own)))
            && self.matches_meta(view.pairs)
            && view.name.contains(&*self.name_contains)
            && self.words.iter().all(has_word)
    }

    pub(super) fn matches_meta(&self, pairs: &str) -> bool {
        self.meta.iter().all(|(key, wanted)| {
            meta_value(pairs, key).is_some_and(|own| wanted.iter().any(|it| it.as_bytes() == own))
        })
    }
}
