//! The archive in Redis: the log is a stream, and the ledger is a manifest in the control hash, with
//! its blobs in chunks.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use redis::{FromRedisValue, Script, ScriptInvocation};
use tracing::warn;

use super::node::Command;
use super::router::Failure;
use super::{RedisStore, scripts};
use crate::model::Shard;
use crate::store::archive::{ENTRIES_LEFT, PAGE_LENGTH};
use crate::store::ledger::{Blob, Manifest};
use crate::store::{Archive, ArchiveError, Commit, Ledger, Page, Place, codec};

/// Small enough that heartbeats on the same connection do not wait behind a block list.
const CHUNK: usize = 512 << 10;
const BLOBS_AT_ONCE: usize = 8;
const CHUNKS_PER_ROUND: usize = 64;

type Result<T> = std::result::Result<T, ArchiveError>;

#[async_trait]
impl Archive for RedisStore {
    async fn read_log(&self, position: Option<&str>) -> Result<Page> {
        let mut script = self.on_archive(&scripts::READ_LOG);
        script.arg(position.unwrap_or_default()).arg(PAGE_LENGTH);
        let (format, fingerprint, follows, position, entries): (_, _, _, _, Vec<Vec<u8>>) =
            self.ask(Command::Script(script)).await?;
        // The control's follower stops this front end.
        codec::check_format(format).map_err(|_| ArchiveError::Unavailable)?;
        let entries = entries.into_iter().map(Bytes::from).collect();
        Ok(Page { place: Place { format, fingerprint, position }, follows, entries })
    }

    /// A commit may drop a blob while it is being read. The next attempt keeps what this one got.
    async fn read_ledger(&self, held: &Ledger) -> Result<Ledger> {
        let (mut known, mut manifest) = (held.clone(), self.stored_manifest().await?);
        loop {
            let wanted = manifest.sections.values().filter(|blob| !known.has(blob));
            let fetches: Vec<_> = wanted.map(|blob| self.fetch(blob)).collect();
            let fetched: Vec<_> =
                stream::iter(fetches).buffered(BLOBS_AT_ONCE).try_collect().await?;
            fetched.into_iter().for_each(|bytes| known.learn(bytes));
            if let Some(ledger) = known.under(manifest.clone()) {
                return Ok(ledger);
            }
            if std::mem::replace(&mut manifest, self.stored_manifest().await?) == manifest {
                return Err(damaged());
            }
        }
    }

    async fn append(&self, entry: Bytes) -> Result<usize> {
        let mut script = self.on_archive(&scripts::APPEND);
        script.arg(&entry[..]);
        self.ask::<Option<usize>>(Command::Script(script)).await?.ok_or(ArchiveError::Conflict)
    }

    async fn commit(&self, Commit { base, format, ledger, has_news }: Commit) -> Result<()> {
        let (stored, manifest) = (self.stored_manifest().await?, ledger.manifest());
        if stored.fingerprint() != base.fingerprint {
            return Err(ArchiveError::Conflict);
        }
        let added = self.stage(&ledger).await?;
        let dropped: HashSet<_> =
            stored.beyond(manifest).into_iter().flat_map(|blob| self.chunk_keys(blob)).collect();
        let mut script = self.on_archive(&scripts::COMMIT);
        script.key(self.layout.key(Shard::FIRST, "frontends")).key(&added).key(dropped);
        script.arg(base.fingerprint).arg(base.position.unwrap_or_default());
        script.arg(format).arg(manifest.fingerprint()).arg(manifest.encode());
        script.arg(added.len()).arg(ENTRIES_LEFT).arg(has_news);
        if self.ask(Command::Script(script)).await? {
            return Ok(());
        }
        // The conflict may be an old front end that has just started.
        self.announce().await;
        Err(ArchiveError::Conflict)
    }

    async fn has_lost_parts(&self, place: &Place, round: usize) -> bool {
        let mut manifest = self.checked_manifest.lock().await;
        if manifest.fingerprint() != place.fingerprint {
            let Ok(stored) = self.stored_manifest().await else { return false };
            *manifest = stored;
        }
        let all: Vec<_> =
            manifest.sections.values().flat_map(|blob| self.chunk_keys(blob)).collect();
        let Some(keys) = all.chunks(CHUNKS_PER_ROUND).cycle().nth(round) else { return false };
        let exists = Command::Plain(redis::cmd("EXISTS").arg(keys).take());
        self.ask(exists).await.is_ok_and(|count: usize| count < keys.len())
    }

    fn has_old_front_ends(&self) -> bool {
        self.old_front_end_memory.load(Relaxed) > 0
    }
}

impl RedisStore {
    fn on_archive(&self, script: &'static Script) -> ScriptInvocation<'static> {
        let mut call = script.key(self.layout.key(Shard::FIRST, "control"));
        call.key(self.layout.key(Shard::FIRST, "log"));
        call
    }

    async fn stored_manifest(&self) -> Result<Manifest> {
        let command =
            redis::cmd("HGET").arg(self.layout.key(Shard::FIRST, "control")).arg("manifest").take();
        let json: Option<Vec<u8>> = self.ask(Command::Plain(command)).await?;
        json.map_or(Ok(Manifest::default()), |json| serde_json::from_slice(&json))
            .map_err(|_| damaged())
    }

    /// Stores for a while the chunks that Redis does not hold for good, and returns their keys.
    async fn stage(&self, ledger: &Ledger) -> Result<Vec<String>> {
        const FOR_GOOD: i64 = -1;
        let blobs = ledger.manifest().beyond(&Manifest::default()).into_iter();
        let chunks: Vec<_> = blobs
            .flat_map(|blob| self.chunk_keys(blob).zip(ledger.bytes(blob).chunks(CHUNK)))
            .collect();
        let mut pipeline = redis::pipe();
        for (key, _) in &chunks {
            pipeline.cmd("PTTL").arg(key);
        }
        let lives: Vec<i64> = self.ask(Command::Pipeline(pipeline)).await?;
        let mut added = Vec::new();
        for ((key, chunk), life) in chunks.into_iter().zip(lives) {
            if life != FOR_GOOD {
                let mut script = scripts::STAGE.key(&key);
                script.arg(chunk);
                self.ask::<()>(Command::Script(script)).await?;
                added.push(key);
            }
        }
        Ok(added)
    }

    /// If a chunk is missing, the bytes have another hash than the blob's.
    async fn fetch(&self, blob: &Blob) -> Result<Bytes> {
        let mut bytes = Vec::new();
        for key in self.chunk_keys(blob) {
            let chunk: Option<Vec<u8>> =
                self.ask(Command::Plain(redis::cmd("GET").arg(key).take())).await?;
            bytes.extend(chunk.unwrap_or_default());
        }
        bytes.shrink_to_fit();
        Ok(bytes.into())
    }

    fn chunk_keys(&self, blob: &Blob) -> impl Iterator<Item = String> {
        (0..blob.length.div_ceil(CHUNK))
            .map(|n| self.layout.key(Shard::FIRST, &format!("blob:{}:{n}", blob.hash)))
    }

    async fn ask<T: FromRedisValue>(&self, command: Command) -> Result<T> {
        // The first shard's follower has then reported the outage.
        if !self.mirror.is_reachable(Shard::FIRST) {
            return Err(ArchiveError::Unavailable);
        }
        self.router.query(Shard::FIRST, &command).await.map_err(|failure| match failure {
            Failure::Damaged(why) => ArchiveError::Damaged(why),
            failure => {
                warn!("cannot reach the bans and rules: {failure}");
                ArchiveError::Unavailable
            }
        })
    }
}

fn damaged() -> ArchiveError {
    ArchiveError::Damaged("the stored bans and rules are damaged, or Redis has evicted some".into())
}
