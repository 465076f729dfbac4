//! The listings that share a stable id, and so are one server.
//!
//! In each family the newest counts, and any other is *superseded*: no list has it, and the registry
//! soon removes it. The server's row is that of its IPv4 listing if it has one.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::mirror::Change;
use crate::model::{Details, Endpoint, Game, ServerId, StableId, Timestamp};

/// Of all games, since no two have an id in common.
#[derive(Default)]
pub(super) struct Members {
    all: BTreeMap<(StableId, Endpoint), Member>,
    /// The ids that have a superseded listing.
    contested: BTreeMap<StableId, Game>,
}

struct Member {
    registered_at: Timestamp,
    details: Arc<Details>,
}

pub(super) struct Joined<'a> {
    pub endpoint: Endpoint,
    pub details: &'a Arc<Details>,
    pub second: Option<Endpoint>,
    /// At either address.
    pub is_private: bool,
}

impl Members {
    pub(super) fn apply(&mut self, Change { id, was, listing, .. }: &Change) {
        if let Some(was) = *was {
            self.all.remove(&(was, id.endpoint));
            self.note_contest(was, &id.game);
        }
        if let Some(listing) = listing
            && let Some(stable) = listing.stable_id()
        {
            let member =
                Member { registered_at: listing.registered_at, details: listing.details.clone() };
            self.all.insert((stable, id.endpoint), member);
            self.note_contest(stable, &id.game);
        }
    }

    /// Every listing with this id, and when it registered.
    pub(super) fn of(&self, id: StableId) -> impl Iterator<Item = (Endpoint, Timestamp)> {
        let members = self.all.range((id, Endpoint::LOWEST)..=(id, Endpoint::HIGHEST));
        members.map(|(&(_, endpoint), member)| (endpoint, member.registered_at))
    }

    fn newest(&self, id: StableId, is_ipv4: bool) -> Option<Endpoint> {
        let family = self.of(id).filter(|(endpoint, _)| endpoint.is_ipv4() == is_ipv4);
        family.max_by_key(|&(_, registered_at)| registered_at).map(|(endpoint, _)| endpoint)
    }

    pub(super) fn join(&self, id: StableId) -> Option<Joined<'_>> {
        let mut newest = [true, false].into_iter().filter_map(|is_ipv4| self.newest(id, is_ipv4));
        let endpoint = newest.next()?;
        let details = |endpoint| &self.all[&(id, endpoint)].details;
        let publisher = |endpoint| details(endpoint).extras().publisher.as_ref().map(|it| &it.name);
        // A publisher vouches only for the addresses that registered with its token.
        let is_vouched = |&second: &Endpoint| {
            publisher(endpoint).is_none_or(|own| publisher(second) == Some(own))
        };
        let second = newest.next().filter(is_vouched);
        let is_private = |endpoint| details(endpoint).joining().is_private();
        let is_private = is_private(endpoint) || second.is_some_and(is_private);
        Some(Joined { endpoint, details: details(endpoint), second, is_private })
    }

    pub(super) fn superseded(&self) -> impl Iterator<Item = (ServerId, Timestamp)> {
        self.contested.iter().flat_map(|(&id, game)| {
            self.losers(id).map(|(endpoint, at)| (ServerId { endpoint, game: game.clone() }, at))
        })
    }

    fn losers(&self, id: StableId) -> impl Iterator<Item = (Endpoint, Timestamp)> {
        let winners = [true, false].map(|is_ipv4| self.newest(id, is_ipv4));
        self.of(id).filter(move |&(endpoint, _)| !winners.contains(&Some(endpoint)))
    }

    fn note_contest(&mut self, id: StableId, game: &Game) {
        if self.losers(id).next().is_some() {
            self.contested.insert(id, game.clone());
        } else {
            self.contested.remove(&id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::GameIndex;
    use crate::mirror::Observer;
    use crate::model::Listing;
    use crate::testing::listing;

    /// The rows that these listings should make, worked out from nothing.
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
            let details = plain.details.with_extras(|extras| extras.id = id);
            let new = Listing { details, registered_at: Timestamp(random.u64(..9)), ..plain };
            let change = match listings.remove(&endpoint) {
                Some(old) if random.bool() => Change::removal(old),
                old => Change::new(old.as_ref(), listings.entry(endpoint).or_insert(new).clone()),
            };
            index.changed(&[change]);

            let rows: Vec<_> = index.read(&game, |table, _| {
                let servers = table.in_address_order(None).map(|view| view.shown());
                servers.map(|it| (it.endpoint, it.second)).collect()
            });
            assert_eq!(rows, expected(&listings));
            assert_eq!(index.totals().servers(), rows.len() as u64);
            let shown = rows.iter().map(|(_, second)| 1 + usize::from(second.is_some()));
            let hidden = index.members(|members| members.superseded().count());
            assert_eq!(shown.sum::<usize>() + hidden, listings.len());
        }
    }
}
