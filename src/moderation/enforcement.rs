//! Unlists servers that registered before the ban or rule that refuses them was added.
//!
//! The front end that handles the admin's request unlists the affected servers itself. But a server can still
//! register through another front end that has not yet read the change. Every front end therefore rescans the
//! listings that the change could affect, and repeats the scan until it finds none to unlist.
//!
//! To avoid removing a server twice, a front end removes only the listings in the shards whose lease it
//! holds. It removes the rest too if their number has not fallen since its previous scan.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::change::Restriction;
use super::ranges::AddressRanges;
use super::violation::Violation;
use crate::mirror::{Mirror, Records};
use crate::model::{Listing, Network, Refusal, Shard};

/// The delay before the first scan after a change. It gives the removals made by the admin's front end time
/// to arrive through the feed (the shard's change log in Redis).
const FIRST_SCAN: Duration = Duration::from_millis(300);
/// The delay between scans. It is long enough for every front end to read the change, and for the servers
/// that they accepted before reading it to reach this front end.
const NEXT_SCAN: Duration = Duration::from_millis(700);
/// A scope with more networks than this is widened to all addresses, so that the queue's memory is bounded.
const MOST_NETWORKS: usize = 4096;

/// The registry operations that enforcement needs. This is a trait because the registry depends on this
/// module, so this module cannot import it.
pub(crate) trait ListingEnforcer {
    /// Returns the listings within `scope` that would be refused if their servers registered now.
    async fn refused(&self, scope: ScanScope) -> Result<Vec<Hit>, Refusal>;

    /// Removes the names that the word rules refuse from the player names of the listings. If `only_ours` is
    /// true, it leaves the listings of other front ends' shards to them.
    async fn remove_refused_player_names(&self, only_ours: bool) -> Result<(), Refusal>;

    /// Returns whether this front end holds the lease of the listing's shard, and so is responsible for
    /// removing the listing.
    fn is_ours(&self, listing: &Listing) -> bool;

    async fn unlist(&self, hits: Vec<Hit>) -> Result<(), Refusal>;
}

/// A listing that is not allowed, and what refuses it.
pub(crate) struct Hit {
    pub listing: Listing,
    pub violation: Violation,
}

/// The addresses to scan for listings that a change may affect.
#[derive(Clone)]
pub(crate) enum ScanScope {
    Networks(Vec<Network>),
    Everywhere,
}

impl ScanScope {
    pub(crate) fn of(restrictions: &[Restriction]) -> Self {
        let scope = |restriction: &Restriction| match restriction {
            Restriction::Ban(ban) => match ban.target.network() {
                Some(network) if ban.linked_servers.is_empty() => Self::Networks(vec![network]),
                _ => Self::Everywhere,
            },
            Restriction::Rule(_) | Restriction::Blocklist(_) => Self::Everywhere,
            Restriction::Pause(_) | Restriction::Unknown(_) => Self::Networks(Vec::new()),
        };
        restrictions.iter().map(scope).fold(Self::Networks(Vec::new()), Self::and)
    }

    /// Returns the listings in this scope. It reads each shard at most once, however many networks there are.
    pub(crate) fn listings<'a>(
        &self,
        records: &'a Records,
    ) -> impl Iterator<Item = Listing> + use<'a> {
        let (shards, ranges): (BTreeSet<_>, _) = match self {
            Self::Networks(networks) => (
                networks.iter().copied().flat_map(Shard::overlapping).collect(),
                Some(AddressRanges::from_iter(networks.iter().copied())),
            ),
            Self::Everywhere => (Shard::all().collect(), None),
        };
        let is_inside = move |listing: &Listing| {
            ranges.as_ref().is_none_or(|ranges| ranges.contains(listing.id.endpoint.ip))
        };
        shards.into_iter().flat_map(move |shard| records.select(shard, &is_inside))
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Networks(mut a), Self::Networks(b)) if a.len() + b.len() <= MOST_NETWORKS => {
                a.extend(b);
                Self::Networks(a)
            }
            _ => Self::Everywhere,
        }
    }
}

/// Collects requests to rescan for listings that are no longer allowed. Requests that are waiting are merged
/// into one scope.
#[derive(Default)]
pub(super) struct RescanQueue {
    scope: Mutex<Option<ScanScope>>,
    pushed: Notify,
}

impl RescanQueue {
    pub(super) fn push(&self, more: ScanScope) {
        let mut scope = self.scope.lock();
        *scope = Some(scope.take().into_iter().fold(more, |more, queued| queued.and(more)));
        self.pushed.notify_one();
    }

    /// Performs the queued scans and unlists the servers that they find. It also scans all listings at
    /// startup and after a shard is reloaded. Returns only if a scan fails.
    pub(super) async fn run(
        &self,
        mirror: &Mirror,
        listings: &impl ListingEnforcer,
    ) -> anyhow::Result<()> {
        mirror.until_loaded().await;
        self.push(ScanScope::Everywhere);
        let mut later = VecDeque::<PendingScan>::new();
        loop {
            let due = later.front().map(|scan| scan.due);
            let (scope, left_before) = tokio::select! {
                () = self.pushed.notified() => {
                    sleep(FIRST_SCAN).await;
                    (self.scope.lock().take(), None)
                }
                () = mirror.until_reloaded() => (Some(ScanScope::Everywhere), None),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    later.pop_front().map(|scan| (scan.scope, scan.left_to_others)).unzip()
                }
            };
            let Some(scope) = scope else { continue };
            let mut refused = listings.refused(scope.clone()).await?;
            let is_everywhere = matches!(scope, ScanScope::Everywhere);
            let needs_another_scan = left_before.is_none() || !refused.is_empty();
            let is_ours = |hit: &Hit| listings.is_ours(&hit.listing);
            let left_to_others = refused.iter().filter(|hit| !is_ours(hit)).count();
            // The other front ends unlist the servers in their own shards, unless they have made no progress.
            if left_before.is_none_or(|before| left_to_others < before) {
                refused.retain(is_ours);
            }
            if needs_another_scan {
                // The full scan that is queued below makes any full scan that was queued earlier redundant.
                if is_everywhere {
                    later.retain(|other| !matches!(other.scope, ScanScope::Everywhere));
                }
                later.push_back(PendingScan {
                    due: Instant::now() + NEXT_SCAN,
                    scope,
                    left_to_others,
                });
            }
            // An error is ignored, because the next scan finds any listings that the store failed to remove.
            let _ = listings.unlist(refused).await;
            if is_everywhere {
                let _ = listings.remove_refused_player_names(left_before.is_none()).await;
            }
        }
    }
}

/// A repeat of an earlier scan, which is waiting for its time.
struct PendingScan {
    due: Instant,
    scope: ScanScope,
    /// The number of refused listings that the previous scan found in shards leased by other front ends.
    left_to_others: usize,
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::directory::GameIndex;
    use crate::testing::listing;

    #[test]
    fn a_burst_of_bans_scans_only_the_banned_servers_and_each_of_them_once() {
        let mirror = Mirror::new(Arc::new(GameIndex::default()));
        for address in (0..200).flat_map(|n| [1, 2].map(|host| format!("10.0.{n}.{host}:1"))) {
            let server = listing("game", &address);
            mirror.records.edit_shard_of(&server.id).upsert(server, None, None);
        }
        let networks = (0..200).map(|n| format!("10.0.{n}.1")).chain(["10.0.0.0/23".into()]);
        let scopes = networks.map(|network| ScanScope::Networks(vec![network.parse().unwrap()]));
        let scope = scopes.reduce(ScanScope::and).unwrap();
        assert_eq!(scope.listings(&mirror.records).count(), 202);
    }
}
