//! Indexes one game's listings by the account that registered them. An account has one server in a game, so its
//! newest listing supersedes all others, except that server's own listing in the other IP family.

use std::collections::{BTreeMap, BTreeSet};

use crate::mirror::ListingChange;
use crate::model::{Account, Endpoint, Host, StableId, Timestamp};

#[derive(Default)]
pub(super) struct ListingsByAccount {
    all: BTreeMap<(Account, Endpoint), (Timestamp, Option<StableId>)>,
    /// The address of every listing that has an account.
    endpoints: BTreeSet<Endpoint>,
    /// The accounts that have a superseded listing.
    with_superseded: BTreeSet<Account>,
}

impl ListingsByAccount {
    pub(super) fn apply(&mut self, change: &ListingChange) {
        let (endpoint, [old, new]) = (change.id.endpoint, change.details().map(|it| it.account()));
        if let Some(account) = old {
            self.all.remove(&(account.clone(), endpoint));
            self.endpoints.remove(&endpoint);
        }
        if let Some((account, listing)) = new.zip(change.listing.as_ref()) {
            self.all
                .insert((account.clone(), endpoint), (listing.registered_at, listing.stable_id()));
            self.endpoints.insert(endpoint);
        }
        for account in old.into_iter().chain(new) {
            let has_superseded = self.superseded_of(account).next().is_some();
            match has_superseded {
                true => self.with_superseded.insert(account.clone()),
                false => self.with_superseded.remove(account),
            };
        }
    }

    /// Returns the address, registration time and stable id of each of the account's listings.
    pub(super) fn of(
        &self,
        account: &Account,
    ) -> impl Iterator<Item = (Endpoint, Timestamp, Option<StableId>)> + use<'_> {
        let listings = self
            .all
            .range((account.clone(), Endpoint::LOWEST)..=(account.clone(), Endpoint::HIGHEST));
        listings.map(|(&(_, endpoint), &(registered_at, id))| (endpoint, registered_at, id))
    }

    pub(super) fn count_at(&self, host: Host) -> usize {
        let from_host = self.endpoints.range(Endpoint { ip: host.first(), port: 0 }..);
        from_host.take_while(|endpoint| endpoint.ip.host() == host).count()
    }

    pub(super) fn has_superseded(&self) -> bool {
        !self.with_superseded.is_empty()
    }

    pub(super) fn superseded(&self) -> impl Iterator<Item = (Endpoint, Timestamp)> {
        self.with_superseded.iter().flat_map(|account| self.superseded_of(account))
    }

    fn superseded_of(
        &self,
        account: &Account,
    ) -> impl Iterator<Item = (Endpoint, Timestamp)> + use<'_> {
        let newest = self.of(account).max_by_key(|&(_, registered_at, _)| registered_at);
        self.of(account).filter_map(move |(endpoint, registered_at, id)| {
            let (newest_endpoint, _, newest_id) = newest?;
            (endpoint != newest_endpoint && (id.is_none() || id != newest_id))
                .then_some((endpoint, registered_at))
        })
    }
}
