//! A connection to a SQLite file.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{CachedStatement, ToSql, params_from_iter};

use super::connection::{Access, Connection};
use super::{Row, Value};
use crate::files::data_dir;

/// How long a write waits for another connection's write to end.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// With a write-ahead log, reads never wait for a write. The log is cut back after a large transaction, and
/// deleted rows are overwritten where that costs no extra write.
const SET_UP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
                      PRAGMA journal_size_limit = 8388608; PRAGMA secure_delete = FAST";

pub(super) struct SqliteConnection(rusqlite::Connection);

impl SqliteConnection {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let open = || {
            let path = std::path::absolute(path)?;
            // SQLite does not wait for its own lock while it changes the journal mode, so two connections to a new
            // file take turns.
            let _lock = path.parent().map(data_dir::lock).transpose()?;
            let connection = rusqlite::Connection::open(path)?;
            connection.busy_timeout(LOCK_TIMEOUT)?;
            connection.set_prepared_statement_cache_capacity(64);
            connection.execute_batch(SET_UP)?;
            anyhow::Ok(Self(connection))
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    fn prepare(&self, sql: &str) -> Result<CachedStatement<'_>> {
        Ok(self.0.prepare_cached(&sql.replace('$', "?"))?)
    }
}

impl Connection for SqliteConnection {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.run_script(if access == Access::Write { "BEGIN IMMEDIATE" } else { "BEGIN" })
    }

    fn run_script(&mut self, sql: &str) -> Result<()> {
        Ok(self.0.execute_batch(sql)?)
    }

    fn execute_each(&mut self, sql: &str, rows: &[Vec<Value>]) -> Result<u64> {
        let mut statement = self.prepare(sql)?;
        rows.iter().map(|row| Ok(statement.execute(params_from_iter(row))? as u64)).sum()
    }

    fn for_each_row(
        &mut self,
        sql: &str,
        values: &[Value],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.prepare(sql)?;
        let columns = statement.column_count();
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            let values = (0..columns).map(|column| read(row.get_ref(column)?));
            visit(Row::new(values.collect::<Result<_>>()?))?;
        }
        Ok(())
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        Ok(self.0.table_exists(None, name)?)
    }
}

fn read(value: ValueRef<'_>) -> Result<Value> {
    Ok(match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Text(_) => Value::Text(value.as_str()?.into()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
        ValueRef::Real(_) => bail!("a column holds a fraction"),
    })
}

impl ToSql for Value {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(parameter)
    }
}
