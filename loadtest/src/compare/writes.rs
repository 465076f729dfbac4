//! Measures what a registration and a change of `players` cost the front end and Redis.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_rigs::{Muster, Redis};
use tokio::time::sleep;

use super::bench::{Bench, GAME, ask_for_each, per_cpu_second, register, write};
use super::probe::milliseconds;
use super::redis::set_keys;
use super::result::{Measurement, Target, median};
use crate::fleet::{Fleet, fields};
use crate::http1::Connection;

const WRITES_PER_RUN: u32 = 20_000;
const LONE_WRITES: u32 = 500;
/// Long enough for the embedded store to write a batch of changes to disk.
const SAVE_TIME: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
enum WriteKind {
    Registration,
    Change,
}

/// A front end with a store of its own, in which the benchmark's fleet is listed.
struct Subject {
    muster: Muster,
    redis: Option<Redis>,
    /// Every server that may be registered. The first `listed` of them have been.
    fleet: Fleet,
    listed: Cell<u32>,
    changes: Cell<u32>,
}

pub(crate) async fn run(bench: &Bench, released: &Path) -> Result<Vec<Measurement>> {
    let mut measurements = on_redis(bench, released).await?;
    let ours = Subject::start(bench, None, None).await?;
    let theirs = Subject::start(bench, None, Some(released)).await?;
    // Release 0.1.1 did not save servers to disk while it ran, so the target allows 0.85 times its rate.
    for (what, kind) in [("Registration", WriteKind::Registration), ("Change", WriteKind::Change)] {
        let round =
            async || Ok([ours.microseconds(kind).await?[0], theirs.microseconds(kind).await?[0]]);
        let [new, old] = bench.alternate(what, round).await?;
        let what = format!("{what}, embedded / release");
        measurements.push(Measurement::ratio(&what, "µs of CPU", &new, &old, Target::AtMost(1.18)));
    }
    Ok(measurements)
}

async fn on_redis(bench: &Bench, released: &Path) -> Result<Vec<Measurement>> {
    let ours = Subject::start(bench, Some(Redis::start("").await), None).await?;
    let theirs = Subject::start(bench, Some(Redis::start("").await), Some(released)).await?;
    let (bare, value) = (Redis::start("").await, "x".repeat(150));
    set_keys(&bare, bench.fleet, 3 * u64::from(bench.fleet.size), &value)?;
    let mut measurements = Vec::new();
    for (what, kind, most_sets) in
        [("Registration", WriteKind::Registration, 12.0), ("Change", WriteKind::Change, 8.0)]
    {
        let round = async || {
            let ([front_end, store], [old_front_end, old_store]) =
                (ours.microseconds(kind).await?, theirs.microseconds(kind).await?);
            let [sets] = per_cpu_second([&bare.process], async {
                set_keys(&bare, bench.fleet, 200_000, &value)
            })
            .await?;
            Ok([front_end, store, old_front_end, old_store, 1e6 / sets])
        };
        let [front_end, store, old_front_end, old_store, set] =
            bench.alternate(what, round).await?;
        let row = |name, ours, baseline, target| {
            Measurement::ratio(&format!("{what}, {name}"), "µs of CPU", ours, baseline, target)
        };
        measurements.extend([
            row("Redis / SET PX", &store, &set, Target::AtMost(most_sets)),
            row("Redis with the release / SET PX", &old_store, &set, Target::None),
            row("front end on Redis / release", &front_end, &old_front_end, Target::AtMost(0.5)),
        ]);
    }
    let round = async || Ok([ours.lone_milliseconds().await? - theirs.lone_milliseconds().await?]);
    let [added] = bench.alternate("lone writes", round).await?;
    measurements.push(Measurement::figure(
        "A lone change's time, minus the release's",
        "ms",
        median(&added),
        Target::AtMost(1.0),
    ));
    Ok(measurements)
}

impl Subject {
    async fn start(bench: &Bench, redis: Option<Redis>, binary: Option<&Path>) -> Result<Self> {
        let mut launch =
            bench.launch(&format!("games.{GAME}.ttl = \"1h\"\nlimits.max_servers = 8000000"));
        if let Some(redis) = &redis {
            launch = launch.redis(&redis.url());
        }
        if let Some(binary) = binary {
            launch = launch.binary(&binary.canonicalize()?);
        }
        let muster = launch.start().await;
        register(muster.http, bench.fleet, fields).await?;
        Ok(Self {
            muster,
            redis,
            fleet: Fleet::on_loopback(1 << 23)?,
            listed: bench.fleet.size.into(),
            changes: 0.into(),
        })
    }

    /// Returns the next change. Each is for the next server, and differs from that server's last one.
    fn change(&self) -> Vec<u8> {
        let (number, listed) = (self.changes.replace(self.changes.get() + 1), self.listed.get());
        let players = 17 + number / listed;
        write(self.fleet, number % listed, "PATCH", "", &format!(r#"{{"players":{players}}}"#))
    }

    /// Sends one run of writes. Returns the CPU time for each write in the front end and in Redis.
    async fn microseconds(&self, kind: WriteKind) -> Result<[f64; 2]> {
        let (http, run) = (self.muster.http, Fleet::on_loopback(WRITES_PER_RUN)?);
        let work = async {
            match kind {
                WriteKind::Registration => {
                    let first = self.listed.replace(self.listed.get() + WRITES_PER_RUN);
                    let put = |n| write(self.fleet, first + n, "PUT", "", &fields(first + n));
                    ask_for_each(http, run, put, 201, "ping").await?
                }
                WriteKind::Change => {
                    ask_for_each(http, run, |_| self.change(), 200, "ping").await?
                }
            };
            if self.redis.is_none() {
                sleep(SAVE_TIME).await;
            }
            Ok(WRITES_PER_RUN.into())
        };
        let store = self.redis.as_ref().map_or(&self.muster.process, |redis| &redis.process);
        Ok(per_cpu_second([&self.muster.process, store], work).await?.map(|rate| 1e6 / rate))
    }

    /// Returns the median time for a change while nothing else is sent.
    async fn lone_milliseconds(&self) -> Result<f64> {
        let (mut connection, mut times) = (Connection::open(self.muster.http).await?, Vec::new());
        for _ in 0..LONE_WRITES {
            let (request, sent) = (self.change(), Instant::now());
            connection.exchange(&request, 200).await?;
            times.push(milliseconds(sent.elapsed()));
        }
        Ok(median(&times))
    }
}
