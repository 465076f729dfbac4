//! `muster watch`, which adds, lists, imports and removes watched servers.

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use http::Method;
use serde_json::{Value, json};

use super::admin_client::AdminClient;
use super::{ImportArgs, LimitArgs, ReasonArgs, WithCommonArgs, run, show};
use crate::client::encode_path_segment;
use crate::config::SettingsFlags;
use crate::watched::WatchAddress;

#[derive(Subcommand)]
pub(in crate::cli) enum WatchCommand {
    /// Query a server from now on, and list it while it answers
    Add(WithCommonArgs<AddArgs>),
    /// Show the watched servers, and why those that are down are
    List(WithCommonArgs<ListArgs>),
    /// Add the servers in a file, which has a line for each or is a table with titles
    Import(WithCommonArgs<FileArgs>),
    /// Stop watching a server, and unlist it
    Remove(WithCommonArgs<RemoveArgs>),
}

#[derive(Args)]
pub(in crate::cli) struct AddArgs {
    game: String,
    /// The address that players type
    #[arg(value_name = "HOST[:PORT]")]
    address: String,
    /// The port that answers queries, if that is another
    #[arg(long, value_name = "PORT")]
    query_port: Option<u16>,
    #[command(flatten)]
    reason: ReasonArgs,
}

#[derive(Args)]
pub(in crate::cli) struct ListArgs {
    /// Only the servers of this game
    game: Option<String>,
    /// Only servers with this text in their address, id, name or problem
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    #[arg(long, value_parser = ["up", "down", "waiting"])]
    state: Option<String>,
    #[command(flatten)]
    limit: LimitArgs,
}

#[derive(Args)]
pub(in crate::cli) struct FileArgs {
    game: String,
    #[command(flatten)]
    import: ImportArgs,
}

#[derive(Args)]
pub(in crate::cli) struct RemoveArgs {
    game: String,
    /// The server's address or id
    server: String,
    #[command(flatten)]
    reason: ReasonArgs,
}

impl WatchCommand {
    pub(super) async fn run(self, flags: &SettingsFlags) -> Result<()> {
        match self {
            Self::Add(args) => {
                let (client, add) = args.open(flags)?;
                let body = json!({ "address": add.address, "query_port": add.query_port });
                let added = client
                    .ask(Method::POST, &path(&add.game), &[add.reason.parameter()], Some(body))
                    .await?;
                client.print(&added, show::watched)
            }
            Self::List(args) => {
                let (client, list) = args.open(flags)?;
                let parameters = [("q", list.search.as_deref()), ("state", list.state.as_deref())];
                run::list(
                    &list.game.as_deref().map_or("watched".into(), path),
                    &client,
                    &parameters,
                    list.limit.limit,
                )
                .await
            }
            Self::Import(args) => {
                let (client, FileArgs { game, import }) = args.open(flags)?;
                let path = format!("{}/import", path(&game));
                let reply = client
                    .upload(Method::POST, &path, &[import.reason.parameter()], &import.file)
                    .await?;
                client.print(&reply, show::watched_import)
            }
            Self::Remove(args) => {
                let (client, RemoveArgs { game, server, reason }) = args.open(flags)?;
                let found = find(&client, &game, &server).await?;
                let path = format!("{}/{}", path(&game), found["id"].as_str().unwrap_or_default());
                client.ask(Method::DELETE, &path, &[reason.parameter()], None).await?;
                client.print(&found, |_| show::line(&format!("Removed {server}.")))
            }
        }
    }
}

fn path(game: &str) -> String {
    format!("games/{}/watched", encode_path_segment(game))
}

/// Finds a server by its id or its address. The port may be left out if its host has no other server.
async fn find(client: &AdminClient, game: &str, server: &str) -> Result<Value> {
    let wanted = server
        .parse::<WatchAddress>()
        .map_or_else(|_| server.into(), |address| address.to_string());
    let page = client.ask(Method::GET, &path(game), &[("q", Some(&wanted))], None).await?;
    let is_exact = |it: &&Value| it["id"] == wanted || it["address"] == wanted;
    let is_on_host = |it: &&Value| {
        it["address"].as_str().is_some_and(|it| it.starts_with(&format!("{wanted}:")))
    };
    let on_host = Vec::from_iter(show::items(&page["watched"]).filter(is_on_host));
    match (show::items(&page["watched"]).find(is_exact), &on_host[..]) {
        (Some(found), _) | (None, &[found]) => Ok(found.clone()),
        (None, []) => bail!("{game} has no watched server {server}; see `muster watch list`"),
        (None, _) => bail!("{server} has several watched servers; give the port too"),
    }
}
