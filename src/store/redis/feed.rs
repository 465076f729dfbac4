//! Reads a shard's feed: the stream of its latest changes.
//!
//! ```text
//! change  'L' length(2) name deadline(8) listing     listed, or changed
//!         'R' length(2) name                         removed
//!         'E' length(2) name                         expired
//! ```
//!
//! It polls rather than blocks. A blocking read would need a connection for each shard, and
//! would not notice a Redis that is frozen, or that has come back empty.

use std::time::Duration;

use bytes::Buf;

use super::node::Command;
use super::pace::{BATCH_COST, Lane};
use super::router::Failure;
use super::{RedisStore, scripts};
use crate::model::{Listing, Moment, Outage, ServerId, Shard, Timestamp};
use crate::store::codec;

/// A first poll is small, so that every shard soon has its turn.
const FIRST_CHANGES: usize = 64;
const FIRST_COST: u32 = 32;
const LATER_CHANGES: usize = 512;

pub(super) struct Poll {
    /// Before the poll was sent.
    pub asked: Moment,
    /// On the shard's own clock, which in a cluster may differ from the mirror's.
    pub now: Timestamp,
    pub holds_lease: bool,
    pub outage: Outage,
    pub continuity: Continuity,
    /// The id of the last change here or, after a gap, of the feed's newest entry.
    pub position: String,
    pub changes: Vec<Vec<u8>>,
    pub has_more: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Continuity {
    Follows,
    /// The feed has moved on past the position.
    Trimmed,
    /// Redis went back in time, and no longer has the last of what was read from it.
    Rewound,
    /// Redis has begun anew.
    Emptied,
}

pub(super) enum Change {
    /// With its deadline.
    Listed(Listing, Timestamp),
    Removed(ServerId),
    Expired(ServerId),
}

impl Change {
    pub(super) fn listing(&mut self) -> Option<&mut Listing> {
        if let Self::Listed(listing, _) = self { Some(listing) } else { None }
    }

    pub(super) fn read(mut bytes: &[u8]) -> Option<Self> {
        let kind = bytes.try_get_u8().ok()?;
        let id = codec::read_name(codec::read_sized(&mut bytes)?)?;
        match kind {
            b'L' => {
                let deadline = Timestamp(bytes.try_get_u64().ok()?);
                Some(Self::Listed(codec::read_listing(id, bytes)?, deadline))
            }
            b'R' => Some(Self::Removed(id)),
            b'E' => Some(Self::Expired(id)),
            _ => None,
        }
    }
}

impl RedisStore {
    /// The changes after `position`. It also takes or keeps the shard's lease.
    pub(super) async fn poll(
        &self,
        shard: Shard,
        position: &str,
        is_behind: bool,
    ) -> Result<Poll, Failure> {
        let (limit, lane, cost) = if is_behind {
            (LATER_CHANGES, Lane::Reads, BATCH_COST)
        } else {
            (FIRST_CHANGES, Lane::Polls, FIRST_COST)
        };
        let mut script = scripts::POLL.key(self.layout.key(shard, "feed"));
        script
            .key(self.layout.key(shard, "lease"))
            .key(self.layout.key(shard, "large"))
            .arg(position)
            .arg(self.own.id.as_str())
            .arg(limit);
        let (command, asked) = (Command::Script(script), self.mirror.clock.moment());
        let reply: (_, _, _, _, String, _, Vec<_>) =
            self.router.paced(shard, lane, cost, &command).await?;
        let (now, holds_lease, outage, outage_end, continuity, position, changes) = reply;
        Ok(Poll {
            asked,
            now: Timestamp(now),
            holds_lease,
            outage: Outage { length: Duration::from_millis(outage), end: Timestamp(outage_end) },
            continuity: match continuity.as_str() {
                "follows" => Continuity::Follows,
                "trimmed" => Continuity::Trimmed,
                "emptied" => Continuity::Emptied,
                _ => Continuity::Rewound,
            },
            position,
            has_more: changes.len() == limit,
            changes,
        })
    }
}
