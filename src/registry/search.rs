//! Finds listings across all games, and removes listings on the tracker's behalf, which needs no server's
//! key.

use std::sync::Arc;

use futures_util::{StreamExt, future, stream};
use tokio::task::spawn_blocking;

use super::{Registry, WriteTarget};
use crate::metrics::RemovalReason;
use crate::mirror::Mirror;
use crate::model::{ErrorCode, IncidentCause, Listing, ListingId, Network, Patch, Refusal, Shard};
use crate::moderation::{Hit, ListingEnforcer, RestrictionIndex, ScanScope, Violation};

const REMOVALS_AT_ONCE: usize = 256;

impl Registry {
    pub(crate) fn listing(&self, id: &ListingId) -> Option<Listing> {
        self.mirror.records.get(id).map(|entry| entry.listing)
    }

    pub(crate) fn listings_in(&self, network: Network) -> Vec<Listing> {
        ScanScope::Networks(vec![network]).listings(&self.mirror.records).collect()
    }

    /// Returns the listings within `scope` that `restrictions` (bans and rules) would remove. This may scan
    /// every listing, so do not call it on a thread that serves connections.
    pub(crate) fn find_hits(&self, scope: &ScanScope, restrictions: &RestrictionIndex) -> Vec<Hit> {
        find(&self.mirror, scope, |listing| self.gate.check_restrictions(restrictions, listing))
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

    /// Unlists a server for an admin, at every address that it has.
    pub(crate) async fn unlist_server(
        &self,
        listing: Listing,
        cause: IncidentCause,
    ) -> Result<(), Refusal> {
        let mut listings = self.listings_with_id(&listing.id.game, listing.stable_id());
        listings.retain(|other| other.id != listing.id);
        listings.push(listing);
        self.remove_all(
            listings.into_iter().map(|it| (it, Some(cause.clone()))),
            RemovalReason::Moderated,
        )
        .await
    }

    /// Removes exactly these registrations. If a server has registered anew at one of the addresses, its new
    /// listing stays.
    pub(crate) async fn remove_all(
        &self,
        listings: impl Iterator<Item = (Listing, Option<IncidentCause>)>,
        why: RemovalReason,
    ) -> Result<(), Refusal> {
        let remove = |(listing, cause): (Listing, _)| async move {
            // Skip the listing if it is gone. Another front end may have removed it while it was queued here.
            self.listing(&listing.id)?;
            let refusal =
                self.remove_with_cause(&WriteTarget::of(&listing), why, cause).await.err();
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
    async fn refused(&self, scope: ScanScope) -> Result<Vec<Hit>, Refusal> {
        if self.gate.refuses_nothing() && !self.mirror.records.has_publisher_listings() {
            return Ok(Vec::new());
        }
        let (mirror, gate) = (self.mirror.clone(), self.gate.clone());
        Ok(spawn_blocking(move || find(&mirror, &scope, |listing| gate.check_listing(listing)))
            .await?)
    }

    async fn remove_refused_player_names(&self, only_ours: bool) -> Result<(), Refusal> {
        let restrictions = Arc::clone(&self.moderation.restrictions());
        if !restrictions.has_rules() {
            return Ok(());
        }
        let shards: Vec<_> =
            Shard::all().filter(|&it| !only_ours || self.store.holds_lease(it)).collect();
        let (mirror, gate) = (self.mirror.clone(), self.gate.clone());
        let to_patch = move |Listing { id, details, .. }: &Listing| {
            gate.has_word_rules_for(|| details.clone()).then_some(())?;
            Some(
                Patch::default()
                    .with_player_names(restrictions.allowed_player_names(&id.game, details)?),
            )
        };
        let find_patches = move || -> Vec<_> {
            let has_large_fields = |listing: &Listing| !listing.details.large().is_empty();
            let listings =
                shards.iter().flat_map(|&shard| mirror.records.select(shard, has_large_fields));
            listings.filter_map(|it| Some((WriteTarget::of(&it), to_patch(&it)?))).collect()
        };
        let patches = stream::iter(spawn_blocking(find_patches).await?);
        // A failure is ignored, because the next scan or the server's next write removes the names.
        let apply = |(target, patch)| async move { drop(self.patch_fields(&target, patch).await) };
        patches.for_each_concurrent(REMOVALS_AT_ONCE, apply).await;
        Ok(())
    }

    fn is_ours(&self, Listing { id, .. }: &Listing) -> bool {
        self.store.holds_lease(Shard::of(id.endpoint.ip))
    }

    async fn unlist(&self, hits: Vec<Hit>) -> Result<(), Refusal> {
        self.remove_all(hits.into_iter().map(with_cause), RemovalReason::Moderated).await
    }
}

fn with_cause(Hit { listing, violation }: Hit) -> (Listing, Option<IncidentCause>) {
    (listing, Some(violation.cause()))
}

/// Returns the listings within `scope` that `check` refuses, in address order.
fn find(
    mirror: &Mirror,
    scope: &ScanScope,
    check: impl Fn(&Listing) -> Result<(), Violation>,
) -> Vec<Hit> {
    let to_hit = |listing| Some(Hit { violation: check(&listing).err()?, listing });
    let mut hits: Vec<_> = scope.listings(&mirror.records).filter_map(to_hit).collect();
    hits.sort_unstable_by(|a, b| a.listing.id.cmp(&b.listing.id));
    hits
}
