//! The handlers that list, add, import and remove watched servers.

use std::num::NonZeroU16;

use axum::response::NoContent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::authorized::{AuthorizedModerator, AuthorizedViewer};
use super::paging::{PageInfo, PageRequest};
use super::parameters::{ReasonQuery, SearchText, in_path};
use crate::directory::query::MAX_LIMIT;
use crate::model::{Endpoint, Game, Refusal, StableId, Timestamp, server_name};
use crate::moderation::{AdminAction, Reason};
use crate::net::http::typed::{CreatedReply, FileBody, Json, Path, Query};
use crate::watched::{
    self, ServerListFile, WatchRequest, WatchState, WatchStatus, Watched, WatchedServer,
};

#[derive(Deserialize, JsonSchema)]
pub(super) struct GamePath {
    #[serde(deserialize_with = "in_path")]
    game: Game,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WatchedPath {
    #[serde(deserialize_with = "in_path")]
    game: Game,
    id: StableId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WatchedSearch {
    /// Only servers with this text in their address, id, name, problem or game. Case and accents are ignored.
    q: Option<String>,
    state: Option<WatchState>,
    /// The page size, 1,000 by default.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
    /// The `next` value from the previous page.
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "WatchedServer")]
pub(super) struct WatchedJson {
    /// The `id` that the server has in lists.
    id: StableId,
    game: Game,
    address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    query_port: Option<NonZeroU16>,
    /// Whether its owner added it, and not an admin.
    submitted: bool,
    added_at: Timestamp,
    #[serde(flatten)]
    status: WatchStatus,
    /// The address and the name under which it is listed, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    listed_at: Option<Endpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "WatchedServers")]
pub(super) struct WatchedPage {
    watched: Vec<WatchedJson>,
    #[serde(flatten)]
    position: PageInfo,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "WatchedImport")]
pub(super) struct ImportReply {
    added: u64,
    /// The number of lines whose server was already watched, or was on an earlier line.
    known: u64,
    /// The number of lines that could not be read. `warnings` explains the first 20.
    skipped: usize,
    warnings: Vec<String>,
}

impl WatchedJson {
    fn new(watched: &Watched, (server, status): (WatchedServer, WatchStatus)) -> Self {
        let listing = watched.listings(&server).pop();
        Self {
            id: server.id,
            game: server.game,
            address: server.target.address.to_string(),
            query_port: server.target.query_port,
            submitted: server.is_submitted,
            added_at: server.added_at,
            status,
            listed_at: listing.as_ref().map(|listing| listing.id.endpoint),
            name: listing.map(|listing| server_name(&listing.details).into()),
        }
    }
}

pub(super) async fn list_all(
    caller: AuthorizedViewer,
    Query(query): Query<WatchedSearch>,
) -> Result<Json<WatchedPage>, Refusal> {
    search(caller, None, query).await
}

pub(super) async fn list(
    caller: AuthorizedViewer,
    Path(GamePath { game }): Path<GamePath>,
    Query(query): Query<WatchedSearch>,
) -> Result<Json<WatchedPage>, Refusal> {
    caller.check_game(Some(&game))?;
    search(caller, Some(game), query).await
}

async fn search(
    caller: AuthorizedViewer,
    game: Option<Game>,
    WatchedSearch { q, state, limit, cursor }: WatchedSearch,
) -> Result<Json<WatchedPage>, Refusal> {
    let all = caller.tracker.watched().all().await?;
    let search = move || {
        let (watched, wanted) = (caller.tracker.watched(), SearchText::new(q.as_deref()));
        let is_chosen = |(server, status): &(WatchedServer, WatchStatus)| {
            caller.token.may_access(Some(&server.game))
                && game.as_ref().is_none_or(|game| *game == server.game)
                && state.is_none_or(|state| state == status.state)
        };
        let has_text = |it: &WatchedJson| {
            let [name, problem] =
                [&it.name, &it.status.problem].map(|text| text.as_deref().unwrap_or_default());
            wanted.is_in(&[&it.address, &it.id, &name, &problem], Some(&it.game))
        };
        let found = all
            .into_iter()
            .filter(is_chosen)
            .map(|it| WatchedJson::new(watched, it))
            .filter(has_text);
        PageRequest { limit, cursor }
            .page(found.map(|it| ((it.game.clone(), it.address.clone()), it)))
    };
    spawn_blocking(search).await?.map(|(watched, position)| Json(WatchedPage { watched, position }))
}

pub(super) async fn add(
    caller: AuthorizedModerator,
    Path(GamePath { game }): Path<GamePath>,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
    Json(request): Json<WatchRequest>,
) -> Result<CreatedReply<WatchedJson>, Refusal> {
    caller.check_game(Some(&game))?;
    let watched = caller.tracker.watched();
    let servers = watched.servers_for(&game, vec![request.into_target()?])?;
    let id = servers[0].id;
    note(&caller, "watch.add", &servers[0].target.address, &game, reason).await?;
    watched.add(servers).await?;
    Ok(CreatedReply {
        value: WatchedJson::new(watched, watched.find(&game, id).await?),
        is_dry_run: false,
    })
}

pub(super) async fn import(
    caller: AuthorizedModerator,
    Path(GamePath { game }): Path<GamePath>,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
    FileBody(file): FileBody<{ 32 << 10 }>,
) -> Result<Json<ImportReply>, Refusal> {
    caller.check_game(Some(&game))?;
    let (watched, own_game) = (caller.tracker.watched().clone(), game.clone());
    let read = move || {
        let ServerListFile { targets, skipped, warnings } = watched::read_list_file(&file)?;
        watched.servers_for(&own_game, targets).map(|servers| (servers, skipped, warnings))
    };
    let (servers, skipped, warnings) = spawn_blocking(read).await??;
    let lines = servers.len() as u64;
    note(&caller, "watch.import", format!("a list of {lines}"), &game, reason).await?;
    let added = caller.tracker.watched().add(servers).await?;
    Ok(Json(ImportReply { added, known: lines - added, skipped, warnings }))
}

pub(super) async fn remove(
    caller: AuthorizedModerator,
    Path(WatchedPath { game, id }): Path<WatchedPath>,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
) -> Result<NoContent, Refusal> {
    caller.check_game(Some(&game))?;
    let (server, _) = caller.tracker.watched().find(&game, id).await?;
    note(&caller, "watch.remove", &server.target.address, &game, reason).await?;
    caller.tracker.watched().remove(&server).await.map(|()| NoContent)
}

/// Makes the audit entry. That comes before the change, so that no change lacks one.
async fn note(
    caller: &AuthorizedModerator,
    action: &'static str,
    what: impl std::fmt::Display,
    game: &Game,
    reason: Reason,
) -> Result<(), Refusal> {
    let note =
        AdminAction::Note { action, target: format!("{what} in {game}"), game: game.clone() };
    caller.act(note, reason).await.map(drop)
}
