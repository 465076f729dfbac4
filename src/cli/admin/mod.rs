//! The admin commands, such as `muster ban`, which call a front end's admin API.
//!
//! This file declares the commands and their arguments. `run` turns each command into requests,
//! `admin_client` sends them, and `show` prints the replies as text.

mod admin_client;
mod run;
mod show;

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub(super) enum AdminCommand {
    /// Show live counts, the running front ends and the state of the store
    Status(WithCommonArgs<NoArgs>),
    /// Explain why an IP is or is not listed
    Why(WithCommonArgs<WhyArgs>),
    /// Search the servers of every game
    Servers(WithCommonArgs<ServerSearchArgs>),
    /// Rank subnets by their number of servers
    Subnets(WithCommonArgs<ServerSearchArgs>),
    /// Unlist one server, which may register again
    Unlist(WithCommonArgs<UnlistArgs>),
    /// Add, list and lift bans
    #[command(subcommand)]
    Ban(BanCommand),
    /// Import, show and remove block lists
    #[command(subcommand)]
    Blocklist(BlocklistCommand),
    /// Add, list and remove word rules
    #[command(subcommand)]
    Rule(RuleCommand),
    /// Refuse new servers, but keep those that are already listed
    Pause(WithCommonArgs<ReasonArgs>),
    /// Accept new servers again after a pause
    Resume(WithCommonArgs<ReasonArgs>),
    /// Show the audit log of admin actions, newest first
    Audit(WithCommonArgs<TextSearchArgs>),
    /// Print all moderation data (bans, rules, block lists, the pause and the audit log) as JSON
    Export(WithCommonArgs<NoArgs>),
    /// Add the moderation data from a file that `muster export` wrote
    Import(WithCommonArgs<ImportArgs>),
}

#[derive(Subcommand)]
pub(super) enum BanCommand {
    /// Ban an IP, a network or one IP:PORT, and unlist its servers
    Add(WithCommonArgs<NewBanArgs>),
    /// Show the active bans, newest first
    List(WithCommonArgs<BanSearchArgs>),
    /// Lift a ban by its id, or every ban of exactly this target
    #[command(alias = "remove")]
    Lift(WithCommonArgs<RemoveInGameArgs>),
}

#[derive(Subcommand)]
pub(super) enum BlocklistCommand {
    /// Create or replace a block list from a file
    Import(WithCommonArgs<NewBlocklistArgs>),
    /// Show the block lists
    List(WithCommonArgs<LimitArgs>),
    /// Print a block list's networks
    Show(WithCommonArgs<NameArgs>),
    /// Remove a block list by its name
    Remove(WithCommonArgs<RemoveArgs>),
}

#[derive(Subcommand)]
pub(super) enum RuleCommand {
    /// Unlist and refuse servers that have this word in any text field
    Add(WithCommonArgs<NewRuleArgs>),
    /// Show the word rules
    List(WithCommonArgs<TextSearchArgs>),
    /// Remove a rule by its id or its word
    Remove(WithCommonArgs<RemoveInGameArgs>),
}

/// The arguments of one admin command, together with the arguments that all admin commands share.
#[derive(Args)]
pub(super) struct WithCommonArgs<T: Args> {
    #[command(flatten)]
    own: T,
    #[command(flatten)]
    common: CommonArgs,
}

#[derive(Args)]
pub(super) struct CommonArgs {
    /// The admin listener's URL [default: from --admin or the settings]
    #[arg(long, env = "MUSTER_ADMIN_URL")]
    url: Option<String>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(super) struct NoArgs {}

#[derive(Args)]
pub(super) struct WhyArgs {
    /// An IP, with or without a port
    ip: String,
}

#[derive(Args)]
pub(super) struct NameArgs {
    name: String,
}

#[derive(Args)]
pub(super) struct LimitArgs {
    /// The maximum number of rows to show
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

#[derive(Args)]
pub(super) struct TextSearchArgs {
    /// Show only entries with this text in their target, word, reason, author or game
    text: Option<String>,
    #[command(flatten)]
    limit: LimitArgs,
}

#[derive(Args)]
pub(super) struct BanSearchArgs {
    /// Only the bans that cover this IP
    #[arg(long)]
    ip: Option<String>,
    #[command(flatten)]
    find: TextSearchArgs,
}

#[derive(Args)]
pub(super) struct ReasonArgs {
    /// The reason to record in the audit log
    #[arg(long)]
    reason: Option<String>,
}

#[derive(Args)]
pub(super) struct ServerSearchArgs {
    /// Only servers with this text in any field, or in their game's name
    text: Option<String>,
    #[arg(long)]
    game: Option<String>,
    /// Only servers at this IP or in this network
    #[arg(long)]
    network: Option<String>,
    /// Only servers that registered at most this long ago, such as 15m
    #[arg(long, value_name = "DURATION")]
    max_age: Option<String>,
    /// Only servers that registered at least this long ago
    #[arg(long, value_name = "DURATION")]
    min_age: Option<String>,
    #[arg(long, value_name = "COUNT")]
    min_players: Option<String>,
    /// The order in which to list servers
    #[arg(long, value_parser = ["address", "players"])]
    sort: Option<String>,
    #[command(flatten)]
    limit: LimitArgs,
}

#[derive(Args)]
pub(super) struct UnlistArgs {
    game: String,
    #[arg(value_name = "IP:PORT")]
    address: std::net::SocketAddr,
    #[command(flatten)]
    reason: ReasonArgs,
}

#[derive(Args)]
pub(super) struct RemoveArgs {
    which: String,
    #[command(flatten)]
    reason: ReasonArgs,
}

#[derive(Args)]
pub(super) struct RemoveInGameArgs {
    #[command(flatten)]
    removal: RemoveArgs,
    /// Remove only entries that are limited to this game
    #[arg(long)]
    game: Option<String>,
}

#[derive(Args)]
pub(super) struct DryRunArgs {
    /// Show which servers would be unlisted, without changing anything
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub(super) struct RestrictionArgs {
    /// The reason, which is shown to refused clients
    #[arg(long, required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Apply only to the servers of this game
    #[arg(long)]
    game: Option<String>,
    #[command(flatten)]
    dry_run: DryRunArgs,
}

#[derive(Args)]
pub(super) struct NewBanArgs {
    /// An IP, a network such as 192.0.2.0/24, or IP:PORT for a single server
    target: String,
    /// How long the ban lasts, such as 90s, 15m or 7d [default: no end]
    #[arg(long, alias = "for")]
    duration: Option<String>,
    /// Ban only hosting, so that players at that address can still read lists
    #[arg(long)]
    hosting_only: bool,
    /// Allow a network wider than a /8 (IPv6: /16)
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    restriction: RestrictionArgs,
}

#[derive(Args)]
pub(super) struct NewRuleArgs {
    word: String,
    #[command(flatten)]
    restriction: RestrictionArgs,
}

#[derive(Args)]
pub(super) struct NewBlocklistArgs {
    name: String,
    #[command(flatten)]
    import: ImportArgs,
    /// Allow networks wider than a /8 (IPv6: /16)
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    dry_run: DryRunArgs,
}

#[derive(Args)]
pub(super) struct ImportArgs {
    /// The file to import, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    reason: ReasonArgs,
}
