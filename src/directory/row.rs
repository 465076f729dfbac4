//! A server as a query sees it.
//!
//! Details lie all over memory, so what a query must read of every server is copied into two texts:
//!
//! ```text
//! name    as `searchable` gives it
//! pairs   key ␅ value ␄ key ␅ value ␄ … second address
//! ```
//!
//! No field holds a control character, so a mark is never part of one.

use std::net::SocketAddr;
use std::sync::Arc;

use compact_str::{CompactString, ToCompactString};

use super::presentation::Shown;
use crate::model::{Details, Endpoint, Place, Protocol, plain, searchable};

const AFTER_KEY: char = '\x05';
const AFTER_VALUE: char = '\x04';

#[derive(Clone, PartialEq)]
pub(super) struct Row {
    pub endpoint: Endpoint,
    pub protocol: Protocol,
    pub details: Arc<Details>,
    pub place: Option<Place>,
}

/// A row and its texts.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub row: &'a Row,
    pub name: &'a str,
    pub pairs: &'a str,
}

#[derive(Clone, PartialEq)]
pub(super) struct OwnedRow {
    pub row: Row,
    pub name: CompactString,
    pub pairs: CompactString,
}

impl OwnedRow {
    pub(super) fn new(
        protocol: Protocol,
        Shown { endpoint, second, details, place }: Shown,
    ) -> Self {
        let mut pairs = CompactString::default();
        for (key, value) in details.meta.pairs() {
            pairs.push_str(key);
            pairs.push(AFTER_KEY);
            pairs.push_str(&plain(value));
            pairs.push(AFTER_VALUE);
        }
        pairs.extend(second.map(|second| second.to_compact_string()));
        let name = searchable(&details.name);
        Self { row: Row { endpoint, protocol, details, place }, name, pairs }
    }

    pub(super) fn view(&self) -> View<'_> {
        View { row: &self.row, name: &self.name, pairs: &self.pairs }
    }
}

impl View<'_> {
    pub(super) fn to_owned(self) -> OwnedRow {
        OwnedRow { row: self.row.clone(), name: self.name.into(), pairs: self.pairs.into() }
    }

    pub(super) fn shown(self) -> Shown {
        self.row.shown(self.pairs)
    }
}

impl Row {
    pub(super) fn shown(&self, pairs: &str) -> Shown {
        let Self { endpoint, ref details, place, .. } = *self;
        Shown { endpoint, second: second_address(pairs), details: details.clone(), place }
    }
}

pub(super) fn second_address(pairs: &str) -> Option<Endpoint> {
    if pairs.is_empty() || pairs.ends_with(AFTER_VALUE) {
        return None;
    }
    pairs.rsplit(AFTER_VALUE).next()?.parse::<SocketAddr>().ok().map(Endpoint::from)
}

/// As bytes, since splitting such short text is several times quicker that way.
pub(super) fn meta_value<'a>(pairs: &'a str, key: &str) -> Option<&'a [u8]> {
    let mut pairs = pairs.as_bytes().split(|&byte| byte == AFTER_VALUE as u8);
    pairs.find_map(|pair| pair.strip_prefix(key.as_bytes())?.strip_prefix(&[AFTER_KEY as u8]))
}
