//! A server as a scan sees it.
//!
//! Details lie all over memory, and fetching each cost a filter most of its time. So a row carries
//! its own copy of what filters and sorts read: a few numbers, and one line of text.
//!
//! ```text
//! FOLDED NAME ␁ map ␂ mode ␃ version ␄ key ␅ value ␄ key ␅ value ␄ … ␆ second address
//! ```
//!
//! No field holds a control character, so an exact match is a search for the value between its marks.

use std::net::SocketAddr;
use std::sync::Arc;

use super::presentation::Shown;
use crate::model::{Details, Endpoint, Place, Protocol, fold};

/// The fields of a server that has set none, which are not stored.
const BLANK: &str = "\x01\x02\x03\x04";

#[derive(Clone, PartialEq)]
pub(crate) struct Row {
    pub endpoint: Endpoint,
    pub protocol: Protocol,
    pub details: Arc<Details>,
    pub place: Option<Place>,
    pub players: u16,
    pub is_full: bool,
    pub password: bool,
    name_bytes: u16,
    line_bytes: u16,
}

/// A row and its line.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub row: &'a Row,
    pub(super) line: &'a str,
}

#[derive(Clone, PartialEq)]
pub(super) struct OwnedRow {
    pub row: Row,
    pub line: String,
}

#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Map,
    Mode,
    Version,
    Meta(&'a str),
}

impl Field<'_> {
    /// What the line of a server contains if this field is exactly `value`.
    pub(super) fn needle(self, value: &str) -> String {
        // A mark in what a player asks for must not match one in the line.
        let plain = |text: &str| text.replace(char::is_control, "\0");
        let value = plain(value);
        match self {
            Self::Map => format!("\x01{value}\x02"),
            Self::Mode => format!("\x02{value}\x03"),
            Self::Version => format!("\x03{value}\x04"),
            Self::Meta(key) => format!("\x04{}\x05{value}\x04", plain(key)),
        }
    }
}

impl Row {
    pub(super) fn line_bytes(&self) -> usize {
        self.line_bytes.into()
    }
}

impl OwnedRow {
    pub(super) fn new(
        protocol: Protocol,
        Shown { endpoint, second, details, place }: Shown,
    ) -> Self {
        let name = fold(&details.name);
        let mut line =
            [&name, "\x01", &details.map, "\x02", &details.mode, "\x03", &details.version, "\x04"]
                .concat();
        line.extend(details.meta.pairs().flat_map(|(key, value)| [key, "\x05", value, "\x04"]));
        line.extend(second.map(|second| format!("\x06{second}")));
        if line == BLANK {
            line.clear();
        }
        let row = Row {
            endpoint,
            protocol,
            details: details.clone(),
            place,
            players: details.players(),
            is_full: details.is_full(),
            password: details.password,
            // The limits on fields keep a line under 8 KiB.
            name_bytes: name.len() as u16,
            line_bytes: line.len() as u16,
        };
        Self { row, line }
    }

    pub(super) fn view(&self) -> View<'_> {
        View { row: &self.row, line: &self.line }
    }
}

impl<'a> View<'a> {
    pub(super) fn shown(self) -> Shown {
        let Row { endpoint, details, place, .. } = self.row;
        Shown {
            endpoint: *endpoint,
            second: self.second(),
            details: details.clone(),
            place: *place,
        }
    }

    pub(super) fn second(self) -> Option<Endpoint> {
        if self.fields().ends_with('\x04') {
            return None;
        }
        self.line.rsplit_once('\x06')?.1.parse::<SocketAddr>().ok().map(Endpoint::from)
    }

    pub(super) fn folded_name(self) -> &'a str {
        &self.line[..self.row.name_bytes.into()]
    }

    pub(super) fn fields(self) -> &'a str {
        if self.line.is_empty() { BLANK } else { &self.line[self.row.name_bytes.into()..] }
    }
}
