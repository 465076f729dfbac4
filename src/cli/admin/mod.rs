//! The admin commands, such as `muster ban`, which call a front end's admin API.
//!
//! This file declares the commands and their arguments. `run` turns each command into requests,
//! `admin_client` sends them, and `show` prints the replies as text. `watch` has all of `muster watch`.

mod admin_client;
mod run;
mod show;
mod watch;

use std::path::PathBuf;

use clap::{Args, Subcommand};

pub(super) use self::admin_client::{AdminClient, local_url};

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
    /// Count servers by their network operator, name, account, publisher or age, the largest group first
    Groups(WithCommonArgs<GroupArgs>),
    /// Unlist one server, which may register again
    Unlist(WithCommonArgs<UnlistArgs>),
    /// Erase the history of one server
    EraseHistory(WithCommonArgs<EraseHistoryArgs>),
    /// Add, list, import and remove watched servers, which the tracker lists by querying them
    #[command(subcommand)]
    Watch(watch::WatchCommand),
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
    /// Undo a change, by the id that `muster audit` shows
    Undo(WithCommonArgs<UndoArgs>),
    /// Print all moderation data (bans, rules, block lists, the pause and the audit log) as JSON
    Export(WithCommonArgs<NoArgs>),
    /// Add the moderation data from a file that `muster export` wrote
    Import(WithCommonArgs<ImportArgs>),
}

#[derive(Subcommand)]
pub(super) enum BanCommand {
    /// Ban addresses, servers or network operators, and unlist their servers
    Add(WithCommonArgs<NewBanArgs>),
    /// Ban every server that a search finds, each by its id or else by its IP:PORT
    Matching(Box<WithCommonArgs<BanMatchingArgs>>),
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
    /// Unlist and refuse servers that have this word or phrase in any text field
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
    /// Show the quotas of this game, and whether the settings refuse it
    #[arg(long)]
    game: Option<String>,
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

/// The filters of a search for servers, except the game.
#[derive(Args)]
pub(super) struct ServerFilterArgs {
    /// Only servers with this text in any field or in their game's name, or with this address or id
    text: Option<String>,
    /// Only servers at this IP or in this network
    #[arg(long)]
    network: Option<String>,
    /// Only servers of this network operator, such as AS64500
    #[arg(long)]
    asn: Option<String>,
    /// Only the server with this id
    #[arg(long)]
    id: Option<String>,
    /// Only servers with exactly this name, ignoring case and accents
    #[arg(long)]
    name: Option<String>,
    /// Only servers of this account
    #[arg(long)]
    account: Option<String>,
    /// Only servers of this publisher
    #[arg(long)]
    publisher: Option<String>,
    /// Only servers that were first seen at most this long ago, such as 15m
    #[arg(long, value_name = "DURATION")]
    max_age: Option<String>,
    /// Only servers that were first seen at least this long ago
    #[arg(long, value_name = "DURATION")]
    min_age: Option<String>,
    #[arg(long, value_name = "COUNT")]
    min_players: Option<String>,
}

#[derive(Args)]
pub(super) struct ServerSearchArgs {
    #[arg(long)]
    game: Option<String>,
    #[command(flatten)]
    filters: ServerFilterArgs,
    /// The order in which to list servers
    #[arg(long, value_parser = ["address", "players"])]
    sort: Option<String>,
    #[command(flatten)]
    limit: LimitArgs,
}

#[derive(Args)]
pub(super) struct GroupArgs {
    /// What the servers of a group have in common
    #[arg(long, value_parser = ["asn", "name", "account", "publisher", "age"])]
    by: String,
    #[arg(long)]
    game: Option<String>,
    #[command(flatten)]
    filters: ServerFilterArgs,
    #[command(flatten)]
    limit: LimitArgs,
}

#[derive(Args)]
pub(super) struct UndoArgs {
    /// The id of the change
    id: String,
    #[command(flatten)]
    reason: ReasonArgs,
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
pub(super) struct EraseHistoryArgs {
    game: String,
    /// The server's id or IP:PORT
    server: String,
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
    /// Change nothing if more servers than this would be unlisted
    #[arg(long, value_name = "COUNT")]
    expected_hits: Option<String>,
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
    /// An IP, a network such as 192.0.2.0/24, IP:PORT or id:HEX for a single server, account:NAME, or an
    /// operator such as AS64500. Several targets are banned as one change
    #[arg(required = true)]
    target: Vec<String>,
    /// How long the ban lasts, such as 90s, 15m or 7d [default: no end]
    #[arg(long, alias = "for")]
    duration: Option<String>,
    /// Ban only hosting, so that players at that address can still read lists
    #[arg(long)]
    hosting_only: bool,
    /// Refuse only the servers that are first seen from now on, and no publisher's
    #[arg(long)]
    new_servers_only: bool,
    /// Allow a network wider than a /8 (IPv6: /16), or an operator that the ASN database lacks
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    restriction: RestrictionArgs,
}

#[derive(Args)]
pub(super) struct BanMatchingArgs {
    #[command(flatten)]
    filters: ServerFilterArgs,
    /// How long the bans last, such as 90s, 15m or 7d [default: no end]
    #[arg(long, alias = "for")]
    duration: Option<String>,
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
    /// Block only hosting, so that players on these networks can still read lists
    #[arg(long)]
    hosting_only: bool,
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
