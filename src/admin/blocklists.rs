//! The handlers that list, download, replace and remove block lists.

use axum::response::NoContent;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::authorized::{AuthorizedAdmin, AuthorizedGlobalViewer};
use super::hits::{AddRestrictionReply, ChangeConditions};
use super::paging::PageInfo;
use super::parameters::{NoParameters, ReasonQuery, TextSearch, in_path};
use crate::model::{Game, Refusal};
use crate::moderation::blocklist_file::{self, ParsedBlocklist};
use crate::moderation::{AdminAction, Blocklist, BlocklistVersion, Reason, Restriction};
use crate::net::http::typed::{FileBody, Json, Path, Query};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BlocklistUploadQuery {
    /// Report which servers the block list would unlist, without changing anything.
    #[serde(default)]
    dry_run: bool,
    /// Also accept networks wider than a /8, or than a /16 for IPv6.
    #[serde(default)]
    force: bool,
    /// Only stop the networks from hosting servers. Players there can still read lists.
    #[serde(default)]
    hosting_only: bool,
    /// Refuse the change if it would unlist more servers than this, such as the number that a dry run gave.
    expected_hits: Option<usize>,
    /// The reason to record in the audit log.
    #[serde(default)]
    reason: Reason,
}

/// The uploaded block list, and the servers that it unlists.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Replaced")]
pub(super) struct BlocklistUploadReply {
    #[serde(flatten)]
    list: Blocklist,
    /// The number of lines that were skipped because they could not be parsed or named too wide a network.
    skipped: usize,
    #[serde(flatten)]
    outcome: AddRestrictionReply,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Blocklists")]
pub(super) struct BlocklistPage {
    blocklists: Vec<Blocklist>,
    #[serde(flatten)]
    position: PageInfo,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct BlocklistPath {
    #[serde(deserialize_with = "name")]
    name: Game,
}

fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Game, D::Error> {
    let invalid = |_| de::Error::custom("a block list's name is 1 to 63 of A-Z a-z 0-9 . _ -");
    in_path(deserializer).map_err(invalid)
}

pub(super) async fn list(
    caller: AuthorizedGlobalViewer,
    Query(search): Query<TextSearch>,
) -> Result<Json<BlocklistPage>, Refusal> {
    let (wanted, paging) = search.split();
    let mut lists = caller.tracker.moderation().restrictions().blocklists();
    lists.retain(|(list, _)| wanted.is_in(&[&list.name, &list.author], None));
    let page = paging.page(lists.into_iter().map(|(list, _)| (list.name.clone(), list)));
    page.map(|(blocklists, position)| Json(BlocklistPage { blocklists, position }))
}

pub(super) async fn get(
    caller: AuthorizedGlobalViewer,
    Path(BlocklistPath { name }): Path<BlocklistPath>,
    _: Query<NoParameters>,
) -> Result<String, Refusal> {
    let lists = caller.tracker.moderation().restrictions().blocklists();
    let found = lists.iter().find(|(list, _)| list.name == name);
    let (_, networks) = found.ok_or_else(|| Refusal::no_such("block list"))?;
    Ok(networks.iter().map(|network| format!("{network}\n")).collect())
}

pub(super) async fn replace(
    caller: AuthorizedAdmin,
    Path(BlocklistPath { name }): Path<BlocklistPath>,
    Query(query): Query<BlocklistUploadQuery>,
    FileBody(file): FileBody<{ 128 << 10 }>,
) -> Result<Json<BlocklistUploadReply>, Refusal> {
    let BlocklistUploadQuery { dry_run, force, hosting_only, expected_hits, reason } = query;
    let ParsedBlocklist { networks, skipped, warnings } =
        blocklist_file::read(&file, force, caller.tracker.now())?;
    drop(file);
    let list = Blocklist {
        name,
        networks: networks.len(),
        author: caller.author(),
        updated_at: caller.tracker.now(),
        hosting_only,
    };
    // A server that the old version keeps out at its other address is not listed now, so the new version would
    // not find it. Its link is carried over if the address that caused it is still on the list.
    let in_force = caller.tracker.moderation().restrictions().blocklist_versions().to_vec();
    let old_links = in_force
        .iter()
        .filter(|old| old.list.name == list.name)
        .flat_map(|old| &old.linked_servers);
    let linked_servers =
        old_links.filter(|linked| networks.find(linked.ip).is_some()).copied().collect();
    let version =
        BlocklistVersion { linked_servers, ..BlocklistVersion::new(list.clone(), networks) };
    let (added, conditions) = (
        &mut [Restriction::Blocklist(version.into())],
        ChangeConditions { dry_run, expected_hits },
    );
    let outcome =
        caller.apply_or_preview(added, AdminAction::Add, reason, conditions, warnings).await?;
    Ok(Json(BlocklistUploadReply { list, skipped, outcome }))
}

pub(super) async fn remove(
    caller: AuthorizedAdmin,
    Path(BlocklistPath { name }): Path<BlocklistPath>,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
) -> Result<NoContent, Refusal> {
    caller.act(AdminAction::RemoveBlocklist(name), reason).await.map(|_| NoContent)
}
