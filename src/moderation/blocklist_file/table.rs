//! A block list that is a table with a header, as spreadsheets and reports save it.

use csv::{ReaderBuilder, StringRecord, Trim};

use super::line::{self, Meaning, SEPARATORS};
use super::titles::{names_addresses, names_masks};
use crate::model::Refusal;

pub(super) struct Header {
    separator: char,
    /// Those whose titles say that they hold addresses.
    columns: Vec<usize>,
    /// Those that may hold an address's mask or prefix length.
    mask_columns: Vec<usize>,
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
            .find(|header| !header.columns.is_empty())
    }

    fn split_by(line: &str, separator: char) -> Self {
        let titles = line.split(separator).enumerate();
        let is_wanted = |title: &str| !title.contains(SEPARATORS) && names_addresses(title);
        let mut header = Self { separator, columns: Vec::new(), mask_columns: Vec::new() };
        if titles.clone().any(|(_, title)| is_wanted(title)) {
            let titles =
                header.rows(line).into_records().next().and_then(Result::ok).unwrap_or_default();
            header.columns =
                (0..titles.len()).filter(|&column| is_wanted(&titles[column])).collect();
            header.mask_columns =
                (0..titles.len()).filter(|&column| names_masks(&titles[column])).collect();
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
                let [addresses, masks] = [&self.columns, &self.mask_columns]
                    .map(|columns| columns.iter().filter_map(|&column| row.get(column)));
                line::masked(addresses, masks)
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
