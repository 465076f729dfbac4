//! Finds the page that a query asks for, in one pass and without sorting the whole game.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::{Catalog, Cursor, Filter, Query, Row, Sort};
use crate::model::{Details, Endpoint};

/// Rows that are read before a waiting change gets through. Their details fit the processor's cache.
const CHUNK: usize = 256;

pub(crate) struct Page {
    pub servers: Vec<(Endpoint, Arc<Details>)>,
    /// Of all matches, on every page.
    pub total: u64,
    pub next: Option<Cursor>,
}

impl Catalog {
    pub(crate) fn select(&self, query: &Query) -> Page {
        let Query { game, filter, sort, after, limit, .. } = query;
        // The first page of a large game needs no scan if its total is already counted.
        let counted = (*sort == Sort::Address && *filter == Filter::default())
            .then(|| self.counts(game).servers());
        let start = counted.and(after.as_ref()).map(|cursor| cursor.endpoint);
        let after = after.as_ref().map(Cursor::borrowed);

        // One more than a page, to learn whether another follows.
        let mut best = Best {
            sort: *sort,
            wanted: limit.saturating_add(1),
            servers: Vec::new(),
            cut_off: None,
        };
        let mut matches = 0;
        self.scan(game, start, CHUNK, |rows| {
            warm(rows, query);
            for &(&endpoint, row) in rows.iter().filter(|(_, row)| filter.matches(row)) {
                matches += 1;
                best.offer(endpoint, &row.details, after);
            }
            if counted.is_some() && best.servers.len() >= best.wanted {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });

        let mut servers = best.into_sorted();
        let has_more = servers.len() > *limit;
        servers.truncate(*limit);
        let last = servers.last().filter(|_| has_more);
        let next = last.map(|(endpoint, details)| sort.rank(*endpoint, details).to_cursor());
        // A count from before the scan may be a moment out of date; a scan of everything is not.
        let saw_all = start.is_none() && !has_more;
        Page { servers, total: counted.filter(|_| !saw_all).unwrap_or(matches), next }
    }
}

/// Details lie all over memory, and a filter's branches make it wait for each in turn. These loops
/// have none, so their reads overlap, and the filter then finds everything in the cache.
fn warm(rows: &[(&Endpoint, &Row)], query: &Query) {
    let touch = |read: fn(&Details) -> usize| {
        black_box(rows.iter().map(|(_, row)| read(&row.details)).sum::<usize>())
    };
    touch(|details| {
        let texts = details.map.len()
            + details.mode.len()
            + details.version.len()
            + details.folded_name().len();
        texts + usize::from(details.max_players) + details.meta.pairs().len()
    });
    if query.sort == Sort::Name || !query.filter.name_contains.is_empty() {
        touch(|details| details.folded_name().bytes().next().map_or(0, usize::from));
    }
    if !query.filter.meta.is_empty() {
        touch(|details| {
            details.meta.pairs().next().map_or(0, |(key, value)| key.len() + value.len())
        });
    }
}

/// The first `wanted` servers of an order, from servers offered in any order.
struct Best {
    sort: Sort,
    wanted: usize,
    servers: Vec<(Endpoint, Arc<Details>)>,
    /// No server that ranks after this can be among them.
    cut_off: Option<Cursor>,
}

impl Best {
    fn offer(
        &mut self,
        endpoint: Endpoint,
        details: &Arc<Details>,
        after: Option<super::Rank<&str>>,
    ) {
        let rank = self.sort.rank(endpoint, details);
        if after.is_some_and(|after| rank <= after)
            || self.cut_off.as_ref().is_some_and(|cut| rank > cut.borrowed())
        {
            return;
        }
        self.servers.push((endpoint, details.clone()));
        if self.servers.len() / 2 >= self.wanted {
            let sort = self.sort;
            let (_, (endpoint, details), _) =
                self.servers.select_nth_unstable_by(self.wanted - 1, |a, b| compare(sort, a, b));
            self.cut_off = Some(sort.rank(*endpoint, details).to_cursor());
            self.servers.truncate(self.wanted);
        }
    }

    fn into_sorted(mut self) -> Vec<(Endpoint, Arc<Details>)> {
        self.servers.sort_unstable_by(|a, b| compare(self.sort, a, b));
        self.servers
    }
}

fn compare(
    sort: Sort,
    a: &(Endpoint, Arc<Details>),
    b: &(Endpoint, Arc<Details>),
) -> std::cmp::Ordering {
    sort.rank(a.0, &a.1).cmp(&sort.rank(b.0, &b.1))
}
