//! Checks whether players can reach a listed server, in games whose settings enable `check`. This file has
//! the loop that finds due servers, starts their checks and stores the results. `schedule` decides when each
//! server is checked, `probe` makes one connection attempt, and `enet` builds the datagrams for ENet servers.
//!
//! Checks are the only traffic that Muster sends to a server unrequested. The target address always comes
//! from the listing's `ListingId`, which holds the IP that the server registered from, so a server cannot
//! direct a check at someone else's IP.

pub(crate) mod enet;
mod probe;
mod schedule;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinSet, block_in_place, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use self::schedule::{CheckSchedule, SkipReason, is_due};
use crate::config::CheckMethod;
use crate::gate::{AccessPolicy, Gate, RateLimitKind};
use crate::metrics::{CheckResult, Metrics};
use crate::mirror::Mirror;
use crate::model::{Listing, Patch, RegistrationId, Shard, Timestamp};
use crate::registry::{Registry, WriteTarget};

/// How often the listings are searched for servers that are due for a check.
const SEARCH_INTERVAL: Duration = Duration::from_secs(2);
/// How often a batch of queued checks is started.
const BATCH_INTERVAL: Duration = Duration::from_millis(100);

/// The background task that checks servers and stores each result in the server's listing.
#[derive(Clone)]
pub(crate) struct ReachabilityChecker {
    pub registry: Arc<Registry>,
    pub gate: Arc<Gate>,
    pub mirror: Arc<Mirror>,
    pub metrics: Arc<Metrics>,
    /// The maximum number of checks in progress at once. Each one uses a socket, and so a file descriptor.
    pub most_at_once: usize,
}

impl ReachabilityChecker {
    /// Runs forever: queues the servers that are due, and starts their checks at up to `checks.per_second`.
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (mut schedule, mut running) = (CheckSchedule::default(), JoinSet::new());
        let mut searched = self.mirror.clock.now();
        let mut credit = 0.0;
        loop {
            let (since, next_search) = (searched, Instant::now() + SEARCH_INTERVAL);
            searched = self.mirror.clock.now();
            let due = self.search(since, searched).await?;
            if !due.is_empty() || !schedule.is_unused() {
                // `add` here and `take` below may each iterate over every queued server, which is too slow
                // for an async worker, so both run in `block_in_place`.
                block_in_place(|| schedule.add(due));
            }
            self.metrics.checks_waiting.set(schedule.len() as i64);
            while Instant::now() < next_search {
                let per_second = self.gate.policy().settings.checks.per_second.get();
                credit = f64::fract(credit) + f64::from(per_second) * BATCH_INTERVAL.as_secs_f64();
                let starts = (credit as usize).min(self.most_at_once - running.len());
                if schedule.len() > 0 {
                    let admitted = block_in_place(|| schedule.take(starts, |it| self.admit(it)));
                    for (listing, method) in admitted {
                        running.spawn(self.clone().check(listing, method));
                    }
                }
                let is_idle = schedule.len() == 0 && running.is_empty();
                sleep_until(if is_idle { next_search } else { Instant::now() + BATCH_INTERVAL })
                    .await;
                while let Some(ended) = running.try_join_next() {
                    let (registration, cooldown) = ended?;
                    schedule.start_cooldown(registration, cooldown);
                }
            }
        }
    }

    /// Returns the listings that have no check result, or that became due between `since` and `now`. Only the
    /// shards whose lease this front end holds are searched.
    async fn search(&self, since: Timestamp, now: Timestamp) -> anyhow::Result<Vec<Listing>> {
        let policy = Arc::clone(&self.gate.policy());
        if policy.settings.games.values().all(|game| game.check.is_none()) {
            return Ok(Vec::new());
        }
        let checks = self.clone();
        let search = move || {
            let is_wanted =
                |it: &Listing| checks.method(&policy, it).is_some() && is_due(it, since, now);
            Shard::all()
                .flat_map(|shard| checks.registry.listings_under_lease(shard, is_wanted))
                .collect()
        };
        Ok(spawn_blocking(search).await?)
    }

    /// Returns how to check the listing, or `None` if it must not be checked.
    fn method<'a>(&self, policy: &'a AccessPolicy, listing: &Listing) -> Option<&'a CheckMethod> {
        let check = policy.reachability_check_for(&listing.id.game, listing.id.endpoint.ip)?;
        // A full ENet server does not answer new connections, so it would wrongly appear unreachable.
        let would_be_silent = *check == CheckMethod::Enet && listing.details.is_full();
        (self.registry.proves_address(listing.protocol) && !would_be_silent).then_some(check)
    }

    /// Decides whether a queued check may start, and charges it to the rate limit of the server's host.
    /// Returns the current listing and the check method. The check is skipped if, while it was queued, the
    /// server registered again or its check result changed.
    fn admit(&self, queued: &Listing) -> Result<(Listing, CheckMethod), SkipReason> {
        let state = |it: &Listing| (it.registration, it.details.reachable());
        let listing = self.registry.listing(&queued.id).filter(|now| state(now) == state(queued));
        let (listing, policy) = (listing.ok_or(SkipReason::NoLongerDue)?, self.gate.policy());
        let method = self.method(&policy, &listing).ok_or(SkipReason::NoLongerDue)?.clone();
        policy
            .spend(RateLimitKind::Checks, listing.id.endpoint.ip)
            .map_err(|_| SkipReason::HostIsBusy)?;
        Ok((listing, method))
    }

    /// Checks one server and stores the result. Returns its registration and a cooldown, during which the
    /// server is not queued again even if it still has no result.
    async fn check(self, listing: Listing, method: CheckMethod) -> (RegistrationId, Duration) {
        let make_disconnect = self.registry.protocol_rules(listing.protocol).make_disconnect;
        let started = Instant::now();
        let reachable = match probe::probe(&method, listing.id.endpoint, make_disconnect).await {
            Ok(reachable) => reachable,
            Err(error) => {
                tracing::warn!("cannot check {}: {error}", listing.id);
                self.metrics.checks[CheckResult::Failed].inc();
                return (listing.registration, schedule::AFTER_FAILURE);
            }
        };
        self.metrics.checks
            [if reachable { CheckResult::Reachable } else { CheckResult::Unreachable }]
        .inc();
        if listing.details.reachable() != Some(reachable) {
            let round_trip_ms = started.elapsed().as_millis().try_into().ok();
            let patch = Patch { reachable: Some(reachable), round_trip_ms, ..Patch::default() };
            // A failed write is ignored: the listing keeps its old result, or none, and is checked again when
            // it is next due.
            let _ = self.registry.patch_fields(&WriteTarget::of(&listing), patch).await;
        }
        (listing.registration, Duration::ZERO)
    }
}
