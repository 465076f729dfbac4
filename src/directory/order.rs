//! The orders of a list, and a place in one.

use std::cmp::Reverse;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use compact_str::CompactString;

use super::row::View;
use crate::model::Endpoint;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Sort {
    #[default]
    Address,
    Name,
    Players,
}

/// A server's place in an order. The parts that the order does not use are left empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Rank<Name> {
    players: Reverse<u16>,
    /// Such names go last, or a name of punctuation alone would take the top place.
    is_nameless: bool,
    /// `None` rather than empty, so that the other orders compare no text.
    pub(super) name: Option<Name>,
    pub endpoint: Endpoint,
}

impl Sort {
    pub(super) fn rank(self, view: View<'_>) -> Rank<&str> {
        let endpoint = view.row.endpoint;
        match self {
            Self::Address => Rank::new(0, "", endpoint),
            Self::Players => Rank::new(view.row.players, "", endpoint),
            Self::Name => Rank::new(
                0,
                view.folded_name().trim_start_matches(|c: char| !c.is_alphanumeric()),
                endpoint,
            ),
        }
    }
}

impl<Name: AsRef<str>> Rank<Name> {
    fn new(players: u16, name: Name, endpoint: Endpoint) -> Self {
        let name = Some(name).filter(|name| !name.as_ref().is_empty());
        Self { players: Reverse(players), is_nameless: name.is_none(), name, endpoint }
    }

    fn name(&self) -> &str {
        self.name.as_ref().map_or("", Name::as_ref)
    }

    pub(crate) fn borrowed(&self) -> Rank<&str> {
        Rank::new(self.players.0, self.name(), self.endpoint)
    }
}

/// The rank of a page's last server. It needs no state, so any front end can go on from it.
pub(crate) type Cursor = Rank<CompactString>;

impl Rank<&str> {
    pub(crate) fn to_cursor(self) -> Cursor {
        Rank::new(self.players.0, self.name().into(), self.endpoint)
    }
}

impl Cursor {
    pub(crate) fn encode(&self, sort: Sort) -> String {
        let mut bytes = vec![sort as u8];
        bytes.extend(self.players.0.to_be_bytes());
        self.endpoint.write_prefixed(&mut bytes);
        bytes.extend(self.name().as_bytes());
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    /// `None` if the text is not a cursor of this order.
    pub(crate) fn decode(text: &str, sort: Sort) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (&players, rest) = bytes.strip_prefix(&[sort as u8])?.split_first_chunk()?;
        let (endpoint, name) = Endpoint::read_prefixed(rest)?;
        let players = u16::from_be_bytes(players);
        let name = str::from_utf8(name).ok()?;
        let fits =
            (players == 0 || sort == Sort::Players) && (name.is_empty() || sort == Sort::Name);
        fits.then(|| Self::new(players, name.into(), endpoint))
    }
}
