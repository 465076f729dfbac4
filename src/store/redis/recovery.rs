//! Tells a server that fell silent from one that could not be heard.

use std::time::Duration;

use crate::model::{Listing, Outage, Timestamp};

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::listing;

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
