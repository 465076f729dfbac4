//! Removes the old listing of a server that has moved.

use std::time::Duration;

use tokio::time::sleep;

use super::Registry;
use crate::metrics::Departure;
use crate::model::{Details, Listing, Refusal, ServerId, Shard, Timestamp};

const SWEEP_INTERVAL: Duration = Duration::from_millis(200);

impl Registry {
    /// Now, or just after the server's other listings: the front ends' clocks differ a little.
    pub(super) fn date_for(&self, details: &Details) -> Timestamp {
        let others = details.extras().id.into_iter().flat_map(|id| self.directory.listings_of(id));
        others.map(|(_, at)| at + Duration::from_millis(1)).fold(self.mirror.clock.now(), Ord::max)
    }

    /// Removes the listing that the server has on the same port at another address of its IPv6 /64,
    /// which would otherwise take its place in the quotas. Returns whether there was one.
    pub(super) async fn vacate_for(&self, offered: &Listing) -> Result<bool, Refusal> {
        let (Some(stable), new) = (offered.stable_id(), offered.id.endpoint) else {
            return Ok(false);
        };
        let old: Vec<_> = (self.directory.listings_of(stable).into_iter())
            .filter(|(old, _)| old.ip.host() == new.ip.host() && old.port == new.port)
            .filter_map(|(endpoint, _)| self.listing(&ServerId { endpoint, ..offered.id.clone() }))
            .filter(|old| old.stable_id() == Some(stable))
            .collect();
        if old.is_empty() {
            return Ok(false);
        }
        Box::pin(self.remove_all(old, Departure::Replaced)).await.map(|()| true)
    }

    /// No list shows a superseded listing, but it would hold its quotas, and come back if the newer
    /// one left. Runs for ever.
    pub(crate) async fn remove_superseded(&self) -> anyhow::Result<()> {
        loop {
            sleep(SWEEP_INTERVAL).await;
            let ours = (self.directory.superseded().into_iter())
                .filter(|(id, _)| self.store.tends(Shard::of(id.endpoint.ip)))
                .filter_map(|(id, at)| self.listing(&id).filter(|it| it.registered_at == at));
            // Any that the store fails to remove are found again.
            let _ = self.remove_all(ours.collect(), Departure::Replaced).await;
        }
    }
}
