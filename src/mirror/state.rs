//! The state machine that says whether one shard of the mirror is in sync with the store.
//!
//! A shard starts as `Loading`. It becomes `Following` once all its records have been loaded and its feed
//! (the change log) has been read to the end. From then on the feed keeps it current. If the feed no longer
//! has the last entry that was read, changes were missed, and the shard is `Reloading` until it has been
//! loaded again.
//!
//! While the store does not answer, the shard is `Unreachable`, or `Stalled` if it has never been loaded and
//! so has no list to serve. While a front end restores what the store has lost, the shard is `Recovering`.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum ShardState {
    #[default]
    Loading,
    Stalled,
    Following,
    Reloading,
    Recovering,
    Unreachable,
}

/// The result of the store's latest attempt to sync a shard, which decides the shard's next state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShardEvent {
    /// The store answers, but the mirror lacks some changes, so all the shard's records must be loaded.
    Gap,
    /// The store answers, but may have lost some of the shard's records, and a recovery is in progress.
    Recovery,
    /// The mirror has everything that the store had a moment ago.
    CaughtUp,
    /// A request to the store has failed.
    Failed,
}

impl ShardState {
    pub(super) fn after(self, event: ShardEvent) -> Self {
        match (event, self.is_loaded()) {
            (ShardEvent::CaughtUp, _) => Self::Following,
            (ShardEvent::Gap | ShardEvent::Recovery, false) => Self::Loading,
            (ShardEvent::Gap, true) => Self::Reloading,
            (ShardEvent::Recovery, true) => Self::Recovering,
            (ShardEvent::Failed, false) => Self::Stalled,
            (ShardEvent::Failed, true) => Self::Unreachable,
        }
    }

    pub(super) fn is_loaded(self) -> bool {
        !matches!(self, Self::Loading | Self::Stalled)
    }

    pub(crate) fn is_reachable(self) -> bool {
        !matches!(self, Self::Stalled | Self::Unreachable)
    }
}
