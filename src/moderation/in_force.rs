//! The book, and the sanctions that follow from it, kept in step.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use parking_lot::{RwLock, RwLockReadGuard};

use super::book::{Book, Effect};
use super::change::Change;
use super::enforcement::{Doubts, Reach};
use super::sanctions::Sanctions;
use crate::model::Timestamp;

#[derive(Default)]
pub(super) struct InForce {
    book: RwLock<Book>,
    /// Requests read only this, and so never wait for a change.
    sanctions: ArcSwap<Sanctions>,
    pub doubts: Doubts,
}

impl InForce {
    pub(super) fn sanctions(&self) -> Guard<Arc<Sanctions>> {
        self.sanctions.load()
    }

    /// It may wait, so it is not for a thread that serves connections. Changes wait for it in turn.
    pub(super) fn book(&self) -> RwLockReadGuard<'_, Book> {
        self.book.read()
    }

    /// `None` while a change is being applied.
    pub(super) fn next_end(&self) -> Option<Timestamp> {
        self.book.try_read().map(|book| book.next_end())
    }

    pub(super) fn apply(&self, change: Change, now: Timestamp) {
        self.edit(|book| book.apply(change, now));
    }

    pub(super) fn edit(&self, edit: impl FnOnce(&mut Book) -> Effect) {
        let mut book = self.book.write();
        let effect = edit(&mut book);
        if !(effect.added.is_empty() && effect.removed.is_empty()) {
            self.sanctions.store(self.sanctions.load().after(&effect).into());
        }
        effect.added.iter().for_each(|measure| self.doubts.raise(Reach::of(measure)));
    }
}
