//! Reads and writes the watched servers in the database.

use std::num::NonZeroU16;

use anyhow::Result;

use super::server::{WatchStatus, WatchTarget, WatchedServer};
use crate::database::{Connection, Row, Value, values};
use crate::model::{Game, StableId, Timestamp};

pub(super) const MOST_WATCHED: u64 = 500_000;

/// Returns a number that changes whenever a server is added, changed or removed. A status does not change it.
pub(super) fn version(connection: &mut dyn Connection) -> Result<u64> {
    Ok(connection
        .query_one("SELECT version FROM watched_version", values![], |row| row.take())?
        .unwrap_or(0))
}

/// The number is random, so that it also differs in a database that has been restored from a backup.
fn change_version(connection: &mut dyn Connection) -> Result<()> {
    connection.run_script("DELETE FROM watched_version")?;
    connection
        .execute("INSERT INTO watched_version VALUES ($1)", values![fastrand::u64(1..1 << 62)])
        .map(drop)
}

pub(super) fn all(connection: &mut dyn Connection) -> Result<Vec<(WatchedServer, WatchStatus)>> {
    connection.query("SELECT * FROM watched_servers", values![], read)
}

pub(super) fn find(
    connection: &mut dyn Connection,
    id: StableId,
) -> Result<Option<(WatchedServer, WatchStatus)>> {
    connection.query_one(
        "SELECT * FROM watched_servers WHERE id = $1",
        values![id.to_string()],
        read,
    )
}

/// Adds the servers, and returns how many of them are new. One that is already there takes a new query port, and
/// belongs to the admins if either does. Returns `None`, and adds none, if there is no room for them.
pub(super) fn add(
    connection: &mut dyn Connection,
    servers: &[WatchedServer],
) -> Result<Option<u64>> {
    let before = count(connection)?;
    connection.run_script("SAVEPOINT adding")?;
    let row = |server: &WatchedServer| {
        let WatchedServer { id, game, target, is_submitted, added_at } = server;
        [
            values![id.to_string(), game.as_str()],
            target_values(target),
            values![*is_submitted, *added_at],
        ]
        .concat()
    };
    let sql = "INSERT INTO watched_servers AS old VALUES ($1, $2, $3, $4, $5, $6, 'waiting', NULL, $6) \
               ON CONFLICT (id) DO UPDATE SET query_port = COALESCE($4, old.query_port), \
               is_submitted = old.is_submitted * $5";
    connection.execute_each(sql, &Vec::from_iter(servers.iter().map(row)))?;
    let after = count(connection)?;
    if after > MOST_WATCHED.max(before) {
        return connection.run_script("ROLLBACK TO SAVEPOINT adding").map(|()| None);
    }
    change_version(connection).map(|()| Some(after - before))
}

pub(super) fn remove(connection: &mut dyn Connection, id: StableId) -> Result<()> {
    connection.execute("DELETE FROM watched_servers WHERE id = $1", values![id.to_string()])?;
    change_version(connection)
}

/// Removes the submitted servers that have been down since before `since`.
pub(super) fn remove_abandoned(connection: &mut dyn Connection, since: Timestamp) -> Result<()> {
    let sql =
        "DELETE FROM watched_servers WHERE is_submitted = 1 AND state = 'down' AND changed_at < $1";
    match connection.execute(sql, values![since])? {
        0 => Ok(()),
        _ => change_version(connection),
    }
}

/// A status keeps its time if its state stays the same. Another front end may have stored that state first.
pub(super) fn save_statuses(
    connection: &mut dyn Connection,
    statuses: &[(StableId, WatchStatus)],
) -> Result<()> {
    let row = |(id, WatchStatus { state, problem, since }): &(StableId, WatchStatus)| {
        values![id.to_string(), <&str>::from(state), problem.as_deref(), *since]
    };
    let sql = "UPDATE watched_servers SET changed_at = CASE WHEN state = $2 THEN changed_at ELSE $4 END, \
               state = $2, problem = $3 WHERE id = $1";
    connection.execute_each(sql, &Vec::from_iter(statuses.iter().map(row))).map(drop)
}

fn count(connection: &mut dyn Connection) -> Result<u64> {
    Ok(connection
        .query_one("SELECT COUNT(*) FROM watched_servers", values![], |row| row.take())?
        .unwrap_or(0))
}

fn read(row: &mut Row) -> Result<(WatchedServer, WatchStatus)> {
    let (id, game): (StableId, Game) = (row.parse()?, row.parse()?);
    let server = WatchedServer {
        id,
        game,
        target: read_target(row)?,
        is_submitted: row.take()?,
        added_at: row.take()?,
    };
    Ok((server, WatchStatus { state: row.parse()?, problem: row.take()?, since: row.take()? }))
}

/// Returns the columns `address` and `query_port`.
pub(super) fn target_values(WatchTarget { address, query_port }: &WatchTarget) -> Vec<Value> {
    values![address.to_string(), query_port.map(|port| u32::from(port.get()))]
}

pub(super) fn read_target(row: &mut Row) -> Result<WatchTarget> {
    let (address, port): (_, Option<u32>) = (row.parse()?, row.take()?);
    Ok(WatchTarget {
        address,
        query_port: port.and_then(|port| NonZeroU16::new(port.try_into().ok()?)),
    })
}
