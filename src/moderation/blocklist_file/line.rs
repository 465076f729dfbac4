//! Parses one line or row of a block list into the networks that it blocks or exempts.

use super::dates;
use super::notation::{self, networks};
use super::titles::ColumnTitle;
use crate::model::{Network, Timestamp};

pub(super) const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

#[derive(PartialEq)]
pub(super) enum LineMeaning {
    /// The line is a comment, is blank, or is a directive such as ipset's `create`.
    Nothing,
    Block(Vec<Network>),
    /// The row blocks these networks, unless this date has passed.
    BlockUntil(Vec<Network>, Timestamp),
    /// The line exempts these networks from blocking, as nginx's `allow` does.
    Exception(Vec<Network>),
    /// The line cannot be parsed. The text says why, and follows the quoted line in the warning.
    Unreadable(&'static str),
}

pub(super) const NO_ADDRESS: LineMeaning =
    LineMeaning::Unreadable("is not an address, a network or a range");

/// Splits `text` into its first line and the rest. A line may end with LF, CRLF or CR.
pub(super) fn split_first(text: &str) -> (&str, &str) {
    let (line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
    (line, rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or_default())
}

/// Parses a line that has no column titles: an ipset, nginx or Source statement, a SA-MP ban, a row of
/// addresses, or a PeerGuardian range.
pub(super) fn read(line: &str) -> LineMeaning {
    // Strip the quotes and the trailing empty cells that a spreadsheet adds to a line.
    let line = line
        .trim_end_matches(|c| is_padding(c) || SEPARATORS.contains(&c))
        .trim_start_matches(is_padding);
    if is_comment(line) {
        return LineMeaning::Nothing;
    }
    let (whole, line) = (line, line.split('#').next().unwrap_or_default());
    let mut words = line.split_whitespace();
    let is = |word: Option<&str>, wanted: &str| {
        word.is_some_and(|word| word.eq_ignore_ascii_case(wanted))
    };
    match words.next() {
        first if is(first, "create") => LineMeaning::Nothing,
        first if is(first, "add") => {
            match (words.nth(1).and_then(networks), words.any(|word| is(Some(word), "nomatch"))) {
                (Some(networks), false) => LineMeaning::Block(networks),
                (Some(networks), true) => LineMeaning::Exception(networks),
                (None, _) => NO_ADDRESS,
            }
        }
        // The Source engine's `banned_ip.cfg` has lines of the form `addip MINUTES ADDRESS`.
        first if is(first, "addip") || is(first, "banip") => {
            let address = words.nth(1).map(|word| word.trim_matches(is_padding));
            address.and_then(networks).map_or(NO_ADDRESS, LineMeaning::Block)
        }
        Some(first) if let Some(networks) = samp_ban(first, words.clone().next()) => {
            LineMeaning::Block(networks)
        }
        first if is(first, "deny") => nginx(line, "deny").map_or(NO_ADDRESS, LineMeaning::Block),
        first if is(first, "allow") => {
            nginx(line, "allow").map_or(NO_ADDRESS, LineMeaning::Exception)
        }
        _ => match untitled(line) {
            LineMeaning::Unreadable(why) => {
                named_range(whole).unwrap_or(LineMeaning::Unreadable(why))
            }
            meaning => meaning,
        },
    }
}

/// Parses the first two words of a line in SA-MP's `samp.ban`, `ADDRESS [DD/MM/YY | TIME] NAME - REASON`. The
/// address may end in wildcards, as in `192.0.*.*`.
fn samp_ban(address: &str, date: Option<&str>) -> Option<Vec<Network>> {
    date?.strip_prefix('[').filter(|date| date.starts_with(|c: char| c.is_ascii_digit()))?;
    let fixed = address.trim_end_matches(".*");
    match (address.len() - fixed.len()) / ".*".len() {
        0 => networks(address),
        wildcards @ 1..4 => {
            networks(&format!("{fixed}{}/{}", ".0".repeat(wildcards), 32 - 8 * wildcards))
        }
        _ => None,
    }
}

/// Parses a row of a table that has no header. Two adjacent cells may form a range, or an address and its
/// mask. Otherwise the row must have exactly one cell with an address.
fn untitled(line: &str) -> LineMeaning {
    let cells = || line.split(SEPARATORS).map(|cell| cell.trim_matches(is_padding));
    let mut pairs = cells().zip(cells().skip(1));
    let wider = pairs.find_map(|(first, next)| Some((notation::address(first)?, next))).and_then(
        |(first, next)| {
            let range = notation::address(next).and_then(|it| notation::untitled_range(first, it));
            let is_alone =
                cells().filter_map(cell).count() <= 1 + usize::from(cell(next).is_some());
            range.or_else(|| notation::untitled_network(first, next)).filter(|_| is_alone)
        },
    );
    match wider.map_or_else(|| one_of(cells()), LineMeaning::Block) {
        LineMeaning::Block(networks) if is_allowed_by_level(cells()) => {
            LineMeaning::Exception(networks)
        }
        meaning => meaning,
    }
}

/// Returns whether the row is in eMule's format and allows its range. In that format, an access level above
/// 127 after the range means "allow".
fn is_allowed_by_level<'a>(mut cells: impl Iterator<Item = &'a str>) -> bool {
    let start = cells.next().and_then(|range| notation::padded(range.split_once('-')?.0));
    start.and(cells.next()).is_some_and(|level| level.parse().is_ok_and(|level: u8| level > 127))
}

/// Parses PeerGuardian's `NAME:FIRST-LAST` format. The name may contain any character, even `:` or `#`.
fn named_range(line: &str) -> Option<LineMeaning> {
    let (first, last) = line.rsplit_once(':')?.1.split_once('-')?;
    notation::range(notation::address(first)?, notation::address(last)?).map(LineMeaning::Block)
}

pub(super) fn is_comment(line: &str) -> bool {
    line.is_empty() || ["#", ";", "//"].iter().any(|mark| line.starts_with(mark))
}

pub(super) fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}' | '\u{200b}')
}

/// Parses a row whose cells have titles: a row of a table with a header, or the members of a JSON object.
pub(super) fn titled(row: &[(ColumnTitle, &str)]) -> LineMeaning {
    let expiry =
        row.iter().filter(|(title, _)| title.is_expiry).find_map(|(_, text)| dates::parse(text));
    match (titled_networks(row), expiry) {
        (LineMeaning::Block(networks), Some(end)) => LineMeaning::BlockUntil(networks, end),
        (meaning, _) => meaning,
    }
}

fn titled_networks(row: &[(ColumnTitle, &str)]) -> LineMeaning {
    let under = |is_wanted: fn(&ColumnTitle) -> bool| {
        row.iter().filter(move |(title, _)| is_wanted(title)).map(|&(_, text)| text)
    };
    let firsts = || under(|title| title.is_address || title.is_start);
    if let Some(last) = under(|title| title.is_end).find_map(notation::address) {
        let range = firsts().find_map(notation::address).and_then(|it| notation::range(it, last));
        let backward =
            LineMeaning::Unreadable("has the end of a range, but no start that is before it");
        return range.map_or(backward, LineMeaning::Block);
    }
    let is_mask = |text: &&str| {
        text.starts_with("255.") || text.trim_start_matches('/').parse::<u32>().is_ok()
    };
    let Some(mask) = under(|title| title.is_mask).find(is_mask) else { return one_of(firsts()) };
    let join = |cell: &str| match cell.contains('/') {
        true => cell.to_owned(),
        false => format!("{cell}/{}", mask.trim_start_matches('/')),
    };
    let joined: Vec<_> = firsts().filter(|&cell| cell != mask).map(join).collect();
    one_of(joined.iter().map(String::as_str))
}

/// Parses the one cell that contains an address. A row with several such cells is rejected, because it may
/// name both an abuser and a victim, and a guess could block the victim.
fn one_of<'a>(cells: impl Iterator<Item = &'a str>) -> LineMeaning {
    let mut found = cells.filter_map(cell);
    match (found.next(), found.next()) {
        (Some(networks), None) => LineMeaning::Block(networks),
        (None, _) => NO_ADDRESS,
        _ => LineMeaning::Unreadable(
            "has several addresses; give each a line, or write a range as A - B or under `start,end`",
        ),
    }
}

/// Parses a cell that contains an address, a network or a range, optionally followed by a remark.
fn cell(text: &str) -> Option<Vec<Network>> {
    let text = text.split('#').next()?.trim_matches(is_padding);
    networks(text).or_else(|| {
        let (first, remark) = text.split_once(char::is_whitespace)?;
        // Reject the cell if the remark contains a number, which could be a mask or the end of a range.
        let has_number = remark
            .split([' ', '-', '/'])
            .any(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        networks(first).filter(|_| !has_number)
    })
}

/// Returns the networks in a line of nginx statements, or `None` unless every statement starts with `verb`.
/// The target `all` is skipped, because it sets nginx's default and does not name a network.
fn nginx(line: &str, verb: &str) -> Option<Vec<Network>> {
    let mut all = Vec::new();
    for statement in line
        .split(';')
        .map(|statement| statement.trim_matches(is_padding))
        .filter(|text| !text.is_empty())
    {
        let (_, target) = statement
            .split_once(char::is_whitespace)
            .filter(|(first, _)| first.eq_ignore_ascii_case(verb))?;
        if !target.trim().eq_ignore_ascii_case("all") {
            all.extend(networks(target.trim())?);
        }
    }
    Some(all)
}
