//! The `muster list` command, which prints a game's servers as a table or as JSON.

use anyhow::{Context, Result};
use serde_json::json;

use super::output;
use super::tracker_args::TrackerArgs;
use crate::client::Server;
use crate::model::{Markup, shown};

#[derive(clap::Args)]
pub(super) struct ListCommand {
    /// The game's name
    game: String,
    /// A filter or list option, such as map=dust, search=noobs, min_free=2, sort=players or limit=10
    #[arg(value_name = "NAME=VALUE", value_parser = pair)]
    filters: Vec<(String, String)>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Instead of servers, print the game's most common maps, modes, versions, tags and countries, as JSON
    #[arg(long, conflicts_with = "filters")]
    facets: bool,
    #[command(flatten)]
    tracker: TrackerArgs,
}

impl ListCommand {
    pub(super) async fn run(self) -> Result<()> {
        let client = self.tracker.builder()?.build()?;
        if self.facets {
            return Ok(output::json(&json!(client.facets(&self.game).await?))?);
        }
        let mut filters: Vec<_> =
            self.filters.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let limit = filters.extract_if(.., |&mut (name, _)| name == "limit").last();
        let list = match limit {
            Some((_, limit)) => {
                let limit = limit.parse().context("limit must be a number from 1 to 10000")?;
                client.first_servers(&self.game, &filters, limit).await?
            }
            None => client.servers(&self.game, &filters).await?,
        };
        if self.json {
            let total = list.servers.len();
            return Ok(output::json(
                &json!({ "servers": list.servers, "total": total, "next": null, "stale": list.stale }),
            )?);
        }
        output::table(
            &["ADDRESS", "PLAYERS", "MAP", "MODE", "VERSION", "NAME"],
            list.servers.into_iter().map(row),
        )?;
        if list.stale {
            eprintln!(
                "The tracker has lost its store, or is recovering it, so some of these servers may have gone."
            );
        }
        Ok(())
    }
}

fn row(server: Server) -> [String; 6] {
    let players = match server.max_players {
        0 => server.players.to_string(),
        max => format!("{}/{max}", server.players),
    };
    let markup = serde_json::from_value(json!(server.markup)).unwrap_or(Markup::None);
    let [map, mode, version, name] = [&server.map, &server.mode, &server.version, &server.name]
        .map(|text| shown(text, markup).into());
    [server.address().to_string(), players, map, mode, version, name]
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}
