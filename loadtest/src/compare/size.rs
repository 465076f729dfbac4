//! A tracker that shrinks to nothing, and one that grows tenfold.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use muster_rigs::{Muster, Redis, RedisGroup, within};
use tokio::time::sleep;

use super::bench::{Bench, GAME, register};
use super::result::{Finding, Target};
use crate::fleet::{Fleet, fields};
use crate::pinger::{Pinger, Pings};

const PATIENCE: Duration = Duration::from_secs(600);

pub(super) async fn exodus(bench: &Bench) -> Result<Vec<Finding>> {
    let (redis, launch) =
        (Redis::start("").await, bench.launch(&format!("games.{GAME}.ttl = \"1h\"")));
    let pair = [launch.start().await, launch.clone().redis(&redis.url()).start().await];
    let mut peaks = Vec::new();
    for muster in &pair {
        register(muster.http, bench.fleet, fields).await?;
        peaks.push(muster.process.resident_bytes());
    }
    launch.settings("allowed_games = [\"another\"]").write_settings();
    for muster in &pair {
        muster.process.signal("HUP");
        within(PATIENCE, "all have gone", async || muster.metric("muster_servers{").await == 0.0)
            .await;
    }
    sleep(Duration::from_secs(60)).await;
    let finding = |((store, muster), peak): ((_, &Muster), u64)| {
        let [now, peak] = [muster.process.resident_bytes(), peak].map(|bytes| [bytes as f64 / 1e6]);
        let what = format!("Memory a minute after all have gone, {store} / peak");
        Finding::ratio(&what, "MB", &now, &peak, Target::AtMost(0.3))
    };
    Ok(["embedded", "on Redis"].into_iter().zip(&pair).zip(peaks).map(finding).collect())
}

/// Red Faction servers on a cluster of three.
struct Site {
    muster: Muster,
    /// Loopback has too few addresses, so each has a server on two ports.
    pingers: [Pinger; 2],
    servers: f64,
    cluster: RedisGroup,
}

impl Site {
    async fn fill(bench: &Bench, servers: u32) -> Result<Self> {
        let cluster = RedisGroup::cluster(false, "cluster-node-timeout 60000").await;
        let settings = format!(
            "games.redfaction = {{ ttl = \"2h\", servers_per_ip = 2 }}
             limits.max_servers = {servers}
             limits.max_unverified_servers = {servers}"
        );
        let muster = bench.launch(&settings).redis(&cluster.url).start().await;
        let pinger =
            || Pinger::new(muster.udp, Fleet::on_loopback(servers / 2)?, Pings::red_faction());
        let mut pingers = [pinger()?, pinger()?];
        for _ in 0..4 {
            pingers.iter_mut().try_for_each(|pinger| pinger.round().map(drop))?;
            if muster.metric("muster_servers{").await == f64::from(servers) {
                return Ok(Self { muster, pingers, servers: servers.into(), cluster });
            }
        }
        bail!("only {} of {servers} servers were listed", muster.metric("muster_servers{").await)
    }

    async fn microseconds_a_ping(&mut self, bench: &Bench) -> Result<f64> {
        self.pingers.reverse();
        Ok(1e6 / bench.pings(&self.muster.process, &mut self.pingers[0]).await?)
    }
}

pub(super) async fn tenfold(bench: &Bench) -> Result<Vec<Finding>> {
    let mut small = Site::fill(bench, bench.fleet.size).await?;
    let mut large = Site::fill(bench, 10 * bench.fleet.size).await?;
    let round = async || {
        Ok([large.microseconds_a_ping(bench).await?, small.microseconds_a_ping(bench).await?])
    };
    let [many, few] = bench.alternate("pings", round).await?;
    let bytes = |site: &Site| [site.muster.process.resident_bytes() as f64 / site.servers];
    let stored = large.cluster.nodes.iter().map(|node| node.info("used_memory").parse::<f64>());
    let stored = stored.sum::<Result<f64, _>>()? / large.servers;

    let (started, newcomer) = (Instant::now(), large.muster.launch.start_unready().await);
    let is_ready = async || newcomer.admin().get("/readyz").await.status == 200;
    within(PATIENCE, "a new front end is ready", is_ready).await;
    let (ready, at_most) = (started.elapsed().as_secs_f64(), Target::AtMost(1.3));
    Ok(vec![
        Finding::ratio("CPU for a ping, tenfold / the servers", "µs", &many, &few, at_most),
        Finding::ratio(
            "Memory, tenfold / the servers",
            "bytes a server",
            &bytes(&large),
            &bytes(&small),
            at_most,
        ),
        Finding::figure("Redis memory, tenfold", "bytes a server", stored, Target::None),
        Finding::figure("A new front end ready, tenfold", "s", ready, Target::None),
    ])
}
