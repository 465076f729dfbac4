//! Compares one census of the servers with the last, and reports those that have gone down or come up. It does no
//! I/O.

use std::collections::HashMap;
use std::time::Duration;

use super::event::{ServerChange, Stability};
use crate::directory::CountedServer;
use crate::model::{Game, IdOrAddress, Listing, MonotonicTime, Patch, shrink};

/// A server is flapping from this change on, if there has been no pause of [`STEADY_AFTER`] between them.
const FLAPPING_FROM: u32 = 4;
pub(super) const STEADY_AFTER: Duration = Duration::from_secs(300);

/// The public servers that are up, and those that have changed lately.
pub(super) struct Presence(HashMap<(Game, IdOrAddress), ServerState>);

struct ServerState {
    listing: Listing,
    is_up: bool,
    is_in_census: bool,
    /// The number of changes since the server was last steady, and the time of the latest.
    changes: u32,
    changed_at: MonotonicTime,
}

impl Presence {
    pub(super) fn of(census: impl Iterator<Item = CountedServer>) -> Self {
        let mut presence = Self(HashMap::new());
        presence.update(census, |_, _| None, |_| true, MonotonicTime::default());
        presence
    }

    /// Returns the changes to report. `find` looks one server up again before it counts as down, because a census
    /// can miss a server that moves to another address while it runs. A server is not reported as up if its game was
    /// not in the last census, which `is_new_game` tells.
    pub(super) fn update(
        &mut self,
        census: impl Iterator<Item = CountedServer>,
        find: impl Fn(&Game, IdOrAddress) -> Option<CountedServer>,
        is_new_game: impl Fn(&Game) -> bool,
        now: MonotonicTime,
    ) -> Vec<ServerChange> {
        for CountedServer { listing, public } in census {
            let key = (listing.id.game.clone(), listing.id_or_address());
            // A server that turns private is forgotten, so that nothing is said about it.
            let Some(public) = public else {
                self.0.remove(&key);
                continue;
            };
            // The account is kept, because a ban may name it.
            let details = match listing.details.account() {
                Some(account) => public
                    .details
                    .patched(Patch { account: Some(account.clone()), ..Patch::default() }),
                None => public.details,
            };
            let listing = Listing { details, ..listing };
            let old = self.0.get(&key);
            let (is_up, changes, changed_at) = old
                .map_or((is_new_game(&key.0), 0, now), |it| (it.is_up, it.changes, it.changed_at));
            self.0.insert(
                key,
                ServerState { listing, is_up, is_in_census: true, changes, changed_at },
            );
        }
        let mut changes = Vec::new();
        self.0.retain(|(game, key), server| {
            let is_same = |found: CountedServer| found.listing.id_or_address() == *key;
            let is_up = std::mem::take(&mut server.is_in_census)
                || (server.is_up && find(game, *key).is_some_and(is_same));
            changes.extend(server.observe(is_up, now).map(|stability| ServerChange {
                listing: server.listing.clone(),
                is_up,
                stability,
            }));
            is_up || server.changes > 0
        });
        shrink(&mut self.0);
        changes
    }
}

impl ServerState {
    /// Notes whether the server is up. Returns `Some` if that must be reported.
    fn observe(&mut self, is_up: bool, now: MonotonicTime) -> Option<Stability> {
        if is_up != std::mem::replace(&mut self.is_up, is_up) {
            (self.changes, self.changed_at) = (self.changes + 1, now);
            return match self.changes {
                ..FLAPPING_FROM => Some(Stability::Steady),
                FLAPPING_FROM => Some(Stability::Flapping),
                _ => None,
            };
        }
        let changes =
            (now - self.changed_at >= STEADY_AFTER).then(|| std::mem::take(&mut self.changes))?;
        (changes >= FLAPPING_FROM).then_some(Stability::Settled(changes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::PublicListing;
    use crate::testing::listing;

    fn counted(is_public: bool) -> CountedServer {
        let listing = listing("game", "192.0.2.1:1");
        let (endpoint, details) = (listing.id.endpoint, listing.details.clone());
        let public =
            is_public.then_some(PublicListing { endpoint, second: None, details, location: None });
        CountedServer { listing, public }
    }

    fn update(
        presence: &mut Presence,
        server: Option<CountedServer>,
        second: u64,
    ) -> Vec<(bool, Stability)> {
        let changes = presence.update(
            server.into_iter(),
            |_, _| None,
            |_| false,
            MonotonicTime(1000 * second),
        );
        changes.iter().map(|change| (change.is_up, change.stability)).collect()
    }

    #[test]
    fn a_flapping_server_is_reported_once_and_again_when_it_has_settled() {
        let presence = &mut Presence::of([counted(true)].into_iter());
        let flap = |second| update(presence, (second % 2 == 0).then(|| counted(true)), second);
        let steady = Stability::Steady;
        assert_eq!(
            Vec::from_iter((1..=101).flat_map(flap)),
            [(false, steady), (true, steady), (false, steady), (true, Stability::Flapping)]
        );
        assert_eq!(update(presence, None, 400), []);
        assert_eq!(update(presence, None, 401), [(false, Stability::Settled(101))]);
        assert!(presence.0.is_empty());
        assert_eq!(update(presence, Some(counted(true)), 402), [(true, steady)]);
    }

    #[test]
    fn a_server_that_turns_private_or_that_a_census_misses_has_not_gone_down() {
        let presence = &mut Presence::of([counted(true)].into_iter());
        assert!(
            presence
                .update([].into_iter(), |_, _| Some(counted(true)), |_| false, MonotonicTime(1))
                .is_empty()
        );
        assert_eq!(
            [update(presence, Some(counted(false)), 1), update(presence, None, 2)],
            [[], []]
        );
    }
}
