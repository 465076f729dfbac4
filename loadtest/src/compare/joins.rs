//! Measures the memory that a front end uses for hosts that wait for players, and the rate of introductions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};
use muster_rigs::{Muster, Redis, eventually};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::bench::{Bench, GAME, ask_for_each, per_cpu_second, register, write};
use super::result::{Measurement, Target};
use crate::fleet::Fleet;
use crate::http1;
use crate::pinger::{Pinger, Pings};

const HOSTS: u32 = 10_000;

pub(super) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let launch = bench.launch(&format!("games.{GAME}.ttl = \"1h\""));
    let mut measurements = measure(bench, "embedded", &launch.start().await, None).await?;

    let redis = Redis::start("").await;
    let launch = launch.redis(&redis.url());
    let (hosts, players) = (launch.start().await, launch.start().await);
    measurements.extend(measure(bench, "across two front ends", &hosts, Some(&players)).await?);
    Ok(measurements)
}

/// Runs the benchmark with the hosts waiting on the front end `hosts`. The players use `other` if it is
/// given, and otherwise the same front end.
async fn measure(
    bench: &Bench,
    how: &str,
    hosts: &Muster,
    other: Option<&Muster>,
) -> Result<Vec<Measurement>> {
    let (fleet, players) = (Fleet::on_loopback(HOSTS)?, other.unwrap_or(hosts));
    register(hosts.http, fleet, |_| r#"{"joinable":true}"#.into()).await?;
    let listed = format!("muster_servers{{game=\"{GAME}\"}}");
    eventually("all are listed", async || players.metric(&listed).await == f64::from(HOSTS)).await;

    let (before, notified) = (hosts.process.resident_bytes(), Arc::new(AtomicU64::new(0)));
    let mut waiting = JoinSet::new();
    for host in 0..HOSTS {
        waiting.spawn(count_joins(wait(hosts, fleet, host).await?, notified.clone()));
    }
    let each = (hosts.process.resident_bytes() - before) as f64 / f64::from(HOSTS) / 1000.0;

    let processes = [&hosts.process, &players.process];
    let together =
        |[one, two]: [f64; 2]| if other.is_some() { one * two / (one + two) } else { one };
    let round = async || {
        let joins = per_cpu_second(processes, join_each(players, fleet, &notified)).await?;
        let heartbeat = |host| write(fleet, host, "POST", "/heartbeat", "");
        let heartbeats = async {
            Ok(ask_for_each(players.http, fleet, heartbeat, 200, "ping").await?.len() as u64)
        };
        let [heartbeats] = per_cpu_second([&players.process], heartbeats).await?;
        Ok([together(joins), heartbeats])
    };
    let [joins, heartbeats] = bench.alternate("joins", round).await?;
    let what = format!("Joins, {how}, beside HTTP heartbeats");
    Ok(vec![
        Measurement::figure(&format!("Memory for a waiting host, {how}"), "KB", each, Target::None),
        Measurement::ratio(&what, "per CPU-second", &joins, &heartbeats, Target::None),
    ])
}

/// Opens the event stream on which a host waits for joins.
async fn wait(muster: &Muster, fleet: Fleet, host: u32) -> Result<BufReader<TcpStream>> {
    let mut stream = BufReader::with_capacity(256, TcpStream::connect(muster.http).await?);
    stream.write_all(&write(fleet, host, "GET", "/joins", "")).await?;
    let mut status = String::new();
    stream.read_line(&mut status).await?;
    ensure!(status.contains(" 200 "), "a host could not wait: {status}");
    Ok(stream)
}

async fn count_joins(stream: BufReader<TcpStream>, notified: Arc<AtomicU64>) {
    let mut lines = stream.lines();
    while let Ok(Some(line)) = lines.next_line().await {
        notified.fetch_add((line == "event: join").into(), Relaxed);
    }
}

/// Makes each server of the fleet act as a player: it asks to join the next server, and sends the resulting
/// ticket over UDP. Returns the number of joins once the hosts have been notified of them all.
async fn join_each(muster: &Muster, fleet: Fleet, notified: &AtomicU64) -> Result<u64> {
    let request = |player| {
        let body = format!(r#"{{"server":"{}:7777"}}"#, fleet.address((player + 1) % HOSTS));
        let headers = format!("X-Forwarded-For: {}\r\n", fleet.address(player));
        http1::request("POST", &format!("/v1/games/{GAME}/joins"), &headers, &body)
    };
    let tickets = ask_for_each(muster.http, fleet, request, 201, "ticket").await?;

    let before = notified.load(Relaxed);
    let passed_on = Pinger::new(muster.udp, fleet, Pings::native(tickets))?.round()?;
    eventually("each host is told", async || notified.load(Relaxed) >= before + passed_on).await;
    Ok(passed_on)
}
