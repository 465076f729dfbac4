//! The SQLite baseline for list queries. It holds the same servers in memory in this process, so it has no
//! HTTP or JSON costs.

use std::hint::black_box;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use rusqlite::{Connection, params};
use serde_json::Value;

use crate::fleet::{Fleet, fields};

/// The columns of each index. Each query has a covering index for its count, and an index in its sort order.
const INDEXES: [&str; 9] = [
    "free",
    "map, free",
    "map, players DESC, address, free, version",
    "password, free",
    "password, name, address, free",
    "map, password, free",
    "map, password, name, address, free",
    "players DESC, address, map, version",
    "mode, players",
];

pub(super) struct Database(Connection);

impl Database {
    pub(super) fn of(fleet: Fleet) -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        connection.execute_batch(
            "CREATE TABLE servers (address INTEGER PRIMARY KEY, name, map, mode, version, players, free, password, json);
             BEGIN",
        )?;
        for server in 0..fleet.size {
            let (IpAddr::V4(ip), json) = (fleet.address(server), fields(server)) else { continue };
            let fields: Value = serde_json::from_str(&json)?;
            let text = |name: &str| fields[name].as_str().unwrap_or_default();
            let count = |name: &str| fields[name].as_i64().unwrap_or_default();
            connection
                .prepare_cached("INSERT INTO servers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?
                .execute(params![
                    ip.to_bits(),
                    text("name")[2..].to_lowercase(),
                    text("map"),
                    text("mode"),
                    text("version"),
                    count("players"),
                    count("max_players") - count("players"),
                    fields["password"].as_bool(),
                    json,
                ])?;
        }
        for (number, columns) in INDEXES.iter().enumerate() {
            connection
                .execute_batch(&format!("CREATE INDEX index_{number} ON servers ({columns})"))?;
        }
        connection.execute_batch("COMMIT; ANALYZE")?;
        Ok(Self(connection))
    }

    /// Reads a page of 50 servers, and returns the total number of matches.
    pub(super) fn page(&self, condition: &str, order: &str) -> Result<u64> {
        let first =
            format!("SELECT address FROM servers WHERE {condition} ORDER BY {order} LIMIT 50");
        let mut page = self
            .0
            .prepare_cached(&format!("SELECT json FROM ({first}) JOIN servers USING (address)"))?;
        for json in page.query_map([], |row| row.get::<_, String>(0))? {
            black_box(json?);
        }
        let mut count =
            self.0.prepare_cached(&format!("SELECT count(*) FROM servers WHERE {condition}"))?;
        Ok(count.query_row([], |row| row.get::<_, u32>(0))?.into())
    }

    /// Repeats a query for `run`, and returns the pages per second. SQLite never blocks here, so the elapsed
    /// time equals its CPU time.
    pub(super) fn pages_per_second(
        &self,
        condition: &str,
        order: &str,
        run: Duration,
    ) -> Result<f64> {
        let (started, mut pages) = (Instant::now(), 0.0);
        while started.elapsed() < run {
            self.page(condition, order)?;
            pages += 1.0;
        }
        Ok(pages / started.elapsed().as_secs_f64())
    }
}
