//! A watched server, and what its last queries have shown.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::WatchAddress;
use crate::model::{Game, KeyHash, StableId, Timestamp};

/// Where to ask a server, as an admin or an owner has given it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WatchTarget {
    pub address: WatchAddress,
    /// The port that answers queries, if that is not the one at which players join.
    pub query_port: Option<NonZeroU16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WatchedServer {
    /// The id of the server's listing. It follows from the game and the address, so a server that is removed and
    /// added again has its old history.
    pub id: StableId,
    pub game: Game,
    pub target: WatchTarget,
    /// Whether its owner added it, and not an admin.
    pub is_submitted: bool,
    pub added_at: Timestamp,
}

impl WatchedServer {
    pub(super) fn new(
        game: Game,
        target: WatchTarget,
        is_submitted: bool,
        added_at: Timestamp,
    ) -> Self {
        Self {
            id: StableId::of_watched(&game, &target.address.to_string()),
            game,
            target,
            is_submitted,
            added_at,
        }
    }

    /// The key need not be secret, because no protocol through which a server can write accepts this listing.
    pub(super) fn key(&self) -> KeyHash {
        KeyHash(self.id.0)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum WatchState {
    /// It has not been queried yet.
    Waiting,
    /// It is listed.
    Up,
    Down,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub(crate) struct WatchStatus {
    pub state: WatchState,
    /// Why the server is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// When it came into this state.
    pub since: Timestamp,
}
