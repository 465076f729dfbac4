//! Where moderation keeps what admins entered: a log of changes, and a [`Ledger`] that sums up
//! the older ones. A store reads neither.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::Ledger;

/// The most entries in a [`Page`].
pub(super) const PAGE_LENGTH: usize = 512;
/// A commit leaves this many of the entries that it sums up, so that a front end which is a little
/// behind need not read the ledger.
pub(super) const ENTRIES_LEFT: usize = 1000;

#[async_trait]
pub(crate) trait Archive: Send + Sync {
    /// The entries after `position`, or from the start if the log has no such position.
    async fn read_log(&self, position: Option<&str>) -> Result<Page, ArchiveError>;

    /// Fetches only the sections that `held` lacks.
    async fn read_ledger(&self, held: &Ledger) -> Result<Ledger, ArchiveError>;

    /// Adds an entry durably, and returns the log's length. In format 1, which has no log, that is
    /// a conflict.
    async fn append(&self, entry: Bytes) -> Result<usize, ArchiveError>;

    /// Replaces the ledger durably, and trims the log up to the commit's base.
    async fn commit(&self, commit: Commit) -> Result<(), ArchiveError>;

    /// Whether the store has evicted a part of the ledger. Each `round` looks at the next few parts.
    async fn has_lost_parts(&self, place: &Place, round: usize) -> bool;

    /// Whether a front end that reads only format 1 is running, or was a moment ago.
    fn has_old_front_ends(&self) -> bool;
}

/// How far a reader has come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub format: u32,
    /// Of the ledger.
    pub fingerprint: String,
    /// Of the last entry read. No two entries ever have the same, even if the store loses some.
    pub position: Option<String>,
}

pub(crate) struct Page {
    /// After these entries.
    pub place: Place,
    /// Whether the log still had the position that was asked for.
    pub follows: bool,
    /// An empty one says that the ledger has changes which are not in the log.
    pub entries: Vec<Bytes>,
}

impl Page {
    pub(crate) fn is_last(&self) -> bool {
        self.entries.len() < PAGE_LENGTH
    }
}

pub(crate) struct Commit {
    /// `ledger` has everything up to here. If the store has another ledger, or has lost this
    /// position, the commit is a conflict.
    pub base: Place,
    pub format: u32,
    pub ledger: Arc<Ledger>,
    /// Whether to add the empty entry, which has every front end read the ledger.
    pub has_news: bool,
}

/// All of an archive, at one time.
#[derive(Default)]
pub(crate) struct Archived {
    pub place: Place,
    pub ledger: Arc<Ledger>,
    pub log: Vec<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ArchiveError {
    /// The store is no longer as the caller last read it.
    Conflict,
    /// A write may or may not have happened.
    Unavailable,
    Damaged(String),
}
