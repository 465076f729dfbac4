//! Measures how long this build takes to migrate a store that an earlier build has filled.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use muster_rigs::{Process, Redis};

use super::bench::{Bench, GAME, register};
use super::result::{Measurement, Target};
use crate::fleet::fields;

const MOST_SECONDS: f64 = 30.0;

pub(crate) async fn run(bench: &Bench, released: &Path) -> Result<Vec<Measurement>> {
    let redis = Redis::start("").await;
    let launch = || bench.launch(&format!("games.{GAME}.ttl = \"1h\""));
    let mut measurements = Vec::new();
    for (store, launch) in [("embedded", launch()), ("on Redis", launch().redis(&redis.url()))] {
        let old = launch.clone().binary(released.canonicalize()?).start().await;
        register(old.http, bench.fleet, fields).await?;
        old.stop().await;

        let started = Instant::now();
        let mut process = Process::spawn(&mut launch.command());
        process.until_logged("migrated").await;
        let (what, seconds) = (format!("Migration, {store}"), started.elapsed().as_secs_f64());
        measurements.push(Measurement::figure(&what, "s", seconds, Target::AtMost(MOST_SECONDS)));
        process.until_logged("protocol=admin").await;
        process.signal("TERM");
        process.wait().await;

        let new = launch.start().await;
        let listed = new.metric("muster_servers{").await;
        ensure!(listed == f64::from(bench.fleet.size), "only {listed} servers are listed {store}");
    }
    Ok(measurements)
}
