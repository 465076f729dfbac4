//! Measures the cost of filtered pages and of event readers, in one game of 100,000 servers.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_rigs::{LOCALHOST, Muster};
use serde_json::json;

use super::bench::{Bench, GAME, per_cpu_second, read, write};
use super::result::{Measurement, Target, median};
use super::{fairness, pages};
use crate::fleet::Fleet;
use crate::http1::Connection;

const READERS: usize = 1000;

pub(crate) async fn run(bench: &Bench, released: Option<&Path>) -> Result<Vec<Measurement>> {
    let fleet = Fleet::on_loopback(bench.fleet.size.min(100_000))?;
    let muster = pages::game(bench, fleet, None).await?;
    let mut measurements = pages::filtered(bench, &muster, fleet).await?;
    if let Some(released) = released {
        let earlier = pages::game(bench, fleet, Some(&released.canonicalize()?)).await?;
        measurements.extend(pages::beside_earlier(bench, &muster, &earlier).await?);
    }
    measurements.extend(fairness::run(&muster).await?);
    for filter in [
        "map=map_3&not_full=true",
        "q=cafe&sort=players",
        "meta.region=eu&not_empty=true&sort=name",
    ] {
        measurements.push(page(bench, &muster, filter).await?);
    }
    measurements.push(readers(&muster, fleet).await?);
    Ok(measurements)
}

async fn page(bench: &Bench, muster: &Muster, filter: &str) -> Result<Measurement> {
    const PAGES: u64 = 50;
    let mut connection = Connection::open(muster.http).await?;
    let mut limit = 1000;
    let round = async || {
        let pages = async {
            for _ in 0..PAGES {
                // Each request has a different `limit`, so that none is answered from the cache.
                limit += 1;
                let path =
                    format!("/v1/games/{GAME}/servers?{filter}&limit={}", 500 + limit % 1000);
                connection.exchange(&read(&path, ""), 200).await?;
            }
            Ok(PAGES)
        };
        let built = muster.metric("muster_lists_built_total").await;
        let [rate] = per_cpu_second([&muster.process], pages).await?;
        ensure!(
            muster.metric("muster_lists_built_total").await - built == PAGES as f64,
            "a page came from the cache"
        );
        Ok([1000.0 / rate])
    };
    let [times] = bench.alternate("filtered pages", round).await?;
    Ok(Measurement::figure(
        &format!("A page of {filter}"),
        "ms of CPU",
        median(&times),
        Target::AtMost(10.0),
    ))
}

/// Measures the front end's memory for each event reader. Every reader receives a snapshot of 1,000 servers,
/// and then 500 changes.
async fn readers(muster: &Muster, fleet: Fleet) -> Result<Measurement> {
    const CHANGES: u32 = 500;
    let before = muster.process.resident_bytes();
    let player = muster.from(LOCALHOST).header("x-forwarded-for", "127.0.0.1");
    let mut streams = Vec::new();
    for _ in 0..READERS {
        let mut stream = player.events(&format!("/v1/games/{GAME}/events")).await;
        ensure!(stream.next().await.is_some(), "a stream had no snapshot");
        streams.push(stream);
    }
    let mut writer = Connection::open(muster.http).await?;
    for change in 0..CHANGES {
        let body = json!({ "map": change.to_string() }).to_string();
        writer.exchange(&write(fleet, change % fleet.size, "PATCH", "", &body), 200).await?;
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let while_busy = muster.process.resident_bytes();
    for stream in &mut streams {
        for _ in 0..CHANGES {
            ensure!(stream.next().await.is_some(), "a reader was dropped");
        }
    }
    let each = while_busy.max(muster.process.resident_bytes()).saturating_sub(before) as f64
        / READERS as f64
        / 1000.0;
    Ok(Measurement::figure(
        "Memory of 1,000 event readers",
        "KB a reader",
        each,
        Target::AtMost(100.0),
    ))
}
