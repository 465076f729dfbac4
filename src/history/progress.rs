//! How far a game's history has come.

use std::time::Duration;

use anyhow::Result;

use crate::database::{Connection, values};
use crate::model::{Game, Timestamp};

/// One row of `history_games`.
#[derive(Default)]
pub(super) struct Progress {
    /// The number of the latest sample, when it was taken, and the longest TTL among its servers.
    pub last_sample: u64,
    pub last_taken_at: Timestamp,
    pub longest_ttl: Duration,
    /// The samples up to this number are in the daily figures. The later ones are all of `open_day`.
    pub last_summed_sample: u64,
    pub open_day: u64,
    pub open_day_seconds: u64,
    /// The seconds of the samples that are kept, and of all that were ever stored.
    pub recent_seconds: u64,
    pub total_seconds: u64,
}

impl Progress {
    pub(super) fn load(connection: &mut dyn Connection, game: &Game) -> Result<Self> {
        let sql = "SELECT last_sample, last_taken_at, longest_ttl, last_summed_sample, open_day, \
                   open_day_seconds, recent_seconds, total_seconds FROM history_games WHERE game = $1";
        let found = connection.query_one(sql, values![game.as_str()], |row| {
            Ok(Self {
                last_sample: row.take()?,
                last_taken_at: row.take()?,
                longest_ttl: Duration::from_secs(row.take()?),
                last_summed_sample: row.take()?,
                open_day: row.take()?,
                open_day_seconds: row.take()?,
                recent_seconds: row.take()?,
                total_seconds: row.take()?,
            })
        })?;
        Ok(found.unwrap_or_default())
    }

    pub(super) fn save(&self, connection: &mut dyn Connection, game: &Game) -> Result<()> {
        connection.execute("DELETE FROM history_games WHERE game = $1", values![game.as_str()])?;
        let row = values![
            game.as_str(),
            self.last_sample,
            self.last_taken_at,
            self.longest_ttl.as_secs(),
            self.last_summed_sample,
            self.open_day,
            self.open_day_seconds,
            self.recent_seconds,
            self.total_seconds,
        ];
        let sql = "INSERT INTO history_games VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        connection.execute(sql, row).map(drop)
    }
}
