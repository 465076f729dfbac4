//! Implements `ModerationStore` on the embedded store's database file.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use super::database_file::DatabaseFile;
use crate::metrics::{FaultKind, Metrics};
use crate::store::{ItemBatch, ItemEdit, ModerationError, ModerationStore};

pub(super) struct EmbeddedModerationStore {
    pub disk: Arc<Mutex<DatabaseFile>>,
    pub metrics: Arc<Metrics>,
}

impl EmbeddedModerationStore {
    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut DatabaseFile) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, ModerationError> {
        let disk = self.disk.clone();
        let result = spawn_blocking(move || work(&mut disk.lock())).await;
        result.map_err(anyhow::Error::from).flatten().map_err(|error| {
            tracing::error!("cannot use the data directory: {error:#}");
            self.metrics.faults[FaultKind::Disk].inc();
            ModerationError::Unavailable
        })
    }
}

#[async_trait]
impl ModerationStore for EmbeddedModerationStore {
    async fn read_items(&self, position: Option<&str>) -> Result<ItemBatch, ModerationError> {
        let position = position.and_then(|position| position.parse().ok());
        self.on_disk(move |disk| disk.read_items(position)).await
    }

    async fn read_attachment(&self, key: &str) -> Result<Option<Bytes>, ModerationError> {
        let key = key.to_owned();
        self.on_disk(move |disk| disk.read_attachment(&key)).await
    }

    /// Always returns true. Redis may evict an attachment, but the database file never does.
    async fn has_attachment(&self, _: &str) -> Result<bool, ModerationError> {
        Ok(true)
    }

    async fn edit_items(&self, edits: Vec<ItemEdit>) -> Result<usize, ModerationError> {
        self.on_disk(move |disk| disk.edit_items(edits)).await
    }
}
