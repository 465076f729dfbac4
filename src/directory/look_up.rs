//! Looks up a single server by its stable id, its address or its join code.

use super::{Directory, PublicListing, ServerSelector};
use crate::model::{
    Account, Endpoint, ErrorCode, Game, Host, IdOrAddress, JoinCode, Listing, ListingId, Refusal,
    StableId, Timestamp,
};

impl Directory {
    /// Finds the listing that `selector` identifies. Asking for a private server by id or address gives the
    /// same error as asking for a server that does not exist.
    pub(crate) async fn find(
        &self,
        game: &Game,
        selector: ServerSelector,
    ) -> Result<Listing, Refusal> {
        self.until_loaded().await?;
        let found = match selector {
            ServerSelector::Public(handle) => {
                self.find_public(game, handle).filter(|it| !it.details.is_private())
            }
            ServerSelector::Code(code) => self.find_by_code(game, code),
        };
        found.ok_or_else(|| {
            Refusal::new(ErrorCode::NotRegistered, format!("{game} has no server {selector}"))
        })
    }

    pub(crate) fn find_by_code(&self, game: &Game, code: JoinCode) -> Option<Listing> {
        let holders = self.games.read(game, |state| state.codes.find(code)).into_iter();
        let listings = holders.filter_map(|endpoint| self.at(game, endpoint));
        listings
            .filter(|it| it.details.code_in_use() == Some(code))
            .max_by_key(|it| it.registered_at)
    }

    fn find_public(&self, game: &Game, handle: IdOrAddress) -> Option<Listing> {
        let (id, asked) = match handle {
            IdOrAddress::Id(id) => (id, None),
            IdOrAddress::Address(endpoint) => {
                let listing = self.at(game, endpoint)?;
                let Some(id) = listing.stable_id() else { return Some(listing) };
                (id, Some(endpoint))
            }
        };
        let (first, second) = self.games.read(game, |state| {
            state
                .listings_by_id
                .join(id)
                .filter(|it| !it.is_private)
                .map(|it| (it.endpoint, it.second))
        })?;
        let is_current = asked.is_none_or(|asked| asked == first || Some(asked) == second);
        self.at(game, first).filter(|listing| is_current && listing.stable_id() == Some(id))
    }

    pub(super) fn at(&self, game: &Game, endpoint: Endpoint) -> Option<Listing> {
        self.mirror.records.get(&ListingId { endpoint, game: game.clone() }).map(|it| it.listing)
    }

    /// Returns the listing as players would see it. Its own address is the main one in the result, even if
    /// the server's row in lists uses its other address.
    pub(crate) fn show(&self, listing: &Listing) -> PublicListing {
        let ListingId { endpoint, game } = &listing.id;
        let other_family = |id| {
            let (first, second) = self.games.read(game, |state| {
                state.listings_by_id.join(id).map(|it| (it.endpoint, it.second))
            })?;
            second.map(|second| if endpoint.is_ipv4() { second } else { first })
        };
        let public_listing =
            self.games.display_settings.load().show(game, *endpoint, &listing.details);
        PublicListing { second: listing.stable_id().and_then(other_family), ..public_listing }
    }

    /// Returns true if the server has asked, at either of its addresses, that players are told neither.
    pub(crate) fn is_relay_only(&self, listing: &Listing) -> bool {
        let other = || self.at(&listing.id.game, self.show(listing).second?);
        listing.details.is_relay_only() || other().is_some_and(|it| it.details.is_relay_only())
    }

    /// Like [`Self::show`], but for a reply to a player, which must not have a relay-only server's addresses.
    pub(crate) fn show_to_player(&self, listing: &Listing) -> PublicListing {
        let shown = self.show(listing);
        if !self.is_relay_only(listing) {
            return shown;
        }
        let endpoint = Endpoint { port: shown.endpoint.port, ..Endpoint::LOWEST };
        PublicListing { endpoint, second: None, ..shown }
    }

    /// Returns the address of every listing with this stable id.
    pub(crate) fn listings_of(&self, game: &Game, id: StableId) -> Vec<Endpoint> {
        self.games
            .read(game, |state| state.listings_by_id.of(id).map(|(endpoint, _)| endpoint).collect())
    }

    /// Returns the address of every listing of this account.
    pub(crate) fn listings_of_account(&self, game: &Game, account: &Account) -> Vec<Endpoint> {
        self.games.read(game, |state| {
            state.listings_by_account.of(account).map(|(endpoint, ..)| endpoint).collect()
        })
    }

    /// Returns how many of a host's listings in this game have an account.
    pub(crate) fn count_account_listings(&self, game: &Game, host: Host) -> usize {
        self.games.read(game, |state| state.listings_by_account.count_at(host))
    }

    /// Returns the listings that a newer listing with the same stable id or account has replaced, each with its
    /// registration time.
    pub(crate) fn superseded(&self) -> Vec<(ListingId, Timestamp)> {
        self.games.superseded()
    }
}
