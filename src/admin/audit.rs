//! The audit log.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::Serialize;

use super::call::{Call, blocking};
use super::paging::{Paging, Position};
use super::route::Json;
use crate::model::{AuditEntry, Refusal};

#[derive(Serialize, JsonSchema)]
pub(super) struct Audit {
    audit: Vec<AuditEntry>,
    #[serde(flatten)]
    position: Position,
}

pub(super) async fn list(call: Call, paging: Paging, (): ()) -> Result<Json<Audit>, Refusal> {
    blocking(move || {
        let sanctions = call.sanctions();
        // Entries of one millisecond keep their order by a count that no later change disturbs.
        let keyed = sanctions.ledger.audit().scan(None, |last: &mut Option<(_, u32)>, entry| {
            let tie = last.filter(|&(at, _)| at == entry.at).map_or(0, |(_, tie)| tie + 1);
            *last = Some((entry.at, tie));
            Some((Reverse((entry.at, tie, entry.id.clone())), entry))
        });
        paging.page(keyed).map(|(audit, position)| Json(Audit { audit, position }))
    })
    .await
}
