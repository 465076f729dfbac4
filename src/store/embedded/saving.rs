//! Saves the embedded store's changed servers to the log files, and loads the servers from them at startup.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::log_entry::LogEntry;
use super::log_writer::ShardChanges;
use super::{EmbeddedStore, log_file};
use crate::metrics::FaultKind;
use crate::model::Shard;
use crate::store::codec;

const SAVE_INTERVAL: Duration = Duration::from_millis(250);
/// The most bytes of full shard copies that one save writes during compaction. This much takes about 0.1 s,
/// so it does not delay the next save by much.
const BYTES_COPIED_AT_ONCE: usize = 16 << 20;
/// The wait after a failed save. It is long because each retry may fill the disk again.
const RETRY_DELAY: Duration = Duration::from_secs(5);

impl EmbeddedStore {
    /// Loads the saved servers into the mirror. Each gets a full TTL, because no server could send heartbeats
    /// while the tracker was stopped.
    pub(super) fn read_servers(&self, data_dir: &Path) -> io::Result<()> {
        log_file::read_all(data_dir, |entries| match entries {
            Some(mut entries) => {
                while !entries.is_empty() {
                    self.apply(LogEntry::read(&mut entries));
                }
            }
            None => self.metrics.report_damage("a batch of saved servers"),
        })?;
        for shard in Shard::all() {
            self.mirror.records.renew_all(shard, self.mirror.clock.monotonic_now());
        }
        Ok(())
    }

    /// Replays one log entry into the mirror. A damaged entry is reported and skipped, so its server has to
    /// register again.
    fn apply(&self, saved: LogEntry) {
        let records = &self.mirror.records;
        match saved {
            LogEntry::Server { mut listing, keys, mut texts } => {
                match records.get(&listing.id) {
                    Some(known) => {
                        texts.extend(known.listing.details.large().0.iter().flatten().cloned())
                    }
                    None => self.lock(&listing.id).quota_counts.add(&listing.id),
                }
                codec::with_texts(&mut listing, |_, value| {
                    texts.iter().find(|it| *it == value).cloned()
                });
                records.edit_shard_of(&listing.id).upsert(listing, keys, None);
            }
            LogEntry::Removal(id) => {
                if records.edit_shard_of(&id).replay_removal(&id) {
                    self.lock(&id).quota_counts.remove(&id);
                }
            }
            LogEntry::Damaged => self.metrics.report_damage("a saved server"),
        }
    }

    /// Saves the changed servers once every [`SAVE_INTERVAL`]. It returns only if a save panics.
    pub(super) async fn keep_saving(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            let store = self.clone();
            let wait = match spawn_blocking(move || store.save(BYTES_COPIED_AT_ONCE)).await? {
                Ok(()) => SAVE_INTERVAL,
                Err(error) => {
                    tracing::error!(
                        "cannot save the servers, so a restart would lose them: {error}"
                    );
                    self.metrics.faults[FaultKind::Disk].inc();
                    // Discard the unsaved changes. The next save starts a new file, which gets a full copy of
                    // every server anyway.
                    self.writes
                        .iter()
                        .for_each(|writes| writes.lock().unsaved = Default::default());
                    RETRY_DELAY
                }
            };
            sleep(wait).await;
        }
    }

    pub(super) fn save(&self, most_copied: usize) -> io::Result<()> {
        self.log_writer.lock().save(most_copied, |shard, is_copied| {
            // Holding the shard's write lock ensures that no write happens between taking the changes and the
            // copy.
            let (mut writes, records) = (self.writes[shard].lock(), &self.mirror.records);
            let mut changed = std::mem::take(&mut writes.unsaved);
            for (id, server) in &mut changed {
                server.current = records.get(id).map(Box::new);
            }
            let copy = if is_copied { records.entries(shard) } else { Vec::new() };
            ShardChanges { changed, copy }
        })
    }
}
