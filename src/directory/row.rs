//! A row, which is one server as queries see it, and the texts that are precomputed for searching it.
//!
//! Servers' details are scattered across the heap, and folding text (removing case, accents and colour codes)
//! is slow. So the text that a query has to read for every server is prepared once, when the row is written,
//! as three strings:
//!
//! ```text
//! name      the server's name, without its markup and folded by `searchable`
//! keywords  the map, the mode and the tags, folded in the same way and separated by spaces
//! pairs     the `meta` pairs, as key ␅ value ␄ key ␅ value ␄ …
//! ```
//!
//! Fields cannot contain control characters, so the separators never occur inside a key or a value.

use std::sync::Arc;

use compact_str::CompactString;

use super::display::PublicListing;
use crate::model::{Endpoint, GeoLocation, Protocol, ServerDetails, plain, searchable};

const AFTER_KEY: char = '\x05';
const AFTER_VALUE: char = '\x04';

#[derive(Clone, PartialEq)]
pub(super) struct Row {
    pub endpoint: Endpoint,
    pub protocol: Protocol,
    pub details: Arc<ServerDetails>,
    pub location: Option<GeoLocation>,
}

impl Row {
    pub(super) fn public_listing(&self, second: Option<Endpoint>) -> PublicListing {
        PublicListing {
            endpoint: self.endpoint,
            second,
            details: self.details.clone(),
            location: self.location,
        }
    }
}

/// The three precomputed texts of a row, which the module documentation describes.
#[derive(Clone, Copy)]
pub(super) struct RowTexts<Text> {
    pub name: Text,
    pub keywords: Text,
    pub pairs: Text,
}

impl<Text> RowTexts<Text> {
    pub(super) fn map<'a, Other>(&'a self, change: impl Fn(&'a Text) -> Other) -> RowTexts<Other> {
        let Self { name, keywords, pairs } = self;
        RowTexts { name: change(name), keywords: change(keywords), pairs: change(pairs) }
    }
}

impl RowTexts<&str> {
    pub(super) fn bytes(&self) -> usize {
        self.name.len() + self.keywords.len() + self.pairs.len()
    }
}

/// The new value of each text that a write changes. An unchanged text is `None`, and is not computed again.
pub(super) type ChangedTexts = RowTexts<Option<CompactString>>;

impl ChangedTexts {
    pub(super) fn of(old: Option<&ServerDetails>, new: &ServerDetails) -> Self {
        let old = old.filter(|old| old.markup == new.markup);
        let has_other_keywords = |old: &ServerDetails| {
            old.map != new.map || old.mode != new.mode || old.tags() != new.tags()
        };
        Self {
            name: old
                .is_none_or(|old| old.name != new.name)
                .then(|| searchable(&new.markup.strip(&new.name))),
            keywords: old.is_none_or(has_other_keywords).then(|| keywords(new)),
            pairs: old.is_none_or(|old| old.meta != new.meta).then(|| pairs(new)),
        }
    }
}

fn keywords(details: &ServerDetails) -> CompactString {
    let tags = details.tags().iter();
    let mut keywords = CompactString::default();
    for text in [&*details.map, &details.mode].into_iter().chain(tags).filter(|it| !it.is_empty()) {
        keywords.extend([&searchable(&details.markup.strip(text)), " "]);
    }
    keywords
}

fn pairs(details: &ServerDetails) -> CompactString {
    let mut pairs = CompactString::default();
    for (key, value) in details.meta.pairs() {
        pairs.push_str(key);
        pairs.push(AFTER_KEY);
        pairs.push_str(&plain(value));
        pairs.push(AFTER_VALUE);
    }
    pairs
}

/// A borrowed row together with its precomputed texts.
#[derive(Clone, Copy)]
pub(super) struct RowView<'a> {
    pub row: &'a Row,
    pub texts: RowTexts<&'a str>,
}

/// An owned copy of everything that a table stores about one server.
pub(super) struct OwnedRow {
    pub row: Row,
    /// The server's address in the other IP family, if it has both an IPv4 and an IPv6 address.
    pub second: Option<Endpoint>,
    pub texts: RowTexts<CompactString>,
}

impl OwnedRow {
    pub(super) fn view(&self) -> RowView<'_> {
        RowView { row: &self.row, texts: self.texts.map(CompactString::as_str) }
    }
}

pub(super) fn meta_value<'a>(mut pairs: &'a str, key: &str) -> Option<&'a str> {
    while let Some(end) = memchr::memchr(AFTER_VALUE as u8, pairs.as_bytes()) {
        let value = pairs[..end].strip_prefix(key).and_then(|rest| rest.strip_prefix(AFTER_KEY));
        if value.is_some() {
            return value;
        }
        pairs = &pairs[end + 1..];
    }
    None
}
