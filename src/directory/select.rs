//! Finds the page that a query asks for, in one pass and without sorting the whole game.

use std::ops::ControlFlow;

use super::row::View;
use super::{Cursor, Filter, GameIndex, Query, Rank, Shown, Sort};
use crate::model::Endpoint;

pub(crate) struct Page {
    pub servers: Vec<Shown>,
    /// Of all matches, on every page.
    pub total: u64,
    pub next: Option<Cursor>,
}

impl GameIndex {
    pub(super) fn select(&self, query: &Query) -> Page {
        let Query { game, filter, sort, after, limit, .. } = query;
        // A page of a large game needs no full scan if its total is already counted.
        let counted = (*sort == Sort::Address && *filter == Filter::default())
            .then(|| self.counts(game).servers());
        let start = counted.and(after.as_ref()).map(|cursor| cursor.endpoint);
        let after = after.as_ref().map(Cursor::borrowed);
        let matcher = filter.matcher();

        // One more than a page, to learn whether another follows.
        let mut best = Best { wanted: limit.saturating_add(1), servers: Vec::new(), cut_off: None };
        let mut matches = 0;
        self.scan(game, start, |view| {
            if matcher.matches(view) {
                matches += 1;
                let rank = sort.rank(view);
                if after.is_none_or(|after| rank > after) {
                    best.offer(rank, view);
                }
            }
            if counted.is_some() && best.servers.len() == best.wanted {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });

        let mut servers = best.servers;
        servers.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let has_more = servers.len() > *limit;
        servers.truncate(*limit);
        let next = servers.last().filter(|_| has_more).map(|(rank, _)| rank.clone());
        // A count from before the scan may be a moment out of date; a scan of everything is not.
        let saw_all = start.is_none() && !has_more;
        let servers = servers.into_iter().map(|(_, shown)| shown).collect();
        Page { servers, total: counted.filter(|_| !saw_all).unwrap_or(matches), next }
    }

    /// Every address of every match, in the query's order.
    pub(super) fn endpoints(&self, query: &Query) -> Vec<Endpoint> {
        if query.sort != Sort::Address {
            let servers = self.select(query).servers.into_iter();
            return servers.flat_map(|it| [Some(it.endpoint), it.second]).flatten().collect();
        }
        let matcher = query.filter.matcher();
        let (mut endpoints, mut seconds) = (Vec::new(), Vec::new());
        self.scan(&query.game, None, |view| {
            if matcher.matches(view) {
                endpoints.push(view.row.endpoint);
                seconds.extend(view.second());
            }
            ControlFlow::Continue(())
        });
        if !seconds.is_empty() {
            endpoints.append(&mut seconds);
            endpoints.sort();
        }
        endpoints
    }
}

/// The first `wanted` servers of an order, and some more, from servers offered in any order.
struct Best {
    wanted: usize,
    servers: Vec<(Cursor, Shown)>,
    /// No server that ranks after this can be among them.
    cut_off: Option<Cursor>,
}

impl Best {
    fn offer(&mut self, rank: Rank<&str>, view: View<'_>) {
        if self.cut_off.as_ref().is_some_and(|cut_off| rank > cut_off.borrowed()) {
            return;
        }
        self.servers.push((rank.to_cursor(), view.shown()));
        if self.servers.len() > self.wanted.saturating_add(self.wanted / 2) {
            let (_, (last, _), _) =
                self.servers.select_nth_unstable_by(self.wanted - 1, |a, b| a.0.cmp(&b.0));
            self.cut_off = Some(last.clone());
            self.servers.truncate(self.wanted);
        }
    }
}
