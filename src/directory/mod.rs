//! Answers every list from this front end's own copy. Nothing here touches the store.

mod attribute;
mod cache;
mod census;
mod codes;
pub(crate) mod encode;
mod filter;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod game_index;
mod geoip;
mod handle;
mod journal;
mod look_up;
mod members;
mod order;
pub(crate) mod parameters;
mod presentation;
pub(crate) mod query;
mod rendering;
mod row;
mod select;
mod subscription;
mod table;
mod turns;
mod whole;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

pub(crate) use self::attribute::{Attribute, Measure};
pub(crate) use self::cache::{Document, Encoded, Freshness};
use self::cache::{Key, Lists, Version};
pub(crate) use self::census::{Census, Counts};
use self::encode::Facets;
pub(crate) use self::filter::Filter;
pub(crate) use self::game_index::GameIndex;
pub(crate) use self::handle::{Handle, Sought};
pub(crate) use self::order::{Cursor, Order, Sort};
pub(crate) use self::presentation::{Presentation, Shown};
pub(crate) use self::query::{Encode, Encoder, Format, Query};
pub(crate) use self::rendering::{Findings, Rendering};
pub(crate) use self::select::Page;
pub(crate) use self::subscription::Subscription;
pub(crate) use self::turns::{Asker, Unproven};
use self::turns::{LONGEST_WAIT, TRIFLING, Turns};
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{Endpoint, Game, Ip, Place, Protocol, Refusal, json};

pub(crate) struct Directory {
    games: Arc<GameIndex>,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
    lists: Lists,
    turns: Turns,
}

impl Directory {
    /// `games` must be the observer of `mirror`.
    pub(crate) fn new(games: Arc<GameIndex>, mirror: Arc<Mirror>, metrics: Arc<Metrics>) -> Self {
        // For costly queries, and as many for cheap ones, so that neither kind can starve pings.
        let half_the_cores =
            std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        Self { games, mirror, metrics, lists: cache::new(), turns: Turns::new(half_the_cores) }
    }

    pub(crate) fn totals(&self) -> Counts {
        self.games.totals()
    }

    pub(crate) fn counts(&self, game: &Game) -> Counts {
        self.games.counts(game)
    }

    /// The private listings of one game, or of all. No other count here includes them.
    pub(crate) fn count_private(&self, game: Option<&Game>) -> u64 {
        self.games.codes(|codes| codes.count_private(game))
    }

    /// What `limits.max_servers` counts.
    pub(crate) fn count_all(&self) -> u64 {
        self.totals().servers() + self.count_private(None)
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
        self.games.read(game, |table, _| {
            let rows = table.in_address_order(after).map(|view| view.row);
            rows.filter(|row| row.protocol == protocol)
                .map(|row| row.endpoint)
                .take(limit)
                .collect()
        })
    }

    /// The changes to the servers that `query` chooses, from now on.
    pub(crate) fn subscribe(&self, query: &Query) -> Subscription {
        Subscription::new(self.games.clone(), query.game.clone(), &query.filter)
    }

    /// About how much memory the changes that are kept for event readers take.
    pub(crate) fn journal_bytes(&self) -> usize {
        self.games.journal_bytes()
    }

    /// Gives back the memory of old changes and lists, for ever.
    pub(crate) async fn prune(&self) -> anyhow::Result<()> {
        loop {
            sleep(Duration::from_secs(1)).await;
            self.games.prune_journals();
            cache::prune(&self.lists, Instant::now());
        }
    }

    /// The games whose names contain `text` in any case, the largest first: those in `places`, and how many
    /// there are.
    pub(crate) async fn find_games(
        &self,
        asker: &dyn Asker,
        text: &str,
        places: Range<usize>,
    ) -> Result<(Vec<(Game, Counts)>, usize), Refusal> {
        self.until_loaded().await?;
        let games = self.games.clone();
        let text = text.to_ascii_lowercase();
        let cost = if text.is_empty() { places.end } else { games.largest(0).1 } as u64 / 16;
        self.turns.run(asker, cost, move || games.find(&text, places)).await
    }

    /// The document's bytes. Callers who ask for the same one at once share one encoding.
    pub(crate) async fn encoded(
        &self,
        asker: &dyn Asker,
        document: Document,
        gzip: bool,
        freshness: Freshness,
    ) -> Result<Encoded, Refusal> {
        let asked_at = Instant::now();
        let version = version(&self.games, &self.mirror, &document);
        let key = Key { document, gzip };
        let serves = |list: &Encoded| list.serves(version, asked_at, freshness);
        match self.lists.get(&key).filter(serves) {
            Some(list) => Ok(list),
            // Boxed, so that every request's future stays small.
            None => Box::pin(self.build_once(asker, key, serves)).await,
        }
    }

    async fn build_once(
        &self,
        asker: &dyn Asker,
        key: Key,
        serves: impl Fn(&Encoded) -> bool,
    ) -> Result<Encoded, Refusal> {
        if key.document.sort() == Some(Sort::Random) {
            return self.build(asker, key).await;
        }
        loop {
            match self.lists.get_value_or_guard_async(&key).await {
                Ok(list) if serves(&list) => return Ok(list),
                Ok(_) => drop(self.lists.remove_if(&key, |cached| !serves(cached))),
                Err(vacancy) => {
                    let list = self.build(asker, key.clone()).await?;
                    let _ = vacancy.insert(list.clone());
                    return Ok(list);
                }
            }
        }
    }

    async fn until_loaded(&self) -> Result<(), Refusal> {
        let loaded = timeout(LONGEST_WAIT, self.mirror.until_loaded());
        loaded.await.map_err(|_| Refusal::store_unavailable())
    }

    async fn build(
        &self,
        asker: &dyn Asker,
        Key { document, gzip }: Key,
    ) -> Result<Encoded, Refusal> {
        self.until_loaded().await?;
        let games = self.games.clone();
        let mirror = self.mirror.clone();
        let metrics = self.metrics.clone();
        let cost = match &document {
            Document::Servers(query) => query.cost(games.counts(&query.game).servers()),
            Document::Rendered(query, _) => {
                TRIFLING + query.cost_of_page(games.counts(&query.game).servers())
            }
            Document::Facets(_) | Document::Games { .. } => TRIFLING,
        };
        let build = move || {
            let read_at = Instant::now();
            let version = version(&games, &mirror, &document);
            let (body, total) = match &document {
                Document::Servers(query) => encode::servers(&games, &mirror, query, version.stale),
                Document::Rendered(query, Rendering { context, render }) => {
                    let (page, facets) = (games.select(query), Facets::of(&games, &query.game));
                    let (total, is_stale) = (page.total, version.stale);
                    (render(context, Findings { query, page, facets, is_stale }), total)
                }
                Document::Facets(game) => {
                    (json::to_bytes(&Facets::of(&games, game)), games.counts(game).servers())
                }
                Document::Games { limit } => {
                    let (games, total, _) = games.largest(*limit);
                    (encode::games(&games, total), total as u64)
                }
            };
            metrics.lists_built.inc();
            let list = Encoded::new(body, total, version, read_at, &metrics)?;
            if gzip { list.compressed(document.compression(), &metrics) } else { Ok(list) }
        };
        self.turns.run(asker, cost, build).await?
    }
}

fn version(games: &GameIndex, mirror: &Mirror, document: &Document) -> Version {
    let counts = document.game().map_or_else(|| games.totals(), |game| games.counts(game));
    // A change of large fields alone changes no row.
    let beyond_rows = match document {
        Document::Servers(Query {
            format: Format::Protocol(Encoder { encode: Encode::Whole(protocol, _), .. }),
            ..
        }) => games.changes_through(*protocol),
        _ => 0,
    };
    Version { revision: counts.revision + beyond_rows, stale: mirror.is_stale() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mirror::ShardEvent;
    use crate::model::{Code, Shard};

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
        let result =
            directory.encoded(&Unproven, Document::Servers(query), false, Freshness::Current).await;
        assert_eq!(result.err().unwrap().code, Code::Internal);
    }
}
