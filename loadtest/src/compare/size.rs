//! Measures the memory that a front end releases after all its servers have gone, and its costs with ten
//! times the usual number of servers.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use muster_rigs::{Muster, Redis, RedisGroup, within};
use tokio::time::sleep;

use super::bench::{Bench, GAME, ask_for_each, register};
use super::result::{Measurement, Target};
use crate::fleet::{Fleet, KEY, fields};
use crate::http1;
use crate::pinger::{Pinger, Pings};

const WAIT_TIMEOUT: Duration = Duration::from_secs(600);

/// Registers servers, unlists them all by reloading settings that disallow their games, and compares the
/// memory a minute later with the peak.
pub(super) async fn exodus(bench: &Bench) -> Result<Vec<Measurement>> {
    let (redis, launch) =
        (Redis::start("").await, || bench.launch(&format!("games.{GAME}.ttl = \"1h\"")));
    let deployments = [
        ("embedded", launch().start().await),
        ("on Redis", launch().redis(&redis.url()).start().await),
        ("50,000 games of one server", launch().start().await),
    ];
    let [(_, embedded), (_, on_redis), (_, many_games)] = &deployments;
    register(embedded.http, bench.fleet, fields).await?;
    register(on_redis.http, bench.fleet, fields).await?;
    register_a_game_each(many_games, Fleet::on_loopback(50_000)?).await?;
    let peaks = deployments.each_ref().map(|(_, muster)| muster.process.resident_bytes());
    for (_, muster) in &deployments {
        muster.launch.clone().settings("allowed_games = [\"another\"]").write_settings();
        muster.process.signal("HUP");
        within(WAIT_TIMEOUT, "all have gone", async || {
            muster.metric("muster_servers{").await == 0.0
        })
        .await;
    }
    sleep(Duration::from_secs(60)).await;
    let measurement = |((deployment, muster), peak): (&(_, Muster), u64)| {
        let [now, peak] = [muster.process.resident_bytes(), peak].map(|bytes| [bytes as f64 / 1e6]);
        let what = format!("Memory a minute after all have gone, {deployment} / peak");
        Measurement::ratio(&what, "MB", &now, &peak, Target::AtMost(0.3))
    };
    Ok(deployments.iter().zip(peaks).map(measurement).collect())
}

async fn register_a_game_each(muster: &Muster, fleet: Fleet) -> Result<()> {
    let request = |server| {
        let from = fleet.address(server);
        let headers = format!("Authorization: Bearer {KEY}\r\nX-Forwarded-For: {from}\r\n");
        let path = format!("/v1/games/game-{server}/servers/7777");
        http1::request("PUT", &path, &headers, &fields(server))
    };
    ask_for_each(muster.http, fleet, request, 201, "ping").await.map(drop)
}

/// A front end on a Redis Cluster of three primaries, filled with Red Faction servers.
struct ClusterDeployment {
    muster: Muster,
    /// The loopback network has too few IPs, so each IP has two servers. Each pinger sends from one of the
    /// two ports.
    pingers: [Pinger; 2],
    servers: f64,
    cluster: RedisGroup,
}

impl ClusterDeployment {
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
        Ok(1e6 / bench.ping_rate(&self.muster.process, &mut self.pingers[0]).await?)
    }
}

pub(super) async fn tenfold(bench: &Bench) -> Result<Vec<Measurement>> {
    let mut small = ClusterDeployment::fill(bench, bench.fleet.size).await?;
    let mut large = ClusterDeployment::fill(bench, 10 * bench.fleet.size).await?;
    let round = async || {
        Ok([large.microseconds_a_ping(bench).await?, small.microseconds_a_ping(bench).await?])
    };
    let [many, few] = bench.alternate("pings", round).await?;
    let bytes = |deployment: &ClusterDeployment| {
        [deployment.muster.process.resident_bytes() as f64 / deployment.servers]
    };
    let stored = large.cluster.nodes.iter().map(|node| node.info("used_memory").parse::<f64>());
    let stored = stored.sum::<Result<f64, _>>()? / large.servers;

    let (started, newcomer) = (Instant::now(), large.muster.launch.start_unready().await);
    let is_ready = async || newcomer.admin().get("/readyz").await.status == 200;
    within(WAIT_TIMEOUT, "a new front end is ready", is_ready).await;
    let (ready, at_most) = (started.elapsed().as_secs_f64(), Target::AtMost(1.3));
    Ok(vec![
        Measurement::ratio("CPU for a ping, tenfold / the servers", "µs", &many, &few, at_most),
        Measurement::ratio(
            "Memory, tenfold / the servers",
            "bytes a server",
            &bytes(&large),
            &bytes(&small),
            at_most,
        ),
        Measurement::figure("Redis memory, tenfold", "bytes a server", stored, Target::None),
        Measurement::figure("A new front end ready, tenfold", "s", ready, Target::None),
    ])
}
