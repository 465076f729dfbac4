//! Reads a whole shard into the mirror, through its indexes.

use std::collections::HashSet;

use super::RedisStore;
use super::node::Command;
use super::router::Failure;
use crate::model::{ServerId, Shard};
use crate::store::codec;

const INDEXES_AT_ONCE: usize = 32;
const PAGE: usize = 512;

impl RedisStore {
    /// Returns the listings that the mirror has and Redis does not.
    pub(super) async fn load(&self, shard: Shard) -> Result<HashSet<ServerId>, Failure> {
        let mut unseen: HashSet<_> =
            self.mirror.records.listings(shard).into_iter().map(|listing| listing.id).collect();
        let mut cursors: Vec<_> = (0..=u8::MAX).map(|index| (index, b"-".to_vec())).collect();
        while !cursors.is_empty() {
            let batch = cursors.split_off(cursors.len().saturating_sub(INDEXES_AT_ONCE));
            let mut pipeline = redis::pipe();
            for (index, from) in &batch {
                let key = self.layout.index(shard, *index);
                pipeline
                    .cmd("ZRANGE")
                    .arg(key)
                    .arg(from)
                    .arg(&["+", "BYLEX", "LIMIT", "0"])
                    .arg(PAGE);
            }
            let pages: Vec<Vec<Vec<u8>>> =
                self.router.query(shard, &Command::Pipeline(pipeline)).await?;
            for ((index, _), page) in batch.iter().zip(&pages) {
                if let Some(last) = page.get(PAGE - 1) {
                    cursors.push((*index, [b"(", last.as_slice()].concat()));
                }
            }
            let ids: Vec<_> =
                pages.iter().flatten().filter_map(|name| codec::read_name(name)).collect();
            for ids in ids.chunks(PAGE) {
                self.load_records(shard, ids, &mut unseen).await?;
            }
        }
        Ok(unseen)
    }

    async fn load_records(
        &self,
        shard: Shard,
        ids: &[ServerId],
        unseen: &mut HashSet<ServerId>,
    ) -> Result<(), Failure> {
        let mut command = redis::cmd("MGET");
        for id in ids {
            command.arg(self.layout.record(id));
        }
        let records: Vec<Option<Vec<u8>>> =
            self.router.query(shard, &Command::Plain(command)).await?;
        let mut expired = Vec::new();
        for (id, record) in ids.iter().zip(records) {
            match record.map(|record| codec::read_record(id.clone(), &record)) {
                Some(Some((listing, _))) => {
                    unseen.remove(id);
                    self.mirror.records.upsert(listing, None);
                }
                Some(None) => {
                    self.metrics.report_damage(format_args!("the record of {}", id.endpoint))
                }
                None => expired.push(id.clone()),
            }
        }
        self.check_expiry(shard, &expired).await
    }
}
