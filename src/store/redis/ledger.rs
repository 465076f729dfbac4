//! The ledger in Redis: a manifest in the control hash, and its blobs in chunks.

use std::collections::HashSet;
use std::sync::Arc;

use tracing::warn;

use super::node::Command;
use super::router::Failure;
use super::{RedisStore, scripts};
use crate::model::Shard;
use crate::store::Ledger;
use crate::store::ledger::{Blob, Manifest};

/// Small enough that heartbeats on the same connection do not wait behind a block list.
const CHUNK: usize = 512 << 10;
const CHUNKS_PER_ROUND: usize = 64;
const SYNC_ATTEMPTS: usize = 10;

impl RedisStore {
    /// Brings this front end and Redis to the later of their two ledgers.
    pub(super) async fn sync_ledger(&self, stored_fingerprint: &str) -> Result<(), Failure> {
        let mut held_fingerprint = self.ledger_fingerprint.lock().await;
        if *held_fingerprint == stored_fingerprint {
            return Ok(());
        }
        let held = self.ledger.borrow().clone();
        for _ in 0..SYNC_ATTEMPTS {
            let manifest = self.stored_manifest().await?;
            let stored = self.pull(manifest.clone(), &held).await?.map(Arc::new);
            let (later, earlier) = match stored {
                _ if held.manifest().version > manifest.version => {
                    (held.clone(), stored.unwrap_or_default())
                }
                Some(stored) => (stored, held.clone()),
                None => continue,
            };
            let joined = (self.join)(&later, &earlier, self.mirror.clock.now());
            let next =
                joined.map_err(|why| Failure::Damaged(why.to_string()))?.map_or(later, Arc::new);
            if *next.manifest() != manifest {
                if !self.push(&manifest, &next).await? {
                    continue;
                }
                report_restored();
            }
            *held_fingerprint = next.manifest().fingerprint();
            self.ledger.send_replace(next);
            return Ok(());
        }
        Err(damaged())
    }

    /// Puts back chunks that Redis has evicted, without which no new front end could start. Each
    /// round looks for the next few, so that a large ledger costs an idle front end no more.
    pub(super) async fn mend_ledger(&self, round: usize) -> Result<(), Failure> {
        let _turn = self.ledger_fingerprint.lock().await;
        let held = self.ledger.borrow().clone();
        let manifest = held.manifest();
        let blobs = manifest.beyond(&Manifest::default());
        let mut all: Vec<_> = blobs.iter().flat_map(|blob| self.chunk_keys(blob)).collect();
        all.sort_unstable();
        let Some(keys) =
            all.chunks(CHUNKS_PER_ROUND).nth(round % all.len().div_ceil(CHUNKS_PER_ROUND).max(1))
        else {
            return Ok(());
        };
        let exists = Command::Plain(redis::cmd("EXISTS").arg(keys).take());
        // Chunks also go when a later commit drops them.
        if self.ask::<usize>(exists).await? == keys.len()
            || self.stored_manifest().await? != *manifest
        {
            return Ok(());
        }
        if self.switch(manifest, manifest, self.stage(&held, blobs).await?).await? {
            report_restored();
        }
        Ok(())
    }

    async fn stored_manifest(&self) -> Result<Manifest, Failure> {
        let command =
            redis::cmd("HGET").arg(self.layout.key(Shard::FIRST, "control")).arg("manifest").take();
        let json: Option<Vec<u8>> = self.ask(Command::Plain(command)).await?;
        json.map_or(Ok(Manifest::default()), |json| serde_json::from_slice(&json))
            .map_err(|_| damaged())
    }

    /// Returns whether `base` was still the stored ledger.
    pub(super) async fn commit_ledger(
        &self,
        base: &Ledger,
        next: Arc<Ledger>,
    ) -> Result<bool, Failure> {
        let mut held_fingerprint = self.ledger_fingerprint.lock().await;
        let is_committed = self.push(base.manifest(), &next).await?;
        if is_committed {
            *held_fingerprint = next.manifest().fingerprint();
            self.ledger.send_replace(next);
        }
        Ok(is_committed)
    }

    /// Replaces `expected` with `ledger`, and returns whether that is what Redis had.
    async fn push(&self, expected: &Manifest, ledger: &Ledger) -> Result<bool, Failure> {
        let added = self.stage(ledger, ledger.manifest().beyond(expected)).await?;
        self.switch(expected, ledger.manifest(), added).await
    }

    /// Stores the chunks of `blobs` for a while, and returns their keys.
    async fn stage(&self, ledger: &Ledger, blobs: HashSet<&Blob>) -> Result<Vec<String>, Failure> {
        let mut added = Vec::new();
        for blob in blobs {
            for (key, chunk) in self.chunk_keys(blob).zip(ledger.bytes(blob).chunks(CHUNK)) {
                let mut script = scripts::STAGE.key(&key);
                script.arg(chunk);
                self.ask::<()>(Command::Script(script)).await?;
                added.push(key);
            }
        }
        Ok(added)
    }

    async fn switch(
        &self,
        expected: &Manifest,
        manifest: &Manifest,
        added: Vec<String>,
    ) -> Result<bool, Failure> {
        let dropped: HashSet<_> =
            expected.beyond(manifest).into_iter().flat_map(|blob| self.chunk_keys(blob)).collect();
        let mut script = scripts::COMMIT.key(self.layout.key(Shard::FIRST, "control"));
        script.key(&added).key(dropped);
        script
            .arg(expected.fingerprint())
            .arg(manifest.fingerprint())
            .arg(manifest.encode())
            .arg(added.len());
        self.ask(Command::Script(script)).await
    }

    /// `None` if a chunk is missing, as when a later commit has just dropped it.
    async fn pull(&self, manifest: Manifest, held: &Ledger) -> Result<Option<Ledger>, Failure> {
        let mut fetched = Vec::new();
        for blob in manifest.beyond(held.manifest()) {
            let mut bytes = Vec::new();
            for key in self.chunk_keys(blob) {
                let chunk: Option<Vec<u8>> =
                    self.ask(Command::Plain(redis::cmd("GET").arg(key).take())).await?;
                bytes.extend(chunk.unwrap_or_default());
            }
            fetched.push(bytes.into());
        }
        Ok(held.updated(manifest, fetched))
    }

    fn chunk_keys(&self, blob: &Blob) -> impl Iterator<Item = String> {
        (0..blob.length.div_ceil(CHUNK))
            .map(|n| self.layout.key(Shard::FIRST, &format!("blob:{}:{n}", blob.hash)))
    }

    async fn ask<T: redis::FromRedisValue>(&self, command: Command) -> Result<T, Failure> {
        self.router.query(Shard::FIRST, &command).await
    }
}

fn report_restored() {
    warn!("Redis had lost bans, block lists or rules, so this front end has put them back");
}

fn damaged() -> Failure {
    Failure::Damaged("the stored bans and rules are damaged, or Redis has evicted some".into())
}
