//! Reads a block list in any of the shapes that admins bring.

mod line;
mod table;
#[cfg(test)]
mod tests;
mod titles;

use self::line::Meaning;
use self::table::Header;
use super::{Networks, Ranges};
use crate::model::{Code, Ip, Network, Refusal, quoted};

pub(crate) const MAX_NETWORKS: usize = 2_000_000;
const MAX_WARNINGS: usize = 20;

#[derive(Debug, PartialEq)]
pub(crate) struct Contents {
    pub networks: Networks,
    pub skipped: usize,
    pub warnings: Vec<String>,
}

/// Without `force`, a network wider than a /8 is skipped.
pub(crate) fn read(file: &[u8], force: bool) -> Result<Contents, Refusal> {
    // By the byte-order mark if there is one, so UTF-16 works too.
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    let mut reader = Reader { force, ..Reader::default() };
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
        reader.take(number, line::read(line), line)?;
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
            Meaning::Block(networks) => self.networks.extend(networks),
            Meaning::Exception(networks) => {
                let room = MAX_NETWORKS.saturating_sub(self.exceptions.len());
                self.exceptions
                    .extend(networks.into_iter().take(room).map(|network| (number, network)));
            }
            Meaning::Unreadable(why) => self.skip(number, line, why),
        }
        if self.networks.len() > MAX_NETWORKS {
            let detail = format!(
                "a block list holds at most {MAX_NETWORKS} networks; split this one at line {number}"
            );
            return Err(Refusal::new(Code::TooLarge, detail));
        }
        Ok(())
    }

    fn skip(&mut self, number: usize, line: &str, why: &str) {
        self.skipped += 1;
        if self.skipped <= MAX_WARNINGS {
            self.warnings.push(format!("line {number}: {} {why}", quoted(line.trim())));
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
        let networks: Networks = self.networks.into_iter().collect();
        let first_ip = |network: Network| Ip::from(network.get().addr());
        if let Some(private) = networks.iter().find(|&network| first_ip(network).is_private()) {
            self.warnings.push(format!(
                "it holds private networks, such as {private}; servers and players there are refused, but trusted \
                 proxies, health checks and the admin listener are not"
            ));
        }
        if !self.exceptions.is_empty() {
            let ranges: Ranges = networks.iter().collect();
            let overruled =
                self.exceptions.iter().filter(|&&(_, network)| ranges.contains(first_ip(network)));
            self.warnings.extend(overruled.take(MAX_WARNINGS).map(|(number, network)| {
                format!("line {number}: {network} is blocked all the same, because a block list has no exceptions")
            }));
        }
        Ok(Contents { networks, skipped: self.skipped, warnings: self.warnings })
    }
}
