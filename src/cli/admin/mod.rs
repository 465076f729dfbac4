//! The admin API from a terminal.

mod run;
mod session;
mod show;

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show live counts, the front ends and the store
    Status(With<Nothing>),
    /// Explain why an IP is or is not listed
    Why(With<Why>),
    /// Search the servers of every game
    Servers(With<Search>),
    /// Rank subnets by their servers
    Subnets(With<Search>),
    /// Unlist one server, which may register again
    Unlist(With<Unlist>),
    /// Add, list and lift bans
    #[command(subcommand)]
    Ban(Ban),
    /// Import, show and remove block lists
    #[command(subcommand)]
    Blocklist(Blocklist),
    /// Add, list and remove word rules
    #[command(subcommand)]
    Rule(Rule),
    /// Refuse new servers, and keep the known ones
    Pause(With<Reason>),
    /// Take new servers again
    Resume(With<Reason>),
    /// Show who did what, the newest first
    Audit(With<Find>),
    /// Print everything that admins entered, as JSON
    Export(With<Nothing>),
    /// Add everything in an export
    Import(With<Import>),
}

#[derive(Subcommand)]
pub(super) enum Ban {
    /// Ban an IP, a network or one IP:PORT, and unlist its servers
    Add(With<NewBan>),
    /// Show the bans in force, the newest first
    List(With<FindBans>),
    /// Lift a ban by its id, or every ban of exactly this target
    #[command(alias = "remove")]
    Lift(With<RemovalInGame>),
}

#[derive(Subcommand)]
pub(super) enum Blocklist {
    /// Replace a block list with a file
    Import(With<NewBlocklist>),
    /// Show the block lists
    List(With<Limit>),
    /// Print a block list's networks
    Show(With<Name>),
    /// Remove a block list by its name
    Remove(With<Removal>),
}

#[derive(Subcommand)]
pub(super) enum Rule {
    /// Unlist and refuse servers with this word in any text
    Add(With<NewRule>),
    /// Show the word rules
    List(With<Find>),
    /// Remove a rule by its id or its word
    Remove(With<RemovalInGame>),
}

/// A command's own arguments, and those that every admin command has.
#[derive(Args)]
pub(super) struct With<T: Args> {
    #[command(flatten)]
    own: T,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub(super) struct Common {
    /// The admin listener [default: from --admin or the settings]
    #[arg(long, env = "MUSTER_ADMIN_URL")]
    url: Option<String>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(super) struct Nothing {}

#[derive(Args)]
pub(super) struct Why {
    /// An IP, with or without a port
    ip: String,
}

#[derive(Args)]
pub(super) struct Name {
    name: String,
}

#[derive(Args)]
pub(super) struct Limit {
    /// The most rows to show
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

#[derive(Args)]
pub(super) struct Find {
    /// Text in its target or word, its reason, its author or its game
    text: Option<String>,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Args)]
pub(super) struct FindBans {
    /// Only the bans that cover this IP
    #[arg(long)]
    ip: Option<String>,
    #[command(flatten)]
    find: Find,
}

#[derive(Args)]
pub(super) struct Reason {
    /// For the audit log
    #[arg(long)]
    reason: Option<String>,
}

#[derive(Args)]
pub(super) struct Search {
    /// Text in any field, or in the game's name
    text: Option<String>,
    #[arg(long)]
    game: Option<String>,
    /// An IP or a network
    #[arg(long)]
    network: Option<String>,
    /// Registered at most this long ago, such as 15m
    #[arg(long, value_name = "DURATION")]
    max_age: Option<String>,
    /// Registered at least this long ago
    #[arg(long, value_name = "DURATION")]
    min_age: Option<String>,
    #[arg(long, value_name = "COUNT")]
    min_players: Option<String>,
    /// The order of servers
    #[arg(long, value_parser = ["address", "players"])]
    sort: Option<String>,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Args)]
pub(super) struct Unlist {
    game: String,
    #[arg(value_name = "IP:PORT")]
    address: std::net::SocketAddr,
    #[command(flatten)]
    reason: Reason,
}

#[derive(Args)]
pub(super) struct Removal {
    which: String,
    #[command(flatten)]
    reason: Reason,
}

#[derive(Args)]
pub(super) struct RemovalInGame {
    #[command(flatten)]
    removal: Removal,
    /// Only those that are for this game alone
    #[arg(long)]
    game: Option<String>,
}

#[derive(Args)]
pub(super) struct Trial {
    /// Show whom it would hit, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub(super) struct Justification {
    /// The refused client is shown it
    #[arg(long, required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Only for the servers of this game
    #[arg(long)]
    game: Option<String>,
    #[command(flatten)]
    trial: Trial,
}

#[derive(Args)]
pub(super) struct NewBan {
    /// An IP, a network such as 192.0.2.0/24, or IP:PORT for one server alone
    target: String,
    /// Such as 90s, 15m or 7d [default: no end]
    #[arg(long, alias = "for")]
    duration: Option<String>,
    /// Let players at that address still read lists
    #[arg(long)]
    hosting_only: bool,
    /// Allow a network wider than a /8 (IPv6: /16)
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    justification: Justification,
}

#[derive(Args)]
pub(super) struct NewRule {
    word: String,
    #[command(flatten)]
    justification: Justification,
}

#[derive(Args)]
pub(super) struct NewBlocklist {
    name: String,
    #[command(flatten)]
    import: Import,
    /// Also take networks wider than a /8 (IPv6: /16)
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    trial: Trial,
}

#[derive(Args)]
pub(super) struct Import {
    /// Or - for standard input
    file: PathBuf,
    #[command(flatten)]
    reason: Reason,
}
