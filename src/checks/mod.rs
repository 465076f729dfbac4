//! Finds out whether players can reach a server, in the games that ask for it.
//!
//! This is the only thing that Muster sends unasked. A probe's address comes from a listing's own
//! name and from nowhere else, and that name holds the IP from which the server registered.

pub(crate) mod enet;
mod probe;
mod schedule;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use self::schedule::{Passed, Schedule, is_due};
use crate::config::Check;
use crate::gate::{Allowance, Gate, Policy};
use crate::metrics::{Checked, Metrics};
use crate::mirror::Mirror;
use crate::model::{Extras, Listing, Patch, Registration, Shard, Timestamp};
use crate::moderation::Moderation;
use crate::registry::{Registry, Target};

/// Between two searches for the servers that are due.
const SEARCH_INTERVAL: Duration = Duration::from_secs(2);
/// Between two batches of probes.
const PACE: Duration = Duration::from_millis(100);
/// Each holds a socket.
const MOST_AT_ONCE: usize = 4096;

#[derive(Clone)]
pub(crate) struct Checks {
    pub registry: Arc<Registry>,
    pub gate: Arc<Gate>,
    pub moderation: Arc<Moderation>,
    pub mirror: Arc<Mirror>,
    pub metrics: Arc<Metrics>,
}

impl Checks {
    /// Runs for ever.
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (mut schedule, mut running) = (Schedule::default(), JoinSet::new());
        let mut searched = self.mirror.clock.now();
        let mut credit = 0.0;
        loop {
            let (since, next_search) = (searched, Instant::now() + SEARCH_INTERVAL);
            searched = self.mirror.clock.now();
            schedule.add(self.search(since, searched).await?);
            self.metrics.checks_waiting.set(schedule.len() as i64);
            while Instant::now() < next_search {
                let per_second = self.gate.policy().settings.checks.per_second.get();
                credit = f64::fract(credit) + f64::from(per_second) * PACE.as_secs_f64();
                let starts = (credit as usize).min(MOST_AT_ONCE - running.len());
                for (listing, method) in schedule.take(starts, |queued| self.admit(queued)) {
                    running.spawn(self.clone().check(listing, method));
                }
                let is_idle = schedule.len() == 0 && running.is_empty();
                sleep_until(if is_idle { next_search } else { Instant::now() + PACE }).await;
                while let Some(ended) = running.try_join_next() {
                    let (registration, rest) = ended?;
                    schedule.rest(registration, rest);
                }
            }
        }
    }

    /// The servers that have become due between these times, in the shards that this front end tends.
    async fn search(&self, since: Timestamp, now: Timestamp) -> anyhow::Result<Vec<Listing>> {
        let policy = Arc::clone(&self.gate.policy());
        if policy.settings.games.values().all(|game| game.check.is_none()) {
            return Ok(Vec::new());
        }
        let checks = self.clone();
        let search = move || {
            let is_wanted =
                |it: &Listing| checks.method(&policy, it).is_some() && is_due(it, since, now);
            Shard::all().flat_map(|shard| checks.registry.tended(shard, is_wanted)).collect()
        };
        let due: Vec<_> = spawn_blocking(search).await?;
        // During an upgrade no result could be stored.
        let can_store = due.is_empty() || self.moderation.raise_format("a check").await.is_ok();
        Ok(if can_store { due } else { Vec::new() })
    }

    fn method<'a>(&self, policy: &'a Policy, listing: &Listing) -> Option<&'a Check> {
        let check = policy.check_of(&listing.id.game, listing.id.endpoint.ip)?;
        // An ENet server with no free place answers nobody.
        let would_be_silent = *check == Check::Enet && listing.details.is_full();
        (self.registry.proves_address(listing.protocol) && !would_be_silent).then_some(check)
    }

    /// The listing as it is now, unless it has registered anew or has got a result while it waited.
    fn admit(&self, queued: &Listing) -> Result<(Listing, Check), Passed> {
        let state = |it: &Listing| (it.registration, it.details.extras().reachable);
        let listing = self.registry.listing(&queued.id).filter(|now| state(now) == state(queued));
        let (listing, policy) = (listing.ok_or(Passed::NoLongerDue)?, self.gate.policy());
        let method = self.method(&policy, &listing).ok_or(Passed::NoLongerDue)?.clone();
        policy.spend(Allowance::Checks, listing.id.endpoint.ip).map_err(|_| Passed::HostIsBusy)?;
        Ok((listing, method))
    }

    /// Returns how long to leave the listing alone, even if it still has no result.
    async fn check(self, listing: Listing, method: Check) -> (Registration, Duration) {
        let farewell = self.registry.terms(listing.protocol).farewell;
        let reachable = match probe::probe(&method, listing.id.endpoint, farewell).await {
            Ok(reachable) => reachable,
            Err(error) => {
                tracing::warn!("cannot check {}: {error}", listing.id);
                self.metrics.checks[Checked::Failed].inc();
                return (listing.registration, schedule::AFTER_FAILURE);
            }
        };
        self.metrics.checks[if reachable { Checked::Reachable } else { Checked::Unreachable }]
            .inc();
        if listing.details.extras().reachable != Some(reachable) {
            let extras = Extras { reachable: Some(reachable), ..Extras::default() };
            // If it is not stored, the listing is due again as if it had not been checked.
            let _ = self
                .registry
                .amend(&Target::of(&listing), Patch { extras, ..Patch::default() })
                .await;
        }
        (listing.registration, Duration::ZERO)
    }
}
