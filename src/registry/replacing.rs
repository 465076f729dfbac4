//! Handles a server that registers from a new address under the same stable id. The new listing inherits the
//! join code, and the old listing is removed.

use std::time::Duration;

use tokio::time::sleep;

use super::Registry;
use crate::metrics::RemovalReason;
use crate::model::{
    Endpoint, ErrorCode, Game, IncidentCause, JoinCode, KeyHash, Listing, ListingId, Patch,
    Refusal, Shard, StableId, Timestamp,
};

const SWEEP_INTERVAL: Duration = Duration::from_millis(200);
/// How long a server waits before it asks again whether the other server with its identity has stopped.
const RETRY_AFTER_IDENTITY_IN_USE: Duration = Duration::from_secs(5);

/// The existing listings that have the same stable id as a server that is registering.
pub(super) struct EarlierListings {
    listings: Vec<Listing>,
    /// The address from which the server is registering.
    endpoint: Endpoint,
}

impl EarlierListings {
    /// Returns the new listing's `registered_at`: `now`, or 1 ms after the latest earlier listing if that is
    /// later. The new listing must be the newest even if the front ends' clocks differ a little. `others` are
    /// further listings that it replaces.
    pub(super) fn date(&self, others: &[Listing], now: Timestamp) -> Timestamp {
        let dates = self
            .listings
            .iter()
            .chain(others)
            .map(|it| it.registered_at + Duration::from_millis(1));
        dates.fold(now, Ord::max)
    }

    pub(super) fn first_seen(&self) -> Option<Timestamp> {
        self.listings.iter().map(Listing::first_seen).min()
    }

    /// Returns the listing that the new one replaces, which is the newest in the same address family.
    fn replaced(&self) -> Option<&Listing> {
        let is_same_family = |it: &&Listing| it.id.endpoint.is_ipv4() == self.endpoint.is_ipv4();
        self.listings.iter().filter(is_same_family).max_by_key(|it| it.registered_at)
    }

    /// Returns the join code that the new listing inherits. A server's IPv4 and IPv6 listings have separate
    /// codes.
    pub(super) fn join_code(&self) -> Option<JoinCode> {
        self.replaced()?.details.code_in_use()
    }

    /// Returns the earlier listings that have the same port and a different address in the same IPv6 /64.
    /// They count against the same quotas as the new listing, so they could otherwise block its registration.
    pub(super) fn into_same_host(mut self) -> Vec<Listing> {
        let new = self.endpoint;
        self.listings.retain(|Listing { id: ListingId { endpoint: old, .. }, .. }| {
            *old != new && old.ip.host() == new.ip.host() && old.port == new.port
        });
        self.listings
    }
}

impl Registry {
    pub(super) fn earlier_listings(
        &self,
        id: &ListingId,
        stable: Option<StableId>,
    ) -> EarlierListings {
        EarlierListings { listings: self.listings_with_id(&id.game, stable), endpoint: id.endpoint }
    }

    /// Returns every listing of the server that has this stable id, which is none if `stable` is `None`.
    pub(crate) fn listings_with_id(&self, game: &Game, stable: Option<StableId>) -> Vec<Listing> {
        let listings = (stable.into_iter())
            .flat_map(|stable| self.directory.listings_of(game, stable))
            .filter_map(|endpoint| self.listing(&ListingId { endpoint, game: game.clone() }));
        listings.filter(|listing| listing.stable_id() == stable).collect()
    }

    /// Removes listings that newer ones have replaced, and records where each server has moved to.
    pub(super) async fn remove_replaced(&self, listings: Vec<Listing>) -> Result<(), Refusal> {
        let with_cause = |old: Listing| {
            let newer = self.earlier_listings(&old.id, old.stable_id());
            let moved_to =
                newer.replaced().map(|new| new.id.endpoint).filter(|&to| to != old.id.endpoint);
            (old, moved_to.map(|to| IncidentCause::in_one_game(format!("it is now at {to}"))))
        };
        self.remove_all(listings.into_iter().map(with_cause), RemovalReason::Replaced).await
    }

    /// Fails if registering `id` with these fields would replace a running server. That is a listing with the same
    /// identity, account or publisher's address, and with another key: a server whose IP has changed still has its key.
    pub(crate) fn check_replaces_nobody(
        &self,
        id: &ListingId,
        fields: &Patch,
        key: KeyHash,
    ) -> Result<(), Refusal> {
        let has_other_key = |listing: &Listing| {
            self.mirror
                .records
                .get(&listing.id)
                .and_then(|record| record.keys)
                .is_some_and(|keys| keys.current != key)
        };
        let has_same_owner =
            |held: &Listing| fields.clone().into_details().has_same_owner(&held.details);
        // The other server's address is left out, because that server may be private.
        let detail = if self.earlier_listings(id, fields.id).replaced().is_some_and(has_other_key) {
            "another running server has the same identity, and has replaced this one; give each server its own \
             identity, for example by deleting a copied identity file"
        } else if self.other_servers_of_account(id, fields).iter().any(has_other_key) {
            "another running server has the same account, and has replaced this one; an account has one server"
        } else if self.listing(id).is_some_and(|held| has_other_key(&held) && has_same_owner(&held))
        {
            "a newer server of the same owner has replaced this one at its address"
        } else {
            return Ok(());
        };
        Err(Refusal::new(ErrorCode::IdentityInUse, detail).retry_after(RETRY_AFTER_IDENTITY_IN_USE))
    }

    /// Runs forever, removing each listing that a newer one with the same stable id or account has
    /// superseded. Lists already hide the first kind, but it still counts against quotas, and it would reappear if the
    /// newer one were removed.
    pub(crate) async fn remove_superseded(&self) -> anyhow::Result<()> {
        loop {
            sleep(SWEEP_INTERVAL).await;
            let ours = (self.directory.superseded().into_iter())
                .filter(|(id, _)| self.store.holds_lease(Shard::of(id.endpoint.ip)))
                .filter_map(|(id, at)| self.listing(&id).filter(|it| it.registered_at == at));
            // An error is ignored, because the next pass finds the remaining listings again.
            let _ = self.remove_replaced(ours.collect()).await;
        }
    }
}
