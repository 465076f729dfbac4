//! Reads the past figures of a game or a server, from a tracker that keeps history for the game.

use serde::{Deserialize, Serialize};

use super::{Client, Error, encode_path_segment, game_path};

/// A game's servers and players over a range of time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GameHistory {
    /// The seconds that each point stands for.
    pub interval: u64,
    /// The points, oldest first. There is none for a time when the tracker was not running.
    pub points: Vec<GamePoint>,
}

/// A game's figures for one interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GamePoint {
    /// The start of the interval, as an RFC 3339 date.
    pub at: String,
    /// The mean number of listed servers.
    pub servers: f64,
    /// The mean number of players.
    pub players: f64,
    /// The most players in one sample.
    pub peak: u64,
}

/// A server's players and uptime over a range of time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServerHistory {
    /// The seconds that each point stands for.
    pub interval: u64,
    /// The points, oldest first. There is none for a time when the tracker was not running.
    pub points: Vec<ServerPoint>,
    /// The share of the range for which the server was listed, from 0 to 1, or `None` if there are no points.
    pub uptime: Option<f64>,
    /// The most players in one sample of the range.
    pub peak: u64,
    /// When the server was first listed, as an RFC 3339 date.
    pub first_seen: String,
    /// When the server was last known to be listed, as an RFC 3339 date.
    pub last_seen: String,
    /// The server's place in its game by mean humans over 7 days, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
}

/// A server's figures for one interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServerPoint {
    /// The start of the interval, as an RFC 3339 date.
    pub at: String,
    /// The mean number of players. A time when the server was down counts as empty.
    pub players: f64,
    /// The share of the interval for which the server was listed, from 0 to 1.
    pub uptime: f64,
    /// The most players in one sample.
    pub peak: u64,
}

impl Client {
    /// Returns a game's history. `range` is `1h`, `24h`, `7d`, `30d` or `1y`.
    pub async fn game_history(&self, game: &str, range: &str) -> Result<GameHistory, Error> {
        self.get(game_path(game, &format!("history?range={}", encode_path_segment(range)))).await
    }

    /// Returns the history of the server with this `id` or `IP:PORT`, which may be down. Returns `None` if the
    /// server has none. `range` is as for [`Self::game_history`].
    pub async fn server_history(
        &self,
        game: &str,
        server: &str,
        range: &str,
    ) -> Result<Option<ServerHistory>, Error> {
        let [server, range] = [server, range].map(encode_path_segment);
        match self.get(game_path(game, &format!("lookup/{server}/history?range={range}"))).await {
            Err(error) if error.code() == Some("not_registered") => Ok(None),
            found => found.map(Some),
        }
    }
}
