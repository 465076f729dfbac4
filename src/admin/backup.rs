//! Export and import.

use super::authorized::{AsAdmin, AsViewer};
use super::parameters::{NoParameters, Why};
use crate::model::Refusal;
use crate::moderation::{Backup, Imported};
use crate::net::http::typed::{Json, Query};

pub(super) async fn export(
    caller: AsViewer,
    _: Query<NoParameters>,
) -> Result<Json<Backup>, Refusal> {
    caller.tracker.moderation().export().map(Json)
}

pub(super) async fn import(
    caller: AsAdmin,
    Query(Why { reason }): Query<Why>,
    Json(backup): Json<Backup, { 512 << 10 }>,
) -> Result<Json<Imported>, Refusal> {
    caller.tracker.moderation().import(backup, caller.author(), reason).await.map(Json)
}
