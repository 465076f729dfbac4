//! Stores moderation's items (restrictions, removals and audit entries) in Redis. A hash holds all the items,
//! and a stream, the log, holds those that changed most recently. Each attachment (the networks of a block
//! list) is a hash of numbered chunks.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use redis::{FromRedisValue, Script, ScriptInvocation};
use tracing::warn;

use super::client::RedisClient;
use super::node::RedisCommand;
use super::router::RedisFailure;
use super::scripts;
use crate::model::Shard;
use crate::store::{ItemBatch, ItemEdit, ModerationError, ModerationItem, ModerationStore};

/// The size of one chunk of an attachment. This and [`ITEMS_AT_ONCE`] keep each request small, so that it
/// does not delay heartbeats on the same connection.
const CHUNK_BYTES: usize = 512 << 10;
const ITEMS_AT_ONCE: usize = 512;
/// The number of entries that the log keeps. A front end that falls further behind reads all the items again.
const LOG_LENGTH: usize = 20_000;

type Result<T> = std::result::Result<T, ModerationError>;
type KeyValuePairs = Vec<(String, Vec<u8>)>;

/// Reads and edits moderation's items in Redis.
pub(in crate::store) struct RedisModerationStore {
    pub client: Arc<RedisClient>,
}

#[async_trait]
impl ModerationStore for RedisModerationStore {
    async fn read_items(&self, position: Option<&str>) -> Result<ItemBatch> {
        let mut position = position.unwrap_or_default().to_owned();
        let (mut pairs, mut is_complete) = (KeyValuePairs::new(), false);
        loop {
            let mut script = self.on_items(&scripts::READ_LOG);
            script.arg(&position).arg(ITEMS_AT_ONCE);
            let (has_position, changed): (bool, KeyValuePairs);
            (has_position, position, changed) = self.ask(RedisCommand::Script(script)).await?;
            if !has_position {
                // The position is not in the log, so all the items are scanned. The loop then reads the log
                // again, to pick up what changed during the scan.
                (pairs, is_complete) = (self.scan_items().await?, true);
                continue;
            }
            let is_last = changed.len() < ITEMS_AT_ONCE;
            pairs.extend(changed);
            if is_last {
                pairs.retain(|(key, _)| !key.is_empty());
                let items =
                    pairs.into_iter().map(|(key, value)| ModerationItem::new(key, value)).collect();
                return Ok(ItemBatch { items, is_complete, position });
            }
        }
    }

    async fn read_attachment(&self, key: &str) -> Result<Option<Bytes>> {
        let (key, mut bytes) = (self.attachment_key(key), Vec::new());
        let chunks: usize =
            self.ask(RedisCommand::Plain(redis::cmd("HLEN").arg(&key).take())).await?;
        for number in 0..chunks.max(1) {
            let command = RedisCommand::Plain(redis::cmd("HGET").arg(&key).arg(number).take());
            let Some(chunk): Option<Vec<u8>> = self.ask(command).await? else { return Ok(None) };
            bytes.extend(chunk);
        }
        bytes.shrink_to_fit();
        Ok(Some(bytes.into()))
    }

    /// An attachment that still has a TTL counts as missing, because no stored item has made it permanent.
    async fn has_attachment(&self, key: &str) -> Result<bool> {
        const NEVER_EXPIRES: i64 = -1;
        let command = RedisCommand::Plain(redis::cmd("TTL").arg(self.attachment_key(key)).take());
        Ok(self.ask::<i64>(command).await? == NEVER_EXPIRES)
    }

    async fn edit_items(&self, edits: Vec<ItemEdit>) -> Result<usize> {
        let mut count = 0;
        for edits in edits.chunks(ITEMS_AT_ONCE) {
            let mut script = self.on_items(&scripts::EDIT_ITEMS);
            script.arg(LOG_LENGTH);
            for edit in edits {
                let (kind, key, value, chunks) = match edit {
                    ItemEdit::Add(item) => {
                        ("add", &item.key, &item.value[..], self.stage(item).await?)
                    }
                    ItemEdit::Replace(item) => ("replace", &item.key, &item.value[..], 0),
                    ItemEdit::Delete(key) => ("delete", key, &[][..], 0),
                };
                script.arg(kind).arg(key).arg(value).arg(chunks);
                if chunks > 0 || matches!(edit, ItemEdit::Replace(_)) {
                    script.key(self.attachment_key(key));
                }
            }
            count = self.ask(RedisCommand::Script(script)).await?;
        }
        Ok(count)
    }
}

impl RedisModerationStore {
    fn on_items(&self, script: &'static Script) -> ScriptInvocation<'static> {
        let mut call = script.key(self.client.layout.key(Shard::FIRST, "moderation"));
        call.key(self.client.layout.key(Shard::FIRST, "moderation:log"));
        call
    }

    fn attachment_key(&self, key: &str) -> String {
        self.client.layout.key(Shard::FIRST, &format!("attachment:{key}"))
    }

    async fn scan_items(&self) -> Result<KeyValuePairs> {
        let (mut pairs, mut cursor) = (KeyValuePairs::new(), 0u64);
        loop {
            let mut scan = redis::cmd("HSCAN");
            scan.arg(self.client.layout.key(Shard::FIRST, "moderation")).arg(cursor);
            let page: KeyValuePairs;
            (cursor, page) = self
                .ask(RedisCommand::Plain(scan.arg("COUNT").arg(4 * ITEMS_AT_ONCE).take()))
                .await?;
            pairs.extend(page);
            if cursor == 0 {
                return Ok(pairs);
            }
        }
    }

    /// Uploads the item's attachment in chunks before the item itself is stored. Returns the number of
    /// chunks.
    async fn stage(&self, item: &ModerationItem) -> Result<usize> {
        let chunks = item.attachment.as_deref().unwrap_or_default().chunks(CHUNK_BYTES);
        for (number, chunk) in chunks.clone().enumerate() {
            let mut script = scripts::STAGE_ATTACHMENT.key(self.attachment_key(&item.key));
            script.arg(number).arg(chunk);
            self.ask::<()>(RedisCommand::Script(script)).await?;
        }
        Ok(chunks.len())
    }

    async fn ask<T: FromRedisValue>(&self, command: RedisCommand) -> Result<T> {
        // Nothing is logged in this case, because the first shard's follower has already logged the outage.
        if !self.client.mirror.is_reachable(Shard::FIRST) {
            return Err(ModerationError::Unavailable);
        }
        self.client.router.query(Shard::FIRST, &command).await.map_err(|failure| match failure {
            RedisFailure::Damaged(why) | RedisFailure::Script(why) => ModerationError::Damaged(why),
            failure => {
                warn!("cannot reach the bans and rules: {failure}");
                ModerationError::Unavailable
            }
        })
    }
}
