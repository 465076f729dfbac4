//! Migrates Redis in steps that are each safe to repeat. An interrupted migration therefore resumes at the
//! next start, and front ends that start together share the work. The steps are:
//!
//! 1. Wait long enough to notice a running front end of an older release, and read the old moderation data.
//! 2. Set the new format version and the flag `migrating` in the control hash.
//! 3. Write moderation's items, and convert the records. Mark each finished shard in its lease hash.
//! 4. Clear the flag, and delete the old moderation keys.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use redis::{Cmd, FromRedisValue, Script, ScriptInvocation, cmd};
use tokio::time::sleep;
use tracing::info;

use super::moderation::{OldBlob, OldManifest, OldModeration};
use super::{FORMAT, is_old, record};
use crate::model::Shard;
use crate::store::redis::{RedisClient, RedisCommand, RedisModerationStore, read_indexes};
use crate::store::{ItemEdit, ModerationItem, ModerationStore};

/// How long to watch for front ends of an older release. A running one announces itself every second.
const WATCH_TIME: Duration = Duration::from_secs(3);
/// The old formats split each moderation section into Redis keys of this size.
const CHUNK_BYTES: usize = 512 << 10;
const RECORDS_AT_ONCE: usize = 512;
const SHARDS_AT_ONCE: usize = 4;

static BEGIN: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("begin.lua")));
static CONVERT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("convert.lua")));
static FINISH: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("finish.lua")));

pub(crate) async fn run(client: &Arc<RedisClient>) -> Result<()> {
    let migration = RedisMigration { client, control: client.layout.key(Shard::FIRST, "control") };
    let stage = migration.stage().await?;
    if stage == MigrationStage::Done {
        return Ok(());
    }
    match migration.run(stage).await {
        // The error is harmless if another front end finished the migration first and deleted the old keys
        // that this one was reading.
        Err(_) if migration.stage().await? == MigrationStage::Done => Ok(()),
        result => result,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum MigrationStage {
    NotBegun,
    Begun,
    Done,
}

struct RedisMigration<'a> {
    client: &'a Arc<RedisClient>,
    control: String,
}

impl RedisMigration<'_> {
    async fn stage(&self) -> Result<MigrationStage> {
        let (format, is_migrating): (Option<u32>, Option<bool>) = self
            .ask(Shard::FIRST, cmd("HMGET").arg(&self.control).arg(&["format", "migrating"]))
            .await?;
        Ok(match (is_old(format.unwrap_or(FORMAT))?, is_migrating) {
            (true, _) => MigrationStage::NotBegun,
            (false, Some(_)) => MigrationStage::Begun,
            (false, None) => MigrationStage::Done,
        })
    }

    async fn run(&self, stage: MigrationStage) -> Result<()> {
        let (seconds, microseconds): (u64, u64) = self.ask(Shard::FIRST, &mut cmd("TIME")).await?;
        if stage == MigrationStage::NotBegun {
            sleep(WATCH_TIME).await;
        }
        let (items, old_keys) = self.read_moderation().await?;
        let mut begin = BEGIN.key(&self.control);
        begin.key(self.client.layout.key(Shard::FIRST, "frontends"));
        begin.arg(FORMAT).arg(seconds * 1000 + microseconds / 1000);
        if let Some(running) = self.call::<Option<String>>(Shard::FIRST, begin).await? {
            let running: serde_json::Value = serde_json::from_str(&running).unwrap_or_default();
            bail!(
                "a front end of release {} is running on the host {}, so nothing has been changed; stop \
                 every front end of that release, and then start this one again",
                running["version"],
                running["host"]
            );
        }
        info!("migrating Redis to format {FORMAT}");
        let stored = RedisModerationStore { client: self.client.clone() }
            .edit_items(items.into_iter().map(ItemEdit::Add).collect())
            .await;
        stored.map_err(|_| anyhow!("cannot write its bans and rules; start again to resume"))?;
        // The order is random, so that front ends that start together work on different shards.
        let mut shards: Vec<_> = Shard::all().collect();
        fastrand::shuffle(&mut shards);
        let conversions = stream::iter(shards).map(|shard| self.convert_shard(shard));
        conversions.buffer_unordered(SHARDS_AT_ONCE).try_collect::<()>().await?;

        let mut finish = FINISH.key(&self.control);
        finish.key(old_keys);
        self.call::<()>(Shard::FIRST, finish).await?;
        info!("migrated Redis to format {FORMAT}");
        Ok(())
    }

    /// Reads the old moderation data. Returns it as items, along with the old Redis keys to delete
    /// afterwards.
    async fn read_moderation(&self) -> Result<(Vec<ModerationItem>, Vec<String>)> {
        let manifest: Option<String> =
            self.ask(Shard::FIRST, cmd("HGET").arg(&self.control).arg("manifest")).await?;
        let log = self.client.layout.key(Shard::FIRST, "log");
        let (mut old, mut keys) = (OldModeration::default(), vec![log.clone()]);
        for (name, blob @ OldBlob { hash, length }) in
            &OldManifest::read(manifest.as_deref())?.sections
        {
            let mut bytes = Vec::new();
            for number in 0..length.div_ceil(CHUNK_BYTES) {
                let key = self.client.layout.key(Shard::FIRST, &format!("blob:{hash}:{number}"));
                let chunk: Option<Vec<u8>> = self.ask(Shard::FIRST, cmd("GET").arg(&key)).await?;
                bytes.extend(chunk.unwrap_or_default());
                keys.push(key);
            }
            old.add_section(name, blob, bytes)?;
        }
        let entries: Vec<(String, HashMap<String, Vec<u8>>)> =
            self.ask(Shard::FIRST, cmd("XRANGE").arg(log).arg(&["-", "+"])).await?;
        old.log = entries.into_iter().flat_map(|(_, fields)| fields.into_values()).collect();
        Ok((old.into_items()?, keys))
    }

    /// Converts the shard's records, and then marks the shard as done in its lease hash. The mark is in the
    /// same cluster slot as the records, so a failover that loses the conversions also loses the mark.
    async fn convert_shard(&self, shard: Shard) -> Result<()> {
        let lease = self.client.layout.key(shard, "lease");
        let mark: Option<u32> = self.ask(shard, cmd("HGET").arg(&lease).arg("format")).await?;
        if mark == Some(FORMAT) {
            return Ok(());
        }
        for ids in read_indexes(self.client, shard, 0..=u8::MAX).await?.chunks(RECORDS_AT_ONCE) {
            let keys: Vec<_> = ids.iter().map(|id| self.client.layout.record(id)).collect();
            let records: Vec<Option<Vec<u8>>> = self.ask(shard, cmd("MGET").arg(&keys)).await?;
            let mut convert = CONVERT.prepare_invoke();
            for (key, old) in keys.iter().zip(records) {
                if let Some((new, ttl_ms)) = old.as_deref().and_then(record::convert) {
                    convert.key(key).arg(new).arg(ttl_ms);
                }
            }
            self.call::<()>(shard, convert).await?;
        }
        self.ask(shard, cmd("HSET").arg(&lease).arg("format").arg(FORMAT)).await
    }

    async fn ask<T: FromRedisValue>(&self, shard: Shard, command: &mut Cmd) -> Result<T> {
        Ok(self.client.router.query(shard, &RedisCommand::Plain(command.take())).await?)
    }

    async fn call<T: FromRedisValue>(
        &self,
        shard: Shard,
        script: ScriptInvocation<'static>,
    ) -> Result<T> {
        Ok(self.client.router.query(shard, &RedisCommand::Script(script)).await?)
    }
}
