//! UDP pings and memory, on both stores.

use anyhow::{Result, ensure};
use muster_rigs::Muster;

use super::bench::{Bench, GAME, list_red_faction, per_cpu_second, register};
use super::result::{Finding, Target};
use crate::pinger::{Pinger, Pings};

pub(crate) async fn embedded(bench: &Bench) -> Result<Vec<Finding>> {
    let muster = bench.launch("").start().await;
    let pinger = list_red_faction(&muster, bench.fleet).await?;
    let red_faction = beside_echo(
        bench,
        "Red Faction ping, embedded / echo",
        &muster,
        pinger,
        Pings::red_faction().payloads,
    )
    .await?;
    let memory = memory("Front-end memory, embedded", bench, &muster);
    drop(muster);

    // The default TTL may be over before a slow machine has registered everyone.
    let muster = bench.launch(&format!("games.{GAME}.ttl = \"10m\"")).start().await;
    let tickets = register(muster.http, bench.fleet, |_| String::new()).await?;
    let pinger = Pinger::new(muster.udp, bench.fleet, Pings::native(tickets.clone()))?;
    Ok(vec![
        red_faction,
        beside_echo(bench, "Native ping, embedded / echo", &muster, pinger, tickets).await?,
        memory,
    ])
}

async fn beside_echo(
    bench: &Bench,
    what: &'static str,
    muster: &Muster,
    mut pinger: Pinger,
    payloads: Vec<Vec<u8>>,
) -> Result<Finding> {
    let (echo, mut echo_pinger) = bench.echo(payloads).await?;
    let round = async || {
        Ok([
            bench.pings(&muster.process, &mut pinger).await?,
            bench.pings(&echo, &mut echo_pinger).await?,
        ])
    };
    let [ours, baseline] = bench.alternate(what, round).await?;
    Ok(Finding::speed(what, &ours, &baseline, 0.85))
}

/// The whole process, divided by its servers.
fn memory(what: &str, bench: &Bench, muster: &Muster) -> Finding {
    let bytes = muster.process.resident_bytes() as f64 / f64::from(bench.fleet.size);
    Finding::figure(what, "bytes a server", bytes, Target::AtMost(250.0))
}

pub(crate) async fn redis(bench: &Bench) -> Result<Vec<Finding>> {
    let redis = bench.redis().await;
    let muster = bench.launch("").redis(&redis.url()).start().await;
    let mut pinger = list_red_faction(&muster, bench.fleet).await?;
    let (echo, mut echo_pinger) = bench.echo(Pings::red_faction().payloads).await?;

    let (renewals_before, mut answered) = (muster.metric("muster_renewals_total").await, 0);
    let round = async || {
        let run = async { pinger.run_for(bench.run).inspect(|count| answered += count) };
        let [front_end] = per_cpu_second([&muster.process], run).await?;
        Ok([front_end, bench.pings(&echo, &mut echo_pinger).await?])
    };
    let [front_end, echoed] = bench.alternate("pings on Redis", round).await?;
    let renewed = muster.metric("muster_renewals_total").await - renewals_before;
    ensure!(
        renewed >= answered as f64,
        "{answered} pings were answered, but only {renewed} reached Redis"
    );

    let stored = redis.info("used_memory").parse::<f64>()? / f64::from(bench.fleet.size);
    Ok(vec![
        Finding::speed("Ping on Redis, front end / echo", &front_end, &echoed, 0.7),
        memory("Front-end memory, Redis", bench, &muster),
        Finding::figure("Redis memory", "bytes a server", stored, Target::AtMost(300.0)),
    ])
}
