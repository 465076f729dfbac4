//! `muster lookup`.

use anyhow::{Context, Result};
use serde_json::json;

use super::output;
use super::remote::Remote;

#[derive(clap::Args)]
pub(super) struct LookUp {
    /// The game's name
    game: String,
    /// The server's id, join code or IP:PORT
    server: String,
    #[command(flatten)]
    remote: Remote,
}

impl LookUp {
    pub(super) async fn run(self) -> Result<()> {
        let Self { game, server, remote } = self;
        let found = remote.builder()?.build()?.look_up(&game, &server).await?;
        let found = found.with_context(|| format!("{server} is not listed in {game}"))?;
        Ok(output::json(&json!({ "server": found }))?)
    }
}
