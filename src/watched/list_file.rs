//! Reads a list of servers as people keep one: a line for each server, or a table with titles.

use std::num::NonZeroU16;

use csv::{ReaderBuilder, Trim};

use super::address::read_port;
use super::{WatchAddress, WatchTarget};
use crate::model::{Refusal, quoted};

const SEPARATORS: [char; 4] = ['\t', ';', ',', '|'];
/// The titles of the column of addresses, in lower case and with only their letters. The first that a table has is
/// used, because the last ones often stand over the servers' names.
const ADDRESS_TITLES: &[&str] = &[
    "address",
    "serveraddress",
    "ipport",
    "hostport",
    "ipaddress",
    "serverip",
    "ip",
    "connect",
    "host",
    "domain",
    "hostname",
    "server",
];
const PORT_TITLES: &[&str] = &["gameport", "serverport", "port"];
const QUERY_PORT_TITLES: &[&str] = &["queryport", "steamqueryport", "qport", "query"];
/// The titles must be among this many lines at the top.
const LINES_BEFORE_TITLES: usize = 20;
const MOST_WARNINGS: usize = 20;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct ServerListFile {
    pub targets: Vec<WatchTarget>,
    /// The number of lines that could not be read. `warnings` explains the first of them.
    pub skipped: usize,
    pub warnings: Vec<String>,
}

pub(crate) fn read(file: &[u8]) -> Result<ServerListFile, Refusal> {
    // `decode` follows the byte-order mark if there is one, so UTF-16 files work too.
    let text = encoding_rs::UTF_8.decode(file).0.replace("\r\n", "\n").replace('\r', "\n");
    if text.contains('\0') {
        return Err(Refusal::invalid(
            "the file is not text; save a workbook as CSV, and unpack an archive",
        ));
    }
    let mut list = ServerListFile::default();
    let titles = (0..)
        .zip(text.lines())
        .take(LINES_BEFORE_TITLES)
        .find_map(|(index, line)| Some((index, Columns::read(line)?)));
    match titles {
        Some((index, columns)) => columns.read_rows(&text, index, &mut list),
        None => {
            (1..).zip(text.lines()).for_each(|(number, line)| list.take(number, read_line(line)))
        }
    }
    if list.targets.is_empty() {
        let cause = list.warnings.first().map(|first| format!(" ({first})")).unwrap_or_default();
        return Err(Refusal::invalid(format_args!(
            "the file has no server{cause}; give a HOST[:PORT] on each line, or a table with the title \"address\""
        )));
    }
    Ok(list)
}

impl ServerListFile {
    fn take(&mut self, line: u64, row: Result<Option<WatchTarget>, String>) {
        match row {
            Ok(target) => self.targets.extend(target),
            Err(why) => {
                self.skipped += 1;
                self.warnings
                    .extend((self.skipped <= MOST_WARNINGS).then(|| format!("line {line}: {why}")));
            }
        }
    }
}

/// The places of a table's columns.
struct Columns {
    separator: char,
    address: usize,
    port: Option<usize>,
    query_port: Option<usize>,
}

impl Columns {
    /// Returns `None` unless the line is a row of titles.
    fn read(line: &str) -> Option<Self> {
        let with = |separator: char| {
            let letters =
                |title: &str| title.replace(|c: char| !c.is_alphabetic(), "").to_lowercase();
            let titles = Vec::from_iter(line.split(separator).map(letters));
            let find = |wanted: &[&str]| {
                wanted.iter().find_map(|it| titles.iter().position(|title| title == it))
            };
            Some(Self {
                separator,
                address: find(ADDRESS_TITLES)?,
                port: find(PORT_TITLES),
                query_port: find(QUERY_PORT_TITLES),
            })
        };
        let mut separators =
            SEPARATORS.into_iter().filter(|&separator| line.contains(separator)).chain([',']);
        separators
            .find_map(with)
            .filter(|_| !is_comment(line) && !words(line).any(|word| read_address(word).is_some()))
    }

    /// Reads the rows that follow the titles, which are on the line with this index.
    fn read_rows(&self, text: &str, titles: usize, list: &mut ServerListFile) {
        let rows = text.splitn(titles + 2, '\n').nth(titles + 1).unwrap_or_default();
        let mut reader = ReaderBuilder::new();
        reader.delimiter(self.separator as u8).has_headers(false).flexible(true).trim(Trim::All);
        // No row can be an error, because rows may have any length and the text is UTF-8.
        for row in reader.from_reader(rows.as_bytes()).into_records().flatten() {
            let (start, line) = row.position().map_or((0, 0), |it| (it.byte() as usize, it.line()));
            let empty_lines = rows[start..].bytes().take_while(|&byte| byte == b'\n').count();
            let line = line + (titles + 1 + empty_lines) as u64;
            let cells = Vec::from_iter(&row);
            list.take(line, self.read_row(&cells));
            if cells.last().is_some_and(|cell| cell.contains('\n'))
                && rows[start..].matches('"').nth(1).is_none()
            {
                list.take(
                    line,
                    Err("it opens a quote that never closes, so the rest of the file is skipped"
                        .into()),
                );
            }
        }
    }

    fn read_row(&self, cells: &[&str]) -> Result<Option<WatchTarget>, String> {
        let cell =
            |index: Option<usize>| cells.get(index?).copied().filter(|cell| !cell.is_empty());
        // A Markdown table has a row of dashes under its titles.
        if cells.iter().all(|cell| cell.chars().all(|c| "-: ".contains(c)))
            || cells[0].starts_with("# ")
            || cells[0].starts_with("//")
        {
            return Ok(None);
        }
        let text = cell(Some(self.address)).ok_or("it has no address")?;
        let mut address = read_address(text)
            .ok_or_else(|| format!("{} is not a server's address", quoted(text)))?;
        // Some spreadsheets write every number with a fraction.
        let read = |index| {
            cell(index).map(|port| read_port(port.strip_suffix(".0").unwrap_or(port))).transpose()
        };
        match (address.port, read(self.port)?) {
            (Some(own), Some(other)) if own != other => {
                return Err(format!("it has two ports, {own} and {other}"));
            }
            (own, other) => address.port = own.or(other),
        }
        Ok(Some(WatchTarget { address, query_port: read(self.query_port)? }))
    }
}

/// Reads a line that has one address, and perhaps a name or a remark.
fn read_line(line: &str) -> Result<Option<WatchTarget>, String> {
    let words = Vec::from_iter(words(line).take_while(|word| !is_comment(word)));
    if words.is_empty() {
        return Ok(None);
    }
    let mut found =
        words.iter().enumerate().filter_map(|(index, word)| Some((index, read_address(word)?)));
    let (index, mut address) =
        found.next().ok_or_else(|| format!("{} has no server's address", quoted(line.trim())))?;
    let numbers =
        Vec::from_iter(words[index + 1..].iter().map_while(|word| word.parse::<NonZeroU16>().ok()));
    match (found.next(), address.port, &numbers[..]) {
        (None, _, []) => {}
        (None, None, &[port]) => address.port = Some(port),
        _ => {
            return Err(format!(
                "{} has several addresses or ports; put the titles \"address\", \"port\" and \"query port\" above the list",
                quoted(line.trim())
            ));
        }
    }
    Ok(Some(WatchTarget { address, query_port: None }))
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || SEPARATORS.contains(&c))
        .filter(|word| !word.is_empty())
}

fn is_comment(text: &str) -> bool {
    text.trim_start().starts_with('#') || text.trim_start().starts_with("//")
}

/// Any single word is a valid hostname, so a name counts as an address here only with a dot or a port.
fn read_address(text: &str) -> Option<WatchAddress> {
    let text =
        text.trim_matches(|c: char| c.is_whitespace() || "\"'`()<>\u{200b}\u{feff}".contains(c));
    let address: WatchAddress =
        text.strip_prefix("steam://connect/").unwrap_or(text).parse().ok()?;
    (address.port.is_some() || address.hostname().is_none_or(|name| name.contains('.')))
        .then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(list: &ServerListFile) -> Vec<String> {
        let show = |it: &WatchTarget| {
            format!("{} {}", it.address, it.query_port.map_or(0, NonZeroU16::get))
        };
        list.targets.iter().map(show).collect()
    }

    #[test]
    fn a_table_gives_the_same_servers_however_it_was_saved() {
        let clean = "Server,IP Address,Port,Query Port\n\"Bob, the best\",192.0.2.7,7777,27015\nEU 2,eu.example.org,,\n";
        let utf16 =
            Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes));
        let texts = [
            clean.into(),
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.replace('\n', "\r"),
            clean.to_uppercase(),
            clean.replace(',', ";").replace('\n', "\n;;;\n\n"),
            clean.replace(',', "\t").replace("7777", " 7777.0 "),
            format!("The servers of example.org\n\n{clean}"),
            "| query_port | Host |\n|---|:-:|\n| 27015 | `192.0.2.7:7777` |\n| | eu.example.org |"
                .into(),
        ];
        for file in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            let list = read(&file).unwrap();
            assert_eq!(
                (shown(&list), list.skipped),
                (vec!["192.0.2.7:7777 27015".into(), "eu.example.org 0".into()], 0)
            );
        }
    }

    #[test]
    fn lines_may_have_names_and_remarks_and_an_unclear_one_is_explained() {
        let file = "# host\n\nplay.example.org # was old.example.org\nServer 2 - [2001:db8::1]:9\nsteam://connect/192.0.2.7:1\n\
                    192.0.2.8 27016\n192.0.2.9:1,2\nMy list\n192.0.2.300";
        let list = read(file.as_bytes()).unwrap();
        assert_eq!(
            shown(&list),
            ["play.example.org 0", "[2001:db8::1]:9 0", "192.0.2.7:1 0", "192.0.2.8:27016 0"]
        );
        assert!(
            list.skipped == 3
                && list.warnings[0].starts_with("line 7: \"192.0.2.9:1,2\" has several")
        );
    }

    #[test]
    fn a_wrong_row_or_file_is_named() {
        let list = read(
            b"title\nip,port,name\n\n192.0.2.7:1,2\n192.0.2.7,x\n192.0.2.7,1,\"open\n192.0.2.8,1\n",
        )
        .unwrap();
        assert_eq!(
            list.warnings,
            [
                "line 4: it has two ports, 1 and 2",
                "line 5: \"x\" is not a port from 1 to 65535",
                "line 6: it opens a quote that never closes, so the rest of the file is skipped",
            ]
        );
        for (file, cause) in [
            (&b""[..], "has no server;"),
            (b"PK\x03\x04\0", "is not text"),
            (b"address\nBob", "line 2"),
        ] {
            assert!(read(file).unwrap_err().detail.contains(cause), "{cause}");
        }
    }
}
