//! A listed server.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, EnumIter, FromRepr, IntoStaticStr};

use super::{Details, Endpoint, Field, Game, Publisher, StableId, Timestamp};

/// What names a server. The IP is the one Muster saw, never one from a payload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ServerId {
    // First, so that the servers of a host sort together.
    pub endpoint: Endpoint,
    pub game: Game,
}

impl fmt::Display for ServerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.endpoint, self.game)
    }
}

/// The protocol that made a listing, and alone may change it. The numbers are stored.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    EnumCount,
    EnumIter,
    FromRepr,
    IntoStaticStr,
    JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[repr(u8)]
pub(crate) enum Protocol {
    Native = 0,
    Skullrush = 1,
    RedFaction = 2,
    Quake3 = 3,
    Luanti = 4,
}

impl Protocol {
    /// A front end that reads only that format would report any later one's records as damaged.
    pub(crate) fn is_in_format_1(self) -> bool {
        self as u8 <= Self::Quake3 as u8
    }
}

/// Tells a listing from earlier and later ones at the same address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Registration(pub [u8; 8]);

impl Registration {
    /// It need not be hard to guess, because the tickets and claims that carry it are signed.
    pub(crate) fn generate() -> Self {
        Self(fastrand::u64(..).to_be_bytes())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listing {
    pub id: ServerId,
    pub protocol: Protocol,
    pub registration: Registration,
    pub registered_at: Timestamp,
    /// Four bytes rather than a `Duration`'s sixteen: there are millions of listings.
    pub ttl_ms: u32,
    pub details: Arc<Details>,
}

impl Listing {
    pub(crate) fn ttl(&self) -> Duration {
        Duration::from_millis(self.ttl_ms.into())
    }

    pub(crate) fn stable_id(&self) -> Option<StableId> {
        self.details.extras().id
    }

    pub(crate) fn publisher(&self) -> Option<&Publisher> {
        self.details.extras().publisher.as_deref()
    }

    /// Every text that the server chose, after the name of its field.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (Field<'_>, &str)> {
        let game = (Field::Named("the game's name"), self.id.game.as_str());
        std::iter::once(game).chain(self.details.texts())
    }

    /// Short enough that one heartbeat may be lost, and that a joinable server's router, which may forget
    /// a silent port after 30 s, keeps it.
    pub(crate) fn heartbeat_interval(&self) -> Duration {
        let is_joinable = self.details.joining().is_joinable();
        (self.ttl() / 3).min(if is_joinable { Duration::from_secs(20) } else { Duration::MAX })
    }
}

/// The quotas that apply to one registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub(crate) struct Quotas {
    /// In one game.
    pub servers_per_ip: u32,
    pub games_per_ip: u32,
    /// In all games together.
    pub servers_per_subnet: u32,
}

impl Quotas {
    pub(crate) const UNLIMITED: Self =
        Self { servers_per_ip: u32::MAX, games_per_ip: u32::MAX, servers_per_subnet: u32::MAX };
}

/// One of the [`Quotas`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Quota {
    ServersPerIp,
    GamesPerIp,
    ServersPerSubnet,
}
