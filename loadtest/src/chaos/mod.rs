//! The `chaos` command. It injects faults in an order chosen by a seed, while servers of every protocol are
//! listed and bans are being added. It checks that no running server is ever missing from a list, that no
//! unlisted server reappears, and that every key, ticket and join code still works at the end.
//!
//! `deployment` starts the processes, and `fault` disrupts them. `population` assigns a protocol to each
//! simulated server. `pings` sends the servers' UDP traffic, and `servers` and `leavers` send their HTTP
//! requests through `balancer`. `monitor` polls the front ends and adds the bans.

mod balancer;
mod deployment;
mod fault;
mod leavers;
mod monitor;
mod pings;
mod population;
mod servers;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tokio::time::sleep;

use self::balancer::Balancer;
use self::deployment::{Deployment, Topology};
use self::fault::{Fault, FaultKind};
use self::leavers::Leavers;
use self::monitor::{FrontEndStatus, Monitor};
use self::population::Population;
use self::servers::{Credentials, HttpServers};
use crate::fleet::Fleet;
use crate::table::{self, Row};

const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(crate) struct Chaos {
    /// The seeds to run, one run each. A seed chooses the Redis topology and the faults
    #[arg(required = true)]
    seeds: Vec<u64>,
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u8).range(2..=64))]
    front_ends: u8,
    /// Put this many of the front ends 150 ms away from Redis: the second, the fourth and so on
    #[arg(long, default_value_t = 0, value_name = "COUNT")]
    far: usize,
    #[arg(long, default_value_t = 200_000, value_parser = clap::value_parser!(u32).range(100..))]
    servers: u32,
    /// The TTL in seconds for all games. Servers then send a heartbeat every 0.3 TTLs [default: each
    /// protocol's own TTL and interval]
    #[arg(long, value_parser = clap::value_parser!(u64).range(9..=100))]
    ttl: Option<u64>,
    /// Use one front end with the embedded store, and kill it at random moments
    #[arg(long)]
    embedded: bool,
    /// The number of faults in each run
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=100))]
    faults: u8,
    /// Inject only this kind of fault
    #[arg(long)]
    only: Option<FaultKind>,
    /// Make every fault last this many seconds [default: 2 to 8]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: Option<u64>,
    /// The `muster` binary to run [default: the one in this program's directory]
    #[arg(long)]
    muster: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

/// The result of the run for one seed.
#[derive(Serialize)]
struct Outcome {
    seed: u64,
    topology: Topology,
    faults: Vec<Fault>,
    /// The longest time from the end of a fault until every front end could reach its store.
    recovery_seconds: f64,
    /// The longest time from the end of a fault until Redis had every record and every list was up to date.
    healing_seconds: f64,
    /// The number of times that a front end lost its store again after a recovery, before the next fault.
    relapses: u32,
    bans: usize,
    failure: Option<String>,
}

impl Chaos {
    pub(crate) async fn run(self) -> Result<()> {
        let mut outcomes = Vec::new();
        for &seed in &self.seeds {
            let on_redis =
                [Topology::Single, Topology::Sentinel, Topology::Cluster][seed as usize % 3];
            let topology = if self.embedded { Topology::Embedded } else { on_redis };
            let mut faults = fault::schedule(seed, topology, self.only, self.faults)?;
            for fault in &mut faults {
                fault.seconds = self.seconds.unwrap_or(fault.seconds);
            }
            let mut outcome = Outcome {
                seed,
                topology,
                faults,
                recovery_seconds: 0.0,
                healing_seconds: 0.0,
                relapses: 0,
                bans: 0,
                failure: None,
            };
            outcome.failure =
                self.run_seed(&mut outcome).await.err().map(|error| format!("{error:#}"));
            eprintln!("{}", outcome.cells().replace('\t', "  "));
            outcomes.push(outcome);
        }
        table::print(&outcomes, self.json)?;
        ensure!(outcomes.iter().all(|outcome| outcome.failure.is_none()), "the fleet did not heal");
        Ok(())
    }

    async fn run_seed(&self, outcome: &mut Outcome) -> Result<()> {
        let ttl = self.ttl.map(Duration::from_secs);
        let population = Population { fleet: Fleet::on_loopback(self.servers)?, ttl };
        let (muster, balancer) = (crate::muster_path(self.muster.clone())?, Balancer::default());
        let mut deployment =
            Deployment::start(&muster, outcome.topology, population, &balancer, self.far).await?;
        let run = Run {
            servers: HttpServers { population, balancer: &balancer },
            monitor: Monitor::new(population),
            leavers: Leavers::default(),
            bans: RefCell::default(),
            stage: RefCell::new(("the start".into(), Instant::now())),
        };
        run.monitor.add(deployment.add_front_end().await);
        let credentials = run.servers.register_native(&deployment.pings).await?;
        run.servers.register_others().await?;

        let stages = async {
            run.start_front_ends(&mut deployment, if self.embedded { 1 } else { self.front_ends })
                .await?;
            for fault in outcome.faults.clone() {
                run.inject(fault, &mut deployment, outcome).await?;
            }
            run.check_final_state(&mut deployment, &credentials).await
        };
        let result = tokio::select! {
            result = stages => result,
            error = run.monitor.keep_polling() => Err(error),
            Err(error) = run.servers.keep_announcing() => Err(error),
            Err(error) = run.servers.keep_pulsing(self.embedded) => Err(error),
            Err(error) = run.leavers.keep_leaving(&balancer) => Err(error),
            never = run.monitor.keep_banning(&run.bans) => never,
        };
        (outcome.relapses, outcome.bans) = (run.monitor.relapses(), run.bans.borrow().len());
        let (stage, began) = run.stage.into_inner();
        result.with_context(|| format!("{:.1?} after {stage} began", began.elapsed()))
    }
}

/// The simulated servers, players and admins of one run.
struct Run<'a> {
    servers: HttpServers<'a>,
    monitor: Monitor,
    leavers: Leavers,
    /// The targets of the bans that a front end has acknowledged.
    bans: RefCell<Vec<String>>,
    /// The name and start time of the run's current stage, for use in an error message.
    stage: RefCell<(String, Instant)>,
}

impl Run<'_> {
    /// Waits until the first front end lists every server, and then starts the other front ends.
    async fn start_front_ends(
        &self,
        deployment: &mut Deployment<'_>,
        front_ends: u8,
    ) -> Result<()> {
        self.monitor
            .until("every server is listed", LONGEST_WAIT, FrontEndStatus::is_up_to_date)
            .await?;
        deployment.pings.state().are_all_listed = true;
        self.monitor.are_all_listed.set(true);
        for _ in 1..front_ends {
            self.monitor.add(deployment.add_front_end().await);
        }
        Ok(())
    }

    /// Injects `fault`, waits until the front ends and Redis have fully recovered, and records how long that
    /// took.
    async fn inject(
        &self,
        fault: Fault,
        deployment: &mut Deployment<'_>,
        outcome: &mut Outcome,
    ) -> Result<()> {
        sleep(Duration::from_millis(fault.delay_ms)).await;
        let began = Instant::now();
        self.stage.replace((fault.to_string(), began));
        self.monitor.expect_outage(true);
        fault.inject(deployment, &self.monitor).await;
        let ended = Instant::now();
        if outcome.topology == Topology::Embedded {
            self.leavers.forget_around(began);
        }
        self.monitor
            .until("every front end has its store", LONGEST_WAIT, FrontEndStatus::is_store_up)
            .await?;
        outcome.recovery_seconds = outcome.recovery_seconds.max(ended.elapsed().as_secs_f64());
        self.monitor.expect_outage(false);
        loop {
            self.monitor
                .until("every list is fresh", LONGEST_WAIT, FrontEndStatus::is_up_to_date)
                .await?;
            if deployment.is_store_complete() {
                break;
            }
            ensure!(ended.elapsed() < LONGEST_WAIT, "Redis still lacks servers");
        }
        outcome.healing_seconds = outcome.healing_seconds.max(ended.elapsed().as_secs_f64());
        deployment.check_leavers(&self.leavers).await
    }

    /// Stops 1% of the servers, waits for them to expire, and checks the final state. The wait also exposes
    /// lost renewals: a running server whose renewals no longer reach the store would expire in that time
    /// too.
    async fn check_final_state(
        &self,
        deployment: &mut Deployment<'_>,
        credentials: &[Credentials],
    ) -> Result<()> {
        let stopped = self.servers.population.fleet.size / 100;
        self.stage.replace(("the silence".into(), Instant::now()));
        self.monitor.stopped.set(stopped);
        deployment.pings.state().stopped = stopped;
        self.servers.check(credentials, stopped).await?;
        self.monitor
            .until("the silent servers have expired", LONGEST_WAIT, FrontEndStatus::is_up_to_date)
            .await?;
        let (bans, refused) =
            (self.bans.borrow().clone(), deployment.pings.state().refused_tickets);
        ensure!(refused == 0, "{refused} pings were told to register again");
        deployment.check_agreement(stopped, &bans).await?;
        deployment.check_leavers(&self.leavers).await
    }
}

impl Row for Outcome {
    const HEADER: &str = "SEED\tSTORE\tFAULTS\tRECOVERY\tHEALING\tRELAPSES\tBANS\tRESULT";

    fn cells(&self) -> String {
        let Self { seed, topology, recovery_seconds, healing_seconds, relapses, bans, .. } = self;
        let faults: Vec<_> = self.faults.iter().map(Fault::to_string).collect();
        let (faults, result) = (faults.join(", "), self.failure.as_deref().unwrap_or("healed"));
        format!(
            "{seed}\t{topology:?}\t{faults}\t{recovery_seconds:.1} s\t{healing_seconds:.1} s\t{relapses}\t{bans}\t{result}"
        )
    }
}
