//! The `muster relay` command, which runs a relay on its own, with no store and no settings file.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tracing::info;

use super::logging;
use crate::config::{PortRange, RelaySettings, SettingsFlags};
use crate::machine::raise_file_limit;
use crate::model::Secret;
use crate::os::StopSignals;
use crate::relay::Relay;
use crate::scheduler::TaskSupervisor;

/// The file descriptors that are kept for front ends' connections. Sessions may take the rest.
const RESERVED_FILES: usize = 256;

#[derive(clap::Args)]
pub(super) struct RelayCommand {
    /// The TCP address for front ends; the sessions' UDP ports are on the same IP
    #[arg(long, value_name = "IP:PORT", default_value_t = RelaySettings::default().listen)]
    listen: SocketAddr,
    /// The UDP ports for sessions, one for each relayed player
    #[arg(long, value_name = "FIRST-LAST", default_value_t = RelaySettings::default().ports)]
    ports: PortRange,
    /// How long to wait for sessions to end after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    drain: Duration,
    /// The secret that this relay has in the front ends' [[relays]]
    #[arg(long, env = "MUSTER_RELAY_SECRET", hide_env_values = true)]
    secret: Option<Secret>,
}

impl RelayCommand {
    pub(super) async fn run(self, flags: &SettingsFlags) -> Result<()> {
        let Self { listen, ports, drain, secret } = self;
        let secret = secret.context(
            "set MUSTER_RELAY_SECRET to the secret that the front ends have for this relay",
        )?;
        ensure!(
            !secret.is_too_short(),
            "the secret must be at least {} characters long",
            Secret::MIN_LENGTH
        );
        logging::start(flags.log_format.unwrap_or_default())?;
        let mut signals = StopSignals::new().context("cannot listen for signals")?;
        info!(version = %env!("CARGO_PKG_VERSION"), commit = %env!("MUSTER_COMMIT"), "started");

        let (settings, mut tasks) = (
            RelaySettings { listen, ports, drain, ..Default::default() },
            TaskSupervisor::default(),
        );
        let relay = Relay::start(
            &settings,
            &secret,
            raise_file_limit().saturating_sub(RESERVED_FILES),
            &mut tasks,
        )?;
        tokio::select! {
            () = signals.next() => {}
            failure = tasks.failure() => return Err(failure),
        }
        tokio::select! {
            () = relay.drain() => {}
            () = signals.next() => {}
        }
        info!("stopped");
        Ok(())
    }
}
