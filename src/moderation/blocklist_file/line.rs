//! What one line of a block list means.

use std::net::{IpAddr, SocketAddr};

use ipnet::{IpNet, IpSubnets, Ipv4Subnets, Ipv6Subnets};
use serde_json::Value;

use super::titles::{names_addresses, names_masks};
use crate::model::{Ip, Network};

pub(super) const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

pub(super) enum Meaning {
    /// A comment, a blank or a directive.
    Nothing,
    Block(Vec<Network>),
    /// The file exempts these.
    Exception(Vec<Network>),
    /// Completes "the line …".
    Unreadable(&'static str),
}

const NO_ADDRESS: Meaning = Meaning::Unreadable("is not an address, a network or a range");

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
    if line.starts_with('{') {
        return json(line);
    }
    if line == "[" || line.starts_with("[{") {
        return Meaning::Unreadable(
            "opens a JSON list; give each object a line of its own, as `jq -c '.[]'` does",
        );
    }
    if is_comment(line) {
        return Meaning::Nothing;
    }
    let line = line.split('#').next().unwrap_or_default();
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
        _ => one_of(line.split(SEPARATORS)),
    }
}

pub(super) fn is_comment(line: &str) -> bool {
    line.is_empty() || ["#", ";", "//"].iter().any(|mark| line.starts_with(mark))
}

pub(super) fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}' | '\u{200b}')
}

/// The one address among the `cells`, with a mask or a prefix length if one of `masks` is that.
pub(super) fn masked<'a>(
    cells: impl Iterator<Item = &'a str>,
    mut masks: impl Iterator<Item = &'a str>,
) -> Meaning {
    let is_mask = |text: &&str| {
        text.starts_with("255.") || text.trim_start_matches('/').parse::<u32>().is_ok()
    };
    let Some(mask) = masks.find(is_mask) else { return one_of(cells) };
    let join = |cell: &str| match cell.contains('/') {
        true => cell.to_owned(),
        false => format!("{cell}/{}", mask.trim_start_matches('/')),
    };
    let joined: Vec<_> = cells.filter(|&cell| cell != mask).map(join).collect();
    one_of(joined.iter().map(String::as_str))
}

/// The one cell that holds an address. To guess among several could ban a victim.
fn one_of<'a>(cells: impl Iterator<Item = &'a str>) -> Meaning {
    let mut found = cells.filter_map(cell);
    match (found.next(), found.next()) {
        (Some(networks), None) => Meaning::Block(networks),
        (None, _) => NO_ADDRESS,
        _ => Meaning::Unreadable(
            "has several addresses; give each a line, or write a range as A - B",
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

fn json(line: &str) -> Meaning {
    match serde_json::from_str(line) {
        Ok(Value::Object(members))
            if members.get("type").is_some_and(|kind| kind == "metadata") =>
        {
            Meaning::Nothing
        }
        Ok(Value::Object(members)) => {
            let [addresses, masks] = [names_addresses, names_masks].map(|is_wanted| {
                let values = members.iter().filter(move |(name, _)| is_wanted(name));
                values
                    .map(|(_, value)| {
                        value.as_str().map_or_else(|| value.to_string(), String::from)
                    })
                    .collect::<Vec<_>>()
            });
            masked(addresses.iter().map(String::as_str), masks.iter().map(String::as_str))
        }
        _ => Meaning::Unreadable("is not a whole JSON object"),
    }
}

/// An address, `IP:PORT`, a network with a prefix length or a mask, or a range.
fn networks(text: &str) -> Option<Vec<Network>> {
    let ip = |text: &str| text.trim().parse::<Ip>().ok().map(Ip::get);
    if let Ok(network) = text.parse::<IpNet>() {
        return Some(vec![network.into()]);
    }
    if let Ok(ip) =
        text.parse::<IpAddr>().or_else(|_| text.parse::<SocketAddr>().map(|address| address.ip()))
    {
        return Some(vec![IpNet::from(ip).into()]);
    }
    if let Some((address, mask)) = text.split_once('/') {
        let prefix =
            mask.trim().parse().ok().or_else(|| ipnet::ip_mask_to_prefix(ip(mask)?).ok())?;
        return Some(vec![IpNet::new(address.trim().parse().ok()?, prefix).ok()?.into()]);
    }
    let (first, last) = text.split_once(['-', '–', '—'])?;
    let subnets: IpSubnets = match (ip(first)?, ip(last)?) {
        (IpAddr::V4(first), IpAddr::V4(last)) if first <= last => {
            Ipv4Subnets::new(first, last, 0).into()
        }
        (IpAddr::V6(first), IpAddr::V6(last)) if first <= last => {
            Ipv6Subnets::new(first, last, 0).into()
        }
        _ => return None,
    };
    Some(subnets.map(Network::from).collect())
}
