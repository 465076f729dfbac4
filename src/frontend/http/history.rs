//! Handles the requests for a game's history and for a server's.

use http::StatusCode;
use http::header::CACHE_CONTROL;
use http::request::Parts;

use super::player::{Player, public_server};
use crate::history::HistoryRange;
use crate::model::{Game, Refusal};
use crate::net::http::reply::{self, Reply};

pub(super) async fn of_game(
    player: &Player<'_>,
    game: Game,
    head: &Parts,
) -> Result<Reply, Refusal> {
    Ok(answer(&player.tracker.history().of_game(player.requester(), &game, range(head)?).await?))
}

pub(super) async fn of_server(
    player: &Player<'_>,
    game: Game,
    server: &str,
    head: &Parts,
) -> Result<Reply, Refusal> {
    let server = public_server(server)?;
    Ok(answer(
        &player
            .tracker
            .history()
            .of_server(player.requester(), &game, server, range(head)?)
            .await?
            .0,
    ))
}

fn range(head: &Parts) -> Result<HistoryRange, Refusal> {
    HistoryRange::from_parameters(head.uri.query().unwrap_or_default())
}

fn answer(history: &impl serde::Serialize) -> Reply {
    reply::with(reply::json(StatusCode::OK, history), [(CACHE_CONTROL, "no-cache")])
}
