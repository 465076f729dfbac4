//! Questions about one server.

use std::sync::Arc;

use super::{Directory, Handle, Shown};
use crate::model::{
    Code, Details, Endpoint, Game, Listing, Refusal, ServerId, StableId, Timestamp,
};

impl Directory {
    /// The server as lists have it, and the details that have its large fields.
    pub(crate) async fn look_up(
        &self,
        game: Game,
        handle: Handle,
    ) -> Result<(Shown, Arc<Details>), Refusal> {
        self.until_loaded().await?;
        let listing = self.find(&game, handle).ok_or_else(|| {
            Refusal::new(Code::NotRegistered, format!("{game} has no server {handle}"))
        })?;
        Ok((self.show(&listing), listing.details))
    }

    fn find(&self, game: &Game, handle: Handle) -> Option<Listing> {
        let at = |endpoint| {
            let entry = self.mirror.records.get(&ServerId { endpoint, game: game.clone() });
            entry.map(|entry| entry.listing)
        };
        let (id, asked) = match handle {
            Handle::Id(id) => (id, None),
            Handle::Address(endpoint) => {
                let listing = at(endpoint)?;
                let Some(id) = listing.stable_id() else { return Some(listing) };
                (id, Some(endpoint))
            }
        };
        let (first, second) = self.addresses(id)?;
        let is_current = asked.is_none_or(|asked| asked == first || Some(asked) == second);
        at(first).filter(|listing| is_current && listing.stable_id() == Some(id))
    }

    fn addresses(&self, id: StableId) -> Option<(Endpoint, Option<Endpoint>)> {
        self.games.members(|members| members.join(id).map(|it| (it.endpoint, it.second)))
    }

    /// The listing as players would see it, under its own address.
    pub(crate) fn show(&self, listing: &Listing) -> Shown {
        let ServerId { endpoint, game } = &listing.id;
        let other_family = |id| {
            let (first, second) = self.addresses(id)?;
            second.map(|second| if endpoint.is_ipv4() { second } else { first })
        };
        let shown = self.games.presentation.load().show(game, *endpoint, &listing.details);
        Shown { second: listing.stable_id().and_then(other_family), ..shown }
    }

    /// Every listing with this id, and when it registered.
    pub(crate) fn listings_of(&self, id: StableId) -> Vec<(Endpoint, Timestamp)> {
        self.games.members(|members| members.of(id).collect())
    }

    /// The listings that a newer one with their id has replaced, and when each registered.
    pub(crate) fn superseded(&self) -> Vec<(ServerId, Timestamp)> {
        self.games.members(|members| members.superseded().collect())
    }
}
