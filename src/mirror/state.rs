//! How far one shard of the mirror can be trusted.
//!
//! A shard starts as `Loading`, and is `Following` once it has been read whole and its feed has
//! been read to the end. From then on the feed keeps it current. If the feed no longer holds the
//! last entry that was read, changes have been missed, and the shard is `Reloading` until it has
//! been read whole again. Whenever the store fails to answer, the shard is `Unreachable` until it
//! does. `Stalled` is the same for a shard that has never been loaded, and so has no list to serve.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum ShardState {
    #[default]
    Loading,
    Stalled,
    Following,
    Reloading,
    Unreachable,
}

/// What the store has found out about a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShardEvent {
    /// The store answers, but the shard must be read whole.
    Gap,
    /// The mirror has everything that the store had a moment ago.
    CaughtUp,
    Failed,
}

impl ShardState {
    pub(super) fn after(self, event: ShardEvent) -> Self {
        match (event, self.is_loaded()) {
            (ShardEvent::CaughtUp, _) => Self::Following,
            (ShardEvent::Gap, false) => Self::Loading,
            (ShardEvent::Gap, true) => Self::Reloading,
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
