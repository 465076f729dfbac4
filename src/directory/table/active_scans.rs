//! Records which slots change while a scan is in progress, so that the scan can test them again.

use std::sync::{Arc, Weak};

use fixedbitset::FixedBitSet;
use parking_lot::Mutex;

use super::RowSlot;

/// The slots that have changed since the scan that owns this set last emptied it.
pub(super) type ChangedSlots = Arc<Mutex<FixedBitSet>>;

/// Weak references to the [`ChangedSlots`] of every scan that is in progress on a table.
#[derive(Default)]
pub(super) struct ActiveScans(Mutex<Vec<Weak<Mutex<FixedBitSet>>>>);

impl ActiveScans {
    /// Returns a new set, to which every slot that changes is added until the set is dropped.
    pub(super) fn watch(&self) -> ChangedSlots {
        let (changed, mut active_scans) = (ChangedSlots::default(), self.0.lock());
        active_scans.retain(|scan| scan.strong_count() > 0);
        active_scans.push(Arc::downgrade(&changed));
        changed
    }

    pub(super) fn note(&mut self, slot: RowSlot) {
        self.0.get_mut().retain(|scan| {
            scan.upgrade().map(|changed| changed.lock().grow_and_insert(slot as usize)).is_some()
        });
    }
}
