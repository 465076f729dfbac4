//! Prints strangers' text so that it cannot act on a terminal.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use tabwriter::TabWriter;

/// Whether a character moves the cursor, starts an escape code or reorders the line.
fn is_harmful(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(super) fn harmless(text: &str) -> String {
    text.chars().map(|c| if is_harmful(c) { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

pub(super) fn table(
    header: &[&str],
    rows: impl IntoIterator<Item: IntoIterator<Item = String>>,
) -> io::Result<()> {
    let mut table = TabWriter::new(BufWriter::new(io::stdout().lock()));
    writeln!(table, "{}", header.join("\t"))?;
    for row in rows {
        writeln!(
            table,
            "{}",
            row.into_iter().map(|cell| harmless(&cell)).collect::<Vec<_>>().join("\t")
        )?;
    }
    table.flush()?;
    table.into_inner().map_err(|error| error.error().kind())?.flush()
}

pub(super) fn json(value: &impl Serialize) -> io::Result<()> {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        // Any but a line feed is inside a string, where JSON itself escapes only those of ASCII.
        if is_harmful(c) && c != '\n' {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    writeln!(io::stdout(), "{text}")
}
