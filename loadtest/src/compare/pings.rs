//! UDP pings and memory, on the embedded store.

use anyhow::Result;
use muster_rigs::Muster;

use super::bench::{Bench, GAME, list_red_faction, register};
use super::result::{Finding, Target};
use crate::pinger::{Pinger, Pings};

/// The bytes that a front end may spend on a server with no fields.
pub(super) const ADDRESS_ONLY: Target = Target::AtMost(250.0);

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
    let memory = memory("Front-end memory, embedded", bench, &muster, ADDRESS_ONLY);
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
    Ok(Finding::speed(what, &ours, &baseline, 0.9))
}

/// The whole process, divided by its servers.
pub(super) fn memory(what: &str, bench: &Bench, muster: &Muster, target: Target) -> Finding {
    let bytes = muster.process.resident_bytes() as f64 / f64::from(bench.fleet.size);
    Finding::figure(what, "bytes a server", bytes, target)
}
