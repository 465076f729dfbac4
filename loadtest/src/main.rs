//! Loads a Muster deployment, and compares Muster with its baselines.

mod chaos;
mod compare;
mod echo;
mod fleet;
mod http1;
mod mmsg;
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
    /// Offer a running deployment load at a fixed rate
    Run(run::Run),
    /// Start Muster and its baselines on this machine, and measure them in turn
    Compare(compare::Compare),
    /// Start a fleet on this machine, break it, and check that it heals
    Chaos(chaos::Chaos),
    /// Answer every datagram with 10 bytes: the floor for any UDP server
    #[command(hide = true)]
    Echo { address: SocketAddr },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Run(run) => run.run().await,
        Command::Compare(compare) => compare.run().await,
        Command::Chaos(chaos) => chaos.run().await,
        Command::Echo { address } => echo::run(address),
    }
}

/// The `muster` that was asked for, or else the one beside this program.
fn muster_path(given: Option<PathBuf>) -> Result<PathBuf> {
    let muster = given.unwrap_or(std::env::current_exe()?.with_file_name("muster"));
    ensure!(
        muster.exists(),
        "there is no {}; run `cargo build --release --workspace`",
        muster.display()
    );
    Ok(muster.canonicalize()?)
}
