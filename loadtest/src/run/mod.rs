//! Offers a deployment load at a fixed rate, and reports what became of it.
//!
//! A request's time runs from when it was due, not from when it was sent, so a stall counts against
//! every request that it held up.

mod datagrams;
mod operations;
mod report;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use ipnet::Ipv4Net;
use tokio::sync::Semaphore;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, interval, sleep, timeout, timeout_at};

use self::operations::{Operation, World};
use self::report::{Line, Tally};
use crate::fleet::LOOPBACK;
use crate::table::{self, bar};

const TIMEOUT: Duration = Duration::from_secs(5);
const SILENCE: &str =
    "no answer: the tracker is out of reach, or a quota or a ban refuses these addresses";
const MAX_IN_FLIGHT: usize = 10_000;
/// How often a server must be heard from, at the default TTL.
const HEARTBEAT_SECONDS: f64 = 20.0;

#[derive(clap::Args)]
pub(crate) struct Run {
    scenario: Scenario,
    #[arg(long, default_value = "http://127.0.0.1:8080")]
    url: String,
    /// For HTTP/3 lists, on the URL's host
    #[arg(long, default_value_t = 8443)]
    http3_port: u16,
    /// The PEM certificates to trust
    #[arg(long, default_value = "/etc/ssl/certs/ca-certificates.crt")]
    ca: PathBuf,
    /// Where datagrams go. With several, each address keeps to one
    #[arg(long, default_value = "127.0.0.1:18444")]
    udp: Vec<SocketAddr>,
    /// Addresses that this machine may send from, and that the tracker's answers come back to
    #[arg(long, default_value = LOOPBACK)]
    sources: Ipv4Net,
    /// Where datagrams come from. It is fixed so that a second run renews the first one's Red Faction
    /// and Quake III servers, which fill their addresses' quotas
    #[arg(long, default_value_t = 17_777)]
    source_port: u16,
    #[arg(long, default_value = "loadtest")]
    game: String,
    #[arg(long, default_value_t = 10_000)]
    servers: u32,
    /// Requests a second
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    rate: u32,
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scenario {
    /// Muster's own UDP pings
    Ping,
    /// Red Faction's pings
    RedFaction,
    /// Quake III's heartbeats, with their challenges
    Quake3,
    /// HTTP registrations, each on a new connection
    Register,
    /// HTTP heartbeats that change a field, each on a new connection
    Heartbeat,
    /// A list's first page over HTTP, each on a new connection
    List,
    /// The same over HTTP/3
    ListHttp3,
    /// Red Faction's whole list
    RedFactionList,
    /// Quake III's whole list
    Quake3List,
    /// Mostly pings, with heartbeats, lists, and servers that leave and come back
    Mix,
}

impl Scenario {
    /// Each operation and its rate. A scenario of lists also keeps its servers alive.
    fn plan(self, rate: f64, servers: u32) -> Vec<(Operation, f64)> {
        use Operation::*;
        let upkeep = f64::from(servers) / HEARTBEAT_SECONDS;
        match self {
            Self::Ping => vec![(Ping, rate)],
            Self::RedFaction => vec![(RedFaction, rate)],
            Self::Quake3 => vec![(Quake3, rate)],
            Self::Register => vec![(Register, rate)],
            Self::Heartbeat => vec![(Heartbeat, rate)],
            Self::List => vec![(List, rate), (Ping, upkeep)],
            Self::ListHttp3 => vec![(ListHttp3, rate), (Ping, upkeep)],
            Self::RedFactionList => vec![(RedFactionList, rate), (RedFaction, upkeep)],
            Self::Quake3List => vec![(Quake3List, rate), (Quake3, upkeep)],
            Self::Mix => vec![
                (Ping, rate * 0.8),
                (Heartbeat, rate * 0.1),
                (List, rate * 0.08),
                (Churn, rate * 0.02),
            ],
        }
    }
}

impl Run {
    pub(crate) async fn run(self) -> Result<()> {
        let lines = LocalSet::new().run_until(self.offer()).await?;
        table::print(&lines, self.json)?;
        ensure!(lines.iter().all(Line::is_clean), "some requests failed or were lost");
        Ok(())
    }

    async fn offer(&self) -> Result<Vec<Line>> {
        let world = Rc::new(World::new(self).await?);
        let plan = self.scenario.plan(self.rate.into(), self.servers);
        if let Some(setup) = plan.iter().find_map(|(operation, _)| operation.setup()) {
            let progress = bar("listing the servers", self.servers.into());
            let list = |_| async {
                let answer = timeout(TIMEOUT, world.perform(setup)).await.context(SILENCE)?;
                answer.map(|()| progress.inc(1))
            };
            let listed = stream::iter(0..self.servers)
                .map(list)
                .buffer_unordered(32)
                .try_collect::<()>()
                .await;
            listed.context("cannot list the simulated servers")?;
        }
        let length = Duration::from_secs(self.seconds);
        let progress = bar("seconds", self.seconds);
        spawn_local(async move {
            while !progress.is_finished() {
                sleep(Duration::from_secs(1)).await;
                progress.inc(1);
            }
        });
        join_all(
            plan.into_iter().map(|(operation, rate)| pace(world.clone(), operation, rate, length)),
        )
        .await
        .into_iter()
        .collect()
    }
}

async fn pace(world: Rc<World>, operation: Operation, rate: f64, length: Duration) -> Result<Line> {
    let tally = Rc::new(Tally::new()?);
    let places = std::sync::Arc::new(Semaphore::new(MAX_IN_FLIGHT));
    let start = Instant::now();
    let mut ticks = interval(Duration::from_millis(1));
    let mut offered = 0;
    while let due = ticks.tick().await
        && due - start < length
    {
        while offered < ((due - start).as_secs_f64() * rate).ceil() as u64 {
            offered += 1;
            let world = world.clone();
            let tally = tally.clone();
            let place = places.clone().acquire_owned().await?;
            spawn_local(async move {
                tally.record(
                    timeout_at(due + TIMEOUT, world.perform(operation)).await.ok(),
                    due.elapsed(),
                );
                drop(place);
            });
        }
    }
    let _all = places.acquire_many(MAX_IN_FLIGHT as u32).await?;
    Ok(tally.line(operation, offered, length))
}
