//! The HTTP routes with which an owner adds a server.

use http::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;

use super::player::Player;
use crate::model::json::{self, without_bom};
use crate::model::{Game, Refusal, StableId};
use crate::net::http::reply::{self, Reply};
use crate::watched::WatchRequest;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Submission")]
pub(super) struct SubmissionReply {
    /// The text to put into the server's name. It is good for a day.
    code: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SubmittedServer")]
pub(super) struct VerificationReply {
    id: StableId,
}

pub(super) fn read(body: &[u8]) -> Result<WatchRequest, Refusal> {
    serde_json::from_slice(without_bom(body)).map_err(|why| {
        Refusal::invalid(format_args!(
            "the body must be as {{\"address\": \"HOST[:PORT]\"}}: {}",
            json::explain(&why)
        ))
    })
}

pub(super) async fn submit(player: &Player<'_>, game: Game, body: &[u8]) -> Result<Reply, Refusal> {
    let code = player.tracker.watched().submit(player.ip, game, read(body)?.into_target()?).await?;
    Ok(reply::json(StatusCode::CREATED, &SubmissionReply { code: code.to_string() }))
}

pub(super) async fn verify(player: &Player<'_>, game: Game, code: &str) -> Result<Reply, Refusal> {
    let id = player.tracker.watched().verify(player.ip, game, code).await?;
    Ok(reply::json(StatusCode::CREATED, &VerificationReply { id }))
}
