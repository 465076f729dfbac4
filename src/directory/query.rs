//! A request for a list.

use std::hash::{Hash, Hasher};

use super::{Cursor, Filter, Shown, Sort};
use crate::model::{Endpoint, Game};

pub(crate) const DEFAULT_LIMIT: usize = 1_000;
pub(crate) const MAX_LIMIT: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    pub game: Game,
    pub filter: Filter,
    pub sort: Sort,
    pub after: Option<Cursor>,
    pub limit: usize,
    pub format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    Json,
    /// Every match, unpaged, at 6 or 18 bytes a server.
    Compact,
    Protocol(&'static Encoder),
}

/// A protocol's own form of a list. The directory caches and shares it as it does any other.
#[derive(Debug)]
pub(crate) struct Encoder {
    /// Tells this encoder's lists from others' in the cache, so no two may share it.
    pub name: &'static str,
    pub encode: Encode,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Encode {
    /// From every match's address, in the query's order.
    Addresses(fn(&[Endpoint]) -> Vec<u8>),
    /// From the query's page of servers.
    Servers(fn(&[Shown]) -> Vec<u8>),
}

impl PartialEq for Encoder {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Encoder {}

impl Hash for Encoder {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Query {
    pub(crate) fn new(game: Game) -> Self {
        Self {
            game,
            filter: Filter::default(),
            sort: Sort::default(),
            after: None,
            limit: DEFAULT_LIMIT,
            format: Format::Json,
        }
    }

    /// How much memory the caller's own text takes.
    pub(super) fn text_bytes(&self) -> usize {
        let cursor = self.after.as_ref().and_then(|cursor| cursor.name.as_ref());
        self.filter.text_bytes() + cursor.map_or(0, |name| name.len())
    }
}
