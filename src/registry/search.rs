//! Finds listings across all games, and unlists them on an admin's authority.

use futures_util::{StreamExt, future, stream};
use tokio::task::spawn_blocking;

use super::{Proof, Registry, Target};
use crate::metrics::Departure;
use crate::model::{Code, Listing, Refusal, ServerId, Shard, Subnet};
use crate::moderation::Listings;

const REMOVALS_AT_ONCE: usize = 256;

impl Registry {
    pub(crate) fn listing(&self, id: &ServerId) -> Option<Listing> {
        self.mirror.records.get(id).map(|entry| entry.listing)
    }

    pub(crate) fn listings_in(&self, subnet: Subnet) -> Vec<Listing> {
        let mut listings = self.mirror.records.listings(Shard::of(subnet.first()));
        listings.retain(|listing| listing.id.endpoint.ip.subnet() == subnet);
        listings
    }

    /// Going through them all takes long, so it is not for a thread that serves connections.
    pub(crate) fn all_listings(&self) -> impl Iterator<Item = Listing> {
        self.mirror.records.all_listings()
    }
}

impl Listings for Registry {
    async fn refused(&self) -> Result<Vec<Listing>, Refusal> {
        if self.gate.refuses_nothing() {
            return Ok(Vec::new());
        }
        let (mirror, gate) = (self.mirror.clone(), self.gate.clone());
        let is_refused = move |listing: &Listing| gate.check_listing(listing).is_err();
        Ok(spawn_blocking(move || mirror.records.all_listings().filter(is_refused).collect())
            .await?)
    }

    /// Unlists these very registrations, and not later ones at their addresses.
    async fn unlist(&self, listings: Vec<Listing>) -> Result<(), Refusal> {
        let remove = |Listing { id, protocol, registration, .. }| async move {
            let target = Target { id, protocol, proof: Proof::Registration(registration) };
            let refusal = self.remove(&target, Departure::Moderated).await.err();
            // Any other refusal means that the listing has gone already.
            refusal
                .filter(|refusal| matches!(refusal.code, Code::StoreUnavailable | Code::Internal))
        };
        let failures = stream::iter(listings).map(remove).buffer_unordered(REMOVALS_AT_ONCE);
        let first = failures.fold(None, |first, failure| future::ready(first.or(failure))).await;
        first.map_or(Ok(()), Err)
    }
}
