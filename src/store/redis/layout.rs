//! The names of Muster's keys in Redis. Each shard has its own cluster hash tag, `TAG`, so all its keys are
//! in one cluster slot:
//!
//! ```text
//! PREFIX:{TAG}:s:NAME       string, with a TTL   one server's record
//! PREFIX:{TAG}:i:N          sorted set           the server names in one of the shard's 256 indexes
//! PREFIX:{TAG}:large        hash                 the texts of the shard's large fields, by NAME:N
//! PREFIX:{TAG}:feed         stream, capped       the shard's latest changes
//! PREFIX:{TAG}:lease        hash                 the lease holder, current recovery and last outage
//! PREFIX:{TAG}:KIND         hash                 the latest incidents; KIND is `refusal` or `removal`
//! PREFIX:{TAG}:KIND:order   sorted set           the times of those incidents
//! PREFIX:{TAG}:departures   string, with a TTL   the ages of the servers that left in the last 24 hours
//! PREFIX:{TAG}:cooldown:N   string, with a TTL   shows that a caller of quick play was just told to host
//! ```
//!
//! Keys that do not belong to any server use the first shard's tag:
//!
//! ```text
//! PREFIX:{TAG}:acme:HASH    hash, with a TTL     the certificate of some domains, with its private key
//! PREFIX:{TAG}:control          hash         the stored format's number and the generated secret
//! PREFIX:{TAG}:moderation       hash         moderation's items: restrictions, removals and audit entries
//! PREFIX:{TAG}:moderation:log   stream       the items that changed most recently
//! PREFIX:{TAG}:attachment:KEY   hash         the networks of a block list, in numbered chunks
//! PREFIX:{TAG}:frontends        sorted set   the front ends that are running
//! PREFIX:{TAG}:frontends:silent sorted set   the front ends that fell silent in the last hour
//! PREFIX:{TAG}:broadcasts       stream       the introductions of the last 5 s, up to about 16,384
//! ```

use crate::model::{ListingId, PerShard, Shard};
use crate::store::codec;

const SLOTS: u16 = 16_384;

/// Builds the Redis key names for one value of the setting `store.prefix`.
pub(in crate::store) struct KeyLayout {
    pub prefix: String,
    pub tags: PerShard<u16>,
    /// The `PREFIX:{TAG}:` with which each shard's keys begin.
    stems: PerShard<String>,
}

impl KeyLayout {
    pub(super) fn new(prefix: &str) -> Self {
        let tags = PerShard::new(tag);
        let stems = PerShard::new(|shard| format!("{prefix}:{{{}}}:", tags[shard]));
        Self { prefix: prefix.into(), tags, stems }
    }

    pub(super) fn write_record(&self, id: &ListingId, key: &mut Vec<u8>) {
        key.extend(self.stems[Shard::of(id.endpoint.ip)].as_bytes());
        key.extend(b"s:");
        codec::write_name(id, key);
    }

    pub(in crate::store) fn record(&self, id: &ListingId) -> Vec<u8> {
        let mut key = Vec::with_capacity(96);
        self.write_record(id, &mut key);
        key
    }

    /// Returns the key of the index (a sorted set of server names) that lists `id`. All the servers of a
    /// subnet are in the same index. Redis stores a sorted set of up to 128 members in a fifth of the usual
    /// memory, and with 256 indexes per shard they stay that small up to about 1,500,000 servers.
    pub(super) fn index_of(&self, id: &ListingId) -> String {
        self.index(Shard::of(id.endpoint.ip), index_number(id))
    }

    pub(super) fn index(&self, shard: Shard, number: u8) -> String {
        format!("{}i:{number}", self.stems[shard])
    }

    pub(in crate::store) fn key(&self, shard: Shard, name: &str) -> String {
        [&self.stems[shard], name].concat()
    }
}

pub(super) fn index_number(id: &ListingId) -> u8 {
    (id.endpoint.ip.subnet().stable_hash() >> 48) as u8
}

/// The cluster slot that holds a shard.
pub(super) fn slot(shard: Shard) -> u16 {
    slot_of(tag(shard))
}

/// Returns the shard's hash tag: the lowest number that hashes into the shard's own 64th of the cluster
/// slots. Dividing the slots evenly between primaries then divides the shards evenly too.
fn tag(shard: Shard) -> u16 {
    let share = SLOTS / Shard::COUNT as u16;
    (0..)
        .find(|&tag| slot_of(tag) / share == u16::from(shard.number()))
        .expect("CRC-16 reaches every slot")
}

fn slot_of(tag: u16) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(tag.to_string().as_bytes()) % SLOTS
}
