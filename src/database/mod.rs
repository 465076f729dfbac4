//! The database, which holds what must last for months: history and watched servers. It is a SQLite file or a
//! PostgreSQL server, and both run the same SQL.
//!
//! This file has the pool of connections and the transactions. `sqlite` and `postgres` implement `connection`,
//! whose parameters and results are in `value`. `schema` creates and migrates the tables, and `copy` moves them
//! to another database.

#[cfg(test)]
pub(crate) mod conformance;
mod connection;
mod copy;
mod postgres;
mod schema;
mod sqlite;
mod value;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use prometheus::IntGauge;
use tokio::sync::Semaphore;

use self::connection::Access;
pub(crate) use self::connection::Connection;
pub(crate) use self::copy::copy;
pub(crate) use self::value::{Row, Value, values};
use crate::config::{DatabaseUrl, Settings};
use crate::model::{ErrorCode, Refusal};

/// The most transactions that one front end has open for the reads of requests, and for all else.
const READERS: usize = 4;
const OTHERS: usize = 2;

/// How long an admin's change waits for the database, which may be busy storing a sample.
pub(crate) const ADMIN_TIMEOUT: Duration = Duration::from_secs(30);

/// A handle to the database. It opens no file or socket until its first transaction, and a failed transaction
/// does not affect the next, so a front end can run while its database is down.
pub(crate) struct Database {
    url: DatabaseUrl,
    ca: Option<PathBuf>,
    idle: Mutex<Vec<Box<dyn Connection>>>,
    readers: Arc<Semaphore>,
    others: Arc<Semaphore>,
    /// The last error, until a transaction shows that it is over. It is logged only when it changes.
    last_error: Mutex<Option<(Access, String)>>,
    has_just_failed: AtomicBool,
    failing: Option<IntGauge>,
}

impl Database {
    /// `failing` is 1 from a failed read until any transaction succeeds, and from a failed write until a write does.
    pub(crate) fn new(
        url: DatabaseUrl,
        ca: Option<PathBuf>,
        failing: Option<IntGauge>,
    ) -> Arc<Self> {
        Arc::new(Self {
            url,
            ca,
            idle: Mutex::default(),
            readers: Semaphore::new(READERS).into(),
            others: Semaphore::new(OTHERS).into(),
            last_error: Mutex::default(),
            has_just_failed: false.into(),
            failing,
        })
    }

    /// Returns the database of these settings, or `None` if they have none.
    pub(crate) fn of(settings: &Settings, failing: Option<IntGauge>) -> Option<Arc<Self>> {
        Some(Self::new(settings.database_url()?, settings.database.ca.clone(), failing))
    }

    pub(crate) fn url(&self) -> &DatabaseUrl {
        &self.url
    }

    /// Returns false if the database is a SQLite file that has not been created yet.
    pub(crate) fn may_exist(&self) -> bool {
        !matches!(&self.url, DatabaseUrl::Sqlite(path) if !path.exists())
    }

    /// Returns true if the last transaction failed.
    pub(crate) fn is_failing(&self) -> bool {
        self.has_just_failed.load(Ordering::Relaxed)
    }

    /// Makes a write that changes nothing, to see whether the database takes one.
    pub(crate) async fn probe(self: &Arc<Self>) -> Result<()> {
        let write = self.write(|connection| {
            connection.run_script("UPDATE schema_version SET version = version")
        });
        tokio::time::timeout(ADMIN_TIMEOUT, write).await?
    }

    /// Runs `work` on a blocking thread, in a transaction that sees one consistent state.
    pub(crate) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(&self.readers, Access::Read, work).await
    }

    /// Does the same as [`Self::read`], but does not wait behind the reads of requests.
    pub(crate) async fn read_in_background<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(&self.others, Access::Read, work).await
    }

    /// Runs `work` on a blocking thread, in a transaction that is committed if it returns `Ok`. Only one write
    /// runs at a time in the whole fleet.
    pub(crate) async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(&self.others, Access::Write, work).await
    }

    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        permits: &Arc<Semaphore>,
        access: Access,
        work: impl FnOnce(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (permit, database) = (permits.clone().acquire_owned().await?, self.clone());
        let transaction = move || {
            let result = database.transaction(access, work);
            drop(permit);
            database.note(access, result.as_ref().err());
            result
        };
        tokio::task::spawn_blocking(transaction).await?
    }

    /// After an error the connection is dropped, which rolls its transaction back.
    fn transaction<T>(
        &self,
        access: Access,
        work: impl FnOnce(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.begin(access)?;
        let result = work(&mut *connection)?;
        connection.run_script("COMMIT")?;
        self.idle.lock().push(connection);
        Ok(result)
    }

    fn begin(&self, access: Access) -> Result<Box<dyn Connection>> {
        let idle = self.idle.lock().pop();
        if let Some(mut connection) = idle {
            if connection.begin(access).is_ok() {
                return Ok(connection);
            }
            // PostgreSQL has probably restarted, which has closed the other idle connections too.
            self.idle.lock().clear();
        }
        let mut connection: Box<dyn Connection> = match &self.url {
            DatabaseUrl::Sqlite(path) => Box::new(sqlite::SqliteConnection::open(path)?),
            DatabaseUrl::Postgres(config) => {
                Box::new(postgres::PostgresConnection::open(config, self.ca.as_deref())?)
            }
        };
        schema::migrate(&mut *connection)?;
        connection.begin(access)?;
        Ok(connection)
    }

    fn note(&self, access: Access, error: Option<&anyhow::Error>) {
        self.has_just_failed.store(error.is_some(), Ordering::Relaxed);
        let (error, mut last) = (error.map(|error| format!("{error:#}")), self.last_error.lock());
        // A database on a full disk can still be read, so a read says nothing about a write that failed.
        if access == Access::Read && matches!(*last, Some((Access::Write, _))) {
            return;
        }
        self.failing.iter().for_each(|gauge| gauge.set(error.is_some().into()));
        let before = std::mem::replace(&mut *last, error.clone().map(|error| (access, error)));
        if before.map(|(_, error)| error) == error {
            return;
        }
        match error {
            Some(error) => tracing::error!(database = %self.url, error, "cannot use the database"),
            None => tracing::info!(database = %self.url, "the database works again"),
        }
    }
}

/// Waits for a transaction on behalf of a request, for at most `longest`.
pub(crate) async fn for_request<T>(
    longest: Duration,
    transaction: impl Future<Output = Result<T>>,
) -> Result<T, Refusal> {
    tokio::time::timeout(longest, transaction).await.ok().and_then(Result::ok).ok_or_else(|| {
        let detail = "the tracker cannot use its database just now; try again shortly";
        Refusal::new(ErrorCode::DatabaseUnavailable, detail).retry_after(Duration::from_secs(5))
    })
}
