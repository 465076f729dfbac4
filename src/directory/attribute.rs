//! What filters and orders read of a server. The index and the plain matcher both go by these.

use compact_str::{CompactString, ToCompactString};
use strum::{EnumCount, EnumIter, IntoStaticStr};

use super::row::Row;
use crate::model::{Details, Protocol, Tags, plain};

/// Something of which a server has no value, one, or for `Tag` several.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumCount, EnumIter, IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Attribute {
    Map,
    Mode,
    Version,
    Tag,
    Publisher,
    Country,
    Continent,
    Reachable,
    Password,
    Protocol,
}

impl Attribute {
    /// Those that `search` looks in, besides the name.
    pub(super) const SEARCHED: [Self; 3] = [Self::Map, Self::Mode, Self::Tag];

    pub(super) fn values(self, row: &Row) -> impl Iterator<Item = CompactString> {
        let (details, extras) = (&row.details, row.details.extras());
        let value = match self {
            Self::Map => Some(plain(&details.map)),
            Self::Mode => Some(plain(&details.mode)),
            Self::Version => Some(plain(&details.version)),
            Self::Tag => None,
            Self::Publisher => extras.publisher.as_ref().map(|publisher| plain(&publisher.name)),
            Self::Country => row.place.map(|place| place.country.to_compact_string()),
            Self::Continent => row.place.and_then(|it| Some(<&str>::from(it.continent?).into())),
            Self::Reachable => extras.reachable.map(|flag| flag.to_compact_string()),
            Self::Password => Some(details.password.to_compact_string()),
            Self::Protocol => Some(protocol_value(row.protocol)),
        };
        let tags = extras.tags.iter().filter(move |_| self == Self::Tag);
        value.into_iter().chain(tags.flat_map(Tags::iter).map(plain))
    }
}

pub(super) fn protocol_value(protocol: Protocol) -> CompactString {
    (protocol as u8).to_compact_string()
}

/// A number that every server has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter)]
pub(crate) enum Measure {
    Players,
    Humans,
    FreePlaces,
}

impl Measure {
    /// A server with no `max_players` has room for any number.
    pub(super) fn of(self, details: &Details) -> u16 {
        match self {
            Self::Players => details.players(),
            Self::Humans => details.humans(),
            Self::FreePlaces => details.free_places().unwrap_or(u16::MAX),
        }
    }
}
