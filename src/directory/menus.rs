//! Counts the options of the server browser's filter menus. An option's count is the number of servers that
//! choosing it would give, so each menu is counted under all the query's filters except its own.

use std::cmp::Reverse;
use std::collections::HashMap;

use compact_str::CompactString;

use super::row::Row;
use super::select::IncrementalSearch;
use super::table::{self, ServerTable};
use super::{FilterAttribute, GameIndex, ListQuery};
use crate::scheduler::{before_step, time_for};

/// The most options that one menu has. Rarer values are left out.
const MOST_OPTIONS: usize = 250;
/// If a game has more values than fit in a menu, up to this many matches are counted row by row. That finds the
/// values which are common among the matches but rare in the game.
const MOST_ROWS_TO_COUNT: usize = 2048;
/// The number of rows or options that are read in one scheduler step, and the most time that one may take.
const READ_PER_STEP: usize = 64;
const NANOSECONDS_TO_READ: u64 = 4000;
/// The index counts one value in about 1 ns for each 64 servers. A step counts as many values as fit in this.
const NANOSECONDS_PER_STEP: usize = 100_000;

#[derive(Default)]
pub(crate) struct Menu {
    pub options: Vec<MenuOption>,
    /// True if rarer values may have been left out.
    pub has_more: bool,
}

pub(crate) struct MenuOption {
    /// The value as the filter takes it.
    pub value: CompactString,
    /// The value as one of its servers wrote it, prepared for people to read.
    pub label: CompactString,
    pub servers: usize,
}

/// A value, the number of matches that have it, and one server that has it.
pub(super) struct ValueCount {
    pub value: CompactString,
    pub servers: usize,
    pub example: Row,
}

/// Returns the menu of each attribute in [`FilterAttribute::FACETS`].
pub(super) async fn count(games: &GameIndex, query: &ListQuery) -> Vec<Menu> {
    // The menus that are not in use have the same matches, so they share one search.
    let (mut shared, mut menus) = (games.search(query, MOST_ROWS_TO_COUNT).await, Vec::new());
    for attribute in FilterAttribute::FACETS {
        menus.push(match query.filter.without_choice_of(attribute) {
            None => menu(&mut shared, attribute).await,
            Some(filter) => {
                let query = ListQuery { filter, ..ListQuery::new(query.game.clone()) };
                menu(&mut games.search(&query, MOST_ROWS_TO_COUNT).await, attribute).await
            }
        });
    }
    menus
}

async fn menu(search: &mut IncrementalSearch<'_>, attribute: FilterAttribute) -> Menu {
    before_step(time_for(MOST_ROWS_TO_COUNT, 100)).await;
    let plan = search.read(|table, matches| {
        let (values, count) =
            (table.indexed_values(attribute, MOST_OPTIONS + 1), table::count(matches));
        let is_few = count <= MOST_ROWS_TO_COUNT && count < table.len();
        let values = values.filter(|values| values.len() <= MOST_OPTIONS || !is_few);
        values.map(|values| (values, table.len())).ok_or_else(|| table.rows_in(matches))
    });
    let (mut counts, has_more) = match plan.await {
        Ok((values, servers)) => {
            (count_in_index(search, attribute, &values, servers).await, values.len() > MOST_OPTIONS)
        }
        Err(rows) => {
            let counts = count_in_rows(&rows, attribute).await;
            let has_more = counts.len() > MOST_OPTIONS;
            (counts, has_more)
        }
    };
    before_step(time_for(counts.len(), 200)).await;
    counts.sort_unstable_by(|a, b| {
        (Reverse(a.servers), &a.value).cmp(&(Reverse(b.servers), &b.value))
    });
    counts.truncate(MOST_OPTIONS);
    let mut options = Vec::with_capacity(counts.len());
    for (position, ValueCount { value, servers, example }) in counts.into_iter().enumerate() {
        if position % READ_PER_STEP == 0 {
            before_step(time_for(READ_PER_STEP, NANOSECONDS_TO_READ)).await;
        }
        options.push(MenuOption { label: attribute.label(&example, &value), value, servers });
    }
    Menu { options, has_more }
}

async fn count_in_index(
    search: &mut IncrementalSearch<'_>,
    attribute: FilterAttribute,
    values: &[String],
    servers: usize,
) -> Vec<ValueCount> {
    let mut counts = Vec::new();
    for values in values.chunks((NANOSECONDS_PER_STEP / (1 + servers / 64)).max(1)) {
        before_step(time_for(NANOSECONDS_PER_STEP, 1)).await;
        let step = search.read(|table: &ServerTable, matches| {
            counts.extend(values.iter().filter_map(|it| table.count_value(attribute, it, matches)));
        });
        step.await;
    }
    counts
}

async fn count_in_rows(rows: &[Row], attribute: FilterAttribute) -> Vec<ValueCount> {
    let mut counts = HashMap::<CompactString, (usize, &Row)>::new();
    for rows in rows.chunks(READ_PER_STEP) {
        before_step(time_for(rows.len(), NANOSECONDS_TO_READ)).await;
        for row in rows {
            // A server may have the same tag twice, and still counts once.
            let mut values: Vec<_> = attribute.values(row).filter(|it| !it.is_empty()).collect();
            values.sort_unstable();
            values.dedup();
            values.into_iter().for_each(|value| counts.entry(value).or_insert((0, row)).0 += 1);
        }
    }
    before_step(time_for(counts.len(), 100)).await;
    let count = |(value, (servers, row)): (_, (_, &Row))| ValueCount {
        value,
        servers,
        example: row.clone(),
    };
    counts.into_iter().map(count).collect()
}
