//! Parses an uploaded block list file, and detects which of many common formats it is in.
//!
//! This file chooses the parser, and collects the networks and warnings. `json` parses JSON, `table` parses
//! tables with a header row, and `line` parses all other lines. `titles` classifies column titles and JSON
//! keys, `notation` parses a single address, network or range, and `dates` parses a row's expiry date.

mod dates;
mod json;
mod line;
mod notation;
mod table;
#[cfg(test)]
mod tests;
mod titles;

use self::line::LineMeaning;
use self::table::TableHeader;
use self::titles::ColumnTitle;
use super::networks::PackedNetworks;
use super::ranges::AddressRanges;
use crate::model::{ErrorCode, Network, Refusal, Timestamp, quoted};

pub(crate) const MAX_NETWORKS: usize = 2_000_000;
const MAX_WARNINGS: usize = 20;
/// The magic bytes that start each kind of compressed file, and its name for the error message.
const COMPRESSED: [(&[u8], &str); 6] = [
    (b"\x1f\x8b", "gzip"),
    (b"PK\x03\x04", "zip (or is a workbook, to be saved as CSV)"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ", "xz"),
    (b"BZh", "bzip2"),
    (b"7z\xbc\xaf", "7-Zip"),
];

#[derive(Debug, PartialEq)]
pub(crate) struct ParsedBlocklist {
    pub networks: PackedNetworks,
    pub skipped: usize,
    pub warnings: Vec<String>,
}

/// Parses a block list file. Rows that cannot be parsed are skipped with a warning. Unless `force` is set, so
/// are networks wider than a /8 (a /16 for IPv6). Rows that have expired by `now` are left out.
pub(crate) fn read(file: &[u8], force: bool, now: Timestamp) -> Result<ParsedBlocklist, Refusal> {
    if let Some((_, kind)) = COMPRESSED.iter().find(|(start, _)| file.starts_with(start)) {
        return Err(Refusal::invalid(format_args!(
            "the file is compressed with {kind}; unpack it"
        )));
    }
    // `decode` follows the byte-order mark if there is one, so UTF-16 files work too.
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    if let Some(document) = json::document(&text)? {
        let (mut reader, mut number) =
            (BlocklistReader { force, now, unit: "item", ..BlocklistReader::default() }, 0);
        json::read_rows(&document, ColumnTitle::default(), &mut |meaning, row| {
            number += 1;
            reader.take(number, meaning, row)
        })?;
        return reader.finish();
    }
    let mut reader = BlocklistReader { force, now, unit: "line", ..BlocklistReader::default() };
    let mut rest = &*text;
    for number in 1.. {
        let (line, after) = line::split_first(rest);
        if reader.networks.is_empty()
            && let Some(header) = TableHeader::recognize(line)
        {
            header.read_rows(after, |offset, meaning, row| {
                reader.take(number + offset, meaning, row)
            })?;
            break;
        }
        let bare = line.trim_matches(line::is_padding);
        let meaning = if bare.starts_with('{') { json::read_line(bare) } else { line::read(line) };
        reader.take(number, meaning, line)?;
        if after.is_empty() {
            break;
        }
        rest = after;
    }
    reader.finish()
}

/// Collects the networks and warnings from the rows of one file.
#[derive(Default)]
struct BlocklistReader {
    force: bool,
    now: Timestamp,
    expired_rows: usize,
    /// The word for a row in messages: "item" in a JSON document, and "line" in any other file.
    unit: &'static str,
    /// The number of rows that were parsed as a single address but may have meant a network or a range.
    ambiguous_rows: usize,
    networks: Vec<Network>,
    /// The networks that the file exempts, with their row numbers. Block lists have no exceptions, so these
    /// are used only to warn if one of them is blocked anyway.
    exceptions: Vec<(usize, Network)>,
    skipped: usize,
    warnings: Vec<String>,
}

impl BlocklistReader {
    fn take(&mut self, number: usize, meaning: LineMeaning, line: &str) -> Result<(), Refusal> {
        match meaning {
            LineMeaning::Nothing => {}
            LineMeaning::BlockUntil(_, end) if end <= self.now => self.expired_rows += 1,
            LineMeaning::BlockUntil(networks, _) => {
                return self.take(number, LineMeaning::Block(networks), line);
            }
            LineMeaning::Block(networks)
                if !self.force && networks.iter().any(|network| network.is_very_wide()) =>
            {
                self.skip(
                    number,
                    line,
                    "is wider than a /8 (IPv6: /16); set `force` (--force) if you mean it",
                );
            }
            LineMeaning::Block(networks) => {
                if matches!(networks[..], [only] if notation::may_mean_more(only, line)) {
                    self.warn_ambiguous(number, line);
                }
                self.networks.extend(networks);
            }
            LineMeaning::Exception(networks) => {
                let room = MAX_NETWORKS.saturating_sub(self.exceptions.len());
                self.exceptions
                    .extend(networks.into_iter().take(room).map(|network| (number, network)));
            }
            LineMeaning::Unreadable(why) => self.skip(number, line, why),
        }
        if self.networks.len() > MAX_NETWORKS {
            let detail = format!(
                "a block list holds at most {MAX_NETWORKS} networks; split this one at {} {number}",
                self.unit
            );
            return Err(Refusal::new(ErrorCode::TooLarge, detail));
        }
        Ok(())
    }

    fn skip(&mut self, number: usize, line: &str, why: &str) {
        self.skipped += 1;
        if self.skipped <= MAX_WARNINGS {
            self.warnings.push(format!("{} {number}: {} {why}", self.unit, quoted(line.trim())));
        }
    }

    fn warn_ambiguous(&mut self, number: usize, line: &str) {
        self.ambiguous_rows += 1;
        if self.ambiguous_rows == 1 {
            self.warnings.push(format!(
                "{} {number}: {} blocks one address; if it means a network, write it as A/PREFIX or A - B",
                self.unit,
                quoted(line.trim())
            ));
        }
    }

    fn finish(mut self) -> Result<ParsedBlocklist, Refusal> {
        if self.expired_rows > 0 {
            self.warnings
                .push(format!("entries that have expired were left out: {}", self.expired_rows));
        }
        if self.networks.is_empty() {
            let first =
                self.warnings.first().map(|warning| format!("; {warning}")).unwrap_or_default();
            return Err(Refusal::invalid(format_args!(
                "the file names no network, so nothing was changed{first}"
            )));
        }
        if self.skipped > MAX_WARNINGS {
            self.warnings.push(format!("{} more lines were skipped", self.skipped - MAX_WARNINGS));
        }
        if self.ambiguous_rows > 1 {
            self.warnings
                .push(format!("{} more such rows each block one address", self.ambiguous_rows - 1));
        }
        let networks: PackedNetworks = self.networks.into_iter().collect();
        if let Some(private) = networks.iter().find(|&network| network.first().is_private()) {
            self.warnings.push(format!(
                "it holds private networks, such as {private}; servers and players there are refused, but trusted \
                 proxies, health checks and the admin listener are not"
            ));
        }
        if !self.exceptions.is_empty() {
            let ranges: AddressRanges = networks.iter().collect();
            let overruled =
                self.exceptions.iter().filter(|&&(_, network)| ranges.contains(network.first()));
            self.warnings.extend(overruled.take(MAX_WARNINGS).map(|(number, network)| {
                format!("{} {number}: {network} is blocked all the same, because a block list has no exceptions", self.unit)
            }));
        }
        Ok(ParsedBlocklist { networks, skipped: self.skipped, warnings: self.warnings })
    }
}
