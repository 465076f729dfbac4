//! Writes one shard of the mirror back to Redis, a batch at a time. It is the reverse of a load.

use std::collections::HashSet;

use super::client::RedisClient;
use super::flow_control::{BATCH_COST, WorkClass};
use super::load::{INDEXES_AT_ONCE, read_indexes};
use super::node::RedisCommand;
use super::router::RedisFailure;
use super::scripts;
use crate::mirror::Record;
use crate::model::{LargeFieldValues, Listing, ListingId, Shard};
use crate::store::codec;

/// The number of records in one batch. Restoring a record costs about four simple commands.
const RECORDS_AT_ONCE: usize = BATCH_COST as usize / 4;
const TEXT_BYTES_AT_ONCE: usize = 1 << 20;
/// The placeholder that is sent instead of a record's large-field texts until Redis asks for them.
const WITHHELD: &[u8] = b"?";

/// The progress of restoring one shard during a recovery.
pub(super) struct ShardRestore {
    shard: Shard,
    recovery: String,
    /// The records that are still to be sent. Each is written as the mirror has it when it is sent, or
    /// removed from Redis if the mirror does not have it.
    unsent: Vec<ListingId>,
    /// The records that must be sent again, this time with the texts of their large fields.
    needing_texts: Vec<ListingId>,
}

impl ShardRestore {
    /// Creates a restore that writes these listings, and leaves Redis's other records unchanged.
    pub(super) fn new(shard: Shard, recovery: &str, listings: Vec<Listing>) -> Self {
        let unsent = listings.into_iter().map(|listing| listing.id).collect();
        Self { shard, recovery: recovery.into(), unsent, needing_texts: Vec::new() }
    }

    /// Makes the restore also remove the records that Redis has and the mirror does not. Those servers were
    /// removed, and Redis has lost the removal.
    pub(super) async fn add_removals(&mut self, client: &RedisClient) -> Result<(), RedisFailure> {
        let mut removed = HashSet::new();
        for first in (0..=u8::MAX).step_by(INDEXES_AT_ONCE.into()) {
            let stored =
                read_indexes(client, self.shard, first..=first + (INDEXES_AT_ONCE - 1)).await?;
            removed.extend(stored.into_iter().filter(|id| client.mirror.records.get(id).is_none()));
        }
        self.unsent.extend(removed);
        Ok(())
    }

    pub(super) fn is_done(&self) -> bool {
        self.unsent.is_empty() && self.needing_texts.is_empty()
    }

    /// Sends one batch of records. Returns
    /// `false` if Redis refused the batch because the lease, the recovery or the feed has changed, which the
    /// next poll will show. After an error, calling it again retries the batch.
    pub(super) async fn step(&mut self, client: &RedisClient) -> Result<bool, RedisFailure> {
        let (layout, shard) = (&client.layout, self.shard);
        let mut script = scripts::RESTORE.key(layout.key(shard, "feed"));
        script.key(layout.key(shard, "lease")).key(layout.key(shard, "large"));
        script.arg(client.front_end_id.as_str()).arg(&self.recovery);
        script.arg(&*client.followers[shard].position.lock());

        let with_texts = !self.needing_texts.is_empty();
        let queue = if with_texts { &mut self.needing_texts } else { &mut self.unsent };
        let (mut sent, mut text_bytes) = (Vec::new(), 0);
        for id in queue.iter().rev().take(RECORDS_AT_ONCE) {
            let (record, ttl, texts) = match client.mirror.records.get(id) {
                Some(Record { listing, keys, .. }) => (
                    codec::record(&listing, keys),
                    listing.ttl().max(client.recovery_grace),
                    texts(listing.details.large(), with_texts),
                ),
                None => Default::default(),
            };
            script.key(layout.record(id)).key(layout.index_of(id));
            script.arg(codec::name(id)).arg(record).arg(ttl.as_millis() as u64).arg(&texts);
            sent.push((id.clone(), ttl));
            text_bytes += texts.len();
            if text_bytes >= TEXT_BYTES_AT_ONCE {
                break;
            }
        }
        let (command, now) = (RedisCommand::Script(script), client.mirror.clock.monotonic_now());
        let reply: Option<(u64, Vec<usize>)> = client
            .router
            .query_with_flow_control(shard, WorkClass::Reads, BATCH_COST, &command)
            .await?;
        let Some((changed, needing_texts)) = reply else { return Ok(false) };
        client.metrics.restored.inc_by(changed);
        queue.truncate(queue.len() - sent.len());
        let needing_texts = needing_texts.into_iter().filter_map(|number| sent.get(number));
        self.needing_texts.extend(needing_texts.map(|(id, _)| id.clone()));
        for (id, ttl) in sent {
            client.mirror.records.extend(&id, now + ttl);
        }
        Ok(true)
    }

    /// Ends the recovery, unless another front end has taken it over. `positions` is published in the feed,
    /// to tell the other front ends how far the lost changes were restored.
    pub(super) async fn finish(
        &self,
        client: &RedisClient,
        positions: &str,
    ) -> Result<(), RedisFailure> {
        let mut script = scripts::END_RECOVERY.key(client.layout.key(self.shard, "feed"));
        script.key(client.layout.key(self.shard, "lease"));
        script.arg(client.front_end_id.as_str()).arg(&self.recovery).arg(positions);
        client.router.query(self.shard, &RedisCommand::Script(script)).await
    }
}

/// Encodes the texts of a record's large fields as tagged fields, each with its large field's number as the
/// tag. If there are texts but `is_needed` is false, returns [`WITHHELD`] instead.
fn texts(large: &LargeFieldValues, is_needed: bool) -> Vec<u8> {
    if !is_needed && !large.is_empty() {
        return WITHHELD.into();
    }
    let mut out = Vec::new();
    for (field, value) in large.iter() {
        out.push(field as u8);
        codec::write_sized(value.text().as_bytes(), &mut out);
    }
    out
}
