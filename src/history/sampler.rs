//! Takes a sample of each game at every interval, stores the samples, and reads the ranks back.
//!
//! Every front end takes the samples, from its own memory. The one that holds the first shard's lease stores them at
//! once. The others wait a moment, and then normally find that there is nothing left to store. So no sample is
//! lost with a front end, or while the database is away.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::record_table::RecordTable;
use super::sample::Sample;
use super::{History, game_log};
use crate::config::Settings;
use crate::database::{Connection, Database};
use crate::metrics::{Metrics, SampleResult};
use crate::model::{Game, Shard, Timestamp};
use crate::store::Store;

/// The clock is read at least this often, because it may be set while the sampler sleeps.
const CLOCK_CHECK: Duration = Duration::from_secs(1);
/// The longest that a front end without the lease waits before it offers its samples.
const LONGEST_STANDBY: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How long a front end that started while the database was away waits after its return. The others have older
/// samples, which must be stored first.
const HEAD_START: Duration = Duration::from_secs(15);
/// The most memory for the samples that wait for the database, which is about an hour of 100,000 servers.
const MOST_PENDING_BYTES: usize = 200 << 20;
const SAMPLES_PER_TRANSACTION: usize = 32;

pub(crate) struct Sampler {
    history: History,
    store: Arc<dyn Store>,
    metrics: Arc<Metrics>,
    /// The samples that are not known to be in the database, oldest first, each with its size in bytes.
    pending: Mutex<VecDeque<(Arc<Sample>, usize)>>,
    has_new_samples: Notify,
}

impl Sampler {
    pub(crate) fn new(history: History, store: Arc<dyn Store>, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self {
            history,
            store,
            metrics,
            pending: Mutex::default(),
            has_new_samples: Notify::new(),
        })
    }

    /// Runs forever, taking the samples at the first moment in each interval when the lists are up to date. An
    /// interval in which they never are is a gap.
    pub(crate) async fn take_samples(self: Arc<Self>) -> Result<()> {
        let History { gate, mirror, .. } = &self.history;
        mirror.until_loaded().await;
        let (started, mut last_at) = (Instant::now(), None);
        loop {
            let policy =
                gate.until(|settings| settings.games.values().any(|game| game.history)).await;
            let (now, seconds) = (mirror.clock.now(), policy.settings.history.interval.as_secs());
            let at = now.seconds() / seconds * seconds;
            if last_at != Some(at) && !mirror.is_stale() {
                let sampler = self.clone();
                spawn_blocking(move || sampler.take(&policy.settings, at, started.elapsed()))
                    .await?;
                last_at = Some(at);
            }
            let until_next = Timestamp::from_seconds(at + seconds) - mirror.clock.now();
            sleep(until_next.min(CLOCK_CHECK)).await;
        }
    }

    fn take(&self, settings: &Settings, at: u64, running_for: Duration) {
        let (seconds, taken_at) =
            (settings.history.interval.as_secs(), self.history.mirror.clock.now());
        let games = settings.games.iter().filter(|(_, game)| game.history);
        let mut samples = BTreeMap::from_iter(games.map(|(game, own)| {
            let (longest_ttl, servers) = Default::default();
            let sample = Sample {
                game: game.clone(),
                at,
                seconds,
                taken_at,
                running_for,
                longest_ttl,
                servers,
            };
            (game, (sample, own.markup))
        }));
        for server in self.history.directory.census(|game| settings.has_history(game)) {
            if let Some((sample, markup)) = samples.get_mut(&server.listing.id.game) {
                sample.push(server, *markup);
            }
        }
        let samples = Vec::from_iter(samples.into_values().map(|(mut sample, _)| {
            sample.servers.shrink_to_fit();
            let bytes = sample.bytes();
            (Arc::new(sample), bytes)
        }));
        let (mut pending, newest) = (self.pending.lock(), samples.len());
        pending.extend(samples);
        let mut total: usize = pending.iter().map(|(_, bytes)| bytes).sum();
        while total > MOST_PENDING_BYTES && pending.len() > newest {
            total -= pending.pop_front().map_or(0, |(_, bytes)| bytes);
            self.metrics.history.samples[SampleResult::Dropped].inc();
        }
        self.metrics.history.pending.set(pending.len() as i64);
        self.has_new_samples.notify_one();
    }

    /// Runs forever, storing the samples and then reading the new ranks.
    pub(crate) async fn store_samples(self: Arc<Self>, database: Arc<Database>) -> Result<()> {
        self.has_new_samples.notified().await;
        let_others_store_first(&database).await;
        self.has_new_samples.notify_one();
        loop {
            self.has_new_samples.notified().await;
            if !self.store.holds_lease(Shard::FIRST) {
                let interval = self.history.gate.policy().settings.history.interval;
                sleep(LONGEST_STANDBY.min(interval / 2)).await;
            }
            // Each game has its own transaction, so a game whose figures are damaged does not stop the others.
            let mut by_game = BTreeMap::<_, Vec<_>>::new();
            for (sample, _) in &*self.pending.lock() {
                by_game.entry(sample.game.clone()).or_default().push(sample.clone());
            }
            let mut has_failed = false;
            for (game, samples) in by_game {
                has_failed |= self.store_game(&database, game, samples).await.is_err();
            }
            if has_failed {
                sleep(RETRY_INTERVAL).await;
                self.has_new_samples.notify_one();
            }
        }
    }

    async fn store_game(
        &self,
        database: &Arc<Database>,
        game: Game,
        samples: Vec<Arc<Sample>>,
    ) -> Result<()> {
        let (settings, metrics) =
            (self.history.gate.policy().settings.history, &self.metrics.history);
        for batch in samples.chunks(SAMPLES_PER_TRANSACTION) {
            let (game, samples) = (game.clone(), batch.to_vec());
            let appended = database
                .write(move |connection| game_log::append(connection, &game, &samples, settings))
                .await?;
            metrics.samples[SampleResult::Stored].inc_by(appended.samples);
            metrics.samples[SampleResult::Skipped].inc_by(batch.len() as u64 - appended.samples);
            metrics.servers_without_room.inc_by(appended.servers_without_room);
            let mut pending = self.pending.lock();
            pending.retain(|(sample, _)| !batch.iter().any(|stored| Arc::ptr_eq(stored, sample)));
            metrics.pending.set(pending.len() as i64);
        }
        let History { directory, gate, .. } = self.history.clone();
        let rank = move |connection: &mut dyn Connection| {
            let ranking =
                RecordTable::load(connection, &game)?.ranking(|it| it.may_be_shown(&game, &gate));
            directory.set_ranking(&game, ranking);
            Ok(())
        };
        database.read_in_background(rank).await
    }
}

async fn let_others_store_first(database: &Arc<Database>) {
    let mut was_away = false;
    while database.read_in_background(|_| Ok(())).await.is_err() {
        was_away = true;
        sleep(RETRY_INTERVAL).await;
    }
    if was_away {
        sleep(HEAD_START).await;
    }
}
