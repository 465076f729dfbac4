//! The interface that SQLite and PostgreSQL share. Its methods block, and its SQL has the parameters `$1`, `$2`
//! and so on.

use anyhow::Result;

use super::{Row, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

pub(crate) trait Connection: Send {
    /// Begins a transaction. For a write, it waits until no other connection is writing.
    fn begin(&mut self, access: Access) -> Result<()>;

    /// Runs statements that have no parameters and no results.
    fn run_script(&mut self, sql: &str) -> Result<()>;

    /// Runs one statement for each of `rows`, and returns the number of rows that they changed.
    fn execute_each(&mut self, sql: &str, rows: &[Vec<Value>]) -> Result<u64>;

    /// Runs a query, and passes each row of its result to `visit` as it arrives.
    fn for_each_row(
        &mut self,
        sql: &str,
        values: &[Value],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()>;

    fn has_table(&mut self, name: &str) -> Result<bool>;
}

impl dyn Connection + '_ {
    /// Runs a statement, and returns the number of rows that it changed.
    pub(crate) fn execute(&mut self, sql: &str, values: Vec<Value>) -> Result<u64> {
        self.execute_each(sql, &[values])
    }

    /// Runs a query, and returns what `read` makes of each row.
    pub(crate) fn query<T>(
        &mut self,
        sql: &str,
        values: Vec<Value>,
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.for_each_row(sql, &values, &mut |mut row| read(&mut row).map(|it| all.push(it)))?;
        Ok(all)
    }

    /// Runs a query that gives at most one row.
    pub(crate) fn query_one<T>(
        &mut self,
        sql: &str,
        values: Vec<Value>,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.query(sql, values, read)?.pop())
    }
}
