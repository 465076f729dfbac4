//! Finds what a query asks for. The directory is locked only to choose and copy, not to sort.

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
        let (mut servers, total) = self.first(query, limit.saturating_add(1), |table, slot| {
            let view = table.view(slot);
            (order.rank(view).to_cursor(), view.shown())
        });
        let is_paged = order.sort != Sort::Random;
        if is_paged {
            servers.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        }
        let has_more = is_paged && servers.len() > limit;
        servers.truncate(limit);
        let next = servers.last().filter(|_| has_more).map(|(rank, _)| rank.clone());
        Page { servers: servers.into_iter().map(|(_, shown)| shown).collect(), total, next }
    }

    /// Every address of every match, in the query's order.
    pub(super) fn endpoints(&self, query: &Query) -> Vec<Endpoint> {
        let both = |(first, second)| [Some(first), second];
        if query.order.sort != Sort::Address {
            let servers = self.select(query).servers.into_iter();
            return servers.flat_map(|it| both((it.endpoint, it.second))).flatten().collect();
        }
        let (servers, _) = self.first(query, usize::MAX, Table::addresses);
        let mut endpoints: Vec<_> = servers.into_iter().flat_map(both).flatten().collect();
        endpoints.sort();
        endpoints
    }

    /// A copy of each of the first `wanted` matches, and how many there are in all.
    fn first<T>(
        &self,
        query: &Query,
        wanted: usize,
        copy: impl Fn(&Table, Slot) -> T,
    ) -> (Vec<T>, u64) {
        let Query { game, filter, order, after, .. } = query;
        self.read(game, |table, members| {
            let named = filter.servers.iter().filter_map(|&handle| match handle {
                Handle::Id(id) => Some(members.join(id)?.endpoint),
                Handle::Address(endpoint) => Some(endpoint),
            });
            let matches = table.matches(filter, named);
            let total = table::count(&matches) as u64;
            let slots = table.first(matches, *order, after.as_ref().map(Cursor::borrowed), wanted);
            (slots.into_iter().map(|slot| copy(table, slot)).collect(), total)
        })
    }
}

#[cfg(test)]
mod tests;
