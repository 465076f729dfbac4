//! Export and import.

use super::authorized::{AsAdmin, AsViewerOfAll};
use super::parameters::{NoParameters, Why};
use crate::model::{Code, Refusal};
use crate::moderation::{Action, Backup, Import, Imported};
use crate::net::http::typed::{Json, Query};

pub(super) async fn export(
    caller: AsViewerOfAll,
    _: Query<NoParameters>,
) -> Result<Json<Backup>, Refusal> {
    Ok(Json(caller.tracker.moderation().export()))
}

pub(super) async fn import(
    caller: AsAdmin,
    Query(Why { reason }): Query<Why>,
    Json(backup): Json<Backup, { 512 << 10 }>,
) -> Result<Json<Imported>, Refusal> {
    if caller.token.max_hits.is_some() {
        let detail = "an import may unlist any number of servers, and the token has max_hits";
        return Err(Refusal::new(Code::Forbidden, detail));
    }
    let import = Import::try_from(backup)?;
    let counts = import.counts;
    caller.act(Action::Import(import), reason).await.map(|()| Json(counts))
}
