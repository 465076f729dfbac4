//! Reads a whole shard into the mirror, a few of its 256 indexes at a time.

use std::collections::{HashMap, HashSet};

use super::node::Command;
use super::pace::{BATCH_COST, Lane};
use super::router::Failure;
use super::{RedisStore, layout};
use crate::model::{ServerId, Shard};
use crate::store::codec;

const INDEXES: usize = 256;
const INDEXES_AT_ONCE: u8 = 16;
/// Reading a name or a record costs about half of a command.
const PAGE: usize = 2 * BATCH_COST as usize;

#[derive(Default)]
pub(super) struct Load {
    next_index: u8,
    indexes_left: usize,
    /// What the mirror had in each index when the load began. It is taken at the first step, so that
    /// only the shards that are being loaded cost memory.
    mirrored: Option<HashMap<u8, HashSet<ServerId>>>,
    missing: Vec<ServerId>,
}

impl Load {
    /// Every index must be read after this. It goes on from where it is, round to the same place, so
    /// that even a shard whose loads keep being overtaken has all its parts read in turn.
    pub(super) fn start_over(&mut self) {
        (self.indexes_left, self.mirrored) = (INDEXES, None);
    }

    pub(super) fn is_done(&self) -> bool {
        self.indexes_left == 0
    }

    /// A step that finds one of them puts it back.
    pub(super) fn presume_missing(&mut self, ids: impl Iterator<Item = ServerId>) {
        self.missing.extend(ids);
    }

    /// The listings that the mirror had and the steps since the last call did not find in Redis.
    pub(super) fn take_missing(&mut self) -> Vec<ServerId> {
        std::mem::take(&mut self.missing)
    }

    /// After a failure it can be called again.
    pub(super) async fn step(&mut self, store: &RedisStore, shard: Shard) -> Result<(), Failure> {
        let mirrored = self.mirrored.get_or_insert_with(|| {
            let mut indexes = HashMap::<_, HashSet<_>>::new();
            for listing in store.mirror.records.listings(shard) {
                indexes.entry(layout::index_number(&listing.id)).or_default().insert(listing.id);
            }
            indexes
        });
        let indexes = self.next_index..=self.next_index + (INDEXES_AT_ONCE - 1);
        let names = store.read_indexes(shard, indexes.clone()).await?;
        let mut found = Vec::new();
        for ids in names.chunks(PAGE) {
            found.extend(store.load_records(shard, ids).await?);
        }
        let mut gone: HashSet<_> =
            indexes.filter_map(|index| mirrored.remove(&index)).flatten().collect();
        if !gone.is_empty() {
            for id in &found {
                gone.remove(id);
            }
        }
        self.next_index = self.next_index.wrapping_add(INDEXES_AT_ONCE);
        self.indexes_left -= usize::from(INDEXES_AT_ONCE);
        self.missing.extend(gone);
        Ok(())
    }
}

impl RedisStore {
    async fn read_indexes(
        &self,
        shard: Shard,
        indexes: impl Iterator<Item = u8>,
    ) -> Result<Vec<ServerId>, Failure> {
        let mut ids = Vec::new();
        let mut cursors: Vec<_> = indexes.map(|index| (index, b"-".to_vec())).collect();
        while !cursors.is_empty() {
            let mut pipeline = redis::pipe();
            for (index, from) in &cursors {
                let key = self.layout.index(shard, *index);
                pipeline
                    .cmd("ZRANGE")
                    .arg(key)
                    .arg(from)
                    .arg(&["+", "BYLEX", "LIMIT", "0"])
                    .arg(PAGE);
            }
            let command = Command::Pipeline(pipeline);
            let pages: Vec<Vec<Vec<u8>>> =
                self.router.paced(shard, Lane::Reads, BATCH_COST, &command).await?;
            for name in pages.iter().flatten() {
                match codec::read_name(name) {
                    Some(id) => ids.push(id),
                    None => self.metrics.report_damage("a name in an index"),
                }
            }
            let after_last = |((index, _), page): ((u8, _), Vec<Vec<u8>>)| {
                Some((index, [b"(", page.get(PAGE - 1)?.as_slice()].concat()))
            };
            cursors = cursors.into_iter().zip(pages).filter_map(after_last).collect();
        }
        Ok(ids)
    }

    /// Returns those that Redis has.
    async fn load_records(&self, shard: Shard, ids: &[ServerId]) -> Result<Vec<ServerId>, Failure> {
        let mut command = redis::cmd("MGET");
        for id in ids {
            command.arg(self.layout.record(id));
        }
        let records: Vec<Option<Vec<u8>>> =
            self.router.paced(shard, Lane::Reads, BATCH_COST, &Command::Plain(command)).await?;
        let (mut listings, mut expired) = (Vec::new(), Vec::new());
        for (id, record) in ids.iter().zip(records) {
            match record.map(|record| codec::read_record(id.clone(), &record)) {
                Some(Some((listing, _))) => listings.push(listing),
                Some(None) => self.metrics.report_damage(format_args!("the record of {id}")),
                None => expired.push(id.clone()),
            }
        }
        self.fetch_texts(shard, listings.iter_mut()).await?;
        let found = listings.iter().map(|listing| listing.id.clone()).collect();
        {
            let mut editor = self.mirror.records.edit(shard);
            listings.into_iter().for_each(|listing| editor.upsert(listing, None));
        }
        self.check_expiry(shard, Lane::Reads, &expired).await?;
        Ok(found)
    }
}
