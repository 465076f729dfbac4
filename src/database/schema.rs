//! Creates the tables, and migrates those of an earlier release.

use anyhow::{Result, ensure};

use super::connection::{Access, Connection};
use super::values;

/// The migrations in order. The schema's version is the number of them that have been applied, so one that has
/// been released must never change.
const MIGRATIONS: &[&str] =
    &[include_str!("migrations/001_history.sql"), include_str!("migrations/002_watched.sql")];

/// Every table but `schema_version`.
pub(super) const TABLES: &[&str] = &[
    "history_games",
    "history_samples",
    "history_game_days",
    "history_blocks",
    "history_servers",
    "history_counts",
    "history_server_days",
    "watched_servers",
    "watched_version",
    "submissions",
];

/// Applies the migrations that the database lacks, in one transaction. Front ends that start together take turns,
/// and the later ones find nothing to do.
pub(super) fn migrate(connection: &mut dyn Connection) -> Result<()> {
    if version(connection)? == MIGRATIONS.len() {
        return Ok(());
    }
    connection.begin(Access::Write)?;
    connection
        .run_script("CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL)")?;
    for migration in &MIGRATIONS[version(connection)?..] {
        connection.run_script(migration)?;
    }
    connection.run_script("DELETE FROM schema_version")?;
    connection
        .execute("INSERT INTO schema_version VALUES ($1)", values![MIGRATIONS.len() as u32])?;
    connection.run_script("COMMIT")
}

fn version(connection: &mut dyn Connection) -> Result<usize> {
    if !connection.has_table("schema_version")? {
        return Ok(0);
    }
    let sql = "SELECT version FROM schema_version";
    let version =
        connection.query_one(sql, values![], |row| row.take::<u32>())?.unwrap_or(0) as usize;
    ensure!(
        version <= MIGRATIONS.len(),
        "its schema has version {version}, and this release knows only {}; upgrade Muster",
        MIGRATIONS.len()
    );
    Ok(version)
}
