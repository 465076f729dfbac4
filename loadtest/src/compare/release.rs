//! Compares this build with an earlier one, to detect regressions in speed or memory.

use std::cell::Cell;
use std::path::Path;

use anyhow::Result;
use muster_rigs::{Muster, Redis};

use super::bench::{Bench, GAME, per_cpu_second, read, register, write};
use super::http::load;
use super::result::{Measurement, Target};
use crate::fleet::{Fleet, fields};
use crate::pinger::{Pinger, Pings};

const TOLERANCE: f64 = 0.03;

pub(crate) async fn run(bench: &Bench, released: &Path) -> Result<Vec<Measurement>> {
    let released = released.canonicalize()?;
    let stores = [Redis::start("").await, Redis::start("").await];
    let launch = || bench.launch(&format!("games.{GAME}.ttl = \"1h\""));
    let start = async |[ours, theirs]: [_; 2]| {
        let on = |url: Option<String>| url.map_or_else(launch, |url| launch().redis(&url));
        [on(ours).start().await, on(theirs).binary(&released).start().await]
    };
    let mut measurements = writes(bench, "embedded", &start([None, None]).await).await?;
    let on_redis = start(stores.each_ref().map(|redis| Some(redis.url()))).await;
    measurements.extend(writes(bench, "on Redis", &on_redis).await?);
    drop(on_redis);

    let pair = start([None, None]).await;
    for muster in &pair {
        register(muster.http, Fleet::on_loopback(1000)?, fields).await?;
    }
    let list = read(&format!("/v1/games/{GAME}/servers"), "");
    measurements.push(requests(bench, "List of 1,000", &pair, &|_| list.clone()).await?);
    Ok(measurements)
}

async fn writes(bench: &Bench, store: &str, pair: &[Muster; 2]) -> Result<Vec<Measurement>> {
    let pinger = async |muster: &Muster| {
        let tickets = register(muster.http, bench.fleet, |_| String::new()).await?;
        Pinger::new(muster.udp, bench.fleet, Pings::native(tickets))
    };
    let mut pingers = [pinger(&pair[0]).await?, pinger(&pair[1]).await?];
    let round = async || {
        Ok([
            bench.ping_rate(&pair[0].process, &mut pingers[0]).await?,
            bench.ping_rate(&pair[1].process, &mut pingers[1]).await?,
        ])
    };
    let [ours, theirs] = bench.alternate("pings", round).await?;
    let bytes = |n: usize| [pair[n].process.resident_bytes() as f64 / f64::from(bench.fleet.size)];
    let heartbeat = |n| write(bench.fleet, n % bench.fleet.size, "POST", "/heartbeat", "");
    Ok(vec![
        Measurement::speed(&format!("Ping, {store} / release"), &ours, &theirs, 1.0 - TOLERANCE),
        Measurement::ratio(
            &format!("Memory, {store} / release"),
            "bytes a server",
            &bytes(0),
            &bytes(1),
            Target::AtMost(1.0 + TOLERANCE),
        ),
        requests(bench, &format!("HTTP heartbeat, {store}"), pair, &heartbeat).await?,
    ])
}

async fn requests(
    bench: &Bench,
    what: &str,
    pair: &[Muster; 2],
    request: &dyn Fn(u32) -> Vec<u8>,
) -> Result<Measurement> {
    let turns = [Cell::new(0), Cell::new(0)];
    let rate = async |n: usize| {
        let work = load(bench, pair[n].http, request, &turns[n], 200);
        per_cpu_second([&pair[n].process], work).await.map(|[rate]| rate)
    };
    let round = async || Ok([rate(0).await?, rate(1).await?]);
    let [ours, theirs] = bench.alternate("requests", round).await?;
    Ok(Measurement::speed(&format!("{what} / release"), &ours, &theirs, 1.0 - TOLERANCE))
}
