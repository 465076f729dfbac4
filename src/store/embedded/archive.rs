//! The archive, in the embedded store's file.

use async_trait::async_trait;
use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::EmbeddedStore;
use super::disk::Disk;
use crate::metrics::Fault;
use crate::store::{Archive, ArchiveError, Commit, Ledger, Page, Place};

impl EmbeddedStore {
    /// `work` gives `None` for a conflict.
    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Disk) -> anyhow::Result<Option<T>> + Send + 'static,
    ) -> Result<T, ArchiveError> {
        let disk = self.disk.clone();
        let result = spawn_blocking(move || work(&mut disk.lock())).await;
        match result.map_err(anyhow::Error::from).flatten() {
            Ok(value) => value.ok_or(ArchiveError::Conflict),
            Err(error) => {
                tracing::error!("cannot use the data directory: {error:#}");
                self.metrics.faults[Fault::Disk].inc();
                Err(ArchiveError::Unavailable)
            }
        }
    }
}

#[async_trait]
impl Archive for EmbeddedStore {
    async fn read_log(&self, position: Option<&str>) -> Result<Page, ArchiveError> {
        let position = position.and_then(|position| position.parse().ok());
        self.on_disk(move |disk| disk.read_log(position).map(Some)).await
    }

    async fn read_ledger(&self, held: &Ledger) -> Result<Ledger, ArchiveError> {
        let held = held.clone();
        let ledger = self.on_disk(move |disk| Ok(Some(disk.read_ledger(held)))).await?;
        ledger.map_err(|error| ArchiveError::Damaged(format!("{error:#}")))
    }

    async fn append(&self, entry: Bytes) -> Result<usize, ArchiveError> {
        self.on_disk(move |disk| disk.append(&entry)).await
    }

    async fn commit(&self, commit: Commit) -> Result<(), ArchiveError> {
        self.on_disk(move |disk| disk.commit(&commit)).await
    }

    async fn has_lost_parts(&self, _: &Place, _: usize) -> bool {
        false
    }

    fn has_old_front_ends(&self) -> bool {
        false
    }
}
