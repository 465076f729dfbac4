//! Compares Muster's pings with two BitTorrent trackers, and with its own pings under other conditions.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_rigs::{LOCALHOST, Process, Udp, eventually, free_ports};

use super::bench::{Bench, GAME, list_red_faction, per_cpu_second, pinned, read, register, write};
use super::result::{Measurement, Target};
use crate::fleet::Fleet;
use crate::http1::Connection;
use crate::pinger::{Pinger, Pings};

/// BitTorrent's `connect` request. It is a tracker's cheapest request, because it looks nothing up and stores
/// nothing.
const CONNECT: [u8; 16] = [0, 0, 0x04, 0x17, 0x27, 0x10, 0x19, 0x80, 0, 0, 0, 0, 1, 2, 3, 4];

pub(crate) async fn peers(bench: &Bench) -> Result<Vec<Measurement>> {
    let launch = bench.launch("");
    let muster = launch.start().await;
    let addresses = free_ports::<2>(LOCALHOST);
    let mut pinger = list_red_faction(&muster, bench.fleet).await?;
    let settings = launch.directory().join("aquatic.toml");
    let port = addresses[1].port().to_string();
    std::fs::write(
        &settings,
        format!("socket_workers = 1\n[network]\naddress = \"{}\"", addresses[0]),
    )?;
    let peers = [
        Process::spawn(pinned("aquatic_udp").arg("-c").arg(settings)),
        Process::spawn(pinned("opentracker").args([
            "-i",
            "127.0.0.1",
            "-p",
            &port,
            "-P",
            &port,
            "-d",
            "/tmp",
        ])),
    ];
    let mut pingers = Vec::new();
    for address in addresses {
        let udp = Udp::new(LOCALHOST, address).await;
        eventually("the peer answers", async || !udp.is_ignored(&CONNECT).await).await;
        let pings = Pings {
            payloads: vec![CONNECT.into()],
            is_good: |reply| reply.starts_with(&CONNECT[8..]),
        };
        pingers.push(Pinger::new(address, bench.fleet, pings)?);
    }
    let round = async || {
        let ours = bench.ping_rate(&muster.process, &mut pinger).await?;
        Ok([
            ours,
            bench.ping_rate(&peers[0], &mut pingers[0]).await?,
            bench.ping_rate(&peers[1], &mut pingers[1]).await?,
        ])
    };
    let [ours, aquatic, opentracker] = bench.alternate("peers", round).await?;
    Ok(vec![
        Measurement::speed("Ping / aquatic_udp", &ours, &aquatic, 1.2),
        Measurement::speed("Ping / opentracker", &ours, &opentracker, 1.2),
    ])
}

/// Measures how the cost of a ping changes with a million banned IPs, and with a tenth of the servers.
pub(crate) async fn conditions(bench: &Bench) -> Result<Vec<Measurement>> {
    let fleet = bench.fleet;
    let tenth = Fleet::on_loopback(bench.fleet.size.div_ceil(10))?;
    let [plain, banning, small] = [
        bench.launch("").start().await,
        bench.launch("").start().await,
        bench.launch("").start().await,
    ];
    // The banned IPs are interleaved with the fleet's own, so that every ping needs a real search of the
    // block list.
    let mut file = String::new();
    (fleet.size..fleet.size + 1_000_000)
        .try_for_each(|other| writeln!(file, "{}", fleet.address(other)))?;
    ensure!(
        banning.admin().send("PUT", "/admin/v1/blocklists/big", file).await.json()["networks"]
            == 1_000_000
    );

    let mut pingers = [
        list_red_faction(&plain, fleet).await?,
        list_red_faction(&banning, fleet).await?,
        list_red_faction(&small, tenth).await?,
    ];
    let round = async || {
        let [a, b, c] = &mut pingers;
        Ok([
            bench.ping_rate(&plain.process, a).await?,
            bench.ping_rate(&banning.process, b).await?,
            bench.ping_rate(&small.process, c).await?,
        ])
    };
    let [usual, with_bans, with_tenth] = bench.alternate("bans and sizes", round).await?;
    let cost = |rates: &[f64]| rates.iter().map(|rate| 1e6 / rate).collect::<Vec<_>>();
    let memory =
        |process: &Process, fleet: Fleet| [process.resident_bytes() as f64 / f64::from(fleet.size)];
    Ok(vec![
        Measurement::speed("Ping with 1,000,000 bans / none", &with_bans, &usual, 0.93),
        Measurement::ratio(
            "CPU a ping / at a tenth of the servers",
            "µs",
            &cost(&usual),
            &cost(&with_tenth),
            Target::AtMost(1.3),
        ),
        Measurement::ratio(
            "Memory / at a tenth of the servers",
            "bytes a server",
            &memory(&plain.process, fleet),
            &memory(&small.process, tenth),
            Target::AtMost(1.3),
        ),
    ])
}

/// Measures pings while 1% of the servers change over HTTP each second, and one list is read for every 100
/// changes.
pub(crate) async fn churn(bench: &Bench) -> Result<Vec<Measurement>> {
    let muster = bench.launch(&format!("games.{GAME}.ttl = \"10m\"")).start().await;
    let fleet = bench.fleet;
    let mut pinger = Pinger::new(
        muster.udp,
        fleet,
        Pings::native(register(muster.http, fleet, |_| String::new()).await?),
    )?;
    let changes = (f64::from(fleet.size) / 100.0 * bench.run_time.as_secs_f64()) as u32;
    let mut next = 0;
    let round = async || {
        let pings_with_churn = async {
            next += changes;
            let http = muster.http;
            let run = bench.run_time;
            let others = std::thread::spawn(move || {
                tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()?
                    .block_on(change_and_list(http, fleet, next - changes..next, run))
            });
            let answered = pinger.run_for(bench.run_time)?;
            others
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                .map(|()| answered)
        };
        let [with_churn] = per_cpu_second([&muster.process], pings_with_churn).await?;
        Ok([with_churn, bench.ping_rate(&muster.process, &mut pinger).await?])
    };
    let [with_churn, alone] = bench.alternate("churn", round).await?;
    Ok(vec![Measurement::speed("Ping with changes and lists / alone", &with_churn, &alone, 0.85)])
}

async fn change_and_list(
    http: std::net::SocketAddr,
    fleet: Fleet,
    changes: std::ops::Range<u32>,
    run: Duration,
) -> Result<()> {
    const CONNECTIONS: u32 = 100;
    let list = read(&format!("/v1/games/{GAME}/servers"), "");
    let start = tokio::time::Instant::now();
    let length = changes.len() as u32;
    let share = async |first: u32| {
        let mut connection = Connection::open(http).await?;
        for n in (first..length).step_by(CONNECTIONS as usize) {
            tokio::time::sleep_until(start + run * (n - first) / length).await;
            let change = changes.start + n;
            let body = format!("{{\"players\":{}}}", change / fleet.size + 1);
            connection
                .exchange(&write(fleet, change % fleet.size, "PATCH", "", &body), 200)
                .await?;
            if n % 100 == 0 {
                connection.exchange(&list, 200).await?;
            }
        }
        anyhow::Ok(())
    };
    futures_util::future::try_join_all((0..CONNECTIONS).map(share)).await.map(drop)
}
