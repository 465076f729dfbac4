//! A ten-minute soak test on Redis. Every server of the fleet pings every 20 s. Each second, 500 other
//! servers register, which then get a reachability check and expire. Each second also has five queries, and
//! one ban that lasts 10 s.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use muster_rigs::{Muster, Redis};
use serde_json::json;

use super::bench::{Bench, GAME, list_red_faction, read, write};
use super::result::{Measurement, Target};
use crate::fleet::{Fleet, fields};
use crate::http1::Connection;
use crate::table::bar;

const SECONDS: u32 = 600;
const ARRIVALS: u32 = 500;
const CONNECTIONS: u32 = 20;

pub(crate) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let redis = Redis::start("").await;
    let settings =
        format!("games.{GAME} = {{ ttl = \"10s\", check = \"tcp\" }}\nchecks.allow_private = true");
    let muster = bench.launch(&settings).redis(&redis.url()).start().await;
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
        search_and_ban(&muster, second).await?;
        fewest = fewest.min(muster.metric("muster_servers{game=\"redfaction\"}").await);
        memory.push([muster.process.resident_bytes() as f64, redis.info("used_memory").parse()?]);
        progress.inc(1);
    }
    ensure!(muster.metric("muster_checks_total{").await > 0.0, "nothing was checked");
    // The count is sampled only once a second. A server that was unlisted and came back between two samples
    // shows up as an extra registration.
    let again = muster.metric("muster_servers_registered_total").await
        - f64::from(bench.fleet.size + visitors.size);
    let unlisted = again.max(f64::from(bench.fleet.size) - fewest);
    let growth = |what, n: usize| {
        let [middle, end] =
            [memory.len() / 2, memory.len() - 1].map(|second| [memory[second][n] / 1e6]);
        Measurement::ratio(what, "MB", &end, &middle, Target::AtMost(1.05))
    };
    Ok(vec![
        Measurement::figure("Live servers unlisted", "servers", unlisted, Target::AtMost(0.0)),
        growth("Front-end memory, end / middle", 0),
        growth("Redis memory, end / middle", 1),
    ])
}

async fn search_and_ban(muster: &Muster, second: u32) -> Result<()> {
    let mut player = Connection::open(muster.http).await?;
    for query in [
        format!("{GAME}/servers?q={second}"),
        format!("{GAME}/servers?sort=players&map=map_{}", second % 12),
        format!("{GAME}/servers?sort=random&limit=1"),
        format!("{GAME}/facets"),
        format!("redfaction/servers?limit={}", 1 + second),
    ] {
        player.exchange(&read(&format!("/v1/games/{query}"), ""), 200).await?;
    }
    let target = Ipv4Addr::from_bits(0x0b00_0001 + second);
    let ban = json!({"target": target, "reason": "soak", "duration": "10s"});
    muster.admin().send("POST", "/admin/v1/bans", ban).await.expect(201);
    Ok(())
}
