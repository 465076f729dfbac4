//! Tells a server that fell silent from one that could not be heard.

use std::time::Duration;

use crate::mirror::{Mirror, ShardState};
use crate::model::{Listing, Moment, Outage, Shard, Timestamp};

impl Outage {
    /// For the expiry checks to get through a shard.
    const SLACK: Duration = Duration::from_secs(5);

    /// Whether a live server could have expired at `now` because of this outage.
    pub(super) fn explains_expiry(&self, listing: &Listing, now: Timestamp) -> bool {
        self.length >= listing.heartbeat_interval()
            && listing.registered_at < self.end
            && now < self.end + listing.ttl() + Self::SLACK
    }
}

/// A spell in which no ghost comes back. Redis may need longer than the grace to register a whole
/// fleet again, so a ghost is given up only in such a spell: until then it may be waiting its turn.
pub(super) struct Lull {
    length: Duration,
    returned_ghosts: usize,
    since: Moment,
}

impl Lull {
    pub(super) fn new(grace: Duration) -> Self {
        Self { length: grace / 4, returned_ghosts: 0, since: Moment::default() }
    }

    /// It counts only while the shard is followed, since no return would be seen otherwise.
    pub(super) fn has_lasted(&mut self, mirror: &Mirror, shard: Shard, now: Moment) -> bool {
        let returned_ghosts = mirror.records.returned_ghosts();
        if returned_ghosts != self.returned_ghosts || mirror.state(shard) != ShardState::Following {
            (self.returned_ghosts, self.since) = (returned_ghosts, now);
        }
        now - self.since >= self.length
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::mirror::ShardEvent;
    use crate::testing::{Unobserved, listing};

    #[test]
    fn a_lull_begins_anew_at_each_return_and_after_a_reload() {
        let (mirror, ghost) = (Mirror::new(Arc::new(Unobserved)), listing("game", "192.0.2.1:1"));
        let (shard, mut lull) =
            (Shard::of(ghost.id.endpoint.ip), Lull::new(Duration::from_secs(60)));
        let mut has_lasted = |seconds: u64| lull.has_lasted(&mirror, shard, Moment(1000 * seconds));
        mirror.records.edit(shard).upsert(ghost.clone(), None);
        mirror.records.edit(shard).retire(&ghost.id, |_| Some(Moment(1)));
        assert!(!has_lasted(100));
        mirror.advance(shard, ShardEvent::CaughtUp);
        assert_eq!([114, 115].map(&mut has_lasted), [false, true]);
        mirror.records.edit(shard).upsert(ghost, None);
        assert_eq!([116, 130, 131].map(has_lasted), [false, false, true]);
    }

    #[test]
    fn only_a_long_and_recent_outage_explains_an_expiry() {
        let listing = listing("game", "192.0.2.1:1");
        let outage =
            |seconds| Outage { length: Duration::from_secs(seconds), end: Timestamp(100_000) };
        assert!(outage(20).explains_expiry(&listing, Timestamp(160_000)));
        assert!(!outage(19).explains_expiry(&listing, Timestamp(100_000)));
        assert!(!outage(90).explains_expiry(&listing, Timestamp(165_000)));
        let newcomer = Listing { registered_at: Timestamp(100_001), ..listing };
        assert!(!outage(90).explains_expiry(&newcomer, Timestamp(160_001)));
    }
}
