//! Measures the cost of a ban when many already exist, and how soon a ban takes effect on every front end.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::join_all;
use muster_rigs::{Caller, LOCALHOST, Link, Muster, Redis, eventually};
use serde_json::json;
use tokio::time::sleep;

use super::bench::{Bench, GAME, register};
use super::result::{Measurement, Target, median};
use crate::fleet::Fleet;

const BANS: u32 = 49_000;
const BANS_A_ROUND: u32 = 200;
const BANS_A_SECOND: u32 = 45;
const STREAM_SECONDS: u32 = 90;
const STARTS: u32 = 20;
/// Long enough for a 1 s ban to expire, and for the front end to finish the second of the two scans for
/// banned servers that follow a new ban.
const BAN_SETTLE_TIME: Duration = Duration::from_millis(1400);

/// Returns the `n`th IP to ban. Each is in a different /24 subnet, and no server uses it.
fn address(n: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(0x0b00_0001 + (n << 8))
}

pub(crate) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let stores = [Redis::start("").await, Redis::start("").await];
    let launch = |url: &str| bench.launch(&format!("games.{GAME}.ttl = \"1h\"")).redis(url);
    let (full, empty) =
        (launch(&stores[0].url()).start().await, launch(&stores[1].url()).start().await);
    import(&full).await;
    sleep(BAN_SETTLE_TIME).await;
    let idle =
        cpu_time(&full, sleep(10 * bench.run_time)).await / (10 * bench.run_time).as_secs_f64();
    let idle = Measurement::figure(
        "Idle, with 49,000 bans",
        "% of a core",
        100.0 * idle,
        Target::AtMost(2.0),
    );

    let link = Link::slow(stores[0].address, Duration::from_millis(4)).await;
    let mut measurements = stream(|| launch(&format!("redis://{}", link.entrance))).await;

    register(full.http, Fleet::on_loopback(bench.fleet.size / 2)?, |_| String::new()).await?;
    let round = async || {
        let ([a, b, c], [x, y, z]) = (costs(&full).await, costs(&empty).await);
        Ok([a, x, b, y, c, z])
    };
    let series = bench.alternate("bans", round).await?;
    let rows =
        [("Adding a ban", "ms"), ("Lifting a ban", "ms"), ("A ban's start and end", "CPU-ms")];
    for ((what, unit), [full, empty]) in rows.into_iter().zip(series.as_chunks().0) {
        let what = format!("{what}, with 49,000 bans and the servers / with none");
        measurements.push(Measurement::ratio(&what, unit, full, empty, Target::AtMost(3.0)));
    }
    measurements.push(idle);
    Ok(measurements)
}

/// Adds [`BANS`] permanent bans by importing a backup.
pub(super) async fn import(muster: &Muster) {
    let ban = |n| {
        json!({
            "id": format!("{:016x}", fastrand::u64(..)), "target": address(n), "reason": "fake servers",
            "author": "admin", "created_at": "2026-01-01T00:00:00Z", "expires_at": null,
        })
    };
    let bans: Vec<_> = (0..BANS).map(ban).collect();
    let backup = json!({"format": 1, "paused": false, "bans": bans, "rules": [], "blocklists": [], "audit": []});
    muster.admin().send("POST", "/admin/v1/import", backup).await.expect(200);
}

/// Adds a ban, and returns its path in the admin API.
async fn ban(admin: &Caller, n: u32, duration: &str) -> String {
    let ban = json!({"target": address(BANS + n), "reason": "more", "duration": duration});
    let id = admin.send("POST", "/admin/v1/bans", ban).await.expect(201)["id"].take();
    format!("/admin/v1/bans/{}", id.as_str().unwrap_or_default())
}

pub(super) async fn cpu_time(muster: &Muster, work: impl Future<Output = ()>) -> f64 {
    let before = muster.process.cpu_time();
    work.await;
    (muster.process.cpu_time() - before).as_secs_f64()
}

/// Returns three costs in milliseconds: the median latency of adding a ban, the median latency of lifting
/// one, and the CPU time of a ban that is added and then expires. The last excludes the CPU time of an idle
/// front end.
async fn costs(muster: &Muster) -> [f64; 3] {
    let (admin, mut adds, mut lifts) = (muster.admin(), Vec::new(), Vec::new());
    for n in 0..BANS_A_ROUND {
        let started = Instant::now();
        let path = ban(&admin, n, "1h").await;
        let added = Instant::now();
        admin.send("DELETE", &path, "").await.expect(204);
        adds.push((added - started).as_secs_f64());
        lifts.push(added.elapsed().as_secs_f64());
    }
    sleep(BAN_SETTLE_TIME).await;
    let started = Instant::now();
    let busy = cpu_time(muster, async {
        for n in 0..BANS_A_ROUND {
            ban(&admin, n, "1s").await;
        }
        sleep(BAN_SETTLE_TIME).await;
    });
    let work = busy.await - cpu_time(muster, sleep(started.elapsed())).await;
    [median(&adds), median(&lifts), work / f64::from(BANS_A_ROUND)].map(|seconds| seconds * 1000.0)
}

/// Adds a steady stream of bans through 8 front ends in turn, and measures how long a ban takes to be
/// enforced by all of them. Meanwhile it starts more front ends, and panics if one fails to start.
async fn stream(launch: impl Fn() -> muster_rigs::Launch) -> Vec<Measurement> {
    let mut fleet = Vec::new();
    for _ in 0..8 {
        fleet.push(launch().start().await);
    }
    let delay = async |n: u32| {
        sleep(Duration::from_secs(1) * n / BANS_A_SECOND).await;
        ban(&fleet[n as usize % fleet.len()].admin(), n, "10s").await;
        let (acknowledged, banned) = (Instant::now(), address(BANS + n).to_string());
        // Check only every fifth ban, because checking them all would use more CPU time than the bans do.
        for muster in fleet.iter().filter(|_| n.is_multiple_of(5)) {
            let caller = muster.from(LOCALHOST).header("x-forwarded-for", &banned);
            eventually("it holds", async || caller.get("/v1/games").await.status == 403).await;
        }
        acknowledged.elapsed()
    };
    let starts = async {
        let mut during_the_stream = 0;
        let end = Instant::now() + Duration::from_secs(STREAM_SECONDS.into());
        while during_the_stream < STARTS && Instant::now() < end {
            launch().start().await;
            during_the_stream += 1;
        }
        f64::from(during_the_stream)
    };
    let (delays, starts) =
        tokio::join!(join_all((0..STREAM_SECONDS * BANS_A_SECOND).map(delay)), starts);
    let longest = delays.into_iter().max().unwrap_or_default().as_secs_f64();
    vec![
        Measurement::figure(
            "Longest until a ban holds on 8 front ends",
            "s",
            longest,
            Target::AtMost(1.0),
        ),
        Measurement::figure(
            "Starts under that stream of bans",
            "starts",
            starts,
            Target::AtLeast(STARTS.into()),
        ),
    ]
}
