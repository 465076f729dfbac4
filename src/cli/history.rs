//! The `muster history` command, which prints the past figures of a game or of one server.

use std::io::Write;

use anyhow::{Context, Result};
use strum::VariantNames;

use super::output;
use super::tracker_args::TrackerArgs;
use crate::client::{GamePoint, ServerHistory, ServerPoint};
use crate::history::HistoryRange;

#[derive(clap::Args)]
pub(super) struct HistoryCommand {
    /// The game's name
    game: String,
    /// A server's id or IP:PORT [default: the whole game]
    server: Option<String>,
    /// How far back to go
    #[arg(long, default_value = "24h", value_parser = HistoryRange::VARIANTS.to_vec())]
    range: String,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    tracker: TrackerArgs,
}

impl HistoryCommand {
    pub(super) async fn run(self) -> Result<()> {
        let Self { game, server, range, json, tracker } = self;
        let client = tracker.builder()?.build()?;
        let Some(server) = server else {
            let history = client.game_history(&game, &range).await?;
            return Ok(if json { output::json(&history) } else { show_game(history.points) }?);
        };
        let history = client.server_history(&game, &server, &range).await?;
        let history = history.with_context(|| format!("{server} has no history in {game}"))?;
        Ok(if json { output::json(&history) } else { show_server(history) }?)
    }
}

fn show_game(points: Vec<GamePoint>) -> std::io::Result<()> {
    let row = |GamePoint { at, servers, players, peak }| {
        [at, format!("{servers:.1}"), format!("{players:.1}"), peak.to_string()]
    };
    output::table(&["FROM", "SERVERS", "PLAYERS", "PEAK"], points.into_iter().map(row))
}

fn show_server(history: ServerHistory) -> std::io::Result<()> {
    let percent = |share: f64| format!("{:.2}%", 100.0 * share);
    let row = |ServerPoint { at, players, uptime, peak }| {
        [at, percent(uptime), format!("{players:.1}"), peak.to_string()]
    };
    output::table(&["FROM", "UPTIME", "PLAYERS", "PEAK"], history.points.into_iter().map(row))?;
    writeln!(std::io::stdout())?;
    let (uptime, rank) = (history.uptime.map(percent), history.rank.map(|rank| rank.to_string()));
    let [uptime, rank] = [uptime, rank].map(|figure| figure.unwrap_or("-".into()));
    let whole = [uptime, history.peak.to_string(), rank, history.first_seen, history.last_seen];
    output::table(&["UPTIME", "PEAK", "RANK", "FIRST SEEN", "LAST SEEN"], [whole])
}
