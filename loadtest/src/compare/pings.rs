//! Measures the speed of UDP pings and the memory for each server, on the embedded store.

use anyhow::Result;
use muster_rigs::Muster;

use super::bench::{Bench, GAME, list_red_faction, register};
use super::result::{Measurement, Target};
use crate::pinger::{Pinger, Pings};

/// The target for a front end's memory, in bytes for each server that has no fields.
pub(super) const BARE_SERVER_MEMORY: Target = Target::AtMost(250.0);

pub(crate) async fn embedded(bench: &Bench) -> Result<Vec<Measurement>> {
    let muster = bench.launch("").start().await;
    let pinger = list_red_faction(&muster, bench.fleet).await?;
    let red_faction = beside_echo(
        bench,
        "Red Faction ping, embedded / echo",
        &muster,
        pinger,
        Pings::red_faction().payloads,
        0.97,
    )
    .await?;
    let memory = memory("Front-end memory, embedded", bench, &muster, BARE_SERVER_MEMORY);
    drop(muster);

    // Use a long TTL, because on a slow machine the first servers could expire before the last have
    // registered.
    let muster = bench.launch(&format!("games.{GAME}.ttl = \"10m\"")).start().await;
    let tickets = register(muster.http, bench.fleet, |_| String::new()).await?;
    let pinger = Pinger::new(muster.udp, bench.fleet, Pings::native(tickets.clone()))?;
    Ok(vec![
        red_faction,
        beside_echo(bench, "Native ping, embedded / echo", &muster, pinger, tickets, 0.95).await?,
        memory,
    ])
}

async fn beside_echo(
    bench: &Bench,
    what: &'static str,
    muster: &Muster,
    mut pinger: Pinger,
    payloads: Vec<Vec<u8>>,
    target: f64,
) -> Result<Measurement> {
    let (echo, mut echo_pinger) = bench.echo(payloads).await?;
    let round = async || {
        Ok([
            bench.ping_rate(&muster.process, &mut pinger).await?,
            bench.ping_rate(&echo, &mut echo_pinger).await?,
        ])
    };
    let [ours, baseline] = bench.alternate(what, round).await?;
    Ok(Measurement::speed(what, &ours, &baseline, target))
}

/// Measures the front end's total resident memory, divided by the number of servers.
pub(super) fn memory(what: &str, bench: &Bench, muster: &Muster, target: Target) -> Measurement {
    let bytes = muster.process.resident_bytes() as f64 / f64::from(bench.fleet.size);
    Measurement::figure(what, "bytes a server", bytes, target)
}
