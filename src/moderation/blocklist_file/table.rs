//! A block list that is a table with a header, as spreadsheets and reports save it.

use csv::{ReaderBuilder, StringRecord, Trim};

use super::line::{self, Meaning, SEPARATORS};
use super::titles::Title;
use crate::model::Refusal;

pub(super) struct Header {
    separator: char,
    titles: Vec<Title>,
}

impl Header {
    pub(super) fn recognize(line: &str) -> Option<Self> {
        // With spaces between the titles, only quotes tell a header from a sentence.
        let spaces = line.contains("\" \"").then_some(' ');
        if line::is_comment(line.trim())
            || line.trim().starts_with('{')
            || matches!(line::read(line), Meaning::Block(_))
        {
            return None;
        }
        // A table of one column may have any separator in its remarks.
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
            true => Title::default(),
            false => Title::read(title),
        };
        let mut header = Self { separator, titles: Vec::new() };
        if line.split(separator).any(|title| begins_networks(&read(title))) {
            let titles =
                header.rows(line).into_records().next().and_then(Result::ok).unwrap_or_default();
            header.titles = titles.iter().map(read).collect();
        }
        header
    }

    /// Gives `take` each row's distance in lines from the header, its meaning and its text.
    pub(super) fn read_rows(
        &self,
        text: &str,
        mut take: impl FnMut(usize, Meaning, &str) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let mut rows = self.rows(text);
        let mut row = StringRecord::new();
        let (mut start, mut lines) = (0, 1);
        // The reader takes rows of any length from text that is already decoded, so it cannot fail.
        while rows.read_record(&mut row).unwrap_or(false) {
            let end = rows.position().byte() as usize;
            let source = text.get(start..end).unwrap_or_default();
            let row_text = source.trim_start();
            let meaning = if row.iter().all(str::is_empty) || row[0].starts_with('#') {
                Meaning::Nothing
            } else if row_text.matches('"').count() % 2 == 1 && row_text.trim_end().contains('\n') {
                Meaning::Unreadable(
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

    fn read_row(&self, row: &StringRecord, text: &str) -> Meaning {
        let meaning = line::titled(&self.titles.iter().copied().zip(row).collect::<Vec<_>>());
        // `start` may have been the title of a date.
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

fn begins_networks(title: &Title) -> bool {
    title.is_address || title.is_start
}
