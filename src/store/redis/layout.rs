//! The names of Muster's keys.
//!
//! ```text
//! PREFIX:{TAG}:s:NAME   string, with a TTL   one server's record
//! PREFIX:{TAG}:i:N      sorted set           the names in one of the shard's 256 indexes
//! PREFIX:{TAG}:large    hash                 the texts of its servers' large fields, by NAME:N
//! PREFIX:{TAG}:feed     stream, capped       the shard's changes
//! PREFIX:{TAG}:lease    hash                 who checks the shard's expiry, and its last outage
//! PREFIX:{TAG}:KIND     hash                 its latest `refusal`s or `removal`s, and in KIND:order their times
//! ```
//!
//! What belongs to no server lives under the first shard's tag:
//!
//! ```text
//! PREFIX:{TAG}:control       hash         the format, the secret and the ledger's manifest
//! PREFIX:{TAG}:blob:HASH:N   string       a chunk of a section of the ledger
//! PREFIX:{TAG}:log           stream       moderation's changes since the ledger, in format 2
//! PREFIX:{TAG}:frontends     sorted set   who is running
//! PREFIX:{TAG}:broadcasts    stream       the introductions of the last 5 s, and 16,384 at most
//! ```

use crate::model::{PerShard, ServerId, Shard};
use crate::store::codec;

const SLOTS: u16 = 16_384;

pub(super) struct Layout {
    pub prefix: String,
    pub tags: PerShard<u16>,
    stems: PerShard<String>,
}

impl Layout {
    pub(super) fn new(prefix: &str) -> Self {
        let tags = PerShard::new(tag);
        let stems = PerShard::new(|shard| format!("{prefix}:{{{}}}:", tags[shard]));
        Self { prefix: prefix.into(), tags, stems }
    }

    pub(super) fn write_record(&self, id: &ServerId, key: &mut Vec<u8>) {
        key.extend(self.stems[Shard::of(id.endpoint.ip)].as_bytes());
        key.extend(b"s:");
        codec::write_name(id, key);
    }

    pub(super) fn record(&self, id: &ServerId) -> Vec<u8> {
        let mut key = Vec::with_capacity(96);
        self.write_record(id, &mut key);
        key
    }

    /// A subnet lies in one index. Redis packs a sorted set of up to 128 members into a fifth of
    /// the memory, and with 256 to a shard they stay that small up to about 1,500,000 servers.
    pub(super) fn index_of(&self, id: &ServerId) -> String {
        self.index(Shard::of(id.endpoint.ip), index_number(id))
    }

    pub(super) fn index(&self, shard: Shard, number: u8) -> String {
        format!("{}i:{number}", self.stems[shard])
    }

    pub(super) fn key(&self, shard: Shard, name: &str) -> String {
        [&self.stems[shard], name].concat()
    }
}

pub(super) fn index_number(id: &ServerId) -> u8 {
    (id.endpoint.ip.subnet().stable_hash() >> 48) as u8
}

/// The cluster slot that holds a shard.
pub(super) fn slot(shard: Shard) -> u16 {
    slot_of(tag(shard))
}

/// The first number whose slot is in the shard's own 64th of the slots. Any even division of the
/// slots between primaries then divides the shards evenly too.
fn tag(shard: Shard) -> u16 {
    let share = SLOTS / Shard::COUNT as u16;
    (0..)
        .find(|&tag| slot_of(tag) / share == u16::from(shard.number()))
        .expect("CRC-16 reaches every slot")
}

fn slot_of(tag: u16) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(tag.to_string().as_bytes()) % SLOTS
}
