//! Breaks a fleet in a seeded order while servers ping and bans are added, and checks that it heals.

mod fault;
mod pings;
mod site;
mod watch;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Serialize;
use tokio::time::sleep;

use self::fault::{Fault, Kind};
use self::pings::Pings;
use self::site::{Site, Topology};
use self::watch::{Sightings, Watch};
use crate::fleet::Fleet;
use crate::table::{self, Row};

const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// For the lists to be whole after a fault. If it emptied Redis, every server must register again.
const LONGEST_HEALING: Duration = Duration::from_secs(180);

#[derive(clap::Args)]
pub(crate) struct Chaos {
    /// One run for each. A seed chooses the kind of Redis and the faults
    #[arg(required = true)]
    seeds: Vec<u64>,
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u8).range(2..=64))]
    front_ends: u8,
    #[arg(long, default_value_t = 200_000, value_parser = clap::value_parser!(u32).range(100..))]
    servers: u32,
    /// The servers' TTL in seconds. They ping a little over three times in it
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(9..=600))]
    ttl: u64,
    /// How many faults a run has
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=100))]
    faults: u8,
    /// Make every fault of this kind
    #[arg(long)]
    only: Option<Kind>,
    /// Make every fault last this many seconds [default: 2 to 8]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: Option<u64>,
    /// The `muster` to run [default: the one beside this program]
    #[arg(long)]
    muster: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Outcome {
    seed: u64,
    topology: Topology,
    faults: Vec<Fault>,
    /// The longest time from the end of a fault until every front end had Redis.
    recovery_seconds: f64,
    /// The same, until every list was fresh and whole.
    healing_seconds: f64,
    /// How often a front end lost Redis between one recovery and the next fault.
    relapses: u32,
    bans: usize,
    failure: Option<String>,
}

impl Chaos {
    pub(crate) async fn run(self) -> Result<()> {
        let mut outcomes = Vec::new();
        for &seed in &self.seeds {
            let topologies = Topology::value_variants();
            let topology = topologies[seed as usize % topologies.len()];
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
            outcome.failure = self.play(&mut outcome).await.err().map(|error| format!("{error:#}"));
            eprintln!("{}", outcome.cells().replace('\t', "  "));
            outcomes.push(outcome);
        }
        table::print(&outcomes, self.json)?;
        ensure!(outcomes.iter().all(|outcome| outcome.failure.is_none()), "the fleet did not heal");
        Ok(())
    }

    async fn play(&self, outcome: &mut Outcome) -> Result<()> {
        let (fleet, ttl) = (Fleet::on_loopback(self.servers)?, Duration::from_secs(self.ttl));
        let pings = Pings::start(fleet, ttl.mul_f64(0.3))?;
        let muster = crate::muster_path(self.muster.clone())?;
        let mut site = Site::start(&muster, outcome.topology, ttl, pings).await;
        let watch = Watch::new(fleet.size);
        let acknowledged = RefCell::new(Vec::new());
        let stage = RefCell::new(("the start".to_owned(), Instant::now()));
        let play = async {
            for _ in 0..self.front_ends {
                watch.add(site.add_front_end().await);
                watch.until("every server is listed", LONGEST_WAIT, |seen| seen.is_whole()).await?;
            }
            for fault in &outcome.faults {
                stage.replace((fault.to_string(), Instant::now()));
                watch.expect_trouble(true);
                fault.inflict(&mut site, &watch).await;
                let ended = Instant::now();
                watch.until("every front end has Redis", LONGEST_WAIT, Sightings::is_up).await?;
                outcome.recovery_seconds =
                    outcome.recovery_seconds.max(ended.elapsed().as_secs_f64());
                watch.expect_trouble(false);
                watch
                    .until("every list is fresh and whole", LONGEST_HEALING, Sightings::is_whole)
                    .await?;
                outcome.healing_seconds =
                    outcome.healing_seconds.max(ended.elapsed().as_secs_f64());
                sleep(Duration::from_secs(1)).await;
            }
            // While these expire, so would any live server whose renewals a fault has cost.
            let living = fleet.size - fleet.size / 100;
            stage.replace(("the silence".to_owned(), Instant::now()));
            watch.expect_servers(living);
            site.pings.silence_all_but(living);
            sleep(ttl).await;
            watch.until("the silent servers have expired", LONGEST_WAIT, Sightings::is_whole).await
        };
        let result = tokio::select! {
            result = play => result,
            error = watch.keep_looking() => Err(error),
            never = watch.keep_banning(&acknowledged) => never,
        };
        (outcome.relapses, outcome.bans) = (watch.relapses(), acknowledged.borrow().len());
        let (stage, began) = stage.into_inner();
        result.with_context(|| format!("{:.1?} after {stage} began", began.elapsed()))?;
        site.check_agreement(&acknowledged.take()).await
    }
}

impl Row for Outcome {
    const HEADER: &str = "SEED\tREDIS\tFAULTS\tRECOVERY\tHEALING\tRELAPSES\tBANS\tRESULT";

    fn cells(&self) -> String {
        let Self { seed, topology, recovery_seconds, healing_seconds, relapses, bans, .. } = self;
        let faults: Vec<_> = self.faults.iter().map(Fault::to_string).collect();
        let (faults, result) = (faults.join(", "), self.failure.as_deref().unwrap_or("healed"));
        format!(
            "{seed}\t{topology:?}\t{faults}\t{recovery_seconds:.1} s\t{healing_seconds:.1} s\t{relapses}\t{bans}\t{result}"
        )
    }
}
