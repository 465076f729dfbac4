//! History: how many players each game and each server has had, and when each server was up.
//!
//! `sampler` takes a `sample` of each game at every interval, and `game_log` stores it in the database. The log
//! keeps the samples of the last 7 days, and one row for each earlier day. `record_table` gives each server a
//! number, under which its `server_record` and its `counts` are stored, and works out the ranks. `charts` reads
//! the figures back for a `range`.

mod charts;
mod counts;
mod game_log;
mod progress;
mod range;
mod record_table;
mod sample;
mod sampler;
mod server_record;
#[cfg(test)]
mod tests;

#[cfg(any(test, fuzzing))]
pub(crate) use self::counts::fuzz;

use std::sync::Arc;
use std::time::Duration;

use self::charts::ChartRequest;
pub(crate) use self::charts::{GameHistory, ServerHistory};
pub(crate) use self::range::HistoryRange;
pub(crate) use self::sampler::Sampler;
use self::server_record::ServerRecord;
use crate::database::{self, Database};
use crate::directory::Directory;
use crate::gate::Gate;
use crate::mirror::Mirror;
use crate::model::{Endpoint, ErrorCode, Game, IdOrAddress, Refusal};
use crate::scheduler::Requester;

/// Seconds in a day. Days are in UTC, so daylight saving does not affect them.
const DAY: u64 = 86_400;
/// How long a request for history waits for the database.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// Answers requests for history.
#[derive(Clone)]
pub(crate) struct History {
    pub database: Option<Arc<Database>>,
    pub directory: Arc<Directory>,
    pub gate: Arc<Gate>,
    pub mirror: Arc<Mirror>,
}

/// What history remembers of a server that is not listed.
pub(crate) struct DownServer {
    pub name: String,
    pub address: Endpoint,
}

impl History {
    pub(crate) async fn of_game(
        &self,
        requester: Requester,
        game: &Game,
        range: HistoryRange,
    ) -> Result<GameHistory, Refusal> {
        let request = self.request(game, range);
        let read = self
            .database_of(game)?
            .read(move |connection| requester.charged(|| request.read_game(connection)));
        database::for_request(REQUEST_TIMEOUT, read).await
    }

    /// Returns a server's history, and what is remembered of the server if it is down. A server that is private
    /// or banned gives the same error as one that has never been seen.
    pub(crate) async fn of_server(
        &self,
        requester: Requester,
        game: &Game,
        asked: IdOrAddress,
        range: HistoryRange,
    ) -> Result<(ServerHistory, Option<DownServer>), Refusal> {
        self.directory.until_loaded().await?;
        let unknown = || no_history(game, asked);
        let listed = self.directory.find_counted(game, asked);
        let (key, is_listed) =
            (listed.as_ref().map_or(asked, |it| it.listing.id_or_address()), listed.is_some());
        let request = self.request(game, range);
        let now = request.now;
        let read = self.database_of(game)?.read(move |connection| {
            let found = ServerRecord::find(connection, &request.game, key, !is_listed)?;
            Ok((requester.charged(|| request.read_server(connection, key, found.as_ref()))?, found))
        });
        let (mut history, record) = database::for_request(REQUEST_TIMEOUT, read).await?;

        // The address may have led to a server with an id, which is now listed somewhere else.
        let key = history.key;
        history.rank = self.directory.rank(game, key);
        if let Some(listed) = listed.or_else(|| self.directory.find_counted(game, key)) {
            listed.public.ok_or_else(unknown)?;
            history.first_seen = history.first_seen.min(listed.listing.first_seen());
            history.last_seen = now;
            return Ok((history, None));
        }
        let record = record.filter(|record| record.may_be_shown(game, &self.gate));
        let ServerRecord { name, address, .. } = record.ok_or_else(unknown)?;
        Ok((history, Some(DownServer { name, address })))
    }

    /// Returns true if the last use of the database failed, so a caller who can do without it should not wait.
    pub(crate) fn is_failing(&self) -> bool {
        self.database.as_ref().is_some_and(|database| database.is_failing())
    }

    /// Returns the id or address under which a server's history is stored. A history that is stored under `asked`
    /// itself comes first, even if another server is now listed at that address.
    pub(crate) async fn stored_key(
        &self,
        game: &Game,
        asked: IdOrAddress,
    ) -> Result<IdOrAddress, Refusal> {
        let (database, owned) =
            (self.database.as_ref().ok_or_else(|| no_history(game, asked))?, game.clone());
        let find = database.read(move |connection| {
            match ServerRecord::find(connection, &owned, asked, false)? {
                None => ServerRecord::find(connection, &owned, asked, true),
                found => Ok(found),
            }
        });
        let record = database::for_request(database::ADMIN_TIMEOUT, find).await?;
        record.map(|record| record.key).ok_or_else(|| no_history(game, asked))
    }

    /// Deletes all that is stored under `key`. If the server is listed, the next sample begins a new history.
    pub(crate) async fn erase(&self, game: Game, key: IdOrAddress) -> Result<(), Refusal> {
        let database = self.database.as_ref().ok_or_else(|| no_history(&game, key))?;
        let erase = database.write(move |connection| {
            let record = ServerRecord::find(connection, &game, key, false)?;
            ServerRecord::delete(connection, &Vec::from_iter(record.map(|record| record.number)))
        });
        database::for_request(database::ADMIN_TIMEOUT, erase).await
    }

    fn request(&self, game: &Game, range: HistoryRange) -> ChartRequest {
        let interval = self.gate.policy().settings.history.interval;
        ChartRequest { game: game.clone(), range, interval, now: self.mirror.clock.now() }
    }

    fn database_of(&self, game: &Game) -> Result<&Arc<Database>, Refusal> {
        self.database.as_ref().filter(|_| self.gate.policy().settings.has_history(game)).ok_or_else(|| {
            let detail = format!("this tracker keeps no history of {game}; its operator can set games.{game}.history");
            Refusal::new(ErrorCode::NotFound, detail)
        })
    }
}

fn no_history(game: &Game, server: IdOrAddress) -> Refusal {
    Refusal::new(
        ErrorCode::NotRegistered,
        format!("{game} has no server {server}, and no history of one"),
    )
}
