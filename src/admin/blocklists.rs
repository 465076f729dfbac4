//! Block lists.

use axum::response::NoContent;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::authorized::{AsAdmin, AsViewerOfAll};
use super::hits::Outcome;
use super::paging::Position;
use super::parameters::{NoParameters, TextSearch, Why, in_path};
use crate::model::{Game, Id, Refusal};
use crate::moderation::blocklist_file::{self, Contents};
use crate::moderation::{Action, Blocklist, Edition, Measure, Reason};
use crate::net::http::typed::{File, Json, Path, Query};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    /// Report whom it would hit, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Also take networks wider than a /8, or for IPv6 a /16.
    #[serde(default)]
    force: bool,
    /// For the audit log.
    #[serde(default)]
    reason: Reason,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Replaced {
    #[serde(flatten)]
    list: Blocklist,
    /// Lines that could not be read.
    skipped: usize,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Blocklists {
    blocklists: Vec<Blocklist>,
    #[serde(flatten)]
    position: Position,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ByName {
    #[serde(deserialize_with = "name")]
    name: Game,
}

fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Game, D::Error> {
    let invalid = |_| de::Error::custom("a block list's name is 1 to 63 of A-Z a-z 0-9 . _ -");
    in_path(deserializer).map_err(invalid)
}

pub(super) async fn list(
    caller: AsViewerOfAll,
    Query(search): Query<TextSearch>,
) -> Result<Json<Blocklists>, Refusal> {
    let (wanted, paging) = search.split();
    let mut lists = caller.tracker.moderation().sanctions().blocklists();
    lists.retain(|(list, _)| wanted.is_in(&[&list.name, &list.author], None));
    let page = paging.page(lists.into_iter().map(|(list, _)| (list.name.clone(), list)));
    page.map(|(blocklists, position)| Json(Blocklists { blocklists, position }))
}

pub(super) async fn get(
    caller: AsViewerOfAll,
    Path(ByName { name }): Path<ByName>,
    _: Query<NoParameters>,
) -> Result<String, Refusal> {
    let lists = caller.tracker.moderation().sanctions().blocklists();
    let found = lists.iter().find(|(list, _)| list.name == name);
    let (_, networks) = found.ok_or_else(|| Refusal::no_such("block list"))?;
    Ok(networks.iter().map(|network| format!("{network}\n")).collect())
}

pub(super) async fn replace(
    caller: AsAdmin,
    Path(ByName { name }): Path<ByName>,
    Query(Options { dry_run, force, reason }): Query<Options>,
    File(file): File<{ 128 << 10 }>,
) -> Result<Json<Replaced>, Refusal> {
    let Contents { networks, skipped, warnings } = blocklist_file::read(&file, force)?;
    drop(file);
    let list = Blocklist {
        name,
        networks: networks.len(),
        author: caller.author(),
        updated_at: caller.tracker.now(),
    };
    let edition = Edition { id: Id::generate(), list: list.clone(), networks };
    let outcome =
        caller.impose(Measure::Blocklist(edition.into()), reason, dry_run, warnings).await?;
    Ok(Json(Replaced { list, skipped, outcome }))
}

pub(super) async fn remove(
    caller: AsAdmin,
    Path(ByName { name }): Path<ByName>,
    Query(Why { reason }): Query<Why>,
) -> Result<NoContent, Refusal> {
    caller.act(Action::RemoveBlocklist(name), reason).await.map(|()| NoContent)
}
