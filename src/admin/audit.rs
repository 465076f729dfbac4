//! The audit log.

use std::cmp::Reverse;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::authorized::AsViewer;
use super::paging::Position;
use super::parameters::TextSearch;
use crate::model::Refusal;
use crate::moderation::AuditEntry;
use crate::net::http::typed::{Json, Query};

#[derive(Serialize, JsonSchema)]
pub(super) struct Audit {
    audit: Vec<Arc<AuditEntry>>,
    #[serde(flatten)]
    position: Position,
}

pub(super) async fn list(
    caller: AsViewer,
    Query(search): Query<TextSearch>,
) -> Result<Json<Audit>, Refusal> {
    let (wanted, paging) = search.split();
    let mut audit = caller.tracker.moderation().audit();
    audit.retain(|audited| {
        let AuditEntry { id, author, action, target, reason, game, .. } = &*audited.entry;
        caller.token.sees(game.as_ref())
            && wanted.is_in(&[target, reason, author, action, id], game.as_ref())
    });
    let keyed = audit.into_iter().map(|audited| (Reverse(audited.key()), audited.entry));
    paging.page(keyed).map(|(audit, position)| Json(Audit { audit, position }))
}
