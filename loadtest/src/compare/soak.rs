//! Ten minutes on Redis: the fleet pings every 20 s, while 500 other servers a second come and expire.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use muster_rigs::Redis;

use super::bench::{Bench, GAME, list_red_faction, write};
use super::result::{Finding, Target};
use crate::fleet::{Fleet, fields};
use crate::http1::Connection;
use crate::table::bar;

const SECONDS: u32 = 600;
const ARRIVALS: u32 = 500;
const CONNECTIONS: u32 = 20;

pub(crate) async fn run(bench: &Bench) -> Result<Vec<Finding>> {
    let redis = Redis::start("").await;
    let muster =
        bench.launch(&format!("games.{GAME}.ttl = \"10s\"")).redis(&redis.url()).start().await;
    let mut pinger = list_red_faction(&muster, bench.fleet).await?;
    let visitors = Fleet::on_loopback(SECONDS * ARRIVALS)?;
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    let progress = bar("soaking", SECONDS.into());
    let mut fewest = f64::MAX;
    let mut memory = Vec::new();
    for second in 0..SECONDS {
        ticks.tick().await;
        pinger.ping(bench.fleet.size.div_ceil(20).into())?;
        let arrive = async |first: u32| {
            let mut connection = Connection::open(muster.http).await?;
            for visitor in
                (second * ARRIVALS + first..(second + 1) * ARRIVALS).step_by(CONNECTIONS as usize)
            {
                connection
                    .exchange(&write(visitors, visitor, "PUT", "", &fields(visitor)), 201)
                    .await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..CONNECTIONS).map(arrive)).await?;
        fewest = fewest.min(muster.metric("muster_servers{game=\"redfaction\"}").await);
        memory.push([muster.process.resident_bytes() as f64, redis.info("used_memory").parse()?]);
        progress.inc(1);
    }
    // One that was unlisted between two looks would have registered a second time.
    let again = muster.metric("muster_servers_registered_total").await
        - f64::from(bench.fleet.size + visitors.size);
    let unlisted = again.max(f64::from(bench.fleet.size) - fewest);
    let growth = |what, n: usize| {
        let [middle, end] =
            [memory.len() / 2, memory.len() - 1].map(|second| [memory[second][n] / 1e6]);
        Finding::ratio(what, "MB", &end, &middle, Target::AtMost(1.05))
    };
    Ok(vec![
        Finding::figure("Live servers unlisted", "servers", unlisted, Target::AtMost(0.0)),
        growth("Front-end memory, end / middle", 0),
        growth("Redis memory, end / middle", 1),
    ])
}
