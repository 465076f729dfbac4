//! Runs a query against its game's table. The game's lock is held for one short step at a time, and the
//! results are copied out, so that they can be encoded without the lock. The table does the filtering and
//! sorting, and `tests` checks the results against an independent implementation.

use std::time::Duration;

use fixedbitset::FixedBitSet;

use super::catalog::SharedGameState;
use super::table::{self, FilterScan, RowSlot, ServerTable};
use super::{Filter, GameIndex, ListQuery, PageCursor, PublicListing, Sort};
use crate::model::{Endpoint, IdOrAddress};
use crate::scheduler::{before_step, time_for};

/// The approximate duration of one step of a scan.
const SCAN_STEP: Duration = Duration::from_micros(100);
/// The number of rows that an unpaged list copies before it releases the game's lock.
const ROWS_PER_STEP: usize = 1024;
const NANOSECONDS_TO_SORT_ONE: u64 = 200;

pub(crate) struct ResultPage {
    pub servers: Vec<PublicListing>,
    /// The number of matches on the earlier pages that [`GameIndex::select`] skipped before `servers`.
    pub skipped: usize,
    /// The number of servers that match the query, across all pages.
    pub total: u64,
    pub next: Option<PageCursor>,
}

impl GameIndex {
    /// Finds the query's first `limit` matches, divides them into pages of `size` rows, and returns the last
    /// page. If `size` equals `limit`, that page has all of them.
    pub(super) async fn select(&self, query: &ListQuery, size: usize) -> ResultPage {
        let &ListQuery { order, limit, .. } = query;
        let after = query.after.as_ref().map(PageCursor::borrowed);
        let mut search = self.search(query, limit).await;
        let page = search.read(|table, matches| {
            let total = table::count(matches) as u64;
            // We ask for one row more than the limit, to find out whether there is a next page.
            let slots = table.first(std::mem::take(matches), order, after, limit.saturating_add(1));
            let has_more = order.sort != Sort::Random && slots.len() > limit;
            let slots = &slots[..slots.len().min(limit)];
            let last = slots.last().filter(|_| has_more);
            let next = last.map(|&slot| table.sort_key(slot, order).to_cursor());
            let skipped = slots.len().saturating_sub(1) / size * size;
            let servers = slots[skipped..].iter().map(|&slot| table.public_listing(slot)).collect();
            ResultPage { servers, skipped, total, next }
        });
        page.await
    }

    /// Returns the addresses of all matches, in the query's sort order. A server that has both an IPv4 and an
    /// IPv6 address contributes both.
    pub(super) async fn endpoints(&self, query: &ListQuery) -> Vec<Endpoint> {
        let (search, order) = (self.search(query, ROWS_PER_STEP).await, query.order);
        let mut servers = if matches!(order.sort, Sort::Address | Sort::Random) {
            search.copy_all(ServerTable::addresses).await
        } else {
            let ranked = |table: &ServerTable, slot| {
                (table.sort_key(slot, order).to_cursor(), table.addresses(slot))
            };
            let mut servers = search.copy_all(ranked).await;
            before_step(time_for(servers.len(), NANOSECONDS_TO_SORT_ONE)).await;
            servers.sort_unstable();
            servers.into_iter().map(|(_, addresses)| addresses).collect()
        };
        before_step(time_for(servers.len(), NANOSECONDS_TO_SORT_ONE)).await;
        if order.sort == Sort::Random {
            fastrand::shuffle(&mut servers);
        }
        let both = |(first, second)| [Some(first), second];
        let mut endpoints: Vec<_> = servers.into_iter().flat_map(both).flatten().collect();
        if order.sort == Sort::Address {
            endpoints.sort();
            // If a server's row moved from one of its addresses to the other between two steps, the server
            // may have been copied twice.
            endpoints.dedup();
        }
        endpoints
    }

    /// Waits until the scheduler has time for the first step, and returns a search that has not started yet.
    /// `wanted` is the maximum number of rows that one step will find and copy.
    pub(super) async fn search<'a>(
        &self,
        query: &'a ListQuery,
        wanted: usize,
    ) -> IncrementalSearch<'a> {
        let game = self.state(&query.game);
        let longest = game.read().table.time_to_select(&query.filter, wanted);
        before_step(longest).await;
        IncrementalSearch { game, filter: &query.filter, scan: None }
    }
}

/// A scan of one game's table that releases the game's lock between steps.
pub(super) struct IncrementalSearch<'a> {
    pub game: SharedGameState,
    filter: &'a Filter,
    /// The scan's progress. It is `None` until the first step, because creating it requires the game's lock.
    scan: Option<FilterScan<'a>>,
}

impl IncrementalSearch<'_> {
    /// Runs the scan until its result is up to date. Then, still holding the game's lock, calls `read` with
    /// the table and the set of matching slots.
    pub(super) async fn read<T>(
        &mut self,
        read: impl FnOnce(&ServerTable, &mut FixedBitSet) -> T,
    ) -> T {
        loop {
            {
                let state = self.game.read();
                let scan = self.scan.get_or_insert_with(|| {
                    let named = self.filter.servers.iter().filter_map(|&handle| match handle {
                        IdOrAddress::Id(id) => Some(state.listings_by_id.join(id)?.endpoint),
                        IdOrAddress::Address(endpoint) => Some(endpoint),
                    });
                    FilterScan::new(&state.table, self.filter, named)
                });
                if scan.step(&state.table) {
                    return read(&state.table, scan.matches());
                }
            }
            before_step(SCAN_STEP).await;
        }
    }

    /// Calls `copy` for every match, [`ROWS_PER_STEP`] rows at a time. Each step resumes after the last
    /// address copied, so a server that matches the whole time is copied exactly once, even if its slot
    /// changes.
    async fn copy_all<T>(mut self, copy: impl Fn(&ServerTable, RowSlot) -> T) -> Vec<T> {
        let (mut copies, mut after) = (Vec::new(), None);
        loop {
            // Reserve before taking the game's lock, so that the vector is not reallocated while it is held.
            copies.reserve(ROWS_PER_STEP);
            let step = self.read(|table, matches| {
                let slots = table.first_by_address(matches, after, ROWS_PER_STEP);
                copies.extend(slots.iter().map(|&slot| copy(table, slot)));
                slots.get(ROWS_PER_STEP - 1).map(|&slot| table.addresses(slot).0)
            });
            after = step.await;
            if after.is_none() {
                return copies;
            }
            before_step(SCAN_STEP).await;
        }
    }
}

#[cfg(test)]
mod tests;
