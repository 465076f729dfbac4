//! Prints results as a table or as JSON, and draws progress bars.

use std::io::{Write, stdout};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tabwriter::TabWriter;

/// A result that can be printed as one row of a table.
pub(crate) trait Row: Serialize {
    /// The column titles, separated by tabs like the text from [`Self::cells`].
    const HEADER: &str;

    fn cells(&self) -> String;
}

pub(crate) fn print<R: Row>(rows: &[R], as_json: bool) -> Result<()> {
    if as_json {
        return Ok(writeln!(stdout(), "{}", serde_json::to_string_pretty(rows)?)?);
    }
    let mut table = TabWriter::new(stdout());
    for line in std::iter::once(R::HEADER.to_owned()).chain(rows.iter().map(R::cells)) {
        writeln!(table, "{line}")?;
    }
    Ok(table.flush()?)
}

/// Creates a progress bar. It is drawn only on a terminal, and is erased when it finishes.
pub(crate) fn bar(what: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}")
        .unwrap_or(ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style).with_message(what)
}
