//! Measures Muster on Redis: the CPU time and memory of the front end and of Redis, the time that a new front
//! end takes to load, and how the CPU time changes as front ends and primaries are added.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use muster_rigs::{Muster, Redis, RedisGroup};

use super::bench::{
    Bench, GAME, LOAD_CORE, SERVER_CORE, list_red_faction, per_cpu_second, pin, register,
};
use super::pings::{BARE_SERVER_MEMORY, memory};
use super::result::{Measurement, Target};
use crate::fleet::{Fleet, fields};
use crate::pinger::Pings;

/// Measures pings, memory, idle traffic and loading time. Redis runs on the load generator's core, so it
/// takes no CPU time from the front end.
pub(crate) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let idle = idle_traffic(bench).await;
    let redis = Redis::start("").await;
    let bare = Redis::start("").await;
    let launch = bench.launch("games.redfaction.ttl = \"15m\"").redis(&redis.url());
    let muster = launch.start().await;
    let mut pinger = list_red_faction(&muster, bench.fleet).await?;
    let (echo, mut echo_pinger) = bench.echo(Pings::red_faction().payloads).await?;
    set_keys(&bare, bench.fleet, 3 * u64::from(bench.fleet.size), "1")?;

    let renewals_before = muster.metric("muster_renewals_total").await;
    let mut answered = 0;
    let round = async || {
        let run = async { pinger.run_for(bench.run_time).inspect(|count| answered += count) };
        let [front_end, store] = per_cpu_second([&muster.process, &redis.process], run).await?;
        let [sets] =
            per_cpu_second([&bare.process], async { set_keys(&bare, bench.fleet, 200_000, "1") })
                .await?;
        Ok([front_end, bench.ping_rate(&echo, &mut echo_pinger).await?, store, sets])
    };
    let [front_end, echoed, store, sets] = bench.alternate("pings on Redis", round).await?;
    let renewed = muster.metric("muster_renewals_total").await - renewals_before;
    ensure!(
        renewed >= answered as f64,
        "{answered} pings were answered, but only {renewed} reached Redis"
    );
    let mut measurements = vec![
        Measurement::speed("Ping on Redis, front end / echo", &front_end, &echoed, 0.85),
        Measurement::speed("Ping on Redis, Redis / SET PX", &store, &sets, 0.9),
        memory("Front-end memory, Redis", bench, &muster, BARE_SERVER_MEMORY),
        stored("Redis memory", bench, &redis, Target::AtMost(300.0))?,
        idle,
    ];

    let round = async || {
        let started = Instant::now();
        let newcomer = launch.start().await;
        let ready = started.elapsed().as_secs_f64();
        ensure!(
            newcomer.metric("muster_servers{").await == f64::from(bench.fleet.size),
            "it was ready too soon"
        );
        drop(newcomer);
        Ok([ready, read_all(&redis)?.as_secs_f64()])
    };
    let [ready, scanned] = bench.alternate("loading", round).await?;
    measurements.push(Measurement::ratio(
        "A new front end ready / SCAN + MGET",
        "s",
        &ready,
        &scanned,
        Target::AtMost(2.0),
    ));
    Ok(measurements)
}

async fn idle_traffic(bench: &Bench) -> Measurement {
    let redis = RedisGroup::single().await;
    let _muster = bench.launch("").redis(&redis.url).start().await;
    let traffic = redis.idle_traffic().await / 1e3;
    Measurement::figure(
        "An idle front end's traffic with Redis",
        "kB/s",
        traffic,
        Target::AtMost(10.0),
    )
}

/// Measures the memory of the front end and of Redis when every server has a key, a name and the other usual
/// fields.
pub(crate) async fn sizing(bench: &Bench) -> Result<Vec<Measurement>> {
    let with_identity =
        |server| fields(server).replacen('{', &format!("{{\"identity\":\"{server:016}\","), 1);
    let kinds: [(_, &dyn Fn(u32) -> String, _); 2] =
        [("with fields", &fields, 600.0), ("with fields and an identity", &with_identity, 760.0)];
    let mut measurements = Vec::new();
    for (kind, fields, most_bytes) in kinds {
        let redis = Redis::start("").await;
        let muster =
            bench.launch(&format!("games.{GAME}.ttl = \"1h\"")).redis(&redis.url()).start().await;
        register(muster.http, bench.fleet, fields).await?;
        measurements.extend([
            memory(
                &format!("Front-end memory, {kind}"),
                bench,
                &muster,
                Target::AtMost(most_bytes),
            ),
            stored(&format!("Redis memory, {kind}"), bench, &redis, Target::None)?,
        ]);
    }
    Ok(measurements)
}

fn stored(what: &str, bench: &Bench, redis: &Redis, target: Target) -> Result<Measurement> {
    let bytes = redis.info("used_memory").parse::<f64>()? / f64::from(bench.fleet.size);
    Ok(Measurement::figure(what, "bytes a server", bytes, target))
}

/// Runs `count` pipelined `SET` commands as a baseline for renewals and writes, and returns `count`. The keys match the
/// fleet's records in number and in length.
pub(super) fn set_keys(redis: &Redis, fleet: Fleet, count: u64, value: &str) -> Result<u64> {
    let ip = redis.address.ip();
    let port = redis.address.port();
    let keys = fleet.size;
    let arguments = format!(
        "-h {ip} -p {port} -r {keys} -n {count} -c 1 -P 256 SET muster:s:redfaction:1e4b:__rand_int__ {value} PX 900000"
    );
    ensure!(
        Command::new("redis-benchmark")
            .args(arguments.split(' '))
            .stdout(Stdio::null())
            .status()?
            .success()
    );
    Ok(count)
}

/// Times a read of every record with `SCAN` and `MGET`, as a baseline for a front end's start. It runs on the
/// front end's core, to make the comparison fair.
fn read_all(redis: &Redis) -> Result<Duration> {
    pin(std::process::id(), SERVER_CORE)?;
    let started = Instant::now();
    let connection = &mut redis.connection()?;
    let mut cursor = None;
    while cursor != Some(0) {
        let mut scan = redis::cmd("SCAN");
        let (next, keys): (u64, Vec<Vec<u8>>) = scan
            .arg(cursor.unwrap_or(0))
            .arg(&["MATCH", "*:s:*", "COUNT", "1000"])
            .query(connection)?;
        if !keys.is_empty() {
            redis::cmd("MGET").arg(keys).query::<Vec<Option<Vec<u8>>>>(connection)?;
        }
        cursor = Some(next);
    }
    let time = started.elapsed();
    pin(std::process::id(), LOAD_CORE).map(|()| time)
}

/// Spreads the same pings over more Redis primaries and more front ends. Each process's CPU time per ping
/// should fall, because a ping should reach only one front end and one primary.
pub(crate) async fn scaling(bench: &Bench) -> Result<Vec<Measurement>> {
    const ROUNDS: u32 = 10;
    let fleet = Fleet::on_loopback(bench.fleet.size.min(100_000))?;
    let mut measurements = Vec::new();
    for (primaries, count) in [(1, 1), (3, 1), (1, 2), (1, 4)] {
        let group = if primaries == 1 {
            RedisGroup::single().await
        } else {
            RedisGroup::cluster(false, "").await
        };
        let launch = bench.launch("").redis(&group.url);
        let mut front_ends = Vec::<Muster>::new();
        front_ends.push(launch.start().await);
        let mut pinger = list_red_faction(&front_ends[0], fleet).await?;
        while front_ends.len() < count {
            front_ends.push(launch.start().await);
        }
        pinger.targets = front_ends.iter().map(|muster| muster.udp).collect();
        let times = || {
            let front_ends =
                front_ends.iter().map(|muster| muster.process.cpu_time()).sum::<Duration>()
                    / count as u32;
            [
                front_ends,
                group.nodes.iter().map(|node| node.process.cpu_time()).sum::<Duration>()
                    / primaries,
            ]
        };
        let before = times();
        let answered = (0..ROUNDS).map(|_| pinger.round()).sum::<Result<u64>>()?;
        for (n, who) in ["Each front end", "Each primary"].into_iter().enumerate() {
            let cost = (times()[n] - before[n]).as_secs_f64() * 1e6 / answered as f64;
            measurements.push(Measurement::figure(
                &format!("{who}, with {count} on {primaries}"),
                "µs a ping to any",
                cost,
                Target::None,
            ));
        }
    }
    Ok(measurements)
}
