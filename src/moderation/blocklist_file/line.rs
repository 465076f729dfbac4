//! What one line of a block list means.

use super::notation::{self, networks};
use super::titles::Title;
use crate::model::Network;

pub(super) const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

#[derive(PartialEq)]
pub(super) enum Meaning {
    /// A comment, a blank or a directive.
    Nothing,
    Block(Vec<Network>),
    /// The file exempts these.
    Exception(Vec<Network>),
    /// Completes "the line …".
    Unreadable(&'static str),
}

pub(super) const NO_ADDRESS: Meaning =
    Meaning::Unreadable("is not an address, a network or a range");

/// The first line, ended by LF, CRLF or CR, and what follows it.
pub(super) fn split_first(text: &str) -> (&str, &str) {
    let (line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
    (line, rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or_default())
}

pub(super) fn read(line: &str) -> Meaning {
    // A spreadsheet puts quotes around a line, and empty cells after it.
    let line = line
        .trim_end_matches(|c| is_padding(c) || SEPARATORS.contains(&c))
        .trim_start_matches(is_padding);
    if is_comment(line) {
        return Meaning::Nothing;
    }
    let (whole, line) = (line, line.split('#').next().unwrap_or_default());
    let mut words = line.split_whitespace();
    let is = |word: Option<&str>, wanted: &str| {
        word.is_some_and(|word| word.eq_ignore_ascii_case(wanted))
    };
    match words.next() {
        first if is(first, "create") => Meaning::Nothing,
        first if is(first, "add") => {
            match (words.nth(1).and_then(networks), words.any(|word| is(Some(word), "nomatch"))) {
                (Some(networks), false) => Meaning::Block(networks),
                (Some(networks), true) => Meaning::Exception(networks),
                (None, _) => NO_ADDRESS,
            }
        }
        first if is(first, "deny") => nginx(line, "deny").map_or(NO_ADDRESS, Meaning::Block),
        first if is(first, "allow") => nginx(line, "allow").map_or(NO_ADDRESS, Meaning::Exception),
        _ => match untitled(line) {
            Meaning::Unreadable(why) => named_range(whole).unwrap_or(Meaning::Unreadable(why)),
            meaning => meaning,
        },
    }
}

/// A row of a table that has no header.
fn untitled(line: &str) -> Meaning {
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
    match wider.map_or_else(|| one_of(cells()), Meaning::Block) {
        Meaning::Block(networks) if is_allowed_by_level(cells()) => Meaning::Exception(networks),
        meaning => meaning,
    }
}

/// In eMule's lists, a level above 127 after a range lets it in.
fn is_allowed_by_level<'a>(mut cells: impl Iterator<Item = &'a str>) -> bool {
    let start = cells.next().and_then(|range| notation::padded(range.split_once('-')?.0));
    start.and(cells.next()).is_some_and(|level| level.parse().is_ok_and(|level: u8| level > 127))
}

/// PeerGuardian's `NAME:FIRST-LAST`, whose name may hold anything.
fn named_range(line: &str) -> Option<Meaning> {
    let (first, last) = line.rsplit_once(':')?.1.split_once('-')?;
    notation::range(notation::address(first)?, notation::address(last)?).map(Meaning::Block)
}

pub(super) fn is_comment(line: &str) -> bool {
    line.is_empty() || ["#", ";", "//"].iter().any(|mark| line.starts_with(mark))
}

pub(super) fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}' | '\u{200b}')
}

/// A row of a table with a header, or the members of an object.
pub(super) fn titled(row: &[(Title, &str)]) -> Meaning {
    let under = |is_wanted: fn(&Title) -> bool| {
        row.iter().filter(move |(title, _)| is_wanted(title)).map(|&(_, text)| text)
    };
    let firsts = || under(|title| title.is_address || title.is_start);
    if let Some(last) = under(|title| title.is_end).find_map(notation::address) {
        let range = firsts().find_map(notation::address).and_then(|it| notation::range(it, last));
        let backward =
            Meaning::Unreadable("has the end of a range, but no start that is before it");
        return range.map_or(backward, Meaning::Block);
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

/// The one cell that holds an address. To guess among several could ban a victim.
fn one_of<'a>(cells: impl Iterator<Item = &'a str>) -> Meaning {
    let mut found = cells.filter_map(cell);
    match (found.next(), found.next()) {
        (Some(networks), None) => Meaning::Block(networks),
        (None, _) => NO_ADDRESS,
        _ => Meaning::Unreadable(
            "has several addresses; give each a line, or write a range as A - B or under `start,end`",
        ),
    }
}

/// An address, with or without a remark after it.
fn cell(text: &str) -> Option<Vec<Network>> {
    let text = text.split('#').next()?.trim_matches(is_padding);
    networks(text).or_else(|| {
        let (first, remark) = text.split_once(char::is_whitespace)?;
        // A number could be a mask, or the end of a range.
        let has_number = remark
            .split([' ', '-', '/'])
            .any(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        networks(first).filter(|_| !has_number)
    })
}

/// Every statement of the line, if all have this `verb`. `all` is a default, not a network.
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
