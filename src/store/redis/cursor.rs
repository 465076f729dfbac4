//! Remembers how far this front end has read a shard's feed, and applies the entries that a write's reply brings.

use std::collections::VecDeque;

use super::client::RedisClient;
use super::feed::{EncodedEntry, FeedEntry, published_at};
use crate::model::{MonotonicTime, Shard, Timestamp};
use crate::store::codec::RecordContents;

/// The number of entries whose times are remembered. If a failover loses more entries of one shard than this, and other
/// front ends have meanwhile written to the new primary, the shard is reloaded instead of being restored.
const REMEMBERED_ENTRIES: usize = 1024;

/// A front end's place in one shard's feed. Only the task that holds it may apply the feed's entries to the mirror, so
/// they are applied in order.
#[derive(Default)]
pub(super) struct FeedCursor {
    position: String,
    /// The times of the latest entries up to the position, oldest first. After a loss, `poll.lua` finds in them the last
    /// entry that Redis still has. They are kept after the loss, because a replica that has them may yet be promoted.
    read_times: VecDeque<u64>,
    /// Whether the shard is neither loading nor recovering. Only then may a write apply entries.
    pub is_following: bool,
}

/// The entries in the reply to a write. The last is the write's own.
pub(super) struct WrittenEntries {
    /// The id of the entry that comes before the first of these.
    pub after: String,
    pub entries: Vec<EncodedEntry>,
    /// The record that the write has stored, if the last entry has no bytes.
    pub own: Option<RecordContents>,
    /// The local time just before the write was sent.
    pub asked: MonotonicTime,
}

impl FeedCursor {
    /// The id of the last entry that has been applied to the mirror. It is empty before the first poll.
    pub(super) fn position(&self) -> &str {
        &self.position
    }

    pub(super) fn read_times(&self) -> String {
        self.read_times.iter().map(u64::to_string).collect::<Vec<_>>().join(" ")
    }

    /// Moves the position to the next entry.
    pub(super) fn advance(&mut self, id: String) {
        if self.read_times.len() == REMEMBERED_ENTRIES {
            self.read_times.pop_front();
        }
        self.read_times.push_back(published_at(&id).unwrap_or(0));
        self.position = id;
    }

    /// Forgets the entries that have been read, because those that came next were missed.
    pub(super) fn forget_read_times(&mut self) {
        self.read_times.clear();
    }

    /// Applies those of a write's entries that have not been applied yet. Returns `false` if that is left to the follower,
    /// because they do not follow the position, or because a recovery or a load is involved.
    pub(super) async fn apply_written(
        &mut self,
        client: &RedisClient,
        shard: Shard,
        WrittenEntries { after, mut entries, own, asked }: WrittenEntries,
    ) -> bool {
        let written_at = entries.last().and_then(|(id, _)| published_at(id));
        let Some(written_at) = written_at.filter(|_| self.is_following) else { return false };
        if after != self.position {
            match entries.iter().position(|(id, _)| *id == self.position) {
                Some(last_read) => drop(entries.drain(..=last_read)),
                None => return self.read_times.iter().rev().any(|&time| time == written_at),
            }
        }
        let Ok(mut entries) = FeedEntry::read_all(client, shard, entries).await else {
            return false;
        };
        let now = Timestamp(written_at / 1000);
        if let (Some((listing, keys)), Some((_, entry))) = (own, entries.last_mut()) {
            *entry = FeedEntry::Listed { deadline: now + listing.ttl(), listing, keys };
        }
        for (id, entry) in entries {
            if matches!(entry, FeedEntry::Recovered(_)) {
                return false;
            }
            entry.apply(&client.mirror.records, asked, now);
            self.advance(id);
        }
        client.followers[shard].position.lock().clone_from(&self.position);
        true
    }
}
