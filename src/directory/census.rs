//! Reads every server of some games, for the background work that must see them all.

use super::{Directory, PublicListing};
use crate::model::{Game, IdOrAddress, Listing, Shard};

/// A server that a census has found.
pub(crate) struct CountedServer {
    /// The server's listing. If it has two, this is the one that its row in lists comes from.
    pub listing: Listing,
    /// The server as players see it, or `None` if it is private.
    pub public: Option<PublicListing>,
}

impl Directory {
    /// Iterates over the servers of the games for which `is_wanted` is true, each server once. This reads every
    /// listing, so do not call it on a thread that serves connections.
    pub(crate) fn census(
        &self,
        is_wanted: impl Fn(&Game) -> bool + Copy,
    ) -> impl Iterator<Item = CountedServer> {
        let is_counted = move |listing: &Listing| {
            is_wanted(&listing.id.game) && listing.protocol.known().is_some()
        };
        let listings =
            Shard::all().flat_map(move |shard| self.mirror.records.select(shard, is_counted));
        listings.filter_map(|listing| self.counted(listing))
    }

    /// Returns the server that is listed under this id or at this address, even if it is private.
    pub(crate) fn find_counted(&self, game: &Game, server: IdOrAddress) -> Option<CountedServer> {
        let endpoint = match server {
            IdOrAddress::Address(endpoint) => endpoint,
            IdOrAddress::Id(id) => {
                self.games.read(game, |state| Some(state.listings_by_id.join(id)?.endpoint))?
            }
        };
        let listing = self.at(game, endpoint)?;
        match (server, listing.stable_id()) {
            (IdOrAddress::Address(_), Some(id)) => self.find_counted(game, IdOrAddress::Id(id)),
            _ => self.counted(listing),
        }
    }

    /// Returns `None` if the listing is a server's second address, or has been replaced by a newer one.
    fn counted(&self, listing: Listing) -> Option<CountedServer> {
        let is_private = match listing.stable_id() {
            Some(id) => self.games.read(&listing.id.game, |state| {
                let merged = state.listings_by_id.join(id)?;
                (merged.endpoint == listing.id.endpoint).then_some(merged.is_private)
            })?,
            None => listing.details.is_private(),
        };
        Some(CountedServer { public: (!is_private).then(|| self.show(&listing)), listing })
    }
}
