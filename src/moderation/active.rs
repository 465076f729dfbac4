//! Holds the moderation state and the restriction index that is derived from it, and updates them together.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use parking_lot::{RwLock, RwLockReadGuard};

use super::change::{ModerationChange, Restriction};
use super::enforcement::{RescanQueue, ScanScope};
use super::restriction_index::RestrictionIndex;
use super::retired_lists::RetiredLists;
use super::state::ModerationState;
use crate::model::Timestamp;

/// The moderation data in force on this front end. Applying a change updates the state and the index, and
/// queues a rescan of the listings that the change may affect.
#[derive(Default)]
pub(super) struct ActiveModeration {
    state: RwLock<ModerationState>,
    /// Public requests read only this index. It is swapped atomically, so they never wait while a change is
    /// applied.
    restrictions: ArcSwap<RestrictionIndex>,
    pub rescans: RescanQueue,
    pub retired_lists: RetiredLists,
}

impl ActiveModeration {
    pub(super) fn restrictions(&self) -> Guard<Arc<RestrictionIndex>> {
        self.restrictions.load()
    }

    /// Locks the state for reading. This blocks while a change is being applied, so do not call it on a
    /// thread that serves connections. No change can be applied while the guard is held.
    pub(super) fn state(&self) -> RwLockReadGuard<'_, ModerationState> {
        self.state.read()
    }

    /// Returns the time at which the next ban expires, without blocking. Returns `None` if the state is
    /// locked because a change is being applied.
    pub(super) fn next_end(&self) -> Option<Timestamp> {
        self.state.try_read().map(|state| state.next_end())
    }

    pub(super) fn apply(&self, change: ModerationChange, now: Timestamp) {
        let mut state = self.state.write();
        let diff = state.apply(change, now);
        if !(diff.added.is_empty() && diff.removed.is_empty()) {
            self.restrictions.store(self.restrictions.load().after(&diff).into());
        }
        for version in diff.removed.iter().filter_map(Restriction::blocklist_version) {
            self.retired_lists.keep(version, now);
        }
        if !diff.added.is_empty() {
            self.rescans.push(ScanScope::of(&diff.added));
        }
    }
}
