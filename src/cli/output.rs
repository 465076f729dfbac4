//! Prints tables and JSON. Text such as a server's name is untrusted, so characters that could control the
//! terminal are replaced or escaped.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use tabwriter::TabWriter;

/// Returns true if a character can move the cursor, start an escape sequence or reorder the text of a line.
fn is_harmful(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(super) fn terminal_safe(text: &str) -> String {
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
            row.into_iter().map(|cell| terminal_safe(&cell)).collect::<Vec<_>>().join("\t")
        )?;
    }
    table.flush()?;
    table.into_inner().map_err(|error| error.error().kind())?.flush()
}

pub(super) fn json(value: &impl Serialize) -> io::Result<()> {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        // Apart from the line feeds of pretty-printing, a harmful character can only be inside a JSON string,
        // where a `\u` escape is valid. serde_json itself escapes only those below U+0020.
        if is_harmful(c) && c != '\n' {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    writeln!(io::stdout(), "{text}")
}
