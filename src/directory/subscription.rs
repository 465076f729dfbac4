//! Reads a game's journal on behalf of one event stream.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout};

use super::filter::Filter;
use super::journal::{BATCH_INTERVAL, EventJournal, JournalReader, ReaderFellBehind};
use crate::model::{ErrorCode, Refusal};
use crate::scheduler::{Requester, Scheduler};

/// A subscription to the changes of a game's servers that match a filter, starting when it is created.
pub(crate) struct EventSubscription {
    journal: Arc<EventJournal>,
    reader: Arc<JournalReader>,
    filter: Arc<Filter>,
    scheduler: Arc<Scheduler>,
}

impl EventSubscription {
    pub(super) fn new(
        journal: Arc<EventJournal>,
        filter: &Filter,
        scheduler: Arc<Scheduler>,
        on_falling_behind: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let reader = journal.add_reader(Box::new(on_falling_behind));
        Self { journal, reader, filter: filter.clone().into(), scheduler }
    }

    /// Waits until there is a new batch of changes and it has had time to close. If no change arrives, this
    /// returns after `longest`.
    pub(crate) async fn wait(&self, longest: Duration) {
        if timeout(longest, self.journal.until_opened(&self.reader)).await.is_ok() {
            // Random jitter of up to 50% keeps thousands of readers from waking at the same moment.
            sleep(BATCH_INTERVAL.mul_f32(1.0 + fastrand::f32() / 2.0)).await;
        }
    }

    /// Returns the next batch as encoded server-sent events, which are empty if no change matches the filter.
    /// `None` means that the caller should wait and retry: there is no closed batch to read, the host is over
    /// its rate limit, or the scheduler is too busy.
    pub(crate) async fn read(
        &mut self,
        requester: &Requester,
    ) -> Result<Option<Bytes>, ReaderFellBehind> {
        let Some(batch) = self.journal.peek(&self.reader)? else { return Ok(None) };
        if requester.check_limit().is_err() {
            return Ok(None);
        }
        let filter = self.filter.clone();
        match Box::pin(
            self.scheduler.run(requester, async move { batch.events_for(&filter).await }),
        )
        .await
        {
            Ok(events) => {
                requester.charge_for_sending(events.len());
                self.reader.advance();
                Ok(Some(events))
            }
            // The job panicked, and a retry of this batch would too. Reporting that the reader fell behind
            // makes its client start again from a snapshot.
            Err(Refusal { code: ErrorCode::Internal, .. }) => Err(ReaderFellBehind),
            Err(_) => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use tokio::time::advance;

    use super::*;
    use crate::directory::journal::{MAX_AGE, MAX_BYTES};
    use crate::directory::{GameIndex, ListQuery};
    use crate::mirror::{ChangeObserver, ListingChange};
    use crate::model::{Listing, MetaPairs, Patch, folds_so_far};
    use crate::testing::{CpuBudget, endpoint, listing};

    #[derive(Default)]
    struct Fixture {
        games: GameIndex,
        dropped_readers: Arc<AtomicUsize>,
    }

    impl Fixture {
        fn subscribe(&self, game: &str, parameters: &str) -> EventSubscription {
            let query = ListQuery::new(game.parse().unwrap()).with_parameters(parameters).unwrap();
            let dropped = self.dropped_readers.clone();
            let note = move || {
                dropped.fetch_add(1, Relaxed);
            };
            EventSubscription::new(
                self.games.journal(&query.game),
                &query.filter,
                Arc::default(),
                note,
            )
        }

        /// Changes the player count of one server `times` times. The server has a 1,000-byte `meta` value.
        fn change(&self, game: &str, times: u16) {
            let meta = MetaPairs::new(vec![("k", &"v".repeat(1000))]).ok();
            let details =
                Patch { meta, name: "Café".parse().ok(), ..Patch::default() }.into_details();
            for players in 0..times {
                let details = details.patched(Patch { players: Some(players), ..Patch::default() });
                let listing = Listing { details, ..listing(game, "192.0.2.1:1") };
                self.games.changed(&ListingChange::new(None, listing));
            }
        }
    }

    async fn count_events(subscription: &mut EventSubscription) -> Result<usize, ReaderFellBehind> {
        let mut count = 0;
        while let Some(events) = subscription.read(&Requester::UNVERIFIED).await? {
            count += str::from_utf8(&events).unwrap().matches("event: upsert").count();
        }
        Ok(count)
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_in_one_game_is_bounded_in_bytes_and_costs_another_game_no_reader() {
        let fixture = Fixture::default();
        let [mut flooded, mut bystander] = ["flood", "other"].map(|it| fixture.subscribe(it, ""));
        fixture.change("flood", 20_000);
        fixture.change("other", 500);
        assert!((MAX_BYTES / 2..MAX_BYTES).contains(&fixture.games.journal_bytes()));
        advance(BATCH_INTERVAL).await;
        assert_eq!(count_events(&mut flooded).await, Err(ReaderFellBehind));
        assert_eq!(count_events(&mut bystander).await, Ok(500));

        for _ in 0..2 {
            fixture.games.prune_journals();
        }
        assert_eq!(fixture.games.journal_bytes(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_reader_that_does_not_read_is_dropped_once_it_is_ten_seconds_behind() {
        let fixture = Fixture::default();
        let [mut stalled, mut quick] = [(); 2].map(|()| fixture.subscribe("game", ""));
        fixture.change("game", 3);
        for (wait, events, dropped) in [(MAX_AGE, 3, 0), (BATCH_INTERVAL, 0, 1), (MAX_AGE, 0, 1)] {
            advance(wait).await;
            assert_eq!(count_events(&mut quick).await, Ok(events));
            fixture.games.prune_journals();
            assert_eq!(fixture.dropped_readers.load(Relaxed), dropped);
        }
        assert_eq!(count_events(&mut stalled).await, Err(ReaderFellBehind));
    }

    #[tokio::test(start_paused = true)]
    async fn a_search_gets_each_server_that_starts_or_stops_matching_and_no_other() {
        let fixture = Fixture::default();
        let mut reader = fixture.subscribe("game", "search=ab");
        let mut random = fastrand::Rng::with_seed(1);
        let (mut did_match, mut expected) = (false, Vec::new());
        for players in 0..2000 {
            // With these values, "ab" can also appear across the boundary of two texts, which must not match.
            let [name, map] =
                [(); 2].map(|()| *random.choice(&["", "a", "b", "ba", "Àb"]).unwrap());
            let (name, map) = (name.parse().ok(), map.parse().ok());
            let details = Patch { name, map, players: Some(players), ..Patch::default() };
            let details = details.into_details();
            let is_match = [&*details.name, &details.map].contains(&"Àb");
            expected.extend(is_match.then_some("upsert").or(did_match.then_some("remove")));
            did_match = is_match;
            let listing = Listing { details, ..listing("game", "192.0.2.1:1") };
            fixture.games.changed(&ListingChange::new(None, listing));
        }
        advance(BATCH_INTERVAL).await;
        let mut text = String::new();
        while let Some(events) = reader.read(&Requester::UNVERIFIED).await.unwrap() {
            text.push_str(str::from_utf8(&events).unwrap());
        }
        let names = text.lines().filter_map(|line| line.strip_prefix("event: "));
        assert_eq!(Vec::from_iter(names), expected);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stream_is_charged_to_its_host_and_waits_while_that_is_over_its_limit() {
        let (fixture, budget) = (Fixture::default(), Arc::new(CpuBudget::default()));
        let host = endpoint("192.0.2.9:1").ip.host();
        let requester = Requester::new(host, Some(budget.clone())).for_stream();
        let mut reader = fixture.subscribe("game", "search=cafe");
        for is_served in [true, false] {
            fixture.change("game", 10);
            advance(BATCH_INTERVAL).await;
            assert_eq!(reader.read(&requester).await.unwrap().is_some(), is_served);
        }
        *budget.taken.lock() = Duration::ZERO;
        assert!(reader.read(&requester).await.unwrap().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn readers_share_one_encoding_and_fold_nothing() {
        let fixture = Fixture::default();
        let mut readers = ["", "", "search=cafe"].map(|it| fixture.subscribe("game", it));
        let folds = folds_so_far();
        fixture.change("game", 10);
        advance(BATCH_INTERVAL).await;
        let mut events = Vec::new();
        for reader in &mut readers {
            events.push(reader.read(&Requester::UNVERIFIED).await.unwrap().unwrap());
        }
        assert_eq!((events[0].as_ptr(), &events[0]), (events[1].as_ptr(), &events[2]));
        assert_eq!(folds_so_far() - folds, 1, "only the first write folds the name");
    }
}
