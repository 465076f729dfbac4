//! The filter of a query, and the matcher that tests one row against it without using an index.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use memchr::memmem::Finder;
use strum::{EnumCount, IntoEnumIterator};

use super::attribute::{FilterAttribute, NumericField, protocol_value};
use super::range::{NumberRange, number_in};
use super::row::{RowTexts, RowView, meta_value};
use crate::model::{IdOrAddress, Protocol, plain};

pub(super) type FilterValues = BTreeSet<CompactString>;

/// The conditions of a query, all of which a server must meet. Values are stored in sets, so filters that
/// differ only in the order or repetition of their values are equal and share a cached list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Filter {
    /// For each attribute here, the server must have at least one of the values.
    pub(super) any_of: BTreeMap<FilterAttribute, FilterValues>,
    pub(super) tags: FilterValues,
    pub(super) not_tags: FilterValues,
    pub(super) version_prefix: CompactString,
    pub(super) meta: BTreeMap<CompactString, FilterValues>,
    /// For each `meta` key here, the value must be a number in the range.
    pub(super) ranges: BTreeMap<CompactString, NumberRange>,
    /// If this is not empty, the server must have one of these ids or addresses.
    pub(super) servers: BTreeSet<IdOrAddress>,
    /// The minimum value of each [`NumericField`], indexed by the field's discriminant.
    least: [u16; NumericField::COUNT],
    pub(super) name_contains: CompactString,
    /// Each of these words must occur in the server's name, map, mode or tags.
    pub(super) words: FilterValues,
}

impl Filter {
    /// Returns a filter for the servers that registered through `protocol`. A game's own protocol lists only
    /// those servers.
    pub(crate) fn of_protocol(protocol: Protocol) -> Self {
        let mut filter = Self::default();
        filter.allow(FilterAttribute::Protocol, &protocol_value(protocol));
        filter
    }

    /// Adds `value` to the accepted values of `attribute`. A server matches if it has any one of them.
    pub(crate) fn allow(&mut self, attribute: FilterAttribute, value: &str) {
        self.any_of.entry(attribute).or_default().insert(plain(value));
    }

    pub(crate) fn require(&mut self, field: NumericField, least: u16) {
        self.least[field as usize] = self.least[field as usize].max(least);
    }

    /// Returns this filter without the condition that a menu for `attribute` would replace, or `None` if it
    /// has no such condition. A menu stands for one value, so several tags are not its choice.
    pub(super) fn without_choice_of(&self, attribute: FilterAttribute) -> Option<Self> {
        match attribute {
            FilterAttribute::Tag => {
                (self.tags.len() == 1).then(|| Self { tags: FilterValues::new(), ..self.clone() })
            }
            _ => self.any_of.contains_key(&attribute).then(|| {
                let mut filter = self.clone();
                filter.any_of.remove(&attribute);
                filter
            }),
        }
    }

    pub(super) fn minimums(&self) -> impl Iterator<Item = (NumericField, u16)> {
        NumericField::iter().zip(self.least).filter(|&(_, least)| least > 0)
    }

    /// Returns roughly how many sets of slots the index must combine for this filter, to estimate the cost.
    pub(super) fn sets(&self) -> usize {
        self.any_of.values().chain([&self.tags, &self.not_tags]).map(FilterValues::len).sum()
    }

    /// Returns the approximate memory use of this filter, which counts towards the size of a cache entry.
    pub(super) fn bytes(&self) -> usize {
        const ITEM: usize = 2 * size_of::<CompactString>();
        let Self {
            any_of,
            tags,
            not_tags,
            version_prefix,
            meta,
            ranges,
            servers,
            name_contains,
            words,
            ..
        } = self;
        let sets = any_of.values().chain(meta.values()).chain([tags, not_tags, words]);
        let texts = sets
            .flatten()
            .chain(meta.keys())
            .chain(ranges.keys())
            .chain([version_prefix, name_contains]);
        texts.map(|text| ITEM + text.len()).sum::<usize>() + ITEM * servers.len()
    }

    pub(super) fn matcher(&self) -> FilterMatcher<'_> {
        let name = Some(&self.name_contains).filter(|name| !name.is_empty());
        let name = name.map(|name| TextCondition::Name(Finder::new(name).into()));
        let words = self.words.iter().map(|word| TextCondition::Word(Finder::new(word).into()));
        let meta = self.meta.iter().map(|(key, wanted)| TextCondition::Meta(key, wanted));
        // Ranges come first, because they cost the least and may leave the others fewer servers to read.
        let ranges = self.ranges.iter().map(|(key, &range)| TextCondition::Range(key, range));
        FilterMatcher { filter: self, texts: ranges.chain(name).chain(words).chain(meta).collect() }
    }
}

/// A condition on a server's texts, which takes a pass over all the servers that may still match.
pub(super) enum TextCondition<'a> {
    /// The name contains this text.
    Name(Box<Finder<'a>>),
    /// The name or the keywords (map, mode and tags) contain this word.
    Word(Box<Finder<'a>>),
    /// The `meta` pair with this key has one of these values.
    Meta(&'a str, &'a FilterValues),
    /// The `meta` pair with this key has a number in this range.
    Range(&'a str, NumberRange),
}

impl TextCondition<'_> {
    fn holds(&self, texts: RowTexts<&str>) -> bool {
        let has = |text: &str, finder: &Finder<'_>| finder.find(text.as_bytes()).is_some();
        match self {
            Self::Name(finder) => has(texts.name, finder),
            Self::Word(finder) => has(texts.name, finder) || has(texts.keywords, finder),
            Self::Meta(key, wanted) => has_pair(texts.pairs, key, wanted),
            Self::Range(key, range) => range.contains(number_in(texts.pairs, key)),
        }
    }
}

pub(super) fn has_pair(pairs: &str, key: &str, wanted: &FilterValues) -> bool {
    meta_value(pairs, key).is_some_and(|own| wanted.contains(own))
}

/// A filter with its substring searchers built in advance, so that it can be tested against many servers.
pub(super) struct FilterMatcher<'a> {
    pub filter: &'a Filter,
    pub texts: Vec<TextCondition<'a>>,
}

impl FilterMatcher<'_> {
    /// Returns the searcher for a non-empty text that every matching server must have in its name or
    /// keywords, if the filter has such a condition.
    pub(super) fn first_text(&self) -> Option<&Finder<'_>> {
        self.texts.iter().find_map(|condition| match condition {
            TextCondition::Name(finder) | TextCondition::Word(finder) => Some(&**finder),
            TextCondition::Meta(..) | TextCondition::Range(..) => None,
        })
    }

    pub(super) fn matches(&self, RowView { row, texts }: RowView<'_>) -> bool {
        let filter = self.filter;
        let has_any = |attribute: FilterAttribute, wanted: &FilterValues| {
            attribute.values(row).any(|value| wanted.contains(&value))
        };
        let has_all_tags = || {
            let own = FilterAttribute::Tag.values(row).filter(|tag| filter.tags.contains(tag));
            own.collect::<FilterValues>() == filter.tags
        };
        let handles = || {
            let id = row.details.id();
            id.map(IdOrAddress::Id).into_iter().chain([IdOrAddress::Address(row.endpoint)])
        };
        let prefix = &*filter.version_prefix;
        filter.minimums().all(|(field, least)| field.of(&row.details) >= least)
            && filter.any_of.iter().all(|(&attribute, wanted)| has_any(attribute, wanted))
            && (filter.tags.is_empty() || has_all_tags())
            && (filter.not_tags.is_empty() || !has_any(FilterAttribute::Tag, &filter.not_tags))
            && (prefix.is_empty()
                || FilterAttribute::Version.values(row).any(|it| it.starts_with(prefix)))
            && (filter.servers.is_empty() || handles().any(|own| filter.servers.contains(&own)))
            && self.texts.iter().all(|condition| condition.holds(texts))
    }
}
