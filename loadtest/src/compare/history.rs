//! Measures what history costs on each database: CPU time, bytes, and the time to read a chart.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use muster_rigs::{Launch, Postgres, host, within};

use super::bench::{Bench, GAME, SERVER_CORE, pin, register};
use super::result::{Measurement, Target, median};
use crate::fleet::{Fleet, fields};
use crate::past::{self, Past, RECENT_DAYS};

/// The samples are taken this often, to shorten the run. Each costs the same at any interval.
const INTERVAL_SECONDS: u64 = 4;
const SAMPLES: f64 = 8.0;
/// The number of servers that get a year of history. A chart reads the same rows however many there are.
const SERVERS_WITH_A_YEAR: u32 = 3000;
const DAYS: u64 = 365;

pub(super) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let mut measurements = Vec::new();
    for uses_postgres in [false, true] {
        let start = async || match uses_postgres {
            true => Some(Postgres::start().await),
            false => None,
        };
        measurements.push(sampling(bench, start().await).await?);
        measurements.extend(a_year(bench, start().await).await?);
    }
    Ok(measurements)
}

/// Returns the database's name, and a front end that uses it.
fn prepare(
    bench: &Bench,
    settings: &str,
    postgres: Option<&Postgres>,
) -> Result<(&'static str, Launch)> {
    let launch =
        bench.launch(&format!("games.{GAME} = {{ ttl = '1h', history = true }}\n{settings}"));
    postgres.map(|it| pin(it.process.id(), SERVER_CORE)).transpose()?;
    let file = format!("sqlite:{}", launch.directory().join("history.sqlite").display());
    let (name, url) = postgres.map_or(("SQLite", file), |it| ("PostgreSQL", it.url()));
    Ok((name, launch.env("MUSTER_DATABASE", url)))
}

async fn sampling(bench: &Bench, postgres: Option<Postgres>) -> Result<Measurement> {
    let (name, launch) =
        prepare(bench, &format!("history.interval = '{INTERVAL_SECONDS}s'"), postgres.as_ref())?;
    let (muster, fleet) =
        (launch.start().await, Fleet::on_loopback(bench.fleet.size.min(100_000))?);
    register(muster.http, fleet, fields).await?;
    let stored = async || muster.metric("muster_history_samples_total{result=\"stored\"}").await;
    let until_stored = async |more: f64| {
        let wanted = stored().await + more;
        while stored().await < wanted {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        muster.process.cpu_time()
            + postgres.as_ref().map_or(Duration::ZERO, |it| it.process.cpu_time_with_children())
    };
    within(Duration::from_secs(120), "it keeps up", async || {
        muster.metric("muster_history_samples_pending").await == 0.0
    })
    .await;
    let before = until_stored(2.0).await;
    let share =
        (until_stored(SAMPLES).await - before).as_secs_f64() / SAMPLES / past::INTERVAL as f64;
    let what = format!("history of {} servers every 5 minutes, on {name}", fleet.size);
    Ok(Measurement::figure(&what, "% of a core", 100.0 * share, Target::AtMost(3.0)))
}

async fn a_year(bench: &Bench, postgres: Option<Postgres>) -> Result<Vec<Measurement>> {
    let (name, launch) = prepare(bench, "", postgres.as_ref())?;
    ensure!(
        launch.command().args(["database", "migrate"]).output()?.status.success(),
        "cannot migrate"
    );
    let database = launch.variable("MUSTER_DATABASE").unwrap_or_default().to_owned();
    let fleet = Fleet::on_loopback(bench.fleet.size.min(SERVERS_WITH_A_YEAR))?;
    Past { database: database.clone(), game: GAME.into(), servers: fleet.size, days: DAYS }
        .run()?;
    let bytes_for_each_server = |table: &str| -> Result<f64> {
        let bytes: i64 = match &postgres {
            Some(postgres) => {
                postgres.query(&format!("SELECT pg_total_relation_size('{table}')")).parse()?
            }
            None => rusqlite::Connection::open(&database["sqlite:".len()..])?.query_one(
                "SELECT SUM(pgsize) FROM dbstat JOIN sqlite_schema USING (name) WHERE tbl_name = ?",
                [table],
                |row| row.get(0),
            )?,
        };
        Ok(bytes as f64 / f64::from(fleet.size))
    };
    let old_day = bytes_for_each_server("history_server_days")? / DAYS as f64;
    let recent = ["history_counts", "history_samples", "history_servers", "history_blocks"]
        .map(bytes_for_each_server);
    let recent_day = old_day + recent.into_iter().sum::<Result<f64>>()? / RECENT_DAYS as f64;
    let bytes = |what: &str, bytes, most| {
        Measurement::figure(&format!("{what}, on {name}"), "bytes", bytes, Target::AtMost(most))
    };

    let muster = launch.start().await;
    register(muster.http, fleet, fields).await?;
    let mut slowest = 0.0_f64;
    for range in ["1h", "24h", "7d", "30d", "1y"] {
        let mut times = Vec::new();
        for server in (0..fleet.size).step_by(37) {
            let (player, started) = (muster.from(host(server)), Instant::now());
            let reply = player
                .get(&format!(
                    "/v1/games/{GAME}/lookup/{}:7777/history?range={range}",
                    fleet.address(server)
                ))
                .await;
            times.push(started.elapsed().as_secs_f64() * 1000.0);
            ensure!(
                reply.json()["points"].as_array().is_some_and(|it| it.len() >= 11),
                "{reply:?}"
            );
        }
        slowest = slowest.max(median(&times));
    }
    Ok(vec![
        bytes("a server's day, for 7 days", recent_day, 1000.0),
        bytes("a server's day, after that", old_day, 100.0),
        Measurement::figure(
            &format!("a server's chart, in its slowest range, on {name}"),
            "ms",
            slowest,
            Target::AtMost(20.0),
        ),
    ])
}
