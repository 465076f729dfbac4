//! Finds listings across all games, and unlists them on the tracker's own authority.

use futures_util::{StreamExt, future, stream};
use tokio::task::spawn_blocking;

use super::{Registry, Target};
use crate::metrics::Departure;
use crate::mirror::Mirror;
use crate::model::{Code, Listing, Network, Refusal, ServerId, Shard};
use crate::moderation::{Listings, Reach};

const REMOVALS_AT_ONCE: usize = 256;

impl Registry {
    pub(crate) fn listing(&self, id: &ServerId) -> Option<Listing> {
        self.mirror.records.get(id).map(|entry| entry.listing)
    }

    pub(crate) fn listings_in(&self, network: Network) -> Vec<Listing> {
        self.mirror.records.listings_in(network)
    }

    /// The listings that `is_hit`, of those within `reach`.
    pub(crate) fn find(&self, reach: &Reach, is_hit: impl Fn(&Listing) -> bool) -> Vec<Listing> {
        find(&self.mirror, reach, is_hit)
    }

    /// Going through them all takes long, so it is not for a thread that serves connections.
    pub(crate) fn all_listings(&self) -> impl Iterator<Item = Listing> {
        self.mirror.records.all_listings()
    }

    /// The listings that `is_wanted`, if this is the front end that does the shard's chores. Pings
    /// wait for `is_wanted`, so it must be quick.
    pub(crate) fn tended(
        &self,
        shard: Shard,
        is_wanted: impl Fn(&Listing) -> bool,
    ) -> Vec<Listing> {
        if self.store.tends(shard) {
            self.mirror.records.select(shard, is_wanted)
        } else {
            Vec::new()
        }
    }

    /// Unlists these very registrations, and not later ones at their addresses.
    pub(super) async fn remove_all(
        &self,
        listings: Vec<Listing>,
        why: Departure,
    ) -> Result<(), Refusal> {
        let remove = |listing: Listing| async move {
            let refusal = self.remove(&Target::of(&listing), why).await.err();
            // Any other refusal means that the listing has gone already.
            refusal
                .filter(|refusal| matches!(refusal.code, Code::StoreUnavailable | Code::Internal))
        };
        let failures = stream::iter(listings).map(remove).buffer_unordered(REMOVALS_AT_ONCE);
        let first = failures.fold(None, |first, failure| future::ready(first.or(failure))).await;
        first.map_or(Ok(()), Err)
    }
}

impl Listings for Registry {
    async fn refused(&self, reach: Reach) -> Result<Vec<Listing>, Refusal> {
        if self.gate.refuses_nothing() && !self.mirror.records.has_published() {
            return Ok(Vec::new());
        }
        let (mirror, gate) = (self.mirror.clone(), self.gate.clone());
        let is_refused = move |listing: &Listing| gate.check_listing(listing).is_err();
        Ok(spawn_blocking(move || find(&mirror, &reach, is_refused)).await?)
    }

    async fn unlist(&self, listings: Vec<Listing>) -> Result<(), Refusal> {
        self.remove_all(listings, Departure::Moderated).await
    }
}

fn find(mirror: &Mirror, reach: &Reach, is_hit: impl Fn(&Listing) -> bool) -> Vec<Listing> {
    match reach {
        Reach::Everywhere => mirror.records.all_listings().filter(is_hit).collect(),
        Reach::Networks(networks) => {
            let listings = networks.iter().flat_map(|&network| mirror.records.listings_in(network));
            listings.filter(is_hit).collect()
        }
    }
}
