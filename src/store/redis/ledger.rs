//! The ledger in Redis: a manifest in the control hash, and its blobs in chunks.

use std::collections::HashSet;
use std::sync::Arc;

use tracing::warn;

use super::node::Command;
use super::router::Failure;
use super::{RedisStore, scripts};
use crate::store::ledger::{Blob, Manifest};
use crate::store::{Ledger, Shard};

/// Small enough that heartbeats on the same connection do not wait behind a block list.
const CHUNK: usize = 512 << 10;
const PULL_ATTEMPTS: usize = 10;

impl RedisStore {
    /// Brings the mirror and Redis to the later of their two ledgers.
    pub(super) async fn sync_ledger(&self, stored_fingerprint: &str) -> Result<(), Failure> {
        let mut held_fingerprint = self.ledger_fingerprint.lock().await;
        if *held_fingerprint == stored_fingerprint {
            return Ok(());
        }
        let held = self.mirror.ledger();
        for _ in 0..PULL_ATTEMPTS {
            let stored = self.stored_manifest().await?;
            if held.manifest().version > stored.version {
                if self.push(&stored, &held).await? {
                    warn!(
                        "Redis had lost bans, block lists or rules, so this front end has put them back"
                    );
                }
                return Ok(());
            }
            if let Some(ledger) = self.pull(stored, &held).await? {
                *held_fingerprint = ledger.manifest().fingerprint();
                self.mirror.ledger.send_replace(ledger.into());
                return Ok(());
            }
        }
        Err(damaged())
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
            self.mirror.ledger.send_replace(next);
        }
        Ok(is_committed)
    }

    /// Replaces `expected` with `ledger`, and returns whether that is what Redis had.
    async fn push(&self, expected: &Manifest, ledger: &Ledger) -> Result<bool, Failure> {
        let manifest = ledger.manifest();
        let mut added = Vec::new();
        for blob in manifest.beyond(expected) {
            for (key, chunk) in self.chunk_keys(blob).zip(ledger.bytes(blob).chunks(CHUNK)) {
                let mut script = scripts::STAGE.key(&key);
                script.arg(chunk);
                self.ask::<()>(Command::Script(script)).await?;
                added.push(key);
            }
        }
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

fn damaged() -> Failure {
    Failure::Unavailable("the stored bans and rules are damaged, or Redis has evicted some".into())
}
