//! The `run` command, which sends requests to a deployment at a fixed rate and reports the results. This file
//! schedules the requests, `operations` performs them, `datagrams` carries those that use UDP, and `report`
//! counts the results.
//!
//! Latency is measured from when a request was due to be sent, not from when it was sent. A stall therefore
//! shows in the latency of every request that it delayed.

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

use self::operations::{Operation, Simulation};
use self::report::{OperationReport, ResultRecorder};
use crate::fleet::LOOPBACK;
use crate::table::{self, bar};

const TIMEOUT: Duration = Duration::from_secs(5);
const NO_ANSWER: &str =
    "no answer: the tracker is out of reach, or a quota or a ban refuses these addresses";
const MAX_IN_FLIGHT: usize = 10_000;
/// The interval between a server's heartbeats at the default TTL.
const HEARTBEAT_SECONDS: f64 = 20.0;

#[derive(clap::Args)]
pub(crate) struct Run {
    scenario: Scenario,
    #[arg(long, default_value = "http://127.0.0.1:8080")]
    url: String,
    /// The port for HTTP/3 lists, on the host of --url
    #[arg(long, default_value_t = 8443)]
    http3_port: u16,
    /// The PEM certificates to trust
    #[arg(long, default_value = "/etc/ssl/certs/ca-certificates.crt")]
    ca: PathBuf,
    /// The tracker's UDP address. If you give several, each simulated server always uses the same one
    #[arg(long, default_value = "127.0.0.1:18444")]
    udp: Vec<SocketAddr>,
    /// The network of the simulated servers. This machine must be able to send from its addresses, and to
    /// receive the tracker's replies to them
    #[arg(long, default_value = LOOPBACK)]
    sources: Ipv4Net,
    /// The UDP port to send from. It is fixed so that a second run renews the first run's Red Faction and
    /// Quake III servers. New servers on another port would exceed their IPs' quotas
    #[arg(long, default_value_t = 17_777)]
    source_port: u16,
    #[arg(long, default_value = "loadtest")]
    game: String,
    #[arg(long, default_value_t = 10_000)]
    servers: u32,
    /// Requests per second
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
    /// The first page of a list over HTTP, each on a new connection
    List,
    /// The first page of a list over HTTP/3
    ListHttp3,
    /// Red Faction's full list
    RedFactionList,
    /// Quake III's full list
    Quake3List,
    /// Mostly pings, with heartbeats, lists, and servers that leave and come back
    Mix,
}

impl Scenario {
    /// Returns the scenario's operations, each with its rate per second. A scenario that reads lists also
    /// sends enough heartbeats to keep the servers listed.
    fn plan(self, rate: f64, servers: u32) -> Vec<(Operation, f64)> {
        use Operation::*;
        let heartbeat_rate = f64::from(servers) / HEARTBEAT_SECONDS;
        match self {
            Self::Ping => vec![(Ping, rate)],
            Self::RedFaction => vec![(RedFaction, rate)],
            Self::Quake3 => vec![(Quake3, rate)],
            Self::Register => vec![(Register, rate)],
            Self::Heartbeat => vec![(Heartbeat, rate)],
            Self::List => vec![(List, rate), (Ping, heartbeat_rate)],
            Self::ListHttp3 => vec![(ListHttp3, rate), (Ping, heartbeat_rate)],
            Self::RedFactionList => vec![(RedFactionList, rate), (RedFaction, heartbeat_rate)],
            Self::Quake3List => vec![(Quake3List, rate), (Quake3, heartbeat_rate)],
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
        let reports = LocalSet::new().run_until(self.generate_load()).await?;
        table::print(&reports, self.json)?;
        ensure!(
            reports.iter().all(OperationReport::all_succeeded),
            "some requests failed or were lost"
        );
        Ok(())
    }

    /// Registers the servers if the scenario needs them, and then runs all its operations concurrently.
    async fn generate_load(&self) -> Result<Vec<OperationReport>> {
        let simulation = Rc::new(Simulation::new(self).await?);
        let plan = self.scenario.plan(self.rate.into(), self.servers);
        if let Some(setup) = plan.iter().find_map(|(operation, _)| operation.setup()) {
            let progress = bar("listing the servers", self.servers.into());
            let list = |_| async {
                let answer =
                    timeout(TIMEOUT, simulation.perform(setup)).await.context(NO_ANSWER)?;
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
            plan.into_iter()
                .map(|(operation, rate)| send_at_rate(simulation.clone(), operation, rate, length)),
        )
        .await
        .into_iter()
        .collect()
    }
}

/// Starts `operation` `rate` times a second for `length`, and then waits for the unfinished requests.
async fn send_at_rate(
    simulation: Rc<Simulation>,
    operation: Operation,
    rate: f64,
    length: Duration,
) -> Result<OperationReport> {
    let recorder = Rc::new(ResultRecorder::new()?);
    let permits = std::sync::Arc::new(Semaphore::new(MAX_IN_FLIGHT));
    let start = Instant::now();
    let mut ticks = interval(Duration::from_millis(1));
    let mut offered = 0;
    while let due = ticks.tick().await
        && due - start < length
    {
        while offered < ((due - start).as_secs_f64() * rate).ceil() as u64 {
            offered += 1;
            let simulation = simulation.clone();
            let recorder = recorder.clone();
            let permit = permits.clone().acquire_owned().await?;
            spawn_local(async move {
                recorder.record(
                    timeout_at(due + TIMEOUT, simulation.perform(operation)).await.ok(),
                    due.elapsed(),
                );
                drop(permit);
            });
        }
    }
    let _all = permits.acquire_many(MAX_IN_FLIGHT as u32).await?;
    Ok(recorder.to_report(operation, offered, length))
}
