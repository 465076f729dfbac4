//! A request for a list.

use std::hash::{Hash, Hasher};

use super::{Cursor, Filter, Order, Shown, Sort};
use crate::model::{Endpoint, Game, Place, Protocol};

pub(crate) const DEFAULT_LIMIT: usize = 1_000;
pub(crate) const MAX_LIMIT: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    pub game: Game,
    pub filter: Filter,
    pub order: Order,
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
    /// The same with their large fields, for as many as [`super::whole`] has room for. The query must keep
    /// to this protocol's servers.
    Whole(Protocol, fn(&[Shown]) -> Vec<u8>),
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

/// About how many sets of servers the counts and the order take. Each costs 1 µs for 100,000 servers.
const SETS_FOR_ANY_QUERY: u64 = 30;

impl Query {
    pub(crate) fn new(game: Game) -> Self {
        Self {
            game,
            filter: Filter::default(),
            order: Order::default(),
            after: None,
            limit: DEFAULT_LIMIT,
            format: Format::Json,
        }
    }

    /// The same for a caller who is wherever `locate` says. It is asked only if that matters.
    pub(crate) fn asked_from(mut self, locate: impl FnOnce() -> Option<Place>) -> Self {
        self.order.origin = (self.order.sort == Sort::Near).then(locate).flatten();
        self
    }

    /// About how many microseconds it takes to find and encode, in a game of so many `servers`.
    pub(super) fn cost(&self, servers: u64) -> u64 {
        let found = servers.min(self.limit as u64);
        let writing = match self.format {
            Format::Json | Format::Protocol(Encoder { encode: Encode::Servers(_), .. }) => {
                2 * found
            }
            Format::Protocol(Encoder { encode: Encode::Whole(..), .. }) => 20 * found,
            _ if self.order.sort == Sort::Address => {
                return self.cost_of_search(servers) + found / 32;
            }
            _ => 0,
        };
        self.cost_of_page(servers) + writing
    }

    /// The same without the encoding.
    pub(super) fn cost_of_page(&self, servers: u64) -> u64 {
        self.cost_of_search(servers) + servers.min(self.limit as u64) / 2
    }

    fn cost_of_search(&self, servers: u64) -> u64 {
        let sets = SETS_FOR_ANY_QUERY + self.filter.sets() as u64;
        self.filter.passes_over_text() as u64 * servers / 100 + sets * servers / 100_000
    }

    /// About how much memory the caller's own text takes.
    pub(super) fn bytes(&self) -> usize {
        let cursor = self.after.as_ref().and_then(|cursor| cursor.name.as_ref());
        self.filter.bytes() + cursor.map_or(0, |name| name.len())
    }
}
