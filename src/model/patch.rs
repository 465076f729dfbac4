//! A change to some of a listing's fields.

use std::sync::{Arc, LazyLock};

use super::{
    Account, BoundedText, HeldSeats, Hostname, JoinCode, LanAddress, LargeField, LargeFieldValue,
    LargeFieldValues, Markup, MetaPairs, Publisher, Queried, ServerDetails, StableId, Tags,
    Timestamp,
};

/// The fields that one write sets. `None` leaves a field unchanged, and an empty value clears it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Patch {
    pub name: Option<BoundedText<128>>,
    pub map: Option<BoundedText<64>>,
    pub mode: Option<BoundedText<64>>,
    pub version: Option<BoundedText<64>>,
    pub players: Option<u16>,
    pub max_players: Option<u16>,
    pub bots: Option<u16>,
    pub password: Option<bool>,
    pub markup: Option<Markup>,
    pub private: Option<bool>,
    pub joinable: Option<bool>,
    pub draining: Option<bool>,
    pub relay_only: Option<bool>,
    pub meta: Option<MetaPairs>,
    pub tags: Option<Tags>,
    pub large: LargeFieldValues,
    pub lan: Option<Option<LanAddress>>,
    /// The port at which the server answers queries, or 0 if that is the game's.
    pub query_port: Option<u16>,
    pub hostname: Option<Option<Hostname>>,
    pub id: Option<StableId>,
    pub publisher: Option<Arc<Publisher>>,
    pub account: Option<Account>,
    pub held_seats: Option<HeldSeats>,
    pub reachable: Option<bool>,
    pub round_trip_ms: Option<u16>,
    pub queried: Option<Option<Arc<Queried>>>,
    pub outside_port: Option<u16>,
    /// The store keeps an existing join code, so a write can always include a new one.
    pub code: Option<JoinCode>,
    /// If true, `code` replaces the listing's existing join code.
    pub replaces_code: bool,
    pub last_pulse: Option<Timestamp>,
    pub first_seen: Option<Timestamp>,
}

impl Patch {
    /// Returns details that have this patch's fields, with every other field empty.
    pub(crate) fn into_details(self) -> Arc<ServerDetails> {
        ServerDetails::blank().patched(self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        static EMPTY: LazyLock<Patch> = LazyLock::new(Patch::default);
        *self == *EMPTY
    }

    pub(crate) fn with_player_names(mut self, names: LargeFieldValue) -> Self {
        self.large.0[LargeField::PlayerNames as usize] = Some(names);
        self
    }

    pub(crate) fn needs_code(&self) -> bool {
        [self.private, self.joinable, self.relay_only].contains(&Some(true)) || self.replaces_code
    }
}
