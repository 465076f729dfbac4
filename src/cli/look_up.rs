//! The `muster lookup` command, which prints all the fields of one server as JSON.

use anyhow::{Context, Result};
use serde_json::json;

use super::output;
use super::tracker_args::TrackerArgs;

#[derive(clap::Args)]
pub(super) struct LookUpCommand {
    /// The game's name
    game: String,
    /// The server's id, join code or IP:PORT
    server: String,
    #[command(flatten)]
    tracker: TrackerArgs,
}

impl LookUpCommand {
    pub(super) async fn run(self) -> Result<()> {
        let Self { game, server, tracker } = self;
        let found = tracker.builder()?.build()?.look_up(&game, &server).await?;
        let found = found.with_context(|| format!("{server} is not listed in {game}"))?;
        Ok(output::json(&json!({ "server": found }))?)
    }
}
