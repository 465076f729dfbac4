//! The handlers that export and import a backup of the moderation data.

use super::authorized::{AuthorizedAdmin, AuthorizedGlobalViewer};
use super::parameters::{NoParameters, ReasonQuery};
use crate::model::{ErrorCode, Refusal};
use crate::moderation::{AdminAction, Backup, ImportCounts, ValidatedBackup};
use crate::net::http::typed::{Json, Query};

pub(super) async fn export(
    caller: AuthorizedGlobalViewer,
    _: Query<NoParameters>,
) -> Result<Json<Backup>, Refusal> {
    Ok(Json(caller.tracker.moderation().export()))
}

pub(super) async fn import(
    caller: AuthorizedAdmin,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
    Json(backup): Json<Backup, { 512 << 10 }>,
) -> Result<Json<ImportCounts>, Refusal> {
    if caller.token.max_hits.is_some() {
        let detail = "an import may unlist any number of servers, and the token has max_hits";
        return Err(Refusal::new(ErrorCode::Forbidden, detail));
    }
    let import = ValidatedBackup::try_from(backup)?;
    let counts = import.counts;
    caller.act(AdminAction::Import(import), reason).await.map(|()| Json(counts))
}
