//! Load tests for Muster. `run` sends load to a running deployment, `compare` benchmarks Muster against other
//! programs, `chaos` injects faults, and `past` makes up history. The other modules are helpers for those commands.

mod bare_http;
mod chaos;
mod compare;
mod echo;
mod fleet;
mod http1;
mod mmsg;
mod past;
mod pinger;
mod run;
mod table;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(about, max_term_width = 100)]
enum Command {
    /// Send requests to a running deployment at a fixed rate
    Run(run::Run),
    /// Start Muster and its baselines on this machine, and benchmark them alternately
    Compare(compare::Compare),
    /// Start front ends on this machine, inject faults, and check that they recover
    Chaos(chaos::Chaos),
    /// Fill a database with a made-up history of the simulated servers
    Past(past::Past),
    /// Answer every datagram with 10 bytes, to show the lowest possible cost of a UDP server
    #[command(hide = true)]
    Echo { address: SocketAddr },
    /// Answer HTTP requests with fixed replies, to show the lowest possible cost of a server that uses hyper
    #[command(hide = true)]
    BareHttp { address: SocketAddr, directory: PathBuf },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Run(run) => run.run().await,
        Command::Compare(compare) => compare.run().await,
        Command::Chaos(chaos) => chaos.run().await,
        Command::Past(past) => past.run(),
        Command::Echo { address } => echo::run(address),
        Command::BareHttp { address, directory } => bare_http::run(address, &directory).await,
    }
}

/// Returns the absolute path of the `muster` binary: `given`, or by default the one in this program's
/// directory.
fn muster_path(given: Option<PathBuf>) -> Result<PathBuf> {
    let muster = given.unwrap_or(std::env::current_exe()?.with_file_name("muster"));
    ensure!(
        muster.exists(),
        "there is no {}; run `cargo build --release --workspace`",
        muster.display()
    );
    Ok(muster.canonicalize()?)
}
