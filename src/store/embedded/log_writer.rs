//! Appends the embedded store's changes to a log file, and compacts the log so that it does not grow forever.
//!
//! When more than half of a file is obsolete, the writer starts a new file. Each save then writes the latest
//! changes to the new file, plus a full copy of a few shards. Once every shard has been copied, the earlier
//! files are deleted.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::log_entry;
use super::log_file::{self, LogFile};
use crate::mirror::Record;
use crate::model::{ListingId, PerShard, Shard};

/// A frame is ended when it reaches this size. A damaged frame loses all the servers in it, so frames are
/// small.
const FRAME_BYTES: usize = 32 << 10;
/// A file is not compacted until this many of its bytes are obsolete, so a small file is not rewritten
/// constantly.
const LEAST_OBSOLETE_BYTES: usize = 256 << 10;

/// These are in a tree of boxed records because that needs only small allocations, all of which the next batch
/// reuses. A hash table that grew from empty for each batch would make the allocator keep pages of many sizes.
pub(super) type ChangedServers = BTreeMap<ListingId, ChangedServer>;

/// The data to write for one shard in one save.
pub(super) struct ShardChanges {
    pub changed: ChangedServers,
    /// All of the shard's records if the writer asked for a full copy, and otherwise empty.
    pub copy: Vec<Record>,
}

/// A server's record as it was last saved, and as it is now. `None` means that the server was or is not
/// listed.
pub(super) struct ChangedServer {
    pub saved: Option<Box<Record>>,
    pub current: Option<Box<Record>>,
}

pub(super) struct LogWriter {
    directory: PathBuf,
    /// The file being written. It is `None` before the first save and after a failed one.
    log: Option<OpenLog>,
}

struct OpenLog {
    file: LogFile,
    /// Whether a full copy of each shard has been written to this file.
    has_copy: PerShard<bool>,
    obsolete_bytes: usize,
    /// Encoded entries that are buffered until they are written as the next frame.
    entries: Vec<u8>,
}

impl LogWriter {
    pub(super) fn new(directory: &Path) -> Self {
        Self { directory: directory.into(), log: None }
    }

    /// Calls `take` for each shard, and writes what it returns. The `bool` argument asks `take` for a full
    /// copy of the shard. This call stops asking for copies once they add up to `most_copied` bytes.
    ///
    /// If a write fails, all log files are deleted, and the next call starts a new one. The old files would
    /// be missing later removals, so a restart would bring back servers that have been unlisted.
    pub(super) fn save(
        &mut self,
        most_copied: usize,
        take: impl FnMut(Shard, bool) -> ShardChanges,
    ) -> io::Result<()> {
        let log = self.log.take().filter(|log| !log.is_mostly_obsolete());
        let log = log.map_or_else(|| OpenLog::create(&self.directory), Ok);
        match log.and_then(|mut log| log.save(most_copied, take).map(|()| log)) {
            Ok(log) => self.log = Some(log),
            Err(error) => {
                return log_file::delete_before(&self.directory, u64::MAX).and(Err(error));
            }
        }
        Ok(())
    }
}

impl OpenLog {
    fn create(directory: &Path) -> io::Result<Self> {
        let file = LogFile::create(directory)?;
        Ok(Self {
            file,
            has_copy: PerShard::default(),
            obsolete_bytes: 0,
            entries: Vec::with_capacity(2 * FRAME_BYTES),
        })
    }

    fn is_complete(&self) -> bool {
        self.has_copy.iter().all(|&has_copy| has_copy)
    }

    fn is_mostly_obsolete(&self) -> bool {
        self.is_complete() && self.obsolete_bytes > LEAST_OBSOLETE_BYTES.max(self.file.bytes / 2)
    }

    fn save(
        &mut self,
        most_copied: usize,
        mut take: impl FnMut(Shard, bool) -> ShardChanges,
    ) -> io::Result<()> {
        let (was_complete, mut copied) = (self.is_complete(), 0);
        for shard in Shard::all() {
            let is_copied = !self.has_copy[shard] && copied < most_copied;
            let ShardChanges { changed, copy } = take(shard, is_copied);
            for (id, server) in changed {
                self.add_change(&id, &server);
                self.end_frame_if_full()?;
            }
            for server in copy {
                let start = self.entries.len();
                log_entry::write_server(&server, None, &mut self.entries);
                copied += self.entries.len() - start;
                self.end_frame_if_full()?;
            }
            self.has_copy[shard] |= is_copied;
        }
        self.end_frame()?;
        if self.is_complete() && !was_complete {
            self.file.replace_earlier()
        } else {
            self.file.sync()
        }
    }

    fn add_change(&mut self, id: &ListingId, ChangedServer { saved, current }: &ChangedServer) {
        let (saved, current) = (saved.as_deref(), current.as_deref());
        if saved.map(|it| (&it.listing, it.keys)) == current.map(|it| (&it.listing, it.keys)) {
            return;
        }
        let start = self.entries.len();
        let text_bytes = |record: &Record| record.listing.details.text_bytes();
        if let Some((saved, current)) = saved.zip(current)
            && saved.listing.details.large() == current.listing.details.large()
            && text_bytes(saved) == text_bytes(current)
        {
            // Most changes are of counts. The entry that becomes obsolete is then about as long as the new one.
            log_entry::write_server(current, Some(saved), &mut self.entries);
            self.obsolete_bytes += self.entries.len() - start;
            return;
        }
        if let Some(saved) = saved {
            // The old entry becomes obsolete. It is encoded only to count its bytes, and is then removed from
            // the buffer.
            log_entry::write_server(saved, current, &mut self.entries);
            self.obsolete_bytes += self.entries.drain(start..).len();
        }
        match current {
            Some(current) => log_entry::write_server(current, saved, &mut self.entries),
            None => {
                log_entry::write_removal(id, &mut self.entries);
                self.obsolete_bytes += self.entries.len() - start;
            }
        }
    }

    fn end_frame_if_full(&mut self) -> io::Result<()> {
        if self.entries.len() >= FRAME_BYTES { self.end_frame() } else { Ok(()) }
    }

    fn end_frame(&mut self) -> io::Result<()> {
        self.file.append(&self.entries)?;
        self.entries.clear();
        Ok(())
    }
}
