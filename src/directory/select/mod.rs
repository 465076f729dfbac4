//! Finds what a query asks for. The directory is locked to choose, order and copy, but not to encode.

use super::table::{self, Slot, Table};
use super::{Cursor, GameIndex, Handle, Query, Shown, Sort};
use crate::model::Endpoint;

pub(crate) struct Page {
    pub servers: Vec<Shown>,
    /// Of all matches, on every page.
    pub total: u64,
    pub next: Option<Cursor>,
}

impl GameIndex {
    pub(super) fn select(&self, query: &Query) -> Page {
        let &Query { order, limit, .. } = query;
        // One more than a page, to learn whether another follows.
        self.first(query, limit.saturating_add(1), |table, slots, total| {
            let has_more = order.sort != Sort::Random && slots.len() > limit;
            let slots = &slots[..slots.len().min(limit)];
            let last = slots.last().filter(|_| has_more);
            let next = last.map(|&slot| order.rank(table.view(slot)).to_cursor());
            Page { servers: slots.iter().map(|&slot| table.shown(slot)).collect(), total, next }
        })
    }

    /// Every address of every match, in the query's order.
    pub(super) fn endpoints(&self, query: &Query) -> Vec<Endpoint> {
        let servers: Vec<_> = self.first(query, usize::MAX, |table, slots, _| {
            slots.iter().map(|&slot| table.addresses(slot)).collect()
        });
        let both = |(first, second)| [Some(first), second];
        let mut endpoints: Vec<_> = servers.into_iter().flat_map(both).flatten().collect();
        if query.order.sort == Sort::Address {
            endpoints.sort();
        }
        endpoints
    }

    /// Gives `copy` the first `wanted` matches, and how many there are in all.
    fn first<T>(
        &self,
        query: &Query,
        wanted: usize,
        copy: impl FnOnce(&Table, &[Slot], u64) -> T,
    ) -> T {
        let Query { game, filter, order, after, .. } = query;
        self.read(game, |table, members| {
            let named = filter.servers.iter().filter_map(|&handle| match handle {
                Handle::Id(id) => Some(members.join(id)?.endpoint),
                Handle::Address(endpoint) => Some(endpoint),
            });
            let matches = table.matches(filter, named);
            let total = table::count(&matches) as u64;
            let slots = table.first(matches, *order, after.as_ref().map(Cursor::borrowed), wanted);
            copy(table, &slots, total)
        })
    }
}

#[cfg(test)]
mod tests;
