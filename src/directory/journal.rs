//! A game's latest changes, which all its event readers share.
//!
//! A reader is only a position in the journal, so a slow one costs nothing, and one that falls off the
//! end is dropped.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::row::OwnedRow;
use crate::model::Endpoint;

pub(super) const MAX_CHANGES: usize = 65_536;
const MAX_AGE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Journal {
    /// The number of the oldest change that is still here.
    first: u64,
    changes: VecDeque<Change>,
}

pub(super) struct Change {
    at: Instant,
    pub endpoint: Endpoint,
    pub old: Option<OwnedRow>,
    pub new: Option<OwnedRow>,
    /// The encoded event, made by the first reader that wants it.
    pub upsert: OnceLock<Bytes>,
}

impl Journal {
    pub(super) fn push(
        &mut self,
        endpoint: Endpoint,
        old: Option<OwnedRow>,
        new: Option<OwnedRow>,
    ) {
        let at = Instant::now();
        while self.changes.len() == MAX_CHANGES
            || self.changes.front().is_some_and(|oldest| at - oldest.at > MAX_AGE)
        {
            self.changes.pop_front();
            self.first += 1;
        }
        self.changes.push_back(Change { at, endpoint, old, new, upsert: OnceLock::new() });
    }

    /// The changes from number `next` on, or `None` if some of them have gone.
    pub(super) fn since(&self, next: u64) -> Option<impl Iterator<Item = &Change>> {
        Some(self.changes.range(next.checked_sub(self.first)? as usize..))
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.changes.len()
    }

    /// The number that the next change will have.
    pub(super) fn end(&self) -> u64 {
        self.first + self.changes.len() as u64
    }
}
