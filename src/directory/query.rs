//! A query for a list of one game's servers, and the formats in which the list can be encoded.

use std::hash::{Hash, Hasher};

use super::{Filter, ListOrder, PageCursor, PublicListing, Sort};
use crate::model::{Endpoint, Game, GeoLocation};

pub(crate) const DEFAULT_LIMIT: usize = 1_000;
pub(crate) const MAX_LIMIT: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ListQuery {
    pub game: Game,
    pub filter: Filter,
    pub order: ListOrder,
    pub after: Option<PageCursor>,
    pub limit: usize,
    pub format: ListFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ListFormat {
    Json,
    /// The addresses of all matches, without paging, in 6 bytes for IPv4 and 18 bytes for IPv6.
    Compact,
    Protocol(&'static ListEncoder),
}

/// An encoder for a game protocol's own list format. The directory caches its output like any other list.
#[derive(Debug)]
pub(crate) struct ListEncoder {
    /// The name that identifies this encoder in cache keys. It must be unique among encoders.
    pub name: &'static str,
    pub encode: EncodeFn,
}

/// A function that encodes a list. The variant says which input the function needs.
#[derive(Clone, Copy, Debug)]
pub(crate) enum EncodeFn {
    /// The function takes the addresses of all matches, in the query's sort order.
    Addresses(fn(&[Endpoint]) -> Vec<u8>),
    /// The function takes the page of servers that the query selects.
    Servers(fn(&[PublicListing]) -> Vec<u8>),
    /// Like `Servers`, but the servers include their large fields, up to the total size that
    /// [`super::large_fields`] allows.
    Whole(fn(&[PublicListing]) -> Vec<u8>),
}

impl PartialEq for ListEncoder {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for ListEncoder {}

impl Hash for ListEncoder {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ListQuery {
    pub(crate) fn new(game: Game) -> Self {
        Self {
            game,
            filter: Filter::default(),
            order: ListOrder::default(),
            after: None,
            limit: DEFAULT_LIMIT,
            format: ListFormat::Json,
        }
    }

    /// Sets the caller's location, which `sort=near` needs. `locate` is called only for that sort order.
    pub(crate) fn asked_from(mut self, locate: impl FnOnce() -> Option<GeoLocation>) -> Self {
        self.order.origin = (self.order.sort == Sort::Near).then(locate).flatten();
        self
    }

    /// Returns the approximate memory use of the text that the caller supplied in the filter and the cursor.
    pub(super) fn bytes(&self) -> usize {
        let cursor = self.after.as_ref().and_then(|cursor| cursor.name.as_ref());
        self.filter.bytes() + cursor.map_or(0, |name| name.len())
    }
}
