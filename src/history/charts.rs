//! Reads a game's or a server's figures for a range of time.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::DAY;
use super::counts::{self, PlayerCount};
use super::progress::Progress;
use super::range::{HistoryRange, Window};
use super::server_record::ServerRecord;
use crate::database::{Connection, Row, values};
use crate::model::{Game, IdOrAddress, Timestamp};

/// A game's servers and players over a range of time.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct GameHistory {
    /// The seconds that each point stands for.
    pub interval: u64,
    /// The points, oldest first. There is none for a time when the tracker was not running.
    pub points: Vec<GamePoint>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub(crate) struct GamePoint {
    /// The start of the interval.
    pub at: Timestamp,
    /// The mean number of listed servers.
    pub servers: f64,
    /// The mean number of players.
    pub players: f64,
    /// The most players in one sample.
    pub peak: u64,
}

/// A server's players and uptime over a range of time.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct ServerHistory {
    /// The id or address under which the history is stored.
    #[serde(skip)]
    pub key: IdOrAddress,
    /// The seconds that each point stands for.
    pub interval: u64,
    /// The points, oldest first. There is none for a time when the tracker was not running, or before the server
    /// was first seen.
    pub points: Vec<ServerPoint>,
    /// The share of the range for which the server was listed, from 0 to 1, or `null` if there are no points.
    pub uptime: Option<f64>,
    /// The most players in one sample of the range.
    pub peak: u64,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// The server's place in its game by mean humans over 7 days, counted from 1. It is omitted if the server has
    /// had none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub(crate) struct ServerPoint {
    /// The start of the interval.
    pub at: Timestamp,
    /// The mean number of players. A time when the server was down counts as empty.
    pub players: f64,
    /// The share of the interval for which the server was listed, from 0 to 1.
    pub uptime: f64,
    /// The most players in one sample.
    pub peak: u64,
}

/// The sums of some samples. Each sample counts for its seconds, so a change of the interval biases no mean.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub seconds: u64,
    /// The number of servers multiplied by the seconds. For one server, that is how long it was up.
    pub server_seconds: u64,
    pub player_seconds: u64,
    pub peak: u64,
}

impl Totals {
    pub(super) fn of_sample(seconds: u64, servers: u64, players: u64) -> Self {
        Self {
            seconds,
            server_seconds: servers * seconds,
            player_seconds: players * seconds,
            peak: players,
        }
    }

    pub(super) fn of_server(seconds: u64, count: Option<PlayerCount>) -> Self {
        Self::of_sample(seconds, count.is_some().into(), count.map_or(0, |it| it.players.into()))
    }

    fn mean_servers(self) -> f64 {
        self.mean(self.server_seconds)
    }

    fn mean_players(self) -> f64 {
        self.mean(self.player_seconds)
    }

    /// Rounds to six decimals, which is enough to show one missed sample in a year.
    fn mean(self, sum: u64) -> f64 {
        (sum as f64 / self.seconds as f64 * 1e6).round() / 1e6
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.server_seconds += other.server_seconds;
        self.player_seconds += other.player_seconds;
        self.peak = self.peak.max(other.peak);
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|totals| sum += totals);
        sum
    }
}

pub(super) struct ChartRequest {
    pub game: Game,
    pub range: HistoryRange,
    /// The current `history.interval`.
    pub interval: Duration,
    pub now: Timestamp,
}

/// Totals, each with the time at which it begins.
type TimedTotals = Vec<(u64, Totals)>;

impl ChartRequest {
    pub(super) fn read_game(&self, connection: &mut dyn Connection) -> Result<GameHistory> {
        let (game, Window { start, now, step }) = (self.game.as_str(), self.window());
        let (from, after) = self.samples_to_read(&Progress::load(connection, &self.game)?);
        let sql = "SELECT at, seconds, servers, players FROM history_samples \
                   WHERE game = $1 AND at BETWEEN $2 AND $3 AND number > $4";
        let mut all = connection.query(sql, values![game, from, now, after], |row| {
            Ok((row.take()?, Totals::of_sample(row.take()?, row.take()?, row.take()?)))
        })?;
        if self.range.is_daily() {
            let sql = "SELECT day, sampled_seconds, server_seconds, player_seconds, peak_players \
                       FROM history_game_days WHERE game = $1 AND day BETWEEN $2 AND $3";
            all.extend(connection.query(sql, values![game, start / DAY, now / DAY], read_day)?);
        }
        let point = |(at, totals): (Timestamp, Totals)| GamePoint {
            at,
            servers: totals.mean_servers(),
            players: totals.mean_players(),
            peak: totals.peak,
        };
        Ok(GameHistory { interval: step, points: self.points(all).map(point).collect() })
    }

    /// Reads the history of the server that has this record. With no record, the history is empty and begins now.
    pub(super) fn read_server(
        &self,
        connection: &mut dyn Connection,
        key: IdOrAddress,
        record: Option<&ServerRecord>,
    ) -> Result<ServerHistory> {
        let progress = Progress::load(connection, &self.game)?;
        let all = record
            .map(|it| self.read_totals(connection, it, &progress))
            .transpose()?
            .unwrap_or_default();
        let whole: Totals = all.iter().map(|&(_, totals)| totals).sum();
        let point = |(at, totals): (Timestamp, Totals)| ServerPoint {
            at,
            players: totals.mean_players(),
            uptime: totals.mean_servers(),
            peak: totals.peak,
        };
        Ok(ServerHistory {
            key: record.map_or(key, |record| record.key),
            interval: self.window().step,
            points: self.points(all).map(point).collect(),
            uptime: (whole.seconds > 0).then(|| whole.mean_servers()),
            peak: whole.peak,
            first_seen: record.map_or(self.now, |record| record.first_seen),
            last_seen: record.and_then(|record| record.last_seen).unwrap_or(progress.last_taken_at),
            rank: None,
        })
    }

    fn read_totals(
        &self,
        connection: &mut dyn Connection,
        record: &ServerRecord,
        progress: &Progress,
    ) -> Result<TimedTotals> {
        let (game, Window { start, now, .. }) = (self.game.as_str(), self.window());
        let (from, after) = self.samples_to_read(progress);
        let after = after.max(record.first_sample.saturating_sub(1));
        let sql = "SELECT at, seconds, (SELECT counts FROM history_counts WHERE block = $5 AND sample = number) \
                   FROM history_samples WHERE game = $1 AND at BETWEEN $2 AND $3 AND number > $4";
        let mut all =
            connection.query(sql, values![game, from, now, after, record.block()], |row| {
                let (at, seconds, bytes): (_, _, Option<Vec<u8>>) =
                    (row.take()?, row.take()?, row.take()?);
                let count =
                    bytes.and_then(|bytes| counts::unpack_counts(&bytes).nth(record.position())?);
                Ok((at, Totals::of_server(seconds, count)))
            })?;
        if self.range.is_daily() {
            // On a day for which the server has no row, it was down for as long as the game was sampled. On its
            // first day, only the samples since it was first seen count.
            let sql = "SELECT game_days.day, \
                       CASE WHEN game_days.day > $5 THEN game_days.sampled_seconds ELSE own.sampled_seconds END, \
                       COALESCE(up_seconds, 0), COALESCE(own.player_seconds, 0), COALESCE(own.peak_players, 0) \
                       FROM history_game_days AS game_days \
                       LEFT JOIN history_server_days AS own ON number = $4 AND own.day = game_days.day \
                       WHERE game = $1 AND game_days.day BETWEEN $2 AND $3 \
                       AND (game_days.day > $5 OR number IS NOT NULL)";
            let values = values![game, start / DAY, now / DAY, record.number, record.first_day];
            all.extend(connection.query(sql, values, read_day)?);
        }
        Ok(all)
    }

    fn window(&self) -> Window {
        self.range.window(self.interval, self.now)
    }

    /// Returns the earliest time of the samples to read, and the number after which they begin. A range with a point
    /// for each day needs only the samples that are not in the daily figures yet.
    fn samples_to_read(&self, progress: &Progress) -> (u64, u64) {
        match self.range.is_daily() {
            true => (self.window().start.max(progress.open_day * DAY), progress.last_summed_sample),
            false => (self.window().start, 0),
        }
    }

    /// Adds up the totals that fall into the same point.
    fn points(&self, all: TimedTotals) -> impl Iterator<Item = (Timestamp, Totals)> {
        let (step, mut points) = (self.window().step, BTreeMap::<_, Totals>::new());
        for (at, totals) in all {
            *points.entry(Timestamp::from_seconds(at / step * step)).or_default() += totals;
        }
        points.into_iter()
    }
}

fn read_day(row: &mut Row) -> Result<(u64, Totals)> {
    let (day, seconds): (u64, _) = (row.take()?, row.take()?);
    let totals = Totals {
        seconds,
        server_seconds: row.take()?,
        player_seconds: row.take()?,
        peak: row.take()?,
    };
    Ok((day * DAY, totals))
}
