//! The background tasks for watched servers. One runs the polls, from memory, so they go on while the database is
//! away. The others keep that memory up to date with the database and with the fleet.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::task::{JoinSet, block_in_place, spawn_blocking};
use tokio::time::sleep;

use super::poll::PollFailure;
use super::schedule::{Fleet, MISSES, Now, PollOutcome, Schedule, Turn};
use super::{WatchStatus, Watched, WatchedServer, table};
use crate::database::Database;
use crate::directory::Directory;
use crate::metrics::RemovalReason;
use crate::model::{Listing, Protocol, RandomId, Shard, StableId, Subnet, Timestamp};
use crate::store::Store;

/// How often the polls that are due are started. Starting them in batches saves waking a thread for each.
const BATCH_INTERVAL: Duration = Duration::from_millis(250);
/// How often the database and the fleet are read. Reading many servers is followed by a longer pause.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
const PAUSE_PER_LOAD_TIME: u32 = 20;
/// How often strays are looked for: listings whose server was removed while no front end could unlist it. A listing
/// that is younger than this may be a submission that is just being stored.
const STRAY_INTERVAL: Duration = Duration::from_secs(60);
/// A submitted server is removed when it has been down for this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(30 * 86_400);
/// The servers of this many subnets do not all fall silent at once, unless the tracker has lost its own network.
const SILENT_SUBNETS: usize = 8;
const TIDY_INTERVAL: Duration = Duration::from_secs(3600);

pub(crate) struct Watcher {
    watched: Watched,
    directory: Arc<Directory>,
    store: Arc<dyn Store>,
    shared: Mutex<Shared>,
}

/// What the tasks pass to each other.
#[derive(Default)]
struct Shared {
    fleet: Option<Fleet>,
    /// The servers that have been read from the database, until the schedule adopts them.
    loaded: Option<Vec<(WatchedServer, WatchStatus)>>,
    /// When the last read began that found the database unchanged or read it anew.
    confirmed_at: Timestamp,
    /// The statuses that the database lacks.
    unsaved: HashMap<StableId, WatchStatus>,
    /// The subnets of the listed servers that have been silent since any server last answered.
    silent_subnets: HashSet<Subnet>,
}

impl Watcher {
    pub(crate) fn new(
        watched: Watched,
        directory: Arc<Directory>,
        store: Arc<dyn Store>,
    ) -> Arc<Self> {
        Arc::new(Self { watched, directory, store, shared: Mutex::default() })
    }

    /// Waits until a game is queried, or until there are listings left from when one was.
    async fn until_needed(&self) {
        self.watched.mirror.until_loaded().await;
        if self.directory.totals().servers_of(Protocol::Watched) == 0 {
            self.watched.gate.until(|settings| settings.has_queries()).await;
        }
    }

    /// Runs forever, starting each poll when it is due.
    pub(crate) async fn poll_servers(self: Arc<Self>) -> Result<()> {
        self.until_needed().await;
        let Watched { gate, metrics, mirror, querier, .. } = &self.watched;
        let (mut schedule, mut running) = (Schedule::default(), JoinSet::new());
        let (mut policy, mut strays_sought_at) = (Arc::clone(&gate.policy()), Instant::now());
        loop {
            sleep(BATCH_INTERVAL).await;
            let now = Now { fleet: mirror.clock.now(), monotonic: mirror.clock.monotonic_now() };
            let (fleet, loaded, confirmed_at) = {
                let mut shared = self.shared.lock();
                (shared.fleet.clone(), shared.loaded.take(), shared.confirmed_at)
            };
            if !Arc::ptr_eq(&policy, &gate.policy()) {
                policy = Arc::clone(&gate.policy());
                block_in_place(|| schedule.follow_settings(&policy.settings, now));
            }
            let mut removed = loaded.map_or_else(Vec::new, |it| {
                block_in_place(|| schedule.replace(it, &policy.settings, now))
            });
            while let Some(ended) = running.try_join_next() {
                let (server, outcome): (Arc<WatchedServer>, _) = ended?;
                if let Some(status) = schedule.finish(server.id, outcome, &policy.settings, now) {
                    self.shared.lock().unsaved.insert(server.id, status);
                }
                removed.extend((!schedule.has(server.id)).then_some(server));
            }
            let mut unwanted =
                Vec::from_iter(removed.iter().flat_map(|server| self.watched.listings(server)));
            if strays_sought_at.elapsed() > STRAY_INTERVAL {
                strays_sought_at = Instant::now();
                unwanted.extend(block_in_place(|| self.strays(&schedule, confirmed_at)));
            }
            self.watched.unlist(unwanted).await;

            // A front end that has lost the first shard drops out of the fleet, and the others take its share.
            let mut latest = Duration::ZERO;
            while let Some(fleet) = fleet.as_ref().filter(|_| {
                mirror.is_reachable(Shard::FIRST) && running.len() < querier.most_at_once()
            }) && let Some(turn) = schedule.next(fleet, &policy.settings, now)
            {
                latest = latest.max(turn.late_by);
                running.spawn(self.clone().take_turn(turn));
            }
            metrics.watched.lag.set(latest.as_secs() as i64);
            metrics.watched.servers.set(schedule.len() as i64);
        }
    }

    async fn take_turn(
        self: Arc<Self>,
        Turn { server, misses, .. }: Turn,
    ) -> (Arc<WatchedServer>, PollOutcome) {
        let mut result = self.watched.poll(&server).await;
        if self.is_cut_off(&server, &result, misses) {
            result =
                Err(PollFailure::Inconclusive("the tracker's own network seems to be down".into()));
        }
        let removal = match &result {
            Err(PollFailure::Missed(_) | PollFailure::Silent(_)) if misses >= MISSES - 1 => {
                Some(RemovalReason::Expired)
            }
            Err(PollFailure::Refused(_)) => Some(RemovalReason::Unlisted),
            _ => None,
        };
        if let Some(why) = removal {
            Box::pin(self.watched.remove_listings(self.watched.listings(&server), why)).await;
        }
        let is_listed =
            result.is_ok() || (removal.is_none() && !self.watched.listings(&server).is_empty());
        (server, PollOutcome { result, is_listed })
    }

    /// Returns true if so many listed servers have fallen silent, with no answer from any, that the fault is probably here.
    fn is_cut_off(
        &self,
        server: &WatchedServer,
        result: &Result<(), PollFailure>,
        misses: u8,
    ) -> bool {
        let listing = matches!(result, Err(PollFailure::Silent(_)))
            .then(|| self.watched.listings(server).pop())
            .flatten();
        let silent = &mut self.shared.lock().silent_subnets;
        if result.is_ok() {
            silent.clear();
        }
        let Some(subnet) = listing.map(|listing| listing.id.endpoint.ip.subnet()) else {
            return false;
        };
        if silent.len() < SILENT_SUBNETS {
            silent.insert(subnet);
        }
        // A server that is about to be unlisted no longer counts.
        if silent.len() < SILENT_SUBNETS && misses >= MISSES - 1 {
            silent.remove(&subnet);
        }
        silent.len() == SILENT_SUBNETS
    }

    fn strays(&self, schedule: &Schedule, confirmed_at: Timestamp) -> Vec<Listing> {
        let is_stray = |listing: &Listing| {
            listing.protocol == Protocol::Watched
                && listing.registered_at + STRAY_INTERVAL < confirmed_at
                && !listing.stable_id().is_some_and(|id| schedule.has(id))
        };
        Shard::all()
            .flat_map(|shard| self.watched.registry.listings_under_lease(shard, is_stray))
            .collect()
    }

    /// Runs forever, reading which front ends are running.
    pub(crate) async fn follow_fleet(self: Arc<Self>) -> Result<()> {
        self.until_needed().await;
        let number = |id: &RandomId| {
            blake3::hash(id.as_str().as_bytes()).as_bytes()[..8]
                .iter()
                .fold(0, |sum, &byte| sum << 8 | u64::from(byte))
        };
        loop {
            let (mut running, own) =
                (self.store.front_ends().await.running, self.store.front_end_id());
            // Each answer may cause a write, which takes a far front end much longer.
            let has_near = running.iter().any(|it| !it.far);
            let is_excused = has_near && running.iter().any(|it| it.far && it.id == *own);
            running.retain(|it| !(has_near && it.far));
            let all = running.iter().map(|it| number(&it.id)).collect();
            self.shared.lock().fleet = Some(Fleet { own: (!is_excused).then(|| number(own)), all });
            sleep(REFRESH_INTERVAL).await;
        }
    }

    /// Runs forever, reading the servers again whenever they have changed. The database logs its own errors.
    pub(crate) async fn follow_database(self: Arc<Self>, database: Arc<Database>) -> Result<()> {
        self.until_needed().await;
        let mut known = None;
        loop {
            let began_at = self.watched.mirror.clock.now();
            let read = database.read_in_background(move |connection| {
                let (version, started) = (Some(table::version(connection)?), Instant::now());
                let servers = (version != known).then(|| table::all(connection)).transpose()?;
                Ok((version, servers, started.elapsed()))
            });
            let mut pause = REFRESH_INTERVAL;
            if let Ok((version, servers, load_time)) = read.await {
                let mut shared = self.shared.lock();
                (shared.loaded, shared.confirmed_at) = (servers.or(shared.loaded.take()), began_at);
                (known, pause) = (version, pause.max(load_time * PAUSE_PER_LOAD_TIME));
            }
            sleep(pause).await;
        }
    }

    /// Runs forever, storing the statuses that have changed, and removing the submitted servers that are gone.
    pub(crate) async fn save_statuses(self: Arc<Self>, database: Arc<Database>) -> Result<()> {
        self.until_needed().await;
        let mut tidied_at = Instant::now();
        loop {
            sleep(REFRESH_INTERVAL).await;
            let unsaved = std::mem::take(&mut self.shared.lock().unsaved);
            if !unsaved.is_empty() {
                let statuses: Arc<[_]> = spawn_blocking(|| unsaved.into_iter().collect()).await?;
                let to_save = statuses.clone();
                if database
                    .write(move |connection| table::save_statuses(connection, &to_save))
                    .await
                    .is_err()
                {
                    let newer = &mut self.shared.lock().unsaved;
                    statuses.iter().for_each(|(id, status)| {
                        _ = newer.entry(*id).or_insert_with(|| status.clone())
                    });
                }
            }
            if tidied_at.elapsed() > TIDY_INTERVAL && self.store.holds_lease(Shard::FIRST) {
                let since = self.watched.mirror.clock.now() - ABANDONED_AFTER;
                // After an error, the next hour will do.
                let _ = database
                    .write(move |connection| table::remove_abandoned(connection, since))
                    .await;
                tidied_at = Instant::now();
            }
        }
    }
}
