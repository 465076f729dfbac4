//! A game's rows in address order, in runs that each lie together in memory.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use super::row::{OwnedRow, Row, View};
use crate::model::Endpoint;

/// Long enough for a scan to stream through, and short enough to shift for every change.
const LONGEST_RUN: usize = 128;
/// A run grows by this many rows, because doubling would leave a quarter of all memory unused.
const GROWTH: usize = 16;

/// Each run is under the lowest endpoint that belongs in it, and the first under the lowest of all.
#[derive(Default)]
pub(super) struct Rows(BTreeMap<Endpoint, Run>);

#[derive(Default)]
pub(crate) struct Run {
    rows: Vec<Row>,
    /// The rows' lines, one after another.
    lines: String,
}

impl Rows {
    /// Sets or removes the row of `endpoint`, and returns the one that was there.
    pub(super) fn replace(
        &mut self,
        endpoint: Endpoint,
        new: Option<&OwnedRow>,
    ) -> Option<OwnedRow> {
        if self.0.is_empty() {
            self.0.insert(Endpoint::LOWEST, Run::default());
        }
        let (&key, run) = self.0.range_mut(..=endpoint).next_back()?;
        let old = run.replace(endpoint, new);
        let is_short = run.rows.len() < LONGEST_RUN / 8;
        if run.rows.len() == LONGEST_RUN {
            let upper = run.split_off();
            self.0.insert(upper.rows[0].endpoint, upper);
        } else if is_short && new.is_none() {
            self.join_with_previous(key);
        }
        old
    }

    fn join_with_previous(&mut self, key: Endpoint) {
        let mut runs = self.0.range_mut(..=key).rev().map(|(_, run)| run);
        if let (Some(run), Some(previous)) = (runs.next(), runs.next())
            && previous.rows.len() + run.rows.len() < LONGEST_RUN
        {
            previous.rows.append(&mut run.rows);
            previous.lines.push_str(&run.lines);
            self.0.remove(&key);
        }
    }

    /// The first run that has a row after `after`.
    pub(super) fn run_after(&self, after: Option<Endpoint>) -> Option<&Run> {
        let holder = after.and_then(|after| self.0.range(..=after).next_back());
        let mut runs = self.0.range((
            holder.map_or(Bound::Unbounded, |(key, _)| Bound::Included(key)),
            Bound::Unbounded,
        ));
        runs.find(|(_, run)| run.last() > after).map(|(_, run)| run)
    }
}

impl Run {
    pub(super) fn last(&self) -> Option<Endpoint> {
        self.rows.last().map(|row| row.endpoint)
    }

    pub(super) fn views_after(&self, after: Option<Endpoint>) -> impl Iterator<Item = View<'_>> {
        let mut rest = self.lines.as_str();
        let views = self.rows.iter().map(move |row| {
            let line;
            (line, rest) = rest.split_at(row.line_bytes());
            View { row, line }
        });
        views.skip_while(move |view| Some(view.row.endpoint) <= after)
    }

    fn replace(&mut self, endpoint: Endpoint, new: Option<&OwnedRow>) -> Option<OwnedRow> {
        let place = self.rows.partition_point(|row| row.endpoint < endpoint);
        let is_there = self.rows.get(place).is_some_and(|row| row.endpoint == endpoint);
        let places = place..place + usize::from(is_there);
        let span = self.span(&places);
        let old_line = self.lines[span.clone()].to_owned();
        self.lines.replace_range(span, new.map_or("", |new| &new.line));
        if self.rows.len() == self.rows.capacity() && !is_there {
            self.rows.reserve_exact(GROWTH.min(self.rows.len().max(1)));
        }
        self.rows
            .splice(places, new.map(|new| new.row.clone()))
            .next()
            .map(|row| OwnedRow { row, line: old_line })
    }

    /// Where the lines of these rows are.
    fn span(&self, places: &Range<usize>) -> Range<usize> {
        let bytes = |rows: &[Row]| {
            if self.lines.is_empty() { 0 } else { rows.iter().map(Row::line_bytes).sum() }
        };
        let start = bytes(&self.rows[..places.start]);
        start..start + bytes(&self.rows[places.clone()])
    }

    fn split_off(&mut self) -> Self {
        let half = self.rows.len() / 2;
        let upper = Self {
            lines: self.lines.split_off(self.span(&(0..half)).end),
            rows: self.rows.split_off(half),
        };
        // Copies, because an allocator keeps a block whole when it is shrunk by half.
        *self = Self { rows: self.rows.clone(), lines: self.lines.clone() };
        upper
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::Shown;
    use crate::model::{Patch, Protocol};
    use crate::testing::endpoint;

    #[test]
    fn agrees_with_a_map_as_it_grows_and_shrinks() {
        let mut rows = Rows::default();
        let mut map = BTreeMap::new();
        let random = &mut fastrand::Rng::with_seed(1);
        for share_set in [0.9, 0.5, 0.02, 0.7, 0.0] {
            for _ in 0..8000 {
                let details =
                    Patch { name: "é".repeat(random.usize(..3)).parse().ok(), ..Patch::default() }
                        .into_details();
                let endpoint = endpoint(&format!("0.0.0.0:{}", random.u16(..1500)));
                let shown = Shown { endpoint, second: None, details, place: None };
                let new =
                    (random.f64() < share_set).then(|| OwnedRow::new(Protocol::Native, shown));
                let expected = map.remove(&endpoint);
                map.extend(new.as_ref().map(|new| (endpoint, new.line.clone())));
                assert_eq!(rows.replace(endpoint, new.as_ref()).map(|old| old.line), expected);
            }
            let (mut seen, mut after) = (Vec::new(), None);
            while let Some(run) = rows.run_after(after) {
                seen.extend(
                    run.views_after(after)
                        .take(50)
                        .map(|view| (view.row.endpoint, view.line.to_owned())),
                );
                after = seen.last().map(|&(endpoint, _)| endpoint);
            }
            assert!(seen.into_iter().eq(map.clone()));
            assert!(
                rows.0.len() <= 2 + map.len() / 8,
                "{} runs for {} rows",
                rows.0.len(),
                map.len()
            );
        }
    }
}
