//! A connection to PostgreSQL.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::BytesMut;
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::{Access, Connection};
use super::{Row, Value, values};
use crate::client;

/// How long PostgreSQL may take to accept a connection, or to begin a transaction.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long one statement may take. Deleting a day of old figures is the slowest.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);
/// A front end that freezes during a write loses its connection, so that the others can write. A statement for which
/// the front end has stopped waiting ends too.
const SET_UP: &str = "SET idle_in_transaction_session_timeout = '30s'; SET statement_timeout = '120s'; \
                      SET client_min_messages = warning";
/// The lock's number is "muster" in ASCII.
const TAKE_WRITE_LOCK: &str = "SELECT pg_advisory_xact_lock(x'6d7573746572'::BIGINT)";
/// The number of statements that are sent before their replies are awaited.
const PIPELINED: usize = 1000;

pub(super) struct PostgresConnection {
    client: Client,
    statements: HashMap<String, Statement>,
    runtime: BlockingRuntime,
}

/// Runs the asynchronous PostgreSQL client on the calling thread.
struct BlockingRuntime(Option<Runtime>);

impl BlockingRuntime {
    fn wait<T, E: Into<anyhow::Error>>(
        &self,
        longest: Duration,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let runtime = self.0.as_ref().expect("it is taken only when it is dropped");
        let result = runtime.block_on(async { tokio::time::timeout(longest, work).await });
        result.ok().with_context(|| format!("no answer within {longest:?}"))?.map_err(Into::into)
    }
}

impl Drop for BlockingRuntime {
    fn drop(&mut self) {
        // An idle connection may be dropped by an async task, where a runtime must not wait for its threads.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl PostgresConnection {
    pub(super) fn open(config: &Config, ca: Option<&Path>) -> Result<Self> {
        let read = |path| std::fs::read(path).context("database.ca: cannot read the file");
        let trusted = ca.map(read).transpose()?;
        let runtime = BlockingRuntime(Some(Builder::new_current_thread().enable_all().build()?));
        let connect = async {
            let uses_tls = config.get_ssl_mode() != SslMode::Disable;
            let tls = client::tls_config(trusted.as_deref(), uses_tls).await?;
            let (client, connection) = config.connect(MakeRustlsConnect::new(tls)).await?;
            tokio::spawn(connection);
            client.batch_execute(SET_UP).await?;
            anyhow::Ok(client)
        };
        let client = runtime.wait(CONNECT_TIMEOUT, connect)?;
        Ok(Self { client, statements: HashMap::new(), runtime })
    }

    fn prepare(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.runtime.wait(STATEMENT_TIMEOUT, self.client.prepare(sql))?;
        self.statements.insert(sql.into(), statement.clone());
        Ok(statement)
    }
}

impl Connection for PostgresConnection {
    fn begin(&mut self, access: Access) -> Result<()> {
        let sql = match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Access::Write => "BEGIN ISOLATION LEVEL READ COMMITTED",
        };
        self.runtime.wait(CONNECT_TIMEOUT, self.client.batch_execute(sql))?;
        if access == Access::Write { self.run_script(TAKE_WRITE_LOCK) } else { Ok(()) }
    }

    fn run_script(&mut self, sql: &str) -> Result<()> {
        // PostgreSQL has no tables that are stored in the order of their keys.
        let sql = sql.replace(" WITHOUT ROWID", "");
        self.runtime.wait(STATEMENT_TIMEOUT, self.client.batch_execute(&sql))
    }

    fn execute_each(&mut self, sql: &str, rows: &[Vec<Value>]) -> Result<u64> {
        let mut changed = 0;
        for rows in rows.chunks(PIPELINED) {
            let statement = self.prepare(sql)?;
            let all = try_join_all(rows.iter().map(|row| self.client.execute_raw(&statement, row)));
            changed += self.runtime.wait(STATEMENT_TIMEOUT, all)?.into_iter().sum::<u64>();
        }
        Ok(changed)
    }

    fn for_each_row(
        &mut self,
        sql: &str,
        values: &[Value],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let statement = self.prepare(sql)?;
        let rows =
            self.runtime.wait(STATEMENT_TIMEOUT, self.client.query_raw(&statement, values))?;
        let mut batches = pin!(rows.try_ready_chunks(PIPELINED).map_err(|error| error.1));
        while let Some(batch) = self.runtime.wait(STATEMENT_TIMEOUT, batches.try_next())? {
            for row in batch {
                let values = (0..row.len()).map(|column| row.try_get(column));
                visit(Row::new(values.collect::<Result<_, _>>()?))?;
            }
        }
        Ok(())
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        let sql = "SELECT 1 WHERE to_regclass(CAST($1 AS TEXT)) IS NOT NULL";
        Ok((self as &mut dyn Connection).query_one(sql, values![name], |_| Ok(()))?.is_some())
    }
}

type ConversionError = Box<dyn Error + Send + Sync>;

impl ToSql for Value {
    fn to_sql(&self, column: &Type, out: &mut BytesMut) -> Result<IsNull, ConversionError> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            &Self::Integer(number) if *column == Type::INT4 => {
                i32::try_from(number)?.to_sql(column, out)
            }
            Self::Integer(number) => number.to_sql_checked(column, out),
            Self::Text(text) => text.to_sql_checked(column, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(column, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(column: &Type, bytes: &[u8]) -> Result<Self, ConversionError> {
        Ok(match *column {
            Type::INT4 => Self::Integer(i32::from_sql(column, bytes)?.into()),
            Type::INT8 => Self::Integer(i64::from_sql(column, bytes)?),
            Type::TEXT => Self::Text(String::from_sql(column, bytes)?),
            _ => Self::Bytes(bytes.into()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, ConversionError> {
        Ok(Self::Null)
    }

    fn accepts(column: &Type) -> bool {
        matches!(*column, Type::INT4 | Type::INT8 | Type::TEXT | Type::BYTEA)
    }
}
