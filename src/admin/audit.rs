//! The handlers that search the audit log, and undo one of its changes.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::authorized::{AuthorizedModerator, AuthorizedViewer};
use super::hits::{AddRestrictionReply, ChangeConditions};
use super::paging::PageInfo;
use super::parameters::{IdPath, ReasonQuery, TextSearch};
use crate::config::Role;
use crate::model::Refusal;
use crate::moderation::{AdminAction, AuditEntry, BanTarget, NumberedAuditEntry, Undo};
use crate::net::http::typed::{Json, Path, Query};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Audit")]
pub(super) struct AuditPage {
    audit: Vec<AuditRow>,
    #[serde(flatten)]
    position: PageInfo,
}

#[derive(Serialize, JsonSchema)]
struct AuditRow {
    #[serde(flatten)]
    entry: Arc<AuditEntry>,
    /// Present and `true` if the change is of a kind that can be undone, and has not been undone. An undo is
    /// still refused if a later change is in its way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    undoable: bool,
}

pub(super) async fn list(
    caller: AuthorizedViewer,
    Query(search): Query<TextSearch>,
) -> Result<Json<AuditPage>, Refusal> {
    let (wanted, paging) = search.split();
    let all = caller.tracker.moderation().audit();
    let found = all.iter().filter(|numbered| {
        let AuditEntry { id, author, action, target, reason, game, .. } = &*numbered.entry;
        caller.token.may_access(game.as_ref())
            && wanted.is_in(&[target, reason, author, action, id], game.as_ref())
    });
    let (page, position) =
        paging.page(found.map(|numbered| (Reverse(numbered.key()), numbered)))?;
    let undos: HashSet<_> =
        all.iter().filter(|it| &*it.entry.action == "undo").map(|it| &it.entry.id).collect();
    let to_row = |NumberedAuditEntry { entry, undo, .. }: &NumberedAuditEntry| AuditRow {
        entry: entry.clone(),
        undoable: undo.is_some() && !undos.contains(&Undo::entry_id(&entry.id)),
    };
    Ok(Json(AuditPage { audit: page.into_iter().map(to_row).collect(), position }))
}

/// The change that has been undone, and the servers that this unlisted by restoring a ban, rule or block list.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Undone")]
pub(super) struct UndoReply {
    undone: Arc<AuditEntry>,
    /// If `true`, an earlier request had already undone the change, and this one did nothing.
    was_already_undone: bool,
    #[serde(flatten)]
    outcome: Option<AddRestrictionReply>,
}

pub(super) async fn undo(
    caller: AuthorizedModerator,
    Path(id): Path<IdPath>,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
) -> Result<Json<UndoReply>, Refusal> {
    let moderation = caller.tracker.moderation();
    let original = id.parse().and_then(|id| moderation.audit_entry(&id));
    let original = original.ok_or_else(|| Refusal::no_such("change in the audit log"))?;
    let undone = original.entry.clone();
    // Undoing a change needs the same rights as making it.
    caller.check_game(undone.game.as_ref())?;
    if ["blocklist.", "pause."].iter().any(|kind| undone.action.starts_with(kind)) {
        caller.check_role(Role::Admin)?;
    }
    if moderation.audit_entry(&Undo::entry_id(&undone.id)).is_some() {
        return Ok(Json(UndoReply { undone, was_already_undone: true, outcome: None }));
    }
    let mut undo = moderation.prepare_undo(original)?;
    let mut restored = std::mem::take(&mut undo.restored);
    if restored
        .iter()
        .filter_map(|it| it.ban())
        .any(|ban| matches!(ban.target, BanTarget::Operator(_)))
    {
        caller.tracker.gate().policy().require_asn_database()?;
    }
    let to_action = |restored| {
        undo.restored = restored;
        AdminAction::Undo(undo)
    };
    let outcome = caller
        .apply_or_preview(&mut restored, to_action, reason, ChangeConditions::default(), Vec::new())
        .await?;
    Ok(Json(UndoReply { undone, was_already_undone: false, outcome: Some(outcome) }))
}
