//! Decodes the entries of a shard's feed, the Redis stream of its latest changes. Each entry has one of these forms, with
//! sizes in bytes:
//!
//! ```text
//! change  'L' length(2) name deadline(8) record      a record was added or changed
//!         'R' length(2) name                         a record was removed
//!         'E' length(2) name                         a record expired
//!         'D' length(2) positions                    a recovery has ended
//!         nothing                                    the placeholder that starts a new feed
//! ```

use bytes::Buf;

use super::client::RedisClient;
use super::large;
use super::router::RedisFailure;
use crate::mirror::Records;
use crate::model::{KeyHashes, Listing, ListingId, MonotonicTime, Shard, Timestamp};
use crate::store::codec;

/// A feed entry's id and bytes.
pub(super) type EncodedEntry = (String, Vec<u8>);

pub(super) enum FeedEntry {
    Listed {
        listing: Listing,
        keys: Option<KeyHashes>,
        deadline: Timestamp,
    },
    Removed(ListingId),
    /// A recovery has ended, and has restored the lost changes up to these feed positions.
    Recovered(String),
    /// A placeholder, or an entry that is damaged.
    Nothing,
}

impl FeedEntry {
    /// Decodes entries, and fetches the texts of their large fields.
    pub(super) async fn read_all(
        client: &RedisClient,
        shard: Shard,
        entries: Vec<EncodedEntry>,
    ) -> Result<Vec<(String, Self)>, RedisFailure> {
        let read = |(id, bytes): EncodedEntry| {
            let entry = Self::read(&bytes);
            if entry.is_none() && !bytes.is_empty() {
                client.metrics.report_damage("an entry in a feed");
            }
            (id, entry.unwrap_or(Self::Nothing))
        };
        let mut entries: Vec<_> = entries.into_iter().map(read).collect();
        large::fetch_texts(
            client,
            shard,
            entries.iter_mut().filter_map(|(_, entry)| entry.listing()),
        )
        .await?;
        Ok(entries)
    }

    /// Applies a change of a record to the mirror. Redis's clock showed `now` no earlier than the local time `asked`.
    pub(super) fn apply(self, records: &Records, asked: MonotonicTime, now: Timestamp) {
        match self {
            Self::Listed { listing, keys, deadline } => {
                records.edit_shard_of(&listing.id).upsert(
                    listing,
                    keys,
                    Some(asked + (deadline - now)),
                );
            }
            Self::Removed(id) => drop(records.edit_shard_of(&id).remove_if(&id, |_| true)),
            Self::Recovered(_) | Self::Nothing => {}
        }
    }

    fn listing(&mut self) -> Option<&mut Listing> {
        if let Self::Listed { listing, .. } = self { Some(listing) } else { None }
    }

    pub(super) fn read(mut bytes: &[u8]) -> Option<Self> {
        let (kind, subject) = (bytes.try_get_u8().ok()?, codec::read_sized(&mut bytes)?);
        match kind {
            b'L' => {
                let deadline = Timestamp(bytes.try_get_u64().ok()?);
                let (listing, keys) = codec::read_record(codec::read_name(subject)?, bytes)?;
                Some(Self::Listed { listing, keys, deadline })
            }
            b'R' | b'E' => codec::read_name(subject).map(Self::Removed),
            b'D' => String::from_utf8(subject.into()).ok().map(Self::Recovered),
            _ => None,
        }
    }
}

/// Returns the time part of a feed entry's id (`NUMBER-TIME`), in microseconds.
pub(super) fn published_at(position: &str) -> Option<u64> {
    position.split_once('-')?.1.parse().ok()
}
