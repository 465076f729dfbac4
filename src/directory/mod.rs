//! Answers every list from this front end's own copy. Nothing here touches the store.

mod cache;
mod catalog;
pub(crate) mod encode;
mod filter;
mod journal;
mod order;
pub(crate) mod query;
mod row;
mod rows;
mod select;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::time::timeout;

pub(crate) use self::cache::{Document, Encoded, Freshness};
use self::cache::{Key, Lists, Version};
pub(crate) use self::catalog::{Catalog, Counts};
pub(crate) use self::filter::Filter;
pub(crate) use self::journal::Subscription;
pub(crate) use self::order::{Cursor, Rank, Sort};
pub(crate) use self::query::{Format, Query};
pub(crate) use self::select::Page;
use crate::metrics::Metrics;
use crate::model::{Code, Refusal};
use crate::store::Mirror;

/// How long a query waits for its turn, or for the first load, before it is refused.
const PATIENCE: Duration = Duration::from_secs(2);
/// Work over at most this many servers takes a millisecond or so.
const SMALL_WORK: u64 = 5_000;

pub(crate) struct Directory {
    pub catalog: Arc<Catalog>,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
    lists: Lists,
    /// Large queries get half the cores at most, so that they cannot starve pings, and a queue of
    /// their own, so that they cannot starve small queries.
    large_turns: Arc<Semaphore>,
    small_turns: Arc<Semaphore>,
}

impl Directory {
    /// `catalog` must be the observer of `mirror`.
    pub(crate) fn new(catalog: Arc<Catalog>, mirror: Arc<Mirror>, metrics: Arc<Metrics>) -> Self {
        let half_the_cores =
            std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        let turns = || Arc::new(Semaphore::new(half_the_cores));
        Self {
            catalog,
            mirror,
            metrics,
            lists: cache::new(),
            large_turns: turns(),
            small_turns: turns(),
        }
    }

    /// The document's bytes. Callers who ask for the same one at once share one encoding.
    pub(crate) async fn encoded(
        &self,
        document: Document,
        gzip: bool,
        freshness: Freshness,
    ) -> Result<Encoded, Refusal> {
        let asked_at = Instant::now();
        let version = version(&self.catalog, &self.mirror, &document);
        let key = Key { document, gzip };
        loop {
            let list = match self.lists.get_value_or_guard_async(&key).await {
                Ok(list) => list,
                Err(vacancy) => {
                    let list = Box::pin(self.build(key.clone())).await?;
                    let _ = vacancy.insert(list.clone());
                    return Ok(list);
                }
            };
            if list.serves(version, asked_at, freshness) {
                return Ok(list);
            }
            self.lists.remove_if(&key, |cached| !cached.serves(version, asked_at, freshness));
        }
    }

    /// Runs a query over about `servers` servers when its turn comes, off the threads that serve
    /// connections.
    pub(crate) async fn in_turn<T: Send + 'static>(
        &self,
        servers: u64,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        timeout(PATIENCE, self.mirror.until_loaded())
            .await
            .map_err(|_| Refusal::store_unavailable())?;
        let turns = if servers > SMALL_WORK { &self.large_turns } else { &self.small_turns };
        let turn = timeout(PATIENCE, turns.clone().acquire_owned()).await.map_err(|_| busy())?;
        // The turn moves with the work, which goes on even if its caller hangs up.
        let work = move || {
            let _turn = turn;
            work()
        };
        tokio::task::spawn_blocking(work).await.map_err(|_| busy())
    }

    async fn build(&self, Key { document, gzip }: Key) -> Result<Encoded, Refusal> {
        let catalog = self.catalog.clone();
        let mirror = self.mirror.clone();
        let metrics = self.metrics.clone();
        let size = match &document {
            Document::Servers(query) => catalog.counts(&query.game).servers(),
            Document::Games { .. } => 0,
        };
        let build = move || {
            let read_at = Instant::now();
            let version = version(&catalog, &mirror, &document);
            let (body, total) = match &document {
                Document::Servers(query) => encode::servers(&catalog, query, version.stale),
                Document::Games { limit } => {
                    let (games, total, _) = catalog.largest(*limit);
                    (encode::games(&games, total), total as u64)
                }
            };
            metrics.lists_built.inc();
            let list = Encoded::new(body, total, version, read_at, &metrics)?;
            if gzip { list.compressed(&metrics) } else { Ok(list) }
        };
        self.in_turn(size, build).await?
    }
}

fn version(catalog: &Catalog, mirror: &Mirror, document: &Document) -> Version {
    let counts = match document {
        Document::Servers(query) => catalog.counts(&query.game),
        Document::Games { .. } => catalog.totals(),
    };
    Version { revision: counts.revision, stale: mirror.is_stale() }
}

fn busy() -> Refusal {
    Refusal::new(
        Code::Full,
        "the tracker is too busy to make this list; try again, or ask for less",
    )
    .retry_after(Duration::from_secs(1))
}
