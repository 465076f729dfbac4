//! The sort orders of a list, the keys that they compare, and the cursors for paging.

use std::cmp::Reverse;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::{Buf, BufMut};
use compact_str::CompactString;

use super::row::Row;
use crate::model::{Endpoint, GeoLocation};

/// The sort order of a list. Encoded cursors contain the discriminant, so new variants must be added last.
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
    Rank,
}

impl Sort {
    /// The size of the count in an encoded cursor.
    fn count_bytes(self) -> usize {
        if self == Self::Rank { 4 } else { 2 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ListOrder {
    pub sort: Sort,
    /// The caller's location. It is set only for [`Sort::Near`], and only if it is known.
    pub(super) origin: Option<GeoLocation>,
}

/// The key by which a server is sorted, compared field by field. The fields that the sort order does not use
/// have the same value for all servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SortKey<Name> {
    /// For [`Sort::Near`]: 0 if the server is in the caller's country, 1 if it is on the same continent, and
    /// 2 otherwise.
    pub(super) distance: u8,
    /// The number of players, the number of human players or the standing in the game's ranking, depending on
    /// the sort order. Higher numbers sort first.
    count: Reverse<u32>,
    /// True if `name` is `None`, as it is for a name with no letter or digit. This sorts such servers last;
    /// otherwise a name made only of punctuation would come first.
    is_nameless: bool,
    /// The name to sort by. Other sort orders use `None` and not an empty string, so they compare no text.
    pub(super) name: Option<Name>,
    pub endpoint: Endpoint,
}

/// Returns the part of a searchable name that is used for sorting, which starts at its first letter or digit.
/// Returns `None` if it has neither.
pub(super) fn sort_name(name: &str) -> Option<&str> {
    name.find(char::is_alphanumeric).map(|start| &name[start..])
}

impl ListOrder {
    pub(crate) fn by(sort: Sort) -> Self {
        Self { sort, origin: None }
    }

    /// Returns the row's sort key. `name` returns the row's searchable name, and is called only for
    /// [`Sort::Name`]. `standing` is called only for [`Sort::Rank`].
    pub(super) fn key<'a>(
        self,
        row: &Row,
        name: impl FnOnce() -> &'a str,
        standing: impl FnOnce() -> u32,
    ) -> SortKey<&'a str> {
        let (distance, count, name) = match self.sort {
            Sort::Address | Sort::Random => (0, 0, None),
            Sort::Name => (0, 0, sort_name(name())),
            Sort::Players => (0, row.details.players().into(), None),
            Sort::Humans => (0, row.details.humans().into(), None),
            Sort::Near => (self.distance_to(row.location), row.details.humans().into(), None),
            Sort::Rank => (0, standing(), None),
        };
        SortKey::new(distance, count, name, row.endpoint)
    }

    fn distance_to(self, location: Option<GeoLocation>) -> u8 {
        match self.origin.zip(location) {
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

impl<Name: AsRef<str>> SortKey<Name> {
    fn new(distance: u8, count: u32, name: Option<Name>, endpoint: Endpoint) -> Self {
        Self { distance, count: Reverse(count), is_nameless: name.is_none(), name, endpoint }
    }

    pub(super) fn count(&self) -> u32 {
        self.count.0
    }

    pub(crate) fn borrowed(&self) -> SortKey<&str> {
        SortKey::new(
            self.distance,
            self.count(),
            self.name.as_ref().map(Name::as_ref),
            self.endpoint,
        )
    }
}

/// The sort key of the last server on a page. The next page starts after this key, so no state is kept
/// between requests and any front end can serve that page. The encoded form is base64url of these fields
/// (sizes in bytes):
///
/// ```text
/// distance(½) sort(½) count(2, or 4 for a rank) endpoint name
/// ```
pub(crate) type PageCursor = SortKey<CompactString>;

impl SortKey<&str> {
    pub(crate) fn to_cursor(self) -> PageCursor {
        SortKey::new(self.distance, self.count(), self.name.map(Into::into), self.endpoint)
    }
}

impl PageCursor {
    pub(crate) fn encode(&self, sort: Sort) -> String {
        let mut bytes = vec![self.distance << 4 | sort as u8];
        bytes.put_uint(self.count().into(), sort.count_bytes());
        self.endpoint.write_prefixed(&mut bytes);
        bytes.extend(self.name.as_deref().unwrap_or_default().as_bytes());
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    /// Parses an encoded cursor. Returns `None` if it is malformed or was made for another sort order.
    pub(crate) fn decode(text: &str, sort: Sort) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (&kind, mut rest) = bytes.split_first()?;
        let (distance, count) = (kind >> 4, rest.try_get_uint(sort.count_bytes()).ok()? as u32);
        let (endpoint, name) = Endpoint::read_prefixed(rest)?;
        let name = Some(str::from_utf8(name).ok()?).filter(|name| !name.is_empty());
        let fits = match sort {
            Sort::Address => (distance, count, name) == (0, 0, None),
            Sort::Name => (distance, count) == (0, 0),
            Sort::Players | Sort::Humans | Sort::Rank => (distance, name) == (0, None),
            Sort::Near => distance <= 2 && name.is_none(),
            Sort::Random => false,
        };
        let name = name.map(Into::into);
        (fits && kind & 0xf == sort as u8).then(|| Self::new(distance, count, name, endpoint))
    }
}
