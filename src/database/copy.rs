//! Copies everything from one database to another, for a backup or for a move between SQLite and PostgreSQL.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::connection::{Access, Connection};
use super::schema::TABLES;
use super::{Database, Value, values};

const ROWS_AT_ONCE: usize = 10_000;

/// Copies one consistent state of `from` into `to`, which must have no data. Either all of it is copied or none
/// is. `on_progress` is called with the number of each batch of rows that has been written.
pub(crate) async fn copy(
    from: Arc<Database>,
    to: Arc<Database>,
    on_progress: impl Fn(usize) + Send + 'static,
) -> Result<()> {
    let copy_all = move || {
        let open = |database: &Database, access| {
            database.begin(access).with_context(|| format!("cannot use {}", database.url))
        };
        let (mut source, mut target) = (open(&from, Access::Read)?, open(&to, Access::Write)?);
        for table in TABLES {
            let sql = format!("SELECT 1 FROM {table} LIMIT 1");
            let is_empty = target.query_one(&sql, values![], |_| Ok(()))?.is_none();
            ensure!(is_empty, "{} already has data; copy into a new database", to.url);
        }
        for table in TABLES {
            copy_table(table, &mut *source, &mut *target, &on_progress)?;
        }
        target.run_script("COMMIT")
    };
    tokio::task::spawn_blocking(copy_all).await?
}

fn copy_table(
    table: &str,
    source: &mut dyn Connection,
    target: &mut dyn Connection,
    on_progress: &impl Fn(usize),
) -> Result<()> {
    let mut insert = |rows: &mut Vec<Vec<Value>>| {
        let Some(first) = rows.first() else { return Ok(()) };
        let parameters: Vec<_> = (1..=first.len()).map(|number| format!("${number}")).collect();
        target.execute_each(
            &format!("INSERT INTO {table} VALUES ({})", parameters.join(", ")),
            rows,
        )?;
        on_progress(std::mem::take(rows).len());
        anyhow::Ok(())
    };
    let mut rows = Vec::new();
    source.for_each_row(&format!("SELECT * FROM {table}"), &[], &mut |row| {
        rows.push(row.into_values());
        if rows.len() == ROWS_AT_ONCE { insert(&mut rows) } else { Ok(()) }
    })?;
    insert(&mut rows)
}
