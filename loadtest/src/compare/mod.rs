//! Measures Muster beside its baselines.
//!
//! A shared machine's speed drifts by more than any difference here, so only ratios of short runs
//! that alternate are reported.

mod bench;
mod consoles;
mod fairness;
mod http;
mod http3;
mod joins;
mod large;
mod moderation;
mod pages;
mod pings;
mod queries;
mod redis;
mod release;
mod result;
mod rivals;
mod size;
mod soak;
mod sqlite;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::bench::Bench;
use crate::fleet::Fleet;
use crate::table;

#[derive(clap::Args)]
pub(crate) struct Compare {
    /// What to measure [default: all but the last three]
    groups: Vec<Group>,
    #[arg(long, default_value_t = 1_000_000)]
    servers: u32,
    /// How many times each contender runs
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pairs: u32,
    /// The length of one run, in milliseconds
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(100..=10_000))]
    run_ms: u64,
    /// The `muster` to measure [default: the one beside this program]
    #[arg(long)]
    muster: Option<PathBuf>,
    /// The earlier `muster` that `release`, and the searches of `queries`, measure this one against
    #[arg(long, required_if_eq("groups", "release"))]
    released: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    /// Pings and memory on the embedded store, beside a bare echo
    Pings,
    /// Pings and memory on Redis
    Redis,
    /// Memory on Redis, for servers with keys and fields
    Sizing,
    /// The bytes that a change takes through Redis, for servers with large fields
    Large,
    /// Filtered pages, searches, fairness and event readers, in a game of 100,000 servers
    Queries,
    /// Pings beside aquatic_udp and opentracker
    Peers,
    /// Pings with a million bans, and with a tenth of the servers
    Conditions,
    /// Pings while servers change and lists are read
    Churn,
    /// HTTP heartbeats and lists, beside nginx
    Http,
    /// A gzip list over HTTP/3, beside Caddy
    Http3,
    /// Memory a minute after every server has gone
    Exodus,
    /// The cost of each primary and each front end as there are more of them
    Scaling,
    /// Changes with 49,000 bans and half the servers, and a stream of bans over a slow link
    Moderation,
    /// The admin console's screens with 49,000 bans, and five minutes of ten open consoles
    Consoles,
    /// 10,000 hosts that wait for introductions, and joins beside HTTP heartbeats
    Joins,
    /// Ten times the servers, on a cluster
    Tenfold,
    /// Ten minutes of pings, churn, queries, bans and checks on Redis
    Soak,
    /// Pings, heartbeats, lists and memory, beside an earlier build
    Release,
}

impl Compare {
    pub(crate) async fn run(self) -> Result<()> {
        let fleet = Fleet::on_loopback(self.servers)?;
        let bench = Bench::new(self.muster, fleet, self.pairs, Duration::from_millis(self.run_ms))?;
        let mut results = Vec::new();
        let is_wanted = |group: &&Group| {
            let is_usual = !matches!(group, Group::Tenfold | Group::Soak | Group::Release);
            self.groups.contains(group) || (self.groups.is_empty() && is_usual)
        };
        for group in Group::value_variants().iter().filter(is_wanted) {
            results.extend(match group {
                Group::Pings => pings::embedded(&bench).await?,
                Group::Queries => queries::run(&bench, self.released.as_deref()).await?,
                Group::Redis => redis::run(&bench).await?,
                Group::Sizing => redis::sizing(&bench).await?,
                Group::Large => large::run(&bench).await?,
                Group::Peers => rivals::peers(&bench).await?,
                Group::Conditions => rivals::conditions(&bench).await?,
                Group::Churn => rivals::churn(&bench).await?,
                Group::Http => http::run(&bench).await?,
                Group::Http3 => http3::run(&bench).await?,
                Group::Exodus => size::exodus(&bench).await?,
                Group::Tenfold => size::tenfold(&bench).await?,
                Group::Scaling => redis::scaling(&bench).await?,
                Group::Moderation => moderation::run(&bench).await?,
                Group::Consoles => consoles::run(&bench).await?,
                Group::Joins => joins::run(&bench).await?,
                Group::Soak => soak::run(&bench).await?,
                Group::Release => {
                    release::run(&bench, self.released.as_ref().context("give --released")?).await?
                }
            });
        }
        table::print(&results, self.json)
    }
}
