//! The rules for a server that has an account: the account has one server in a game, and that server does not count
//! against `servers_per_ip`.

use super::Registry;
use crate::model::{Account, KeyHash, Listing, ListingId, Patch, Quotas, ServerDetails};

impl Registry {
    /// Returns the listings of the account's other servers, which a registration with these fields replaces.
    pub(super) fn other_servers_of_account(&self, id: &ListingId, fields: &Patch) -> Vec<Listing> {
        let endpoints = fields
            .account
            .iter()
            .flat_map(|account| self.directory.listings_of_account(&id.game, account));
        let others = endpoints.filter(|&endpoint| endpoint != id.endpoint);
        let listings = others
            .filter_map(|endpoint| self.listing(&ListingId { endpoint, game: id.game.clone() }));
        listings
            .filter(|it| {
                it.details.account() == fields.account.as_ref()
                    && (fields.id.is_none() || it.stable_id() != fields.id)
            })
            .collect()
    }

    /// Adjusts the quotas for accounts. The store counts all of a host's servers, so the quota of a server without
    /// an account is raised by the number of those that have one. `known` is the listing at its address.
    pub(super) fn quotas_with_accounts(
        &self,
        Listing { id, details, .. }: &Listing,
        known: Option<&ServerDetails>,
        quotas: Quotas,
    ) -> Quotas {
        if !self.gate.policy().has_accounts(&id.game)
            && known.is_none_or(|known| known.account().is_none())
        {
            return quotas;
        }
        let uncounted = match details.account() {
            Some(_) => u32::MAX,
            None => self.directory.count_account_listings(&id.game, id.endpoint.ip.host()) as u32,
        };
        Quotas { servers_per_ip: quotas.servers_per_ip.saturating_add(uncounted), ..quotas }
    }

    /// Returns the account of the listing at this address, if `key` is that listing's.
    pub(crate) fn account_of(&self, id: &ListingId, key: KeyHash) -> Option<Account> {
        let record = self
            .mirror
            .records
            .get(id)
            .filter(|it| it.keys.is_some_and(|keys| keys.current == key))?;
        record.listing.details.account().cloned()
    }
}
