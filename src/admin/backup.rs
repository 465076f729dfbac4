//! The handlers that export and import a backup of the moderation data.

use schemars::JsonSchema;
use serde::Serialize;

use super::authorized::{AuthorizedAdmin, AuthorizedGlobalViewer};
use super::parameters::{NoParameters, ReasonQuery};
use crate::model::{ErrorCode, Refusal};
use crate::moderation::{AdminAction, Backup, BanTarget, ImportCounts, ValidatedBackup};
use crate::net::http::typed::{Json, Query};

/// The number of entries of each kind that the imported document had.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Imported")]
pub(super) struct ImportReply {
    #[serde(flatten)]
    in_document: ImportCounts,
    /// How many of them the tracker did not already have.
    added: ImportCounts,
}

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
) -> Result<Json<ImportReply>, Refusal> {
    if caller.token.max_hits.is_some() {
        let detail = "an import may unlist any number of servers, and the token has max_hits";
        return Err(Refusal::new(ErrorCode::Forbidden, detail));
    }
    let import = ValidatedBackup::try_from(backup)?;
    import.check_dates(caller.tracker.now())?;
    if import.bans().any(|ban| matches!(ban.target, BanTarget::Operator(_))) {
        caller.tracker.gate().policy().require_asn_database()?;
    }
    let in_document = import.counts;
    let added = caller.act(AdminAction::Import(import), reason).await?.added;
    Ok(Json(ImportReply { in_document, added }))
}
