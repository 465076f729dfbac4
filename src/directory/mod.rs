//! Each game's servers as players see them. The directory answers list queries, look-ups and event streams
//! from this front end's memory, and never contacts the store.
//!
//! The mirror reports every change of a listing to `game_index`. That applies the display settings
//! (`display`), merges the listings of one server (`listings_by_id`), and updates the game's rows
//! (`game_state`, `table`, `row`) and its counts (`catalog`, `counts`).
//!
//! For a list, `parameters` parses the URL into a `query` with a `filter` and an `order`. If the list is not
//! in the `cache`, `build` finds the rows with `select` and serializes them with `encode`, within the budget
//! that `list_memory` enforces. `look_up` finds a single server, and `menus` counts the options of the server
//! browser's filters. For event streams, each game's `journal` collects changes in batches (`batch`), which
//! each client reads through a `subscription`. `seats` chooses
//! the server for a reservation, and `listings_by_account` finds the servers of an account. `census` reads
//! every server of some games, and `ranking` holds the order that history gives to `sort=rank`.

mod attribute;
mod batch;
mod build;
mod cache;
mod catalog;
mod census;
mod counts;
mod display;
pub(crate) mod encode;
mod filter;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod game_index;
mod game_state;
mod join_codes;
mod journal;
mod large_fields;
mod list_memory;
mod listings_by_account;
mod listings_by_id;
mod look_up;
mod menus;
mod order;
pub(crate) mod parameters;
pub(crate) mod query;
mod range;
mod ranking;
mod rendering;
mod row;
mod seats;
mod select;
mod selector;
mod subscription;
mod table;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

pub(crate) use self::attribute::{FilterAttribute, NumericField};
use self::cache::{CacheKey, ListCache};
pub(crate) use self::cache::{EncodedList, Freshness, ListRequest};
pub(crate) use self::census::CountedServer;
pub(crate) use self::counts::{CountryAndCheckCounts, ServerCounts};
pub(crate) use self::display::{DisplaySettings, PublicListing};
pub(crate) use self::filter::Filter;
pub(crate) use self::game_index::GameIndex;
use self::list_memory::ListMemoryBudget;
pub(crate) use self::menus::{Menu, MenuOption};
pub(crate) use self::order::{ListOrder, PageCursor, Sort};
pub(crate) use self::query::{EncodeFn, ListEncoder, ListFormat, ListQuery};
pub(crate) use self::ranking::Ranking;
pub(crate) use self::rendering::{PageRenderer, RenderInput};
pub(crate) use self::seats::{Ipv6Reach, SeatRequest};
pub(crate) use self::select::ResultPage;
pub(crate) use self::selector::ServerSelector;
pub(crate) use self::subscription::EventSubscription;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{BoundedText, Endpoint, Game, GeoLocation, Ip, Protocol, Refusal, fold};
use crate::scheduler::{LONGEST_WAIT, Requester, Scheduler};

/// The default memory budget for encoded lists. The cache may use a quarter of the budget.
const LIST_BYTES: usize = 256 << 20;

/// A search of the games reads only this many bytes, which is more than the longest title.
const LONGEST_GAME_SEARCH: usize = 300;

/// The entry point for list queries, look-ups, counts and event subscriptions.
pub(crate) struct Directory {
    games: Arc<GameIndex>,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
    lists: ListCache,
    list_memory: Arc<ListMemoryBudget>,
    scheduler: Arc<Scheduler>,
}

impl Directory {
    /// `games` must be the change observer of `mirror`. If there is a `memory_limit`, the budget for large
    /// lists is at most an eighth of it.
    pub(crate) fn new(
        games: Arc<GameIndex>,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
        memory_limit: Option<usize>,
    ) -> Self {
        let list_bytes = memory_limit.map_or(LIST_BYTES, |limit| LIST_BYTES.min(limit / 8));
        let list_memory = ListMemoryBudget::new(list_bytes, metrics.list_bytes.clone());
        let (lists, scheduler) = (cache::new(list_bytes / 4), Arc::default());
        Self { games, mirror, metrics, lists, list_memory, scheduler }
    }

    /// Returns the scheduler that runs all the work that players request.
    pub(crate) fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    pub(crate) fn totals(&self) -> ServerCounts {
        self.games.totals()
    }

    pub(crate) fn counts(&self, game: &Game) -> ServerCounts {
        self.games.counts(game)
    }

    /// Returns the number of public servers plus private listings, which is what `limits.max_servers` limits.
    pub(crate) fn count_all(&self) -> u64 {
        let totals = self.totals();
        totals.servers() + totals.private
    }

    pub(crate) fn country_and_check_counts(&self) -> CountryAndCheckCounts {
        self.games.country_and_check_counts()
    }

    /// Returns the number of public servers that a publisher has in a game, and the number of their players.
    pub(crate) fn publisher_counts(&self, game: &Game, name: &BoundedText<64>) -> [i64; 2] {
        self.games.publisher_counts(game, name)
    }

    pub(crate) fn location(&self, ip: Ip) -> Option<GeoLocation> {
        self.games.display_settings.load().location(ip)
    }

    /// Replaces the display settings. If they differ from the current ones, the mirror reports every listing
    /// again, so that all rows are rebuilt with the new settings.
    pub(crate) fn set_display_settings(&self, display_settings: DisplaySettings) {
        if **self.games.display_settings.load() != display_settings {
            self.games.display_settings.store(display_settings.into());
            self.mirror.records.renotify_all();
        }
        // Cached pages show the site's name and the games' titles, which may have changed too.
        self.lists.clear();
    }

    /// Returns the `limit` games with the most servers, the number of games, and the totals of all games. All
    /// three are read at the same moment.
    pub(crate) fn largest(&self, limit: usize) -> (Vec<(Game, ServerCounts)>, usize, ServerCounts) {
        self.games.largest(0..limit)
    }

    /// Returns whether the mirror has finished its first load. Before that, lists would be incomplete.
    pub(crate) fn is_loaded(&self) -> bool {
        self.mirror.is_loaded()
    }

    /// Returns whether lists may contain servers that are no longer in the store, because the store is
    /// unreachable or is still recovering.
    pub(crate) fn is_stale(&self) -> bool {
        self.mirror.is_stale()
    }

    /// Returns up to `limit` addresses that come after `after`, in address order, of the servers that
    /// registered in `game` through `protocol`.
    pub(crate) fn addresses_after(
        &self,
        game: &Game,
        protocol: Protocol,
        after: Option<Endpoint>,
        limit: usize,
    ) -> Vec<Endpoint> {
        self.games.read(game, |state| state.table.addresses_after(protocol, after, limit))
    }

    /// Subscribes to future changes of the servers that match `query`. If changes are discarded before the
    /// subscriber has read them, `on_falling_behind` is called within a second.
    pub(crate) fn subscribe(
        &self,
        query: &ListQuery,
        on_falling_behind: impl Fn() + Send + Sync + 'static,
    ) -> EventSubscription {
        let journal = self.games.journal(&query.game);
        EventSubscription::new(journal, &query.filter, self.scheduler.clone(), on_falling_behind)
    }

    /// Returns the approximate memory use of all journals, which hold recent changes for event streams.
    pub(crate) fn journal_bytes(&self) -> usize {
        self.games.journal_bytes()
    }

    /// A background loop that frees old journal entries and old cached lists once a second.
    pub(crate) async fn prune(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            sleep(Duration::from_secs(1)).await;
            let directory = self.clone();
            let prune = move || {
                directory.games.prune_journals();
                cache::prune(&directory.lists, Instant::now());
            };
            spawn_blocking(prune).await?;
        }
    }

    /// Finds the games whose names or titles contain `text`, ignoring case, and ranks them by their number of servers,
    /// largest first. Returns the games at `positions` in that ranking, and the number of matches.
    pub(crate) async fn find_games(
        &self,
        requester: &Requester,
        text: &str,
        positions: Range<usize>,
    ) -> Result<(Vec<(Game, ServerCounts)>, usize), Refusal> {
        self.until_loaded().await?;
        let games = self.games.clone();
        let text = fold(&text[..text.floor_char_boundary(LONGEST_GAME_SEARCH)]);
        self.scheduler.run(requester, async move { games.find(&text, positions).await }).await
    }

    /// Returns the encoded list, from the cache if the cached copy is fresh enough. Concurrent requests for
    /// the same list share one build.
    pub(crate) async fn encoded(
        &self,
        requester: &Requester,
        document: ListRequest,
        gzip: bool,
        freshness: Freshness,
    ) -> Result<EncodedList, Refusal> {
        let asked_at = Instant::now();
        let version = build::version(&self.games, &self.mirror, &document);
        let key = CacheKey { document, gzip };
        let serves = |list: &EncodedList| list.is_fresh_enough(version, asked_at, freshness);
        match self.lists.get(&key).filter(serves) {
            Some(list) => Ok(list),
            // The future that builds a list is boxed, so that it does not enlarge every request's future.
            None => Box::pin(self.build_once(requester, key, serves)).await,
        }
    }

    /// Wraps a list's bytes for use in a reply. They count against the requester's share of the list memory
    /// until they have been sent.
    pub(crate) fn send(&self, requester: &Requester, list: Bytes) -> Result<Bytes, Refusal> {
        self.list_memory.send(requester, list)
    }

    async fn build_once(
        &self,
        requester: &Requester,
        key: CacheKey,
        serves: impl Fn(&EncodedList) -> bool,
    ) -> Result<EncodedList, Refusal> {
        if key.document.sort() == Some(Sort::Random) {
            return self.build(requester, key, || ()).await;
        }
        loop {
            match self.lists.get_value_or_guard_async(&key).await {
                Ok(list) if serves(&list) => return Ok(list),
                Ok(_) => drop(self.lists.remove_if(&key, |cached| !serves(cached))),
                Err(placeholder) => {
                    // Other callers that want this list wait on the cache placeholder. If our build is queued
                    // behind other work of our own host, we drop the placeholder, so that one of those
                    // callers can build the list instead.
                    let mut placeholder = Some(placeholder);
                    let list = self.build(requester, key.clone(), || placeholder = None).await?;
                    match placeholder {
                        Some(placeholder) => drop(placeholder.insert(list.clone())),
                        None => self.lists.insert(key, list.clone()),
                    }
                    return Ok(list);
                }
            }
        }
    }

    pub(crate) async fn until_loaded(&self) -> Result<(), Refusal> {
        let loaded = timeout(LONGEST_WAIT, self.mirror.until_loaded());
        loaded.await.map_err(|_| Refusal::store_unavailable())
    }

    async fn build(
        &self,
        requester: &Requester,
        key: CacheKey,
        on_delay: impl FnMut(),
    ) -> Result<EncodedList, Refusal> {
        self.until_loaded().await?;
        let memory = self.list_memory.reserve(requester.host());
        let work = build::build(self.games.clone(), self.mirror.clone(), key, memory);
        let list = self.scheduler.run_shared(requester, work, on_delay).await?;
        self.metrics.lists_built.inc();
        list
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mirror::ShardEvent;
    use crate::model::{ErrorCode, Shard};

    #[tokio::test]
    async fn a_query_that_panics_is_internal_and_not_busy() {
        static BROKEN: ListEncoder =
            ListEncoder { name: "broken", encode: EncodeFn::Addresses(|_| panic!("a bug")) };
        let games = Arc::new(GameIndex::default());
        let mirror = Arc::new(Mirror::new(games.clone()));
        for shard in Shard::all() {
            mirror.apply_shard_event(shard, ShardEvent::CaughtUp);
        }
        let directory = Directory::new(games, mirror, Metrics::new().unwrap().into(), None);
        let query =
            ListQuery { format: ListFormat::Protocol(&BROKEN), ..ListQuery::new(Game::FIRST) };
        let result = directory
            .encoded(&Requester::UNVERIFIED, ListRequest::Servers(query), false, Freshness::Current)
            .await;
        assert_eq!(result.err().unwrap().code, ErrorCode::Internal);
    }
}
