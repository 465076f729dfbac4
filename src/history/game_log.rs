//! Stores one game's samples, sums each finished day, and deletes what has grown too old.
//!
//! Everything here runs in one write transaction, and reads its state from the database. Any front end can
//! therefore store the next sample, and a sample that two of them offer is stored once.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::DAY;
use super::charts::Totals;
use super::counts::{self, BLOCK_SIZE};
use super::progress::Progress;
use super::record_table::{BlockCounts, RecordTable};
use super::sample::Sample;
use crate::config::HistorySettings;
use crate::database::{Connection, values};
use crate::model::{Game, Timestamp};

/// The samples are kept, and count towards ranks, until later ones add up to this many seconds. A gap therefore
/// does not shorten the time that a rank covers.
const RECENT_SECONDS: u64 = 7 * DAY;
/// Old figures are deleted once a day, when the day has more than this many seconds of samples, not counting its first
/// and its latest, which may have been taken at once. So a clock that is wrong for less than that deletes nothing.
const TRUSTED_AFTER_SECONDS: u64 = 3600;
/// The longest that samples are left out after a start, while servers register again.
const LONGEST_WARM_UP: Duration = Duration::from_secs(900);

/// What [`append`] has done.
#[derive(Default)]
pub(super) struct Appended {
    pub samples: u64,
    /// How often a server was left out of a sample, because `history.max_servers` was reached.
    pub servers_without_room: u64,
}

/// Stores those of the game's `samples` that the database lacks.
pub(super) fn append(
    connection: &mut dyn Connection,
    game: &Game,
    samples: &[impl AsRef<Sample>],
    settings: HistorySettings,
) -> Result<Appended> {
    let mut new = Vec::new();
    for sample in samples.iter().map(AsRef::as_ref) {
        let is_repeated =
            new.iter().any(|other: &&Sample| other.at < sample.end() && sample.at < other.end());
        new.extend((!is_repeated && !is_time_taken(connection, sample)?).then_some(sample));
    }
    if new.is_empty() {
        return Ok(Appended::default());
    }
    let (progress, servers) =
        (Progress::load(connection, game)?, RecordTable::load(connection, game)?);
    let mut log =
        GameLog { connection, game, progress, servers, settings, appended: Appended::default() };
    for sample in new {
        if !log.is_warming_up(sample) {
            log.store(sample)?;
        }
    }
    log.servers.save(log.connection)?;
    log.progress.save(log.connection, game)?;
    Ok(log.appended)
}

/// Returns true if a sample is stored for any part of this time, or may have been and has since been summed and
/// deleted. The second can happen only after the clock has been set back. No sample is longer than an hour.
fn is_time_taken(connection: &mut dyn Connection, sample: &Sample) -> Result<bool> {
    let sql = "SELECT 1 WHERE EXISTS (SELECT 1 FROM history_samples \
                   WHERE game = $1 AND at >= $5 AND at < $4 AND at + seconds > $2) \
               OR (EXISTS (SELECT 1 FROM history_game_days WHERE game = $1 AND day = $3) \
                   AND NOT EXISTS (SELECT 1 FROM history_samples WHERE game = $1 AND at < $2))";
    let values = values![
        sample.game.as_str(),
        sample.at,
        sample.at / DAY,
        sample.end(),
        sample.at.saturating_sub(3600)
    ];
    Ok(connection.query_one(sql, values, |_| Ok(()))?.is_some())
}

struct GameLog<'a> {
    connection: &'a mut dyn Connection,
    game: &'a Game,
    progress: Progress,
    servers: RecordTable,
    settings: HistorySettings,
    appended: Appended,
}

impl GameLog<'_> {
    /// Returns true if the sample may lack servers only because Muster was not running. Their listings may have
    /// expired meanwhile, so they are given one TTL in which to register again. Until they all have, the gap goes on.
    fn is_warming_up(&self, sample: &Sample) -> bool {
        // The stored time has been rounded down to a whole second.
        let since_last = sample.taken_at - (self.progress.last_taken_at + Duration::from_secs(1));
        since_last > sample.running_for
            && sample.running_for < self.progress.longest_ttl.min(LONGEST_WARM_UP)
            && self.servers.is_any_missing_from(sample)
    }

    fn store(&mut self, sample: &Sample) -> Result<()> {
        if sample.at / DAY != self.progress.open_day {
            self.sum_open_day()?;
            (self.progress.open_day, self.progress.open_day_seconds) = (sample.at / DAY, 0);
        }
        let max_servers = self.settings.max_servers.get() as usize;
        let refused = self.servers.admit(self.connection, sample, &self.progress, max_servers)?;
        let blocks = self.servers.apply(sample, &self.progress);

        let number = self.progress.last_sample + 1;
        let rows = blocks
            .iter()
            .map(|(&block, counts)| values![block, number, counts::pack_counts(counts)]);
        self.connection.execute_each(
            "INSERT INTO history_counts VALUES ($1, $2, $3)",
            &Vec::from_iter(rows),
        )?;
        let players: u64 = sample.counts().map(|count| u64::from(count.players)).sum();
        let servers = sample.counts().count() as u64;
        let row = values![self.game.as_str(), number, sample.at, sample.seconds, servers, players];
        self.connection
            .execute("INSERT INTO history_samples VALUES ($1, $2, $3, $4, $5, $6)", row)?;

        let progress = &mut self.progress;
        let trusted_after = TRUSTED_AFTER_SECONDS + 2 * sample.seconds;
        let was_trusted = progress.open_day_seconds > trusted_after;
        (progress.last_sample, progress.last_taken_at) = (number, sample.taken_at);
        progress.longest_ttl = sample.longest_ttl;
        progress.open_day_seconds += sample.seconds;
        progress.recent_seconds += sample.seconds;
        progress.total_seconds += sample.seconds;
        self.appended.samples += 1;
        self.appended.servers_without_room += refused as u64;

        if !was_trusted && progress.open_day_seconds > trusted_after {
            self.delete_old_figures()?;
        }
        while self.progress.recent_seconds > RECENT_SECONDS
            && self.delete_oldest_sample(u64::MAX)?
        {}
        Ok(())
    }

    /// Adds the samples that have not been summed to the daily figures of their day.
    fn sum_open_day(&mut self) -> Result<()> {
        let Progress { last_summed_sample, open_day, .. } = self.progress;
        let sql = "SELECT number, seconds, servers, players FROM history_samples WHERE game = $1 AND number > $2";
        let samples =
            self.connection.query(sql, values![self.game.as_str(), last_summed_sample], |row| {
                Ok((row.take::<u64>()?, Totals::of_sample(row.take()?, row.take()?, row.take()?)))
            })?;
        let samples = BTreeMap::from_iter(samples);
        if samples.is_empty() {
            return Ok(());
        }
        let day: Totals = samples.values().copied().sum();
        self.connection.execute(
            "INSERT INTO history_game_days AS days VALUES ($1, $2, $3, $4, $5, $6) \
             ON CONFLICT (game, day) DO UPDATE SET sampled_seconds = days.sampled_seconds + $3, \
             server_seconds = days.server_seconds + $4, player_seconds = days.player_seconds + $5, \
             peak_players = CASE WHEN days.peak_players > $6 THEN days.peak_players ELSE $6 END",
            values![
                self.game.as_str(),
                open_day,
                day.seconds,
                day.server_seconds,
                day.player_seconds,
                day.peak
            ],
        )?;

        for (block, records) in self.servers.by_block() {
            let mut days = vec![Totals::default(); BLOCK_SIZE as usize];
            let sql = "SELECT sample, counts FROM history_counts WHERE block = $1 AND sample > $2";
            self.connection.for_each_row(
                sql,
                &[block.into(), last_summed_sample.into()],
                &mut |mut row| {
                    let (number, bytes): (u64, Vec<u8>) = (row.take()?, row.take()?);
                    let seconds = samples.get(&number).map_or(0, |sample| sample.seconds);
                    let counts = Vec::from_iter(counts::unpack_counts(&bytes));
                    for record in records.iter().filter(|record| record.first_sample <= number) {
                        days[record.position()] +=
                            Totals::of_server(seconds, counts[record.position()]);
                    }
                    Ok(())
                },
            )?;
            let rows = records.iter().filter_map(|record| {
                let own = Some(days[record.position()]).filter(|own| own.server_seconds > 0)?;
                let sampled = match record.first_sample <= last_summed_sample {
                    true => day.seconds,
                    false => samples.range(record.first_sample..).map(|(_, it)| it.seconds).sum(),
                };
                Some(values![
                    own.player_seconds,
                    record.number,
                    open_day,
                    sampled,
                    own.server_seconds,
                    own.peak
                ])
            });
            self.connection.execute_each(
                "INSERT INTO history_server_days AS days VALUES ($1, $2, $3, $4, $5, $6) \
                 ON CONFLICT (number, day) DO UPDATE SET player_seconds = days.player_seconds + $1, \
                 sampled_seconds = days.sampled_seconds + $4, up_seconds = days.up_seconds + $5, \
                 peak_players = CASE WHEN days.peak_players > $6 THEN days.peak_players ELSE $6 END",
                &Vec::from_iter(rows),
            )?;
        }
        self.progress.last_summed_sample = self.progress.last_sample;
        Ok(())
    }

    /// Deletes the sample that was stored first, if its time is before `before`. Returns true if it deleted one.
    fn delete_oldest_sample(&mut self, before: u64) -> Result<bool> {
        let game = self.game.as_str();
        let sql = "SELECT number, at, seconds FROM history_samples WHERE game = $1 ORDER BY number LIMIT 1";
        let oldest = self.connection.query_one(sql, values![game], |row| {
            Ok([row.take::<u64>()?, row.take()?, row.take()?])
        })?;
        let Some([number, _, seconds]) = oldest.filter(|&[_, at, _]| at < before) else {
            return Ok(false);
        };
        let sql = "DELETE FROM history_counts \
                   WHERE block IN (SELECT block FROM history_blocks WHERE game = $1) AND sample = $2 \
                   RETURNING block, counts";
        let blocks = self.connection.query(sql, values![game, number], |row| {
            Ok((row.take()?, counts::unpack_counts(&row.take::<Vec<u8>>()?).collect()))
        })?;
        self.servers.subtract(number, seconds, &BlockCounts::from_iter(blocks));
        let sql = "DELETE FROM history_samples WHERE game = $1 AND number = $2";
        self.connection.execute(sql, values![game, number])?;
        self.progress.recent_seconds = self.progress.recent_seconds.saturating_sub(seconds);
        Ok(true)
    }

    /// Deletes the days that ended more than `history.keep` ago, the servers that were last seen on one of them, and
    /// the games that have had no sample since.
    fn delete_old_figures(&mut self) -> Result<()> {
        let first_day = self.progress.open_day.saturating_sub(self.settings.keep.as_secs() / DAY);
        let (game, first_time) = (self.game.as_str(), Timestamp::from_seconds(first_day * DAY));
        while self.delete_oldest_sample(first_time.seconds())? {}
        self.servers.delete_unseen_since(self.connection, first_time)?;
        for sql in [
            "DELETE FROM history_game_days WHERE game = $1 AND day < $2",
            "DELETE FROM history_server_days \
             WHERE number IN (SELECT number FROM history_servers WHERE game = $1) AND day < $2",
        ] {
            self.connection.execute(sql, values![game, first_day])?;
        }
        let sql = "SELECT game FROM history_games WHERE game <> $1 AND last_taken_at < $2";
        let unused = self
            .connection
            .query(sql, values![game, first_time], |row| Ok(values![row.take::<String>()?]))?;
        for sql in [
            "DELETE FROM history_server_days WHERE number IN (SELECT number FROM history_servers WHERE game = $1)",
            "DELETE FROM history_counts WHERE block IN (SELECT block FROM history_blocks WHERE game = $1)",
            "DELETE FROM history_servers WHERE game = $1",
            "DELETE FROM history_blocks WHERE game = $1",
            "DELETE FROM history_samples WHERE game = $1",
            "DELETE FROM history_game_days WHERE game = $1",
            "DELETE FROM history_games WHERE game = $1",
        ] {
            self.connection.execute_each(sql, &unused)?;
        }
        Ok(())
    }
}
