//! The `compare` command, which benchmarks Muster against baselines such as nginx. `bench` has the shared
//! method, and `result` the rows of the report. `limit_values`, `probe` and `sqlite` are helpers, and the
//! other files each hold one or more benchmarks.
//!
//! A shared machine's speed drifts by more than the differences that are measured here. Muster and its
//! baseline therefore alternate in short runs, and their speeds are compared as a ratio within each pair of
//! runs.

mod bench;
mod consoles;
mod costliest;
mod fairness;
mod fakes;
mod history;
mod http;
mod http3;
mod isolation;
mod joins;
mod large;
mod limit_values;
mod migration;
mod moderation;
mod pages;
mod pings;
mod probe;
mod queries;
mod readers;
mod redis;
mod regions;
mod relay;
mod release;
mod result;
mod rivals;
mod size;
mod soak;
mod sqlite;
mod studio;
mod watched;
mod writes;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::bench::Bench;
use crate::fleet::Fleet;
use crate::table;

#[derive(clap::Args)]
pub(crate) struct Compare {
    /// The benchmarks to run [default: all except tenfold, soak, relay-soak, writes, release and migration]
    groups: Vec<Group>,
    #[arg(long, default_value_t = 1_000_000)]
    servers: u32,
    /// The number of times that Muster and its baseline each run
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pairs: u32,
    /// The length of one run, in milliseconds
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(100..=10_000))]
    run_ms: u64,
    /// The `muster` binary to measure [default: the one in this program's directory]
    #[arg(long)]
    muster: Option<PathBuf>,
    /// An earlier `muster` binary to compare with, in `writes`, `release`, `migration` and the searches of `queries`
    #[arg(long, required_if_eq_any([("groups", "writes"), ("groups", "release"), ("groups", "migration")]))]
    released: Option<PathBuf>,
    /// The random seed for `costliest`
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The length of `soak`
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=55))]
    minutes: u32,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    /// Pings and memory on the embedded store, compared with a bare UDP echo server
    Pings,
    /// Pings and memory on Redis
    Redis,
    /// Memory on Redis, for servers with keys and fields
    Sizing,
    /// The Redis traffic of a change, for servers with large fields
    Large,
    /// Filtered pages, searches, fairness and event readers, in a game of 100,000 servers
    Queries,
    /// Delays to other callers, facets and 2,000 event readers, in a game of 100,000 servers whose values are
    /// all distinct
    Isolation,
    /// A seeded search for the costliest requests, among 100,000 servers whose fields are at their limits
    Costliest,
    /// Pings, compared with aquatic_udp and opentracker
    Peers,
    /// Pings with a million bans, and with a tenth of the servers
    Conditions,
    /// Pings while servers change and lists are read
    Churn,
    /// HTTP heartbeats and lists, compared with nginx
    Http,
    /// A gzip list over HTTP/3, compared with Caddy
    Http3,
    /// Memory a minute after every server has been unlisted
    Exodus,
    /// The CPU time of each Redis primary and each front end as more of them are added
    Scaling,
    /// Adding and lifting bans with 49,000 bans and half the servers, and a stream of bans over a slow link
    Moderation,
    /// Pings and grouping with an ASN database of real size, 10,000 bans by id and 1,000 by operator
    Fakes,
    /// The admin console's screens with 49,000 bans, and five minutes of ten open consoles
    Consoles,
    /// 10,000 hosts that wait for introductions, and joins compared with HTTP heartbeats
    Joins,
    /// Reservations and ranges in a game of 100,000 servers, and registrations with an account
    Studio,
    /// The CPU time and bytes of history, and the time to read a chart, on SQLite and on PostgreSQL
    History,
    /// The A2S queries of 100,000 watched servers, compared with gamedig (4 minutes)
    Watched,
    /// The start of a front end that is 150 ms away from Redis, and what each request costs there
    Regions,
    /// Relayed datagrams, compared with coturn and with the direct path, and the memory of idle sessions
    Relay,
    /// Ten minutes in which 10,000 relayed sessions come and go
    RelaySoak,
    /// Ten times the servers, on a Redis Cluster
    Tenfold,
    /// Half an hour on Redis, with every feature in use
    Soak,
    /// Registrations and changes on both stores, compared with plain Redis commands and with an earlier build
    Writes,
    /// Pings, heartbeats, lists and memory, compared with an earlier build
    Release,
    /// The time to migrate a store that an earlier build has filled
    Migration,
}

impl Compare {
    pub(crate) async fn run(self) -> Result<()> {
        let fleet = Fleet::on_loopback(self.servers)?;
        let bench = Bench::new(self.muster, fleet, self.pairs, Duration::from_millis(self.run_ms))?;
        let mut results = Vec::new();
        let is_wanted = |group: &&Group| {
            let is_usual = !matches!(
                group,
                Group::Tenfold
                    | Group::Soak
                    | Group::RelaySoak
                    | Group::Writes
                    | Group::Release
                    | Group::Migration
            );
            self.groups.contains(group) || (self.groups.is_empty() && is_usual)
        };
        let released = || self.released.as_deref().context("give --released");
        for group in Group::value_variants().iter().filter(is_wanted) {
            results.extend(match group {
                Group::Pings => pings::embedded(&bench).await?,
                Group::Queries => queries::run(&bench, self.released.as_deref()).await?,
                Group::Isolation => isolation::run(&bench).await?,
                Group::Costliest => costliest::run(&bench, self.seed).await?,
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
                Group::Fakes => fakes::run(&bench).await?,
                Group::Consoles => consoles::run(&bench).await?,
                Group::Joins => joins::run(&bench).await?,
                Group::Studio => studio::run(&bench).await?,
                Group::History => history::run(&bench).await?,
                Group::Regions => regions::run(&bench).await?,
                Group::Watched => watched::run(&bench).await?,
                Group::Relay => relay::run(&bench).await?,
                Group::RelaySoak => relay::soak(&bench).await?,
                Group::Soak => soak::run(&bench, self.minutes).await?,
                Group::Writes => writes::run(&bench, released()?).await?,
                Group::Release => release::run(&bench, released()?).await?,
                Group::Migration => migration::run(&bench, released()?).await?,
            });
        }
        table::print(&results, self.json)
    }
}
