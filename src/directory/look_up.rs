//! Questions about one server.

use std::sync::Arc;

use super::{Directory, Handle, Shown, Sought};
use crate::model::{
    Code, Details, Endpoint, Game, JoinCode, Listing, Refusal, ServerId, StableId, Timestamp,
};

impl Directory {
    /// The server as lists have it, and the details that have its large fields.
    pub(crate) async fn look_up(
        &self,
        game: &Game,
        sought: Sought,
    ) -> Result<(Shown, Arc<Details>), Refusal> {
        let listing = self.find(game, sought).await?;
        Ok((self.show(&listing), listing.details))
    }

    /// A private server that is not sought by its code gets the answer that a missing one does.
    pub(crate) async fn find(&self, game: &Game, sought: Sought) -> Result<Listing, Refusal> {
        self.until_loaded().await?;
        let found = match sought {
            Sought::Public(handle) => {
                self.find_public(game, handle).filter(|it| !it.details.joining().is_private())
            }
            Sought::Code(code) => self.find_by_code(game, code),
        };
        found.ok_or_else(|| {
            Refusal::new(Code::NotRegistered, format!("{game} has no server {sought}"))
        })
    }

    pub(crate) fn find_by_code(&self, game: &Game, code: JoinCode) -> Option<Listing> {
        let endpoint = self.games.codes(|codes| codes.find(game, code))?;
        self.at(game, endpoint).filter(|it| it.details.joining().code_in_use() == Some(code))
    }

    fn find_public(&self, game: &Game, handle: Handle) -> Option<Listing> {
        let (id, asked) = match handle {
            Handle::Id(id) => (id, None),
            Handle::Address(endpoint) => {
                let listing = self.at(game, endpoint)?;
                let Some(id) = listing.stable_id() else { return Some(listing) };
                (id, Some(endpoint))
            }
        };
        let (first, second) = self.games.members(|members| {
            members.join(id).filter(|it| !it.is_private).map(|it| (it.endpoint, it.second))
        })?;
        let is_current = asked.is_none_or(|asked| asked == first || Some(asked) == second);
        self.at(game, first).filter(|listing| is_current && listing.stable_id() == Some(id))
    }

    fn at(&self, game: &Game, endpoint: Endpoint) -> Option<Listing> {
        self.mirror.records.get(&ServerId { endpoint, game: game.clone() }).map(|it| it.listing)
    }

    /// The listing as players would see it, under its own address.
    pub(crate) fn show(&self, listing: &Listing) -> Shown {
        let ServerId { endpoint, game } = &listing.id;
        let other_family = |id| {
            let (first, second) = self
                .games
                .members(|members| members.join(id).map(|it| (it.endpoint, it.second)))?;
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
