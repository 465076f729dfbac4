//! The messages between a front end and a relay. They are JSON, and a reader ignores members that it does not
//! know, so the two may be of different releases.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Rate;
use crate::metrics::RelayFigures;
use crate::model::{
    Account, Endpoint, Game, Ip, Listing, ListingId, Patch, Protocol, RegistrationId, StableId,
    Timestamp,
};

/// A random number that the front end chooses for a session.
pub(super) type SessionId = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ToRelay {
    /// The first message. It shows that the sender has the secret, before the relay says anything.
    Hello,
    Open(SessionParties, SessionLimits),
    End {
        id: SessionId,
        port: u16,
    },
}

/// A message from a relay. It goes to every front end, so that any of them can end a session that a ban covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FromRelay {
    /// Sent once a second, so that silence shows that the relay has died.
    Status(RelayFigures),
    /// A session has been opened. A front end that connects also gets this for each session that is open.
    Opened(SessionParties, u16),
    Refused(SessionId, OpenRefusal),
    Ended(Vec<SessionId>),
}

/// Who a session is for. The tracker has verified both IPs, and the relay takes a pass only from its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SessionParties {
    pub id: SessionId,
    pub player: Ip,
    pub game: Game,
    pub host: Endpoint,
    pub host_id: Option<StableId>,
    pub host_account: Option<Account>,
    /// When the host was first seen, in milliseconds. It is 0 for a publisher's server, which no ban of new
    /// servers covers.
    pub host_first_seen: u64,
}

impl SessionParties {
    pub(super) fn new(id: SessionId, player: Ip, host: &Listing) -> Self {
        let host_first_seen = if host.publisher().is_some() { 0 } else { host.first_seen().0 };
        let ListingId { endpoint, game } = host.id.clone();
        Self {
            id,
            player,
            game,
            host: endpoint,
            host_id: host.stable_id(),
            host_account: host.details.account().cloned(),
            host_first_seen,
        }
    }

    /// Returns as much of the host's listing as bans look at. The real listing cannot be used, because a ban
    /// removes it.
    pub(super) fn host_listing(&self) -> Listing {
        Listing {
            id: ListingId { endpoint: self.host, game: self.game.clone() },
            protocol: Protocol::Native.into(),
            registration: RegistrationId(self.id.to_be_bytes()),
            registered_at: Timestamp(self.host_first_seen),
            ttl_ms: 0,
            details: Patch {
                id: self.host_id,
                account: self.host_account.clone(),
                ..Patch::default()
            }
            .into_details(),
        }
    }
}

/// The tracker's limits, which come with each session so that a relay has no settings to keep in step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SessionLimits {
    pub per_ip: u32,
    pub per_subnet: u32,
    pub per_server: u32,
    pub per_server_and_subnet: u32,
    pub bytes: Rate,
    pub idle: Duration,
    pub life: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OpenRefusal {
    /// The relay has no free port, or is draining.
    Full,
    PerIp,
    PerSubnet,
    PerServer,
    PerServerAndSubnet,
}
