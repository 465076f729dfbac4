//! Merges the listings that share a stable id into one server.
//!
//! In each address family (IPv4 and IPv6), only the most recently registered listing is used. Any other is
//! *superseded*: it appears in no list, and the registry soon removes it. The server's row comes from its
//! IPv4 listing if it has one, and otherwise from its IPv6 listing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::mirror::ListingChange;
use crate::model::{Endpoint, ServerDetails, StableId, Timestamp};

/// The listings of one game that have a stable id, indexed by that id.
#[derive(Default)]
pub(super) struct ListingsById {
    all: BTreeMap<(StableId, Endpoint), IdentifiedListing>,
    /// The ids that have a superseded listing.
    with_superseded: BTreeSet<StableId>,
}

struct IdentifiedListing {
    registered_at: Timestamp,
    details: Arc<ServerDetails>,
}

/// One server, made of the newest IPv4 listing and the newest IPv6 listing with its stable id.
pub(super) struct MergedServer<'a> {
    pub endpoint: Endpoint,
    pub details: &'a Arc<ServerDetails>,
    /// The server's IPv6 address, if `endpoint` is its IPv4 address and it has both.
    pub second: Option<Endpoint>,
    /// True if the listing at either address is private.
    pub is_private: bool,
}

impl ListingsById {
    pub(super) fn apply(&mut self, change: &ListingChange) {
        let ListingChange { id, listing, .. } = change;
        if let Some(was) = change.details()[0].id() {
            self.all.remove(&(was, id.endpoint));
            self.note_superseded(was);
        }
        if let Some(listing) = listing
            && let Some(stable) = listing.stable_id()
        {
            let member = IdentifiedListing {
                registered_at: listing.registered_at,
                details: listing.details.clone(),
            };
            self.all.insert((stable, id.endpoint), member);
            self.note_superseded(stable);
        }
    }

    /// Returns the address and registration time of every listing with this id.
    pub(super) fn of(&self, id: StableId) -> impl Iterator<Item = (Endpoint, Timestamp)> {
        let listings = self.all.range((id, Endpoint::LOWEST)..=(id, Endpoint::HIGHEST));
        listings.map(|(&(_, endpoint), member)| (endpoint, member.registered_at))
    }

    fn newest(&self, id: StableId, is_ipv4: bool) -> Option<Endpoint> {
        let family = self.of(id).filter(|(endpoint, _)| endpoint.is_ipv4() == is_ipv4);
        family.max_by_key(|&(_, registered_at)| registered_at).map(|(endpoint, _)| endpoint)
    }

    /// Merges the listings with this id into one server. Returns `None` if there are none.
    pub(super) fn join(&self, id: StableId) -> Option<MergedServer<'_>> {
        let mut newest = [true, false].into_iter().filter_map(|is_ipv4| self.newest(id, is_ipv4));
        let endpoint = newest.next()?;
        let details = |endpoint| &self.all[&(id, endpoint)].details;
        let publisher = |endpoint| details(endpoint).publisher().map(|it| &it.name);
        // If the first listing has a publisher, the second address is included only if it registered under
        // the same publisher. Otherwise the row would credit the publisher with an address that lacks its
        // token.
        let is_vouched = |&second: &Endpoint| {
            publisher(endpoint).is_none_or(|own| publisher(second) == Some(own))
        };
        let second = newest.next().filter(is_vouched);
        let is_private = |endpoint| details(endpoint).is_private();
        let is_private = is_private(endpoint) || second.is_some_and(is_private);
        Some(MergedServer { endpoint, details: details(endpoint), second, is_private })
    }

    pub(super) fn has_superseded(&self) -> bool {
        !self.with_superseded.is_empty()
    }

    pub(super) fn superseded(&self) -> impl Iterator<Item = (Endpoint, Timestamp)> {
        self.with_superseded.iter().flat_map(|&id| self.superseded_of(id))
    }

    fn superseded_of(&self, id: StableId) -> impl Iterator<Item = (Endpoint, Timestamp)> {
        let current = [true, false].map(|is_ipv4| self.newest(id, is_ipv4));
        self.of(id).filter(move |&(endpoint, _)| !current.contains(&Some(endpoint)))
    }

    fn note_superseded(&mut self, id: StableId) {
        if self.superseded_of(id).next().is_some() {
            self.with_superseded.insert(id);
        } else {
            self.with_superseded.remove(&id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::{GameIndex, ListQuery};
    use crate::mirror::ChangeObserver;
    use crate::model::Listing;
    use crate::scheduler::run_in_steps;
    use crate::testing::listing;

    /// Computes from scratch the addresses of the rows that these listings should produce.
    fn expected(listings: &BTreeMap<Endpoint, Listing>) -> Vec<(Endpoint, Option<Endpoint>)> {
        let newest = |id, is_ipv4| {
            let family = listings.values().filter(|it| it.id.endpoint.is_ipv4() == is_ipv4);
            let own = family.filter(|it| it.stable_id() == Some(id));
            own.max_by_key(|it| it.registered_at).map(|it| it.id.endpoint)
        };
        let row = |(&endpoint, listing): (&Endpoint, &Listing)| match listing
            .stable_id()
            .map(|id| (newest(id, true), newest(id, false)))
        {
            None => Some((endpoint, None)),
            Some((Some(v4), v6)) => (v4 == endpoint).then_some((endpoint, v6)),
            Some((None, v6)) => (v6 == Some(endpoint)).then_some((endpoint, None)),
        };
        listings.iter().filter_map(row).collect()
    }

    #[test]
    fn whatever_the_order_of_changes_each_id_is_one_row() {
        let (index, mut listings) = (GameIndex::default(), BTreeMap::<Endpoint, Listing>::new());
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let address = ["192.0.2.1", "[2001:db8::1]"][random.usize(..2)];
            let plain = listing("game", &format!("{address}:{}", random.u8(1..4)));
            let (game, endpoint) = (plain.id.game.clone(), plain.id.endpoint);
            let id = Some(random.u8(..3)).filter(|&n| n > 0).map(|n| StableId([n; 16]));
            let details = crate::model::Patch { id, ..Default::default() }.into_details();
            let new = Listing { details, registered_at: Timestamp(random.u64(..9)), ..plain };
            let change = match listings.remove(&endpoint) {
                Some(old) if random.bool() => ListingChange::removal(old),
                old => ListingChange::new(
                    old.as_ref(),
                    listings.entry(endpoint).or_insert(new).clone(),
                ),
            };
            index.changed(&change);

            let query = ListQuery::new(game);
            let page = run_in_steps(index.select(&query, query.limit), || ());
            let rows: Vec<_> = page.servers.iter().map(|it| (it.endpoint, it.second)).collect();
            assert_eq!(rows, expected(&listings));
            assert_eq!(index.totals().servers(), rows.len() as u64);
            let address_counts = rows.iter().map(|(_, second)| 1 + usize::from(second.is_some()));
            let hidden = index.superseded().len();
            assert_eq!(address_counts.sum::<usize>() + hidden, listings.len());
        }
    }
}
