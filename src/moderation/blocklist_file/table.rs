//! Parses a block list that is a table with a header row, such as a CSV file from a spreadsheet or a report.

use csv::{ReaderBuilder, StringRecord, Trim};

use super::line::{self, LineMeaning, SEPARATORS};
use super::titles::ColumnTitle;
use crate::model::Refusal;

pub(super) struct TableHeader {
    separator: char,
    titles: Vec<ColumnTitle>,
}

impl TableHeader {
    /// Parses `line` as a header row. Returns `None` unless it has a title for an address or for the start of
    /// a range.
    pub(super) fn recognize(line: &str) -> Option<Self> {
        // A space counts as a separator only if the titles are quoted. Otherwise an ordinary sentence could
        // be mistaken for a header.
        let spaces = line.contains("\" \"").then_some(' ');
        if line::is_comment(line.trim())
            || line.trim().starts_with('{')
            || matches!(line::read(line), LineMeaning::Block(_))
        {
            return None;
        }
        // Try each separator that occurs in the line, and then a comma. A header with one column contains no
        // separator, although the remarks in its rows may contain any of them.
        let separators = SEPARATORS
            .into_iter()
            .chain(spaces)
            .filter(|&separator| line.contains(separator))
            .chain([',']);
        separators
            .map(|separator| Self::split_by(line, separator))
            .find(|header| header.titles.iter().any(begins_networks))
    }

    fn split_by(line: &str, separator: char) -> Self {
        let read = |title: &str| match title.contains(SEPARATORS) {
            true => ColumnTitle::default(),
            false => ColumnTitle::read(title),
        };
        let mut header = Self { separator, titles: Vec::new() };
        if line.split(separator).any(|title| begins_networks(&read(title))) {
            let titles =
                header.rows(line).into_records().next().and_then(Result::ok).unwrap_or_default();
            header.titles = titles.iter().map(read).collect();
        }
        header
    }

    /// Parses the text after the header. For each row, calls `take` with the row's line number relative to
    /// the header, its meaning and its text.
    pub(super) fn read_rows(
        &self,
        text: &str,
        mut take: impl FnMut(usize, LineMeaning, &str) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let mut rows = self.rows(text);
        let mut row = StringRecord::new();
        let (mut start, mut lines) = (0, 1);
        // `read_record` cannot fail here, because the reader accepts rows of any length and the text is
        // already valid UTF-8.
        while rows.read_record(&mut row).unwrap_or(false) {
            let end = rows.position().byte() as usize;
            let source = text.get(start..end).unwrap_or_default();
            let row_text = source.trim_start();
            let meaning = if row.iter().all(str::is_empty) || row[0].starts_with('#') {
                LineMeaning::Nothing
            } else if row_text.matches('"').count() % 2 == 1 && row_text.trim_end().contains('\n') {
                LineMeaning::Unreadable(
                    "opens a quote that never closes, so the rest of the file is skipped",
                )
            } else {
                self.read_row(&row, row_text)
            };
            take(
                lines + source[..source.len() - row_text.len()].matches('\n').count(),
                meaning,
                row_text,
            )?;
            (start, lines) = (end, lines + source.matches('\n').count());
        }
        Ok(())
    }

    fn read_row(&self, row: &StringRecord, text: &str) -> LineMeaning {
        let meaning = line::titled(&self.titles.iter().copied().zip(row).collect::<Vec<_>>());
        // A column titled `start` may hold dates rather than addresses. If no other column is titled as an
        // address, parse the row as if the table had no header.
        if meaning == line::NO_ADDRESS && !self.titles.iter().any(|title| title.is_address) {
            return line::read(text);
        }
        meaning
    }

    fn rows<'a>(&self, text: &'a str) -> csv::Reader<&'a [u8]> {
        let mut reader = ReaderBuilder::new();
        reader
            .delimiter(self.separator as u8)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All)
            .from_reader(text.as_bytes())
    }
}

fn begins_networks(title: &ColumnTitle) -> bool {
    title.is_address || title.is_start
}
