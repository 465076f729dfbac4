//! `muster list`.

use anyhow::Result;
use serde_json::json;

use super::output;
use super::remote::Remote;
use crate::client::Server;
use crate::model::without_colours;

#[derive(clap::Args)]
pub(super) struct List {
    /// The game's name
    game: String,
    /// A parameter of the list, such as map=dust, q=noobs, not_full=true or sort=players
    #[arg(value_name = "NAME=VALUE", value_parser = pair)]
    filters: Vec<(String, String)>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

impl List {
    pub(super) async fn run(self) -> Result<()> {
        let filters: Vec<_> =
            self.filters.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let list = self.remote.builder()?.build()?.servers(&self.game, &filters).await?;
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
            eprintln!("The tracker is without its store, so some of these servers may have gone.");
        }
        Ok(())
    }
}

fn row(server: Server) -> [String; 6] {
    let players = match server.max_players {
        0 => server.players.to_string(),
        max => format!("{}/{max}", server.players),
    };
    let name = without_colours(&server.name).collect();
    [server.address().to_string(), players, server.map, server.mode, server.version, name]
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}
