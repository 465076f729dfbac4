//! The audit log.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::Serialize;

use super::authorized::AsViewer;
use super::paging::{Paging, Position};
use crate::model::Refusal;
use crate::moderation::AuditEntry;
use crate::net::http::typed::{Json, Query};

#[derive(Serialize, JsonSchema)]
pub(super) struct Audit {
    audit: Vec<AuditEntry>,
    #[serde(flatten)]
    position: Position,
}

pub(super) async fn list(
    caller: AsViewer,
    Query(paging): Query<Paging>,
) -> Result<Json<Audit>, Refusal> {
    // `tie` numbers the entries within one millisecond. A position in the whole log would not do
    // for a cursor, because it shifts when old entries are dropped.
    let keyed = caller.tracker.moderation().audit()?.into_iter().scan(
        None,
        |last: &mut Option<(_, u32)>, entry| {
            let tie = last.filter(|&(at, _)| at == entry.at).map_or(0, |(_, tie)| tie + 1);
            *last = Some((entry.at, tie));
            Some((Reverse((entry.at, tie, entry.id.clone())), entry))
        },
    );
    paging.page(keyed).map(|(audit, position)| Json(Audit { audit, position }))
}
