//! The handler that erases a server's history.

use axum::response::NoContent;
use schemars::JsonSchema;
use serde::Deserialize;

use super::authorized::AuthorizedModerator;
use super::parameters::{ReasonQuery, in_path};
use crate::model::{Game, IdOrAddress, Refusal};
use crate::moderation::AdminAction;
use crate::net::http::typed::{Path, Query};

#[derive(Deserialize, JsonSchema)]
pub(super) struct HistoryPath {
    #[serde(deserialize_with = "in_path")]
    game: Game,
    server: IdOrAddress,
}

pub(super) async fn erase(
    caller: AuthorizedModerator,
    Path(HistoryPath { game, server }): Path<HistoryPath>,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
) -> Result<NoContent, Refusal> {
    caller.check_game(Some(&game))?;
    let history = caller.tracker.history();
    let key = history.stored_key(&game, server).await?;
    // The audit entry comes first, so that nothing is erased without one.
    let target = format!("{key} in {game}");
    caller
        .act(AdminAction::Note { action: "history.erase", target, game: game.clone() }, reason)
        .await?;
    history.erase(game, key).await.map(|()| NoContent)
}
