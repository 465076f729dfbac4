//! Finds listings across all games, and removes listings on the tracker's behalf, which needs no server's
//! key.

use futures_util::{StreamExt, future, stream};
use tokio::task::spawn_blocking;

use super::{Registry, WriteTarget};
use crate::metrics::RemovalReason;
use crate::mirror::Mirror;
use crate::model::{ErrorCode, Listing, ListingId, Network, Refusal, Shard};
use crate::moderation::{ListingEnforcer, RestrictionIndex, ScanScope};

const REMOVALS_AT_ONCE: usize = 256;

impl Registry {
    pub(crate) fn listing(&self, id: &ListingId) -> Option<Listing> {
        self.mirror.records.get(id).map(|entry| entry.listing)
    }

    pub(crate) fn listings_in(&self, network: Network) -> Vec<Listing> {
        self.mirror.records.listings_in(network)
    }

    /// Returns the listings within `scope` that `restrictions` (bans and rules) would remove. This may scan
    /// every listing, so do not call it on a thread that serves connections.
    pub(crate) fn find_hits(
        &self,
        scope: &ScanScope,
        restrictions: &RestrictionIndex,
    ) -> Vec<Listing> {
        find(&self.mirror, scope, |listing| {
            self.gate.check_restrictions(restrictions, listing).is_err()
        })
    }

    /// Iterates over every listing. That is slow, so do not do it on a thread that serves connections.
    pub(crate) fn all_listings(&self) -> impl Iterator<Item = Listing> {
        self.mirror.records.all_listings()
    }

    /// Returns the shard's listings for which `is_wanted` is true, or none if this front end does not hold
    /// the shard's lease. `is_wanted` runs under the lock that pings need, so it must be quick.
    pub(crate) fn listings_under_lease(
        &self,
        shard: Shard,
        is_wanted: impl Fn(&Listing) -> bool,
    ) -> Vec<Listing> {
        if self.store.holds_lease(shard) {
            self.mirror.records.select(shard, is_wanted)
        } else {
            Vec::new()
        }
    }

    /// Removes exactly these registrations. If a server has registered anew at one of the addresses, its new
    /// listing stays.
    pub(super) async fn remove_all(
        &self,
        listings: Vec<Listing>,
        why: RemovalReason,
    ) -> Result<(), Refusal> {
        let remove = |listing: Listing| async move {
            // Skip the listing if it is gone. Another front end may have removed it while it was queued here.
            self.listing(&listing.id)?;
            let refusal = self.remove(&WriteTarget::of(&listing), why).await.err();
            // Only these two codes are failures. Any other refusal means that the listing is already gone.
            refusal.filter(|refusal| {
                matches!(refusal.code, ErrorCode::StoreUnavailable | ErrorCode::Internal)
            })
        };
        let failures = stream::iter(listings).map(remove).buffer_unordered(REMOVALS_AT_ONCE);
        let first = failures.fold(None, |first, failure| future::ready(first.or(failure))).await;
        first.map_or(Ok(()), Err)
    }
}

impl ListingEnforcer for Registry {
    async fn refused(&self, scope: ScanScope) -> Result<Vec<Listing>, Refusal> {
        if self.gate.refuses_nothing() && !self.mirror.records.has_publisher_listings() {
            return Ok(Vec::new());
        }
        let (mirror, gate) = (self.mirror.clone(), self.gate.clone());
        let is_refused = move |listing: &Listing| gate.check_listing(listing).is_err();
        Ok(spawn_blocking(move || find(&mirror, &scope, is_refused)).await?)
    }

    fn is_ours(&self, Listing { id, .. }: &Listing) -> bool {
        self.store.holds_lease(Shard::of(id.endpoint.ip))
    }

    async fn unlist(&self, listings: Vec<Listing>) -> Result<(), Refusal> {
        self.remove_all(listings, RemovalReason::Moderated).await
    }
}

fn find(mirror: &Mirror, scope: &ScanScope, is_hit: impl Fn(&Listing) -> bool) -> Vec<Listing> {
    match scope {
        ScanScope::Everywhere => mirror.records.all_listings().filter(is_hit).collect(),
        ScanScope::Networks(networks) => {
            let listings = networks.iter().flat_map(|&network| mirror.records.listings_in(network));
            listings.filter(is_hit).collect()
        }
    }
}
