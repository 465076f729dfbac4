//! Answers every list from this front end's own copy. Nothing here touches the store.

mod cache;
mod census;
pub(crate) mod encode;
mod filter;
mod game_index;
mod geoip;
mod journal;
mod look_up;
mod members;
mod order;
pub(crate) mod parameters;
mod presentation;
pub(crate) mod query;
mod row;
mod rows;
mod select;
mod subscription;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

pub(crate) use self::cache::{Document, Encoded, Freshness};
use self::cache::{Key, Lists, Version};
pub(crate) use self::census::{Census, Counts};
pub(crate) use self::filter::Filter;
pub(crate) use self::game_index::GameIndex;
#[cfg(any(test, fuzzing))]
pub(crate) use self::look_up::Handle;
pub(crate) use self::order::{Cursor, Rank, Sort};
pub(crate) use self::presentation::{Presentation, Shown};
pub(crate) use self::query::{Encode, Encoder, Format, Query};
pub(crate) use self::select::Page;
pub(crate) use self::subscription::Subscription;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{Code, Endpoint, Game, Ip, Place, Protocol, Refusal};

/// How long a query waits for its turn, or for the first load, before it is refused.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// Work over at most this many servers takes a millisecond or so.
const SMALL_WORK: u64 = 5_000;

pub(crate) struct Directory {
    games: Arc<GameIndex>,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
    lists: Lists,
    /// Large queries get half the cores at most, so that they cannot starve pings, and a queue of
    /// their own, so that they cannot starve small queries.
    large_turns: Arc<Semaphore>,
    small_turns: Arc<Semaphore>,
}

impl Directory {
    /// `games` must be the observer of `mirror`.
    pub(crate) fn new(games: Arc<GameIndex>, mirror: Arc<Mirror>, metrics: Arc<Metrics>) -> Self {
        let half_the_cores =
            std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        let turns = || Arc::new(Semaphore::new(half_the_cores));
        Self {
            games,
            mirror,
            metrics,
            lists: cache::new(),
            large_turns: turns(),
            small_turns: turns(),
        }
    }

    pub(crate) fn totals(&self) -> Counts {
        self.games.totals()
    }

    pub(crate) fn counts(&self, game: &Game) -> Counts {
        self.games.counts(game)
    }

    pub(crate) fn census(&self) -> Census {
        self.games.census()
    }

    pub(crate) fn place(&self, ip: Ip) -> Option<Place> {
        self.games.presentation.load().place(ip)
    }

    /// Shows every server in this way from now on. If that is a change, it goes through them all.
    pub(crate) fn present(&self, presentation: Presentation) {
        if **self.games.presentation.load() != presentation {
            self.games.presentation.store(presentation.into());
            self.mirror.records.restate();
        }
    }

    /// The `limit` largest games, how many games there are, and the totals at that moment.
    pub(crate) fn largest(&self, limit: usize) -> (Vec<(Game, Counts)>, usize, Counts) {
        self.games.largest(limit)
    }

    /// Until it is, a list would be only a part of the whole.
    pub(crate) fn is_loaded(&self) -> bool {
        self.mirror.is_loaded()
    }

    /// Whether lists may hold servers that the store does not.
    pub(crate) fn is_stale(&self) -> bool {
        self.mirror.is_stale()
    }

    /// The next `limit` addresses, in order, of the servers that `protocol` listed in `game`.
    pub(crate) fn addresses_after(
        &self,
        game: &Game,
        protocol: Protocol,
        after: Option<Endpoint>,
        limit: usize,
    ) -> Vec<Endpoint> {
        let mut found = Vec::with_capacity(limit);
        self.games.scan(game, after, |view| {
            found.extend((view.row.protocol == protocol).then_some(view.row.endpoint));
            if found.len() == limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    }

    /// The changes to the servers that `query` chooses, from now on.
    pub(crate) fn subscribe(&self, query: &Query) -> Subscription {
        Subscription::new(self.games.clone(), query.game.clone(), &query.filter)
    }

    /// About how much memory the changes that are kept for event readers take.
    pub(crate) fn journal_bytes(&self) -> usize {
        self.games.journal_bytes()
    }

    /// Gives back the memory of old changes, for ever.
    pub(crate) async fn prune_journals(&self) -> anyhow::Result<()> {
        loop {
            sleep(Duration::from_secs(1)).await;
            self.games.prune_journals();
        }
    }

    /// Finds the query's page and passes it to `render`, uncached.
    pub(crate) async fn render_page<T: Send + 'static>(
        &self,
        query: Query,
        render: impl FnOnce(Query, Page) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let games = self.games.clone();
        self.in_turn(games.counts(&query.game).servers(), move || {
            let page = games.select(&query);
            render(query, page)
        })
        .await
    }

    /// Finds the `limit` largest games and passes them to `render`, uncached.
    pub(crate) async fn render_games<T: Send + 'static>(
        &self,
        limit: usize,
        render: impl FnOnce(Vec<(Game, Counts)>) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let games = self.games.clone();
        self.in_turn(0, move || render(games.largest(limit).0)).await
    }

    /// The document's bytes. Callers who ask for the same one at once share one encoding.
    pub(crate) async fn encoded(
        &self,
        document: Document,
        gzip: bool,
        freshness: Freshness,
    ) -> Result<Encoded, Refusal> {
        let asked_at = Instant::now();
        let version = version(&self.games, &self.mirror, &document);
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

    async fn until_loaded(&self) -> Result<(), Refusal> {
        let loaded = timeout(LONGEST_WAIT, self.mirror.until_loaded());
        loaded.await.map_err(|_| Refusal::store_unavailable())
    }

    /// Runs a query over about `servers` servers when its turn comes, off the threads that serve
    /// connections.
    async fn in_turn<T: Send + 'static>(
        &self,
        servers: u64,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        self.until_loaded().await?;
        let turns = if servers > SMALL_WORK { &self.large_turns } else { &self.small_turns };
        let turn =
            timeout(LONGEST_WAIT, turns.clone().acquire_owned()).await.map_err(|_| busy())?;
        // The work goes on even if its caller hangs up, so it must hold the turn itself.
        let work = move || {
            let _turn = turn;
            work()
        };
        Ok(tokio::task::spawn_blocking(work).await?)
    }

    async fn build(&self, Key { document, gzip }: Key) -> Result<Encoded, Refusal> {
        let games = self.games.clone();
        let mirror = self.mirror.clone();
        let metrics = self.metrics.clone();
        let size = match &document {
            Document::Servers(query) => games.counts(&query.game).servers(),
            Document::Games { .. } => 0,
        };
        let build = move || {
            let read_at = Instant::now();
            let version = version(&games, &mirror, &document);
            let (body, total) = match &document {
                Document::Servers(query) => encode::servers(&games, query, version.stale),
                Document::Games { limit } => {
                    let (games, total, _) = games.largest(*limit);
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

fn version(games: &GameIndex, mirror: &Mirror, document: &Document) -> Version {
    let counts = match document {
        Document::Servers(query) => games.counts(&query.game),
        Document::Games { .. } => games.totals(),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mirror::ShardEvent;
    use crate::model::Shard;

    #[tokio::test]
    async fn a_query_that_panics_is_internal_and_not_busy() {
        static BROKEN: Encoder =
            Encoder { name: "broken", encode: Encode::Addresses(|_| panic!("a bug")) };
        let games = Arc::new(GameIndex::default());
        let mirror = Arc::new(Mirror::new(games.clone()));
        for shard in Shard::all() {
            mirror.advance(shard, ShardEvent::CaughtUp);
        }
        let directory = Directory::new(games, mirror, Metrics::new().unwrap().into());
        let query = Query { format: Format::Protocol(&BROKEN), ..Query::new(Game::FIRST) };
        let result = directory.encoded(Document::Servers(query), false, Freshness::Current).await;
        assert_eq!(result.err().unwrap().code, Code::Internal);
    }
}
