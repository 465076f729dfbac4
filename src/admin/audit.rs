//! The handler that lists and searches the audit log.

use std::cmp::Reverse;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::authorized::AuthorizedViewer;
use super::paging::PageInfo;
use super::parameters::TextSearch;
use crate::model::Refusal;
use crate::moderation::AuditEntry;
use crate::net::http::typed::{Json, Query};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Audit")]
pub(super) struct AuditPage {
    audit: Vec<Arc<AuditEntry>>,
    #[serde(flatten)]
    position: PageInfo,
}

pub(super) async fn list(
    caller: AuthorizedViewer,
    Query(search): Query<TextSearch>,
) -> Result<Json<AuditPage>, Refusal> {
    let (wanted, paging) = search.split();
    let mut audit = caller.tracker.moderation().audit();
    audit.retain(|numbered| {
        let AuditEntry { id, author, action, target, reason, game, .. } = &*numbered.entry;
        caller.token.may_access(game.as_ref())
            && wanted.is_in(&[target, reason, author, action, id], game.as_ref())
    });
    let keyed = audit.into_iter().map(|numbered| (Reverse(numbered.key()), numbered.entry));
    paging.page(keyed).map(|(audit, position)| Json(AuditPage { audit, position }))
}
