//! Reads a block list in any of the shapes that admins bring.

mod json;
mod line;
mod notation;
mod table;
#[cfg(test)]
mod tests;
mod titles;

use self::line::Meaning;
use self::table::Header;
use self::titles::Title;
use super::networks::Networks;
use super::ranges::Ranges;
use crate::model::{Code, Network, Refusal, quoted};

pub(crate) const MAX_NETWORKS: usize = 2_000_000;
const MAX_WARNINGS: usize = 20;
/// How each kind of packed file begins.
const PACKED: [(&[u8], &str); 6] = [
    (b"\x1f\x8b", "gzip"),
    (b"PK\x03\x04", "zip (or is a workbook, to be saved as CSV)"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ", "xz"),
    (b"BZh", "bzip2"),
    (b"7z\xbc\xaf", "7-Zip"),
];

#[derive(Debug, PartialEq)]
pub(crate) struct Contents {
    pub networks: Networks,
    pub skipped: usize,
    pub warnings: Vec<String>,
}

/// Without `force`, a network wider than a /8 is skipped.
pub(crate) fn read(file: &[u8], force: bool) -> Result<Contents, Refusal> {
    if let Some((_, kind)) = PACKED.iter().find(|(start, _)| file.starts_with(start)) {
        return Err(Refusal::invalid(format_args!(
            "the file is compressed with {kind}; unpack it"
        )));
    }
    // By the byte-order mark if there is one, so UTF-16 works too.
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    if let Some(document) = json::document(&text)? {
        let (mut reader, mut number) = (Reader { force, unit: "item", ..Reader::default() }, 0);
        json::read_rows(&document, Title::default(), &mut |meaning, row| {
            number += 1;
            reader.take(number, meaning, row)
        })?;
        return reader.finish();
    }
    let mut reader = Reader { force, unit: "line", ..Reader::default() };
    let mut rest = &*text;
    for number in 1.. {
        let (line, after) = line::split_first(rest);
        if reader.networks.is_empty()
            && let Some(header) = Header::recognize(line)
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

#[derive(Default)]
struct Reader {
    force: bool,
    /// What the rows are called and counted as.
    unit: &'static str,
    /// How many rows were read as one address, and may have meant more.
    doubtful: usize,
    networks: Vec<Network>,
    exceptions: Vec<(usize, Network)>,
    skipped: usize,
    warnings: Vec<String>,
}

impl Reader {
    fn take(&mut self, number: usize, meaning: Meaning, line: &str) -> Result<(), Refusal> {
        match meaning {
            Meaning::Nothing => {}
            Meaning::Block(networks)
                if !self.force && networks.iter().any(|network| network.is_vast()) =>
            {
                self.skip(
                    number,
                    line,
                    "is wider than a /8 (IPv6: /16); set `force` (--force) if you mean it",
                );
            }
            Meaning::Block(networks) => {
                if matches!(networks[..], [only] if notation::may_mean_more(only, line)) {
                    self.doubt(number, line);
                }
                self.networks.extend(networks);
            }
            Meaning::Exception(networks) => {
                let room = MAX_NETWORKS.saturating_sub(self.exceptions.len());
                self.exceptions
                    .extend(networks.into_iter().take(room).map(|network| (number, network)));
            }
            Meaning::Unreadable(why) => self.skip(number, line, why),
        }
        if self.networks.len() > MAX_NETWORKS {
            let detail = format!(
                "a block list holds at most {MAX_NETWORKS} networks; split this one at {} {number}",
                self.unit
            );
            return Err(Refusal::new(Code::TooLarge, detail));
        }
        Ok(())
    }

    fn skip(&mut self, number: usize, line: &str, why: &str) {
        self.skipped += 1;
        if self.skipped <= MAX_WARNINGS {
            self.warnings.push(format!("{} {number}: {} {why}", self.unit, quoted(line.trim())));
        }
    }

    fn doubt(&mut self, number: usize, line: &str) {
        self.doubtful += 1;
        if self.doubtful == 1 {
            self.warnings.push(format!(
                "{} {number}: {} blocks one address; if it means a network, write it as A/PREFIX or A - B",
                self.unit,
                quoted(line.trim())
            ));
        }
    }

    fn finish(mut self) -> Result<Contents, Refusal> {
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
        if self.doubtful > 1 {
            self.warnings
                .push(format!("{} more such rows each block one address", self.doubtful - 1));
        }
        let networks: Networks = self.networks.into_iter().collect();
        if let Some(private) = networks.iter().find(|&network| network.first().is_private()) {
            self.warnings.push(format!(
                "it holds private networks, such as {private}; servers and players there are refused, but trusted \
                 proxies, health checks and the admin listener are not"
            ));
        }
        if !self.exceptions.is_empty() {
            let ranges: Ranges = networks.iter().collect();
            let overruled =
                self.exceptions.iter().filter(|&&(_, network)| ranges.contains(network.first()));
            self.warnings.extend(overruled.take(MAX_WARNINGS).map(|(number, network)| {
                format!("{} {number}: {network} is blocked all the same, because a block list has no exceptions", self.unit)
            }));
        }
        Ok(Contents { networks, skipped: self.skipped, warnings: self.warnings })
    }
}
