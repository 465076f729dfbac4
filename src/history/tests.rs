//! Drives the log with time moved by hand, on both databases, and compares what it stores with a calculation that
//! shares no code with it.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use strum::IntoEnumIterator;

use super::charts::ChartRequest;
use super::counts::PlayerCount;
use super::record_table::RecordTable;
use super::sample::Sample;
use super::server_record::ServerRecord;
use super::{DAY, HistoryRange, ServerHistory, game_log};
use crate::config::HistorySettings;
use crate::database::Database;
use crate::database::conformance::{assert_survives_a_move, contents, on_both_databases};
use crate::directory::CountedServer;
use crate::model::{Game, IdOrAddress, Listing, Patch, StableId, Timestamp};
use crate::testing::listing;

const HOUR: u64 = 3600;
/// 2026-01-01 at 00:00 UTC. The year that follows has both of Europe's and America's changes of daylight saving.
const START: u64 = 1_767_225_600;

on_both_databases!(
    a_year_of_players_and_outages_is_read_back_exactly,
    a_flood_of_short_lived_servers_pushes_out_no_established_one,
    old_figures_go_but_a_clock_that_is_briefly_wrong_deletes_nothing,
    servers_that_register_again_after_a_stop_were_never_down,
    a_shorter_interval_counts_no_time_twice,
);

/// The players and bots of each server that is up, by its number.
type Counts = BTreeMap<u32, (u16, u16)>;

/// A log, and the samples that it should have accepted, in the order in which it got them.
struct Tracker {
    database: Arc<Database>,
    settings: HistorySettings,
    unsent: Vec<Arc<Sample>>,
    known: Vec<(u64, u64, Counts)>,
}

fn game() -> Game {
    "game".parse().unwrap()
}

/// Server 0 has an id, and a new address every day.
fn server(number: u32, at: u64) -> Listing {
    let port = if number == 0 { 1 + at / DAY % 1000 } else { 1 };
    let plain =
        listing("game", &format!("{}:{port}", std::net::Ipv4Addr::from_bits(0xc000_0000 + number)));
    let details =
        Patch { id: (number == 0).then_some(StableId([7; 16])), ..Patch::default() }.into_details();
    Listing { details, registered_at: Timestamp::from_seconds(at), ..plain }
}

fn key(number: u32) -> IdOrAddress {
    server(number, 0).id_or_address()
}

fn sample(at: u64, seconds: u64, counts: &Counts) -> Sample {
    let (taken_at, running_for) = (Timestamp::from_seconds(at), Duration::from_secs(1000 * DAY));
    let (longest_ttl, servers) = Default::default();
    let mut sample =
        Sample { game: game(), at, seconds, taken_at, running_for, longest_ttl, servers };
    for (&number, &(players, bots)) in counts {
        sample.push(CountedServer { listing: server(number, at), public: None }, None);
        sample.servers.last_mut().unwrap().count = Some(PlayerCount { players, bots });
    }
    sample
}

impl Tracker {
    fn new(database: Arc<Database>) -> Self {
        Self {
            database,
            settings: HistorySettings::default(),
            unsent: Vec::new(),
            known: Vec::new(),
        }
    }

    fn add(&mut self, at: u64, seconds: u64, counts: Counts) {
        self.unsent.push(sample(at, seconds, &counts).into());
        self.known.push((at, seconds, counts));
    }

    /// Offers the unsent samples, and returns how many were stored.
    async fn store(&mut self) -> u64 {
        let (samples, settings) = (std::mem::take(&mut self.unsent), self.settings);
        self.database
            .write(move |it| game_log::append(it, &game(), &samples, settings))
            .await
            .unwrap()
            .samples
    }

    fn request(&self, range: HistoryRange, now: u64) -> ChartRequest {
        let interval = Duration::from_secs(self.known.last().unwrap().1);
        ChartRequest { game: game(), range, interval, now: Timestamp::from_seconds(now) }
    }

    async fn of_server(&self, number: u32, range: HistoryRange, now: u64) -> Option<ServerHistory> {
        let request = self.request(range, now);
        let read = self.database.read(move |it| {
            let record = ServerRecord::find(it, &game(), key(number), false)?;
            record.map(|record| request.read_server(it, record.key, Some(&record))).transpose()
        });
        read.await.unwrap()
    }

    /// Returns, for each point, its time, its mean servers, its mean players and its peak. With `only`, these are
    /// of that one server, from its first sample on.
    fn expected(&self, only: Option<u32>, length: u64, step: u64, now: u64) -> Vec<[f64; 4]> {
        let first = self
            .known
            .iter()
            .position(|(.., counts)| only.is_none_or(|it| counts.contains_key(&it)));
        let known = &self.known[first.unwrap_or(self.known.len())..];
        let starts = (0..length / step).rev().map(|back| now - now % step - back * step);
        let point = |start: u64| {
            let (mut time, mut servers, mut players, mut peak) = (0.0, 0.0, 0.0, 0.0_f64);
            for (_, seconds, counts) in
                known.iter().filter(|(at, ..)| (start..start + step).contains(at) && *at <= now)
            {
                let own = counts.iter().filter(|(number, _)| only.is_none_or(|it| it == **number));
                let (up, playing) =
                    own.fold((0.0, 0.0), |sum, (_, it)| (sum.0 + 1.0, sum.1 + f64::from(it.0)));
                let seconds = *seconds as f64;
                (time, servers, players) =
                    (time + seconds, servers + up * seconds, players + playing * seconds);
                peak = peak.max(playing);
            }
            (time > 0.0).then_some([start as f64, servers / time, players / time, peak])
        };
        starts.filter_map(point).collect()
    }

    async fn check(&self, servers: u32, now: u64) {
        let interval = self.known.last().unwrap().1;
        let shapes = [
            (HOUR, interval),
            (DAY, interval.max(300)),
            (7 * DAY, HOUR),
            (30 * DAY, DAY),
            (365 * DAY, DAY),
        ];
        let assert_close = |what: &str, got: Vec<[f64; 4]>, expected: &[[f64; 4]]| {
            assert_eq!(got.len(), expected.len(), "{what}");
            for (got, expected) in got.iter().zip(expected) {
                assert!(
                    (0..4).all(|it| (got[it] - expected[it]).abs() < 1e-6),
                    "{what}: {got:?} for {expected:?}"
                );
            }
        };
        for (range, (length, step)) in HistoryRange::iter().zip(shapes) {
            let request = self.request(range, now);
            let history = self.database.read(move |it| request.read_game(it)).await.unwrap();
            let points = history
                .points
                .iter()
                .map(|it| [it.at.seconds() as f64, it.servers, it.players, it.peak as f64]);
            assert_close(
                &format!("{range:?}"),
                points.collect(),
                &self.expected(None, length, step, now),
            );
            assert_eq!(history.interval, step);

            for number in 0..servers {
                let (what, expected) = (
                    format!("{range:?} of {number}"),
                    self.expected(Some(number), length, step, now),
                );
                let seen = Vec::from_iter(
                    self.known.iter().filter(|it| it.2.contains_key(&number)).map(|it| it.0),
                );
                let Some(history) = self.of_server(number, range, now).await else {
                    assert!(seen.is_empty(), "{what}");
                    continue;
                };
                let points = history
                    .points
                    .iter()
                    .map(|it| [it.at.seconds() as f64, it.uptime, it.players, it.peak as f64]);
                assert_close(&what, points.collect(), &expected);
                assert_eq!(
                    [history.first_seen, history.last_seen].map(Timestamp::seconds),
                    [seen[0], seen[seen.len() - 1]]
                );

                let start = now - now % step + step - length;
                let since_first = self.known.iter().skip_while(|it| !it.2.contains_key(&number));
                let inside = Vec::from_iter(since_first.filter(|it| (start..=now).contains(&it.0)));
                let seconds = |is_up_only: bool| -> u64 {
                    inside
                        .iter()
                        .filter(|it| !is_up_only || it.2.contains_key(&number))
                        .map(|it| it.1)
                        .sum()
                };
                let uptime = seconds(true) as f64 / seconds(false) as f64;
                assert!(
                    history.uptime.map_or(uptime.is_nan(), |it| (it - uptime).abs() < 1e-6),
                    "{what}"
                );
                assert_eq!(
                    history.peak as f64,
                    expected.iter().map(|it| it[3]).fold(0.0, f64::max),
                    "{what}"
                );
            }
        }
        self.check_ranks(servers).await;
    }

    async fn check_ranks(&self, servers: u32) {
        let (mut humans, mut time) = (vec![0; servers as usize], 0);
        for (_, seconds, counts) in self.known.iter().rev() {
            time += seconds;
            if time > 7 * DAY {
                break;
            }
            counts.iter().for_each(|(&number, it)| {
                humans[number as usize] += u64::from(it.0 - it.1) * seconds
            });
        }
        let rank = |own: &u64| {
            (*own > 0).then(|| 1 + humans.iter().filter(|&other| other > own).count() as u32)
        };
        let ranking = self
            .database
            .read(|it| Ok(RecordTable::load(it, &game())?.ranking(|_| true)))
            .await
            .unwrap();
        let ranks = (0..servers).map(|number| ranking.rank(key(number)));
        assert_eq!(Vec::from_iter(ranks), Vec::from_iter(humans.iter().map(rank)));
    }
}

/// Returns eight servers' counts at a time of the year. They are: a steady one with an id; one that is down every
/// night; one that is down at random; one full of bots; one that comes in the summer; one that leaves in the autumn;
/// a huge one that is away for weeks; and one that ties with the first.
fn counts_at(at: u64, random: &mut fastrand::Rng) -> Counts {
    let (day, hour) = ((at - START) / DAY, (at / HOUR % 24) as u16);
    let is_up = [
        true,
        hour >= 6,
        random.u8(..10) > 0,
        true,
        at > START + 180 * DAY + 5 * HOUR,
        day < 300,
        day % 50 < 25,
        true,
    ];
    let counts = [
        (hour, 0),
        (30 - hour, 2),
        (random.u16(..200), 0),
        (20, 20),
        (5, 1),
        (9, 0),
        (u16::MAX - hour, 300),
        (hour + 1, 1),
    ];
    (0..).zip(counts).zip(is_up).filter_map(|(server, is_up)| is_up.then_some(server)).collect()
}

async fn a_year_of_players_and_outages_is_read_back_exactly(database: Arc<Database>) {
    let (mut tracker, random) = (Tracker::new(database), &mut fastrand::Rng::with_seed(1));
    let (mut at, end) = (START + 7 * HOUR, START + 370 * DAY + 13 * HOUR);
    while at < end {
        let seconds = if at < end - 3 * DAY { HOUR } else { 300 };
        let day = (at - START) / DAY;
        // Muster is stopped for three days in the spring, and for two hours on the last day.
        if !(100..103).contains(&day) && !(end - 5 * HOUR..end - 3 * HOUR).contains(&at) {
            tracker.add(at, seconds, counts_at(at, random));
        }
        // The clock is set back, by two hours and by a month, and the times that come again are not stored twice.
        if at % (45 * DAY) == 0 && day > 31 {
            let again = [2 * HOUR, 30 * DAY]
                .map(|back| at - back)
                .into_iter()
                .filter(|at| tracker.known.iter().any(|it| it.0 == *at));
            tracker.unsent.extend(Vec::from_iter(
                again.map(|at| sample(at, seconds, &[(0, (999, 0))].into()).into()),
            ));
        }
        // The clock is two years ahead for half an hour.
        if at == end - DAY {
            (0..6).for_each(|turn| {
                tracker.add(at + 730 * DAY + 300 * turn, 300, counts_at(at, random))
            });
        }
        if tracker.unsent.len() >= 97 {
            tracker.store().await;
        }
        if [START + 30 * HOUR, START + 104 * DAY, START + 183 * DAY + 23 * HOUR].contains(&at) {
            tracker.store().await;
            tracker.check(8, at + 10).await;
        }
        at += seconds;
    }
    tracker.store().await;
    tracker.check(8, end - 1).await;
    assert_survives_a_move(&tracker.database).await;
}

async fn a_flood_of_short_lived_servers_pushes_out_no_established_one(database: Arc<Database>) {
    let mut tracker = Tracker::new(database);
    tracker.settings.max_servers = 300.try_into().unwrap();
    let servers =
        |numbers: std::ops::Range<u32>| Counts::from_iter(numbers.map(|number| (number, (3, 0))));
    (0..48).for_each(|hour| tracker.add(START + hour * HOUR, HOUR, servers(0..10)));
    // The ten honest servers are down, while waves of 400 others come and go. Each wave claims to be a day old.
    for wave in 0..6 {
        let at = START + (48 + u64::from(wave)) * HOUR;
        let mut fakes = sample(at, HOUR, &servers(1000 * (wave + 1)..1000 * (wave + 1) + 400));
        fakes
            .servers
            .iter_mut()
            .for_each(|it| it.registered_at = Timestamp::from_seconds(at - DAY));
        tracker.unsent.push(fakes.into());
    }
    tracker.store().await;
    let (now, records) = (
        START + 54 * HOUR,
        tracker.database.read(|it| ServerRecord::all(it, &game())).await.unwrap(),
    );
    assert_eq!(records.len(), 300);
    for number in 0..10 {
        assert_eq!(
            tracker.of_server(number, HistoryRange::Week, now).await.unwrap().uptime,
            Some(0.888889)
        );
    }
    // A server that has taken another's number has none of that one's counts.
    let mut newcomers = 0;
    for number in 5000..5400 {
        let Some(history) = tracker.of_server(number, HistoryRange::Year, now).await else {
            continue;
        };
        assert_eq!(
            (history.points.len(), history.uptime, history.points[0].players),
            (1, Some(0.5), 1.5)
        );
        newcomers += 1;
    }
    assert_eq!(newcomers, 290);
}

async fn old_figures_go_but_a_clock_that_is_briefly_wrong_deletes_nothing(database: Arc<Database>) {
    let mut tracker = Tracker::new(database);
    tracker.settings.keep = Duration::from_secs(3 * DAY);
    let other = Arc::new(Sample {
        game: "other".parse().unwrap(),
        ..sample(START, HOUR, &[(5, (1, 0))].into())
    });
    let settings = tracker.settings;
    tracker
        .database
        .write(move |it| game_log::append(it, &other.game.clone(), &[other], settings))
        .await
        .unwrap();
    let add_days = |tracker: &mut Tracker, days: std::ops::Range<u64>, number| {
        let hours = days.start * 24..days.end * 24;
        hours.for_each(|hour| {
            tracker.add(START + hour * HOUR, HOUR, [(1, (4, 0)), (number, (2, 0))].into())
        });
    };
    add_days(&mut tracker, 0..2, 2);
    (0..2).for_each(|hour| tracker.add(START + 900 * DAY + hour * HOUR, HOUR, Counts::new()));
    add_days(&mut tracker, 2..3, 3);
    tracker.store().await;
    tracker.check(4, START + 3 * DAY - 1).await;

    add_days(&mut tracker, 3..12, 3);
    tracker.store().await;
    let now = START + 12 * DAY - 1;
    assert!(tracker.of_server(2, HistoryRange::Year, now).await.is_none());
    for (range, points) in [(HistoryRange::Year, 4), (HistoryRange::Week, 4 * 24)] {
        assert_eq!(tracker.of_server(1, range, now).await.unwrap().points.len(), points);
    }
    assert!(contents(&tracker.database).await.iter().all(|row| !row.contains("other")));
}

async fn servers_that_register_again_after_a_stop_were_never_down(database: Arc<Database>) {
    let mut tracker = Tracker::new(database);
    tracker.add(START, 10, [(1, (1, 0)), (2, (1, 0))].into());
    tracker.store().await;
    let mut offer = async |at, running_for, numbers: &[u32]| {
        let counts = numbers.iter().map(|&number| (number, (1, 0))).collect();
        let running_for = Duration::from_secs(running_for);
        tracker.unsent.push(Sample { running_for, ..sample(START + at, 10, &counts) }.into());
        tracker.store().await
    };
    // The servers' TTL is 60 s. The gap ends when they are all back, and a server that goes after that is down.
    let after_first_stop =
        [offer(500, 0, &[]).await, offer(510, 10, &[1]).await, offer(520, 20, &[1, 2]).await];
    assert_eq!((after_first_stop, offer(530, 30, &[1]).await), ([0, 0, 1], 1));
    // A server that does not come back is down once it has had its TTL.
    assert_eq!([offer(950, 50, &[]).await, offer(960, 60, &[]).await], [0, 1]);
}

async fn a_shorter_interval_counts_no_time_twice(database: Arc<Database>) {
    let mut tracker = Tracker::new(database);
    tracker.add(START, HOUR, Counts::new());
    tracker.add(START + 300, 300, Counts::new());
    assert_eq!(tracker.store().await, 1);
    (11..14).for_each(|turn| tracker.add(START + 300 * turn, 300, Counts::new()));
    assert_eq!(tracker.store().await, 2);
}
