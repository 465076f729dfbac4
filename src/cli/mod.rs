//! The `muster` command line.
//!
//! This file parses the arguments and runs the chosen command. `serve` runs a front end, with the help of
//! `logging` and `reload`, and `relay` runs a relay. `list`, `look_up`, `history` and `announce` call a tracker's public
//! API, and share the flags in `tracker_args`. `admin` has the commands that call the admin API, and
//! `database` those that work on the database itself. `output` prints
//! text, tables and JSON safely to a terminal.

mod admin;
mod announce;
mod database;
mod doctor;
mod history;
mod list;
mod logging;
mod look_up;
mod output;
mod relay;
mod reload;
mod serve;
mod tracker_args;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::SettingsFlags;
use crate::protocols;

/// A game-server tracker: game servers register with it, and players ask it which are running.
#[derive(Parser)]
#[command(name = "muster", version, max_term_width = 100, after_help = include_str!("examples.txt"))]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    settings: SettingsFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Run the tracker (the default)
    Serve,
    /// Check the settings, and print the effective values with secrets masked
    CheckConfig,
    /// Check a running tracker as its users reach it, and say what to change
    Doctor(doctor::DoctorCommand),
    /// Succeed if the front end on this machine is ready, as a container's health check needs
    Health,
    /// Run a relay, which forwards the traffic of players who cannot reach their host directly
    Relay(relay::RelayCommand),
    /// Print a game's servers
    List(list::ListCommand),
    /// Print all the fields of one server, as JSON
    Lookup(look_up::LookUpCommand),
    /// Print the past players of a game, or the past players and uptime of one server
    History(history::HistoryCommand),
    /// Keep a server listed until stopped; lines of JSON on standard input change its fields
    Announce(Box<announce::AnnounceCommand>),
    #[command(flatten)]
    Admin(Box<admin::AdminCommand>),
    /// Create, back up or move the database
    #[command(subcommand)]
    Database(database::DatabaseCommand),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the `muster` command.
pub fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        // The program reading our output closed the pipe, as `| head` does. That is not a failure.
        Err(error)
            if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", output::terminal_safe(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

/// Builds the clap command. The flags for settings are global, so they are accepted before or after any
/// subcommand, but each subcommand's help shows only the ones that it uses.
fn command() -> clap::Command {
    fn show_only(command: clap::Command, shown: &[&str]) -> clap::Command {
        let hide = |flag: clap::Arg| {
            let is_hidden = flag.is_global_set()
                && flag.get_help_heading() == Some("Settings")
                && !shown.contains(&flag.get_id().as_str());
            flag.hide(is_hidden)
        };
        command.mut_args(hide).mut_subcommands(|command| show_only(command, shown))
    }
    let mut command = Cli::command();
    command.build();
    command.mut_subcommands(|command| match command.get_name() {
        "serve" | "check-config" => command,
        "database" => show_only(command, &["config", "data_dir", "database"]),
        "doctor" => show_only(command, &["config", "domain", "data_dir", "admin", "admin_token"]),
        "health" => show_only(command, &["config", "admin"]),
        "relay" => show_only(command, &["log_format"]),
        "list" | "lookup" | "history" | "announce" | "completions" => show_only(command, &[]),
        _ => show_only(command, &["config", "data_dir", "admin", "admin_token"]),
    })
}

fn run(Cli { command, settings }: Cli) -> Result<()> {
    // The Redis client cannot be given a TLS provider, so install ours as the process's default. If a program
    // that embeds Muster has already installed one, this call fails and that provider stays.
    let _ = crate::net::crypto::provider().as_ref().clone().install_default();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        match command.unwrap_or(Command::Serve) {
            Command::Serve => serve::run(&settings).await,
            Command::CheckConfig => check_config(&settings),
            Command::Doctor(doctor) => doctor.run(&settings).await,
            Command::Health => health(&settings).await,
            Command::Relay(relay) => relay.run(&settings).await,
            Command::Admin(command) => command.run(&settings).await,
            Command::Announce(announce) => announce.run().await,
            Command::Completions { shell } => completions(shell),
            Command::Database(command) => command.run(&settings).await,
            Command::History(history) => history.run().await,
            Command::List(list) => list.run().await,
            Command::Lookup(look_up) => look_up.run().await,
        }
    });
    // Dropping the runtime would wait for its blocking tasks, and one may be stuck reading standard input.
    runtime.shutdown_background();
    result
}

fn check_config(flags: &SettingsFlags) -> Result<()> {
    let settings = flags.load(&protocols::sections())?;
    if settings.uses_data_dir() {
        crate::files::data_dir::check(&settings.data_dir).with_context(|| {
            format!("data_dir: cannot write to {}", settings.data_dir.display())
        })?;
    }
    crate::store::check(&settings)?;
    crate::tracker::Resources::load(&settings)?;
    settings.warnings().for_each(|warning| eprintln!("warning: {warning}"));
    if settings.tls.cert.is_some() {
        crate::net::tls::CertificateAndKey::load(&settings)?;
    }
    Ok(write!(std::io::stdout(), "{}", settings.to_toml()?)?)
}

async fn health(flags: &SettingsFlags) -> Result<()> {
    let url = admin::local_url(flags.read(&protocols::sections())?.listen.admin) + "/readyz";
    let reply =
        tokio::time::timeout(std::time::Duration::from_secs(3), crate::client::check_answers(&url))
            .await;
    reply.context("it did not answer").flatten().with_context(|| format!("{url} is not ready"))
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "muster", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
