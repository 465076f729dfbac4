//! A listing (one address of a game server), the ids and protocol that it carries, and the quotas on
//! listings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, EnumIter, FromRepr, IntoStaticStr};

use super::{Endpoint, Game, IdOrAddress, Publisher, ServerDetails, StableId, Timestamp};

/// The key of a listing: its address and game. The IP is the source address that Muster saw, and never one
/// that the request's payload claims.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ListingId {
    // This field comes first so that the derived ordering keeps the servers of one host together.
    pub endpoint: Endpoint,
    pub game: Game,
}

impl fmt::Display for ListingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.endpoint, self.game)
    }
}

/// The protocol through which a server registered. Only that protocol can change the listing.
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
    // Records store these numbers, so they must never change.
    Native = 0,
    Skullrush = 1,
    RedFaction = 2,
    Quake3 = 3,
    Luanti = 4,
    /// The server has not registered. The tracker queries it, and lists its answer.
    Watched = 5,
}

impl Protocol {
    /// Returns true for the protocols that `listen.legacy` turns on.
    pub(crate) fn is_legacy(self) -> bool {
        !matches!(self, Self::Native | Self::Watched)
    }
}

/// A [`Protocol`] as the number that is stored. A later release may store a number that this release does not
/// know. Such a listing still occupies its address and expires normally, but appears in no server list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProtocolNumber(pub u8);

impl ProtocolNumber {
    pub(crate) fn known(self) -> Option<Protocol> {
        Protocol::from_repr(self.0)
    }
}

impl From<Protocol> for ProtocolNumber {
    fn from(protocol: Protocol) -> Self {
        Self(protocol as u8)
    }
}

impl PartialEq<Protocol> for ProtocolNumber {
    fn eq(&self, protocol: &Protocol) -> bool {
        *self == Self::from(*protocol)
    }
}

/// A random number that distinguishes a listing from earlier and later listings at the same address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RegistrationId(pub [u8; 8]);

impl RegistrationId {
    /// Uses a fast, non-cryptographic generator. Guessing an id gains nothing, because the tickets and claims
    /// that carry it are signed.
    pub(crate) fn generate() -> Self {
        Self(fastrand::u64(..).to_be_bytes())
    }
}

/// One address of a registered game server, with its fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listing {
    pub id: ListingId,
    pub protocol: ProtocolNumber,
    pub registration: RegistrationId,
    pub registered_at: Timestamp,
    /// The TTL in milliseconds. A `u32` takes 4 bytes where a `Duration` takes 16, which matters with
    /// millions of listings.
    pub ttl_ms: u32,
    pub details: Arc<ServerDetails>,
}

impl Listing {
    pub(crate) fn ttl(&self) -> Duration {
        Duration::from_millis(self.ttl_ms.into())
    }

    /// When the server was first listed. Unlike `registered_at`, this survives the server's restarts.
    pub(crate) fn first_seen(&self) -> Timestamp {
        self.details.first_seen().unwrap_or(self.registered_at)
    }

    pub(crate) fn stable_id(&self) -> Option<StableId> {
        self.details.id()
    }

    /// Returns what the server is known by in links and in history.
    pub(crate) fn id_or_address(&self) -> IdOrAddress {
        IdOrAddress::of(self.stable_id(), self.id.endpoint)
    }

    pub(crate) fn publisher(&self) -> Option<&Publisher> {
        self.details.publisher()
    }

    /// How often the server should send a heartbeat. A third of the TTL lets the listing survive one lost
    /// heartbeat. For a joinable server the interval is at most 20 s, because its router may drop the NAT
    /// mapping of a port that has been idle for 30 s.
    pub(crate) fn heartbeat_interval(&self) -> Duration {
        let is_joinable = self.details.is_joinable();
        (self.ttl() / 3).min(if is_joinable { Duration::from_secs(20) } else { Duration::MAX })
    }
}

/// The quotas that apply to one registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub(crate) struct Quotas {
    /// The most servers that one IP address may list in one game.
    pub servers_per_ip: u32,
    pub games_per_ip: u32,
    /// The most servers that one subnet may list, in all games together.
    pub servers_per_subnet: u32,
}

impl Quotas {
    pub(crate) const UNLIMITED: Self =
        Self { servers_per_ip: u32::MAX, games_per_ip: u32::MAX, servers_per_subnet: u32::MAX };

    pub(crate) fn get(self, quota: Quota) -> u32 {
        match quota {
            Quota::ServersPerIp => self.servers_per_ip,
            Quota::GamesPerIp => self.games_per_ip,
            Quota::ServersPerSubnet => self.servers_per_subnet,
        }
    }

    /// Whether a host or subnet whose current count is `used` has reached the limit of `quota`.
    pub(crate) fn is_reached(self, quota: Quota, used: u32) -> bool {
        used >= self.get(quota)
    }

    pub(crate) fn with_one_more_server(self) -> Self {
        Self {
            servers_per_ip: self.servers_per_ip.saturating_add(1),
            servers_per_subnet: self.servers_per_subnet.saturating_add(1),
            ..self
        }
    }
}

/// Names one of the three limits in [`Quotas`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Quota {
    ServersPerIp,
    GamesPerIp,
    ServersPerSubnet,
}
