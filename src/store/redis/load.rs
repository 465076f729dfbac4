//! Loads all the records of a shard into the mirror, a few of the shard's 256 indexes at a time.

use std::collections::{HashMap, HashSet};

use super::client::RedisClient;
use super::flow_control::{BATCH_COST, WorkClass};
use super::node::RedisCommand;
use super::router::RedisFailure;
use super::upkeep::ShardUpkeep;
use super::{large, layout};
use crate::model::{ListingId, Shard};
use crate::scheduler::cooperatively;
use crate::store::codec;

const INDEXES: usize = 256;
/// The fewest indexes in one step. A step reads more if the last one has shown that they hold few names.
pub(super) const INDEXES_AT_ONCE: u8 = 16;
/// The most names read from one index, or records read, in one request. Reading one costs Redis about half as
/// much as a simple command.
const PAGE: usize = 2 * BATCH_COST as usize;

/// The progress of loading one shard.
#[derive(Default)]
pub(super) struct ShardLoad {
    next_index: u8,
    indexes_left: usize,
    /// The number of names that the last step would have found in all the indexes.
    expected_names: Option<usize>,
    /// The ids that the mirror had in each index when the load began, for finding those that Redis no longer
    /// has. They are collected at the first step, so that a load that is waiting to start uses no memory.
    mirrored: Option<HashMap<u8, HashSet<ListingId>>>,
    missing: Vec<ListingId>,
}

impl ShardLoad {
    /// Restarts the load, so that every index is read after this call. Reading continues from the current
    /// index and wraps around, so that all indexes get read even if the load is restarted again and again.
    pub(super) fn start_over(&mut self) {
        (self.indexes_left, self.mirrored) = (INDEXES, None);
    }

    pub(super) fn is_done(&self) -> bool {
        self.indexes_left == 0
    }

    /// Returns the ids that are in the mirror but were not found in Redis by the steps since the last call.
    pub(super) fn take_missing(&mut self) -> Vec<ListingId> {
        std::mem::take(&mut self.missing)
    }

    /// Loads the next few indexes. If it fails, calling it again retries the same indexes.
    pub(super) async fn step(
        &mut self,
        client: &RedisClient,
        shard: Shard,
    ) -> Result<(), RedisFailure> {
        let mirrored = self.mirrored.get_or_insert_with(|| {
            let mut indexes = HashMap::<_, HashSet<_>>::new();
            for listing in client.mirror.records.listings(shard) {
                indexes.entry(layout::index_number(&listing.id)).or_default().insert(listing.id);
            }
            indexes
        });
        let fill_a_page = self.expected_names.map_or(0, |names| INDEXES * PAGE / names.max(1));
        let (first, count) =
            (self.next_index, fill_a_page.max(INDEXES_AT_ONCE.into()).min(self.indexes_left));
        let indexes = (0..count).map(move |offset| first.wrapping_add(offset as u8));
        // The first step is taken to be small. All shards make it at once, and it is a sixteenth of a load at most.
        let cost = if self.expected_names.is_some() { BATCH_COST } else { BATCH_COST / 4 };
        let names = read_indexes_at_cost(client, shard, indexes.clone(), cost).await?;
        self.expected_names = Some(names.len() * INDEXES / count);
        let mut found = Vec::new();
        for ids in names.chunks(PAGE) {
            found.extend(load_records(client, shard, ids).await?);
        }
        let mut gone: HashSet<_> =
            indexes.filter_map(|index| mirrored.remove(&index)).flatten().collect();
        if !gone.is_empty() {
            for id in &found {
                gone.remove(id);
            }
        }
        self.next_index = first.wrapping_add(count as u8);
        self.indexes_left -= count;
        self.missing.extend(gone);
        Ok(())
    }
}

pub(in crate::store) async fn read_indexes(
    client: &RedisClient,
    shard: Shard,
    indexes: impl Iterator<Item = u8>,
) -> Result<Vec<ListingId>, RedisFailure> {
    read_indexes_at_cost(client, shard, indexes, BATCH_COST).await
}

async fn read_indexes_at_cost(
    client: &RedisClient,
    shard: Shard,
    indexes: impl Iterator<Item = u8>,
    cost: u32,
) -> Result<Vec<ListingId>, RedisFailure> {
    let mut ids = Vec::new();
    let mut cursors: Vec<_> = indexes.map(|index| (index, b"-".to_vec())).collect();
    while !cursors.is_empty() {
        let mut pipeline = redis::pipe();
        for (index, from) in &cursors {
            let key = client.layout.index(shard, *index);
            pipeline.cmd("ZRANGE").arg(key).arg(from).arg(&["+", "BYLEX", "LIMIT", "0"]).arg(PAGE);
        }
        let command = RedisCommand::Pipeline(pipeline);
        let pages: Vec<Vec<Vec<u8>>> =
            client.router.query_with_flow_control(shard, WorkClass::Reads, cost, &command).await?;
        for name in pages.iter().flatten() {
            match codec::read_name(name) {
                Some(id) => ids.push(id),
                None => client.metrics.report_damage("a name in an index"),
            }
        }
        let after_last = |((index, _), page): ((u8, _), Vec<Vec<u8>>)| {
            Some((index, [b"(", page.get(PAGE - 1)?.as_slice()].concat()))
        };
        cursors = cursors.into_iter().zip(pages).filter_map(after_last).collect();
    }
    Ok(ids)
}

/// Copies these records from Redis into the mirror, and returns the ids of those that were found.
async fn load_records(
    client: &RedisClient,
    shard: Shard,
    ids: &[ListingId],
) -> Result<Vec<ListingId>, RedisFailure> {
    let mut command = redis::cmd("MGET");
    for id in ids {
        command.arg(client.layout.record(id));
    }
    let cost = ids.len().div_ceil(2) as u32;
    let records: Vec<Option<Vec<u8>>> = client
        .router
        .query_with_flow_control(shard, WorkClass::Reads, cost, &RedisCommand::Plain(command))
        .await?;
    let (mut listings, mut expired) = (Vec::new(), Vec::new());
    for (id, record) in ids.iter().zip(records) {
        match record.map(|record| codec::read_record(id.clone(), &record)) {
            Some(Some(record)) => listings.push(record),
            Some(None) => client.metrics.report_damage(format_args!("the record of {id}")),
            None => expired.push(id.clone()),
        }
    }
    large::fetch_texts(client, shard, listings.iter_mut().map(|(listing, _)| listing)).await?;
    let found = listings.iter().map(|(listing, _)| listing.id.clone()).collect();
    for (listing, keys) in listings {
        cooperatively(|| client.mirror.records.edit(shard).upsert(listing, keys, None)).await;
    }
    ShardUpkeep { client, shard }.check_expiry(WorkClass::Reads, &expired).await?;
    Ok(found)
}
