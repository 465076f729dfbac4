//! Saves the mirror's table of departed servers in the data directory, as one file for each shard.

use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};

use tokio::fs;
use tokio::sync::Mutex;

use crate::model::Shard;

pub(super) struct DepartureFiles {
    folder: PathBuf,
    /// Held during each read and write. Each takes a thread, so reading all the files at once would start dozens.
    in_use: Mutex<()>,
}

impl DepartureFiles {
    pub(super) fn new(data_dir: &Path) -> Self {
        Self { folder: data_dir.join("departures"), in_use: Mutex::default() }
    }

    /// Replaces the shard's file in one step, so that a crash leaves either the old file or the new one.
    pub(super) async fn write(&self, shard: Shard, bytes: Vec<u8>) -> Result<()> {
        let _in_use = self.in_use.lock().await;
        let path = self.path(shard);
        let unfinished = path.with_extension("new");
        fs::create_dir_all(&self.folder).await?;
        fs::write(&unfinished, bytes).await?;
        fs::rename(unfinished, path).await
    }

    pub(super) async fn read(&self, shard: Shard) -> Result<Vec<u8>> {
        let _in_use = self.in_use.lock().await;
        match fs::read(self.path(shard)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            result => result,
        }
    }

    fn path(&self, shard: Shard) -> PathBuf {
        self.folder.join(shard.number().to_string())
    }
}
