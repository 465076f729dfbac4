//! Checks whether players can reach a listed server, in games whose settings enable `check`. This file has
//! the loop that finds due servers and starts their checks. `schedule` decides when each server is checked, and
//! `check` makes one check and stores its result. That is either a `probe`, for which `enet` builds the datagrams of
//! ENet servers, or a `query`, which the `querier` sends. `resolver` looks up hostnames.
//!
//! A check's IP always comes from the listing's `ListingId`, which holds the IP that the server registered from, so a
//! server cannot direct a check at someone else's IP.

mod check;
pub(crate) mod enet;
mod probe;
mod querier;
mod query;
mod resolver;
mod schedule;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinSet, block_in_place, spawn_blocking};
use tokio::time::{Instant, sleep_until};

pub(crate) use self::probe::is_miss;
pub(crate) use self::querier::{QUERY_TIMEOUT, Querier};
pub(crate) use self::query::Answer;
#[cfg(any(test, fuzzing))]
pub use self::query::fuzz::query as fuzz_query;
use self::schedule::{CheckSchedule, SkipReason, is_due};
use crate::config::CheckMethod;
use crate::gate::{AccessPolicy, Gate, RateLimitKind};
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{Listing, Protocol, Shard, Timestamp};
use crate::registry::Registry;

/// How often the listings are searched for servers that are due for a check, unless a game is queried more often.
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
    pub querier: Arc<Querier>,
}

impl ReachabilityChecker {
    /// Runs forever: queues the servers that are due, and starts their checks at up to `checks.per_second`.
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (mut schedule, mut running) = (CheckSchedule::default(), JoinSet::new());
        let mut searched = self.mirror.clock.now();
        let mut credit = 0.0;
        loop {
            let intervals =
                self.gate.policy().settings.games.values().filter_map(|it| it.check_interval).min();
            let pause = intervals.map_or(SEARCH_INTERVAL, |shortest| shortest.min(SEARCH_INTERVAL));
            let (since, next_search) = (searched, Instant::now() + pause);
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
                let starts = (credit as usize).min(self.querier.most_at_once() - running.len());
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
            let is_wanted = |it: &Listing| {
                checks.method(&policy, it).is_some_and(|method| {
                    let is_query = matches!(method, CheckMethod::Query(_));
                    is_due(
                        it,
                        is_query.then(|| policy.settings.check_interval(&it.id.game)),
                        since,
                        now,
                    )
                })
            };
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
        // Watched servers have a schedule of their own.
        let is_registered =
            listing.protocol != Protocol::Watched && self.registry.proves_address(listing.protocol);
        (is_registered && !would_be_silent).then_some(check)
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
}
