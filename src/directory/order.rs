//! The orders of a list, and a place in one.

use std::cmp::Reverse;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use compact_str::CompactString;

use super::row::View;
use crate::model::{Endpoint, Place};

/// Cursors hold these numbers, so a new one goes last.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Sort {
    #[default]
    Address,
    Name,
    Players,
    Humans,
    Near,
    Random,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Order {
    pub sort: Sort,
    /// Where the caller is, if that is known and decides the order.
    pub(super) origin: Option<Place>,
}

/// A server's place in an order. The parts that the order does not use are left empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Rank<Name> {
    /// 0 in the caller's country, 1 on its continent, and 2 elsewhere.
    pub(super) distance: u8,
    /// Of players, or of humans.
    count: Reverse<u16>,
    /// Such names go last, or a name of punctuation alone would take the top place.
    is_nameless: bool,
    /// `None` rather than empty, so that the other orders compare no text.
    pub(super) name: Option<Name>,
    pub endpoint: Endpoint,
}

/// What a searchable name is sorted by.
pub(super) fn sort_name(name: &str) -> Option<&str> {
    name.find(char::is_alphanumeric).map(|start| &name[start..])
}

impl Order {
    pub(crate) fn by(sort: Sort) -> Self {
        Self { sort, origin: None }
    }

    pub(super) fn rank(self, View { row, name, .. }: View<'_>) -> Rank<&str> {
        let (distance, count, name) = match self.sort {
            Sort::Address | Sort::Random => (0, 0, None),
            Sort::Name => (0, 0, sort_name(name)),
            Sort::Players => (0, row.details.players(), None),
            Sort::Humans => (0, row.details.humans(), None),
            Sort::Near => (self.distance_to(row.place), row.details.humans(), None),
        };
        Rank::new(distance, count, name, row.endpoint)
    }

    fn distance_to(self, place: Option<Place>) -> u8 {
        match self.origin.zip(place) {
            Some((here, there)) if here.country == there.country => 0,
            Some((here, there))
                if here.continent.is_some() && here.continent == there.continent =>
            {
                1
            }
            _ => 2,
        }
    }
}

impl<Name: AsRef<str>> Rank<Name> {
    fn new(distance: u8, count: u16, name: Option<Name>, endpoint: Endpoint) -> Self {
        Self { distance, count: Reverse(count), is_nameless: name.is_none(), name, endpoint }
    }

    pub(super) fn count(&self) -> u16 {
        self.count.0
    }

    pub(crate) fn borrowed(&self) -> Rank<&str> {
        Rank::new(self.distance, self.count(), self.name.as_ref().map(Name::as_ref), self.endpoint)
    }
}

/// The rank of a page's last server. It needs no state, so any front end can go on from it.
///
/// ```text
/// distance(½) sort(½) count(2) endpoint name
/// ```
pub(crate) type Cursor = Rank<CompactString>;

impl Rank<&str> {
    pub(crate) fn to_cursor(self) -> Cursor {
        Rank::new(self.distance, self.count(), self.name.map(Into::into), self.endpoint)
    }
}

impl Cursor {
    pub(crate) fn encode(&self, sort: Sort) -> String {
        let mut bytes = vec![self.distance << 4 | sort as u8];
        bytes.extend(self.count().to_be_bytes());
        self.endpoint.write_prefixed(&mut bytes);
        bytes.extend(self.name.as_deref().unwrap_or_default().as_bytes());
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    /// `None` if the text is not a cursor of this order.
    pub(crate) fn decode(text: &str, sort: Sort) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (&[kind, high, low], rest) = bytes.split_first_chunk()?;
        let (endpoint, name) = Endpoint::read_prefixed(rest)?;
        let (distance, count) = (kind >> 4, u16::from_be_bytes([high, low]));
        let name = Some(str::from_utf8(name).ok()?).filter(|name| !name.is_empty());
        let fits = match sort {
            Sort::Address => (distance, count, name) == (0, 0, None),
            Sort::Name => (distance, count) == (0, 0),
            Sort::Players | Sort::Humans => (distance, name) == (0, None),
            Sort::Near => distance <= 2 && name.is_none(),
            Sort::Random => false,
        };
        let name = name.map(Into::into);
        (fits && kind & 0xf == sort as u8).then(|| Self::new(distance, count, name, endpoint))
    }
}
