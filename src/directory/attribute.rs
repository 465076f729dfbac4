//! The properties of a server that filters and sort orders use. The table's index and the row-by-row
//! `FilterMatcher` both read them through these types, so the two agree.

use compact_str::{CompactString, ToCompactString};
use strum::{EnumCount, EnumIter, IntoStaticStr};

use super::row::Row;
use crate::model::{Protocol, ServerDetails, plain, shown};

/// A property that a filter compares by exact value. A server has at most one value for each attribute,
/// except that it can have several for `Tag`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumCount, EnumIter, IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum FilterAttribute {
    Map,
    Mode,
    Version,
    Tag,
    Publisher,
    Country,
    Continent,
    Reachable,
    Password,
    Joinable,
    HasPublisher,
    /// Only a server that has no IPv4 address has a value for this.
    Ipv6Only,
    Protocol,
}

impl FilterAttribute {
    /// The attributes whose values `/facets` counts, in the order of its response.
    pub(super) const FACETS: [Self; 5] =
        [Self::Map, Self::Mode, Self::Version, Self::Tag, Self::Country];

    pub(super) fn values(self, row: &Row) -> impl Iterator<Item = CompactString> {
        let details = &row.details;
        let value = match self {
            Self::Map => Some(plain(&details.map)),
            Self::Mode => Some(plain(&details.mode)),
            Self::Version => Some(plain(&details.version)),
            Self::Tag => None,
            Self::Publisher => details.publisher().map(|publisher| plain(&publisher.name)),
            Self::Country => row.location.map(|location| location.country.to_compact_string()),
            Self::Continent => row.location.and_then(|it| Some(<&str>::from(it.continent?).into())),
            Self::Reachable => details.reachable().map(|flag| flag.to_compact_string()),
            Self::Password => Some(details.password.to_compact_string()),
            Self::Joinable => Some(details.is_joinable().to_compact_string()),
            Self::HasPublisher => Some(details.publisher().is_some().to_compact_string()),
            Self::Ipv6Only => (!row.endpoint.is_ipv4()).then(|| "true".into()),
            Self::Protocol => Some(protocol_value(row.protocol)),
        };
        let tags = (self == Self::Tag).then(|| details.tags().iter().map(plain));
        value.into_iter().chain(tags.into_iter().flatten())
    }

    /// Returns one of the row's [`Self::values`] as the server wrote it, prepared for people to read. The value
    /// itself has lost its joiners, and whatever looked like a colour code.
    pub(super) fn label(self, Row { details, .. }: &Row, value: &str) -> CompactString {
        let tags = || details.tags().iter();
        let written = match self {
            Self::Map => &details.map,
            Self::Mode => &details.mode,
            Self::Version => &details.version,
            Self::Tag if tags().all(|tag| tag != value) => {
                tags().find(|tag| plain(tag) == value).unwrap_or(value)
            }
            _ => value,
        };
        shown(written, details.markup)
    }
}

pub(super) fn protocol_value(protocol: Protocol) -> CompactString {
    (protocol as u8).to_compact_string()
}

/// A numeric property that every server has, and for which a filter can set a minimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter)]
pub(crate) enum NumericField {
    Players,
    Humans,
    FreePlayerSlots,
}

impl NumericField {
    /// Returns this field's value. A server with no `max_players` counts as having `u16::MAX` free places, and
    /// one that is draining as having none.
    pub(super) fn of(self, details: &ServerDetails) -> u16 {
        match self {
            Self::Players => details.players(),
            Self::Humans => details.humans(),
            Self::FreePlayerSlots if details.is_draining() => 0,
            Self::FreePlayerSlots => details.free_player_slots().unwrap_or(u16::MAX),
        }
    }
}
