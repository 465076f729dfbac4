//! Bans.

use std::cmp::Reverse;
use std::time::Duration;

use axum::response::NoContent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::{AsModerator, AsViewer};
use super::hits::{self, Hits};
use super::paging::{Paging, Position};
use super::parameters::{ById, Why};
use crate::model::{Id, Listing, Refusal};
use crate::moderation::{Ban, BanTarget, Reason};
use crate::net::http::typed::{Json, Made, Path, Query};

const LONGEST: Duration = Duration::from_secs(36_500 * 86_400);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Caution {
    /// Report whom it would hit, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// Allow a network wider than a /8, or for IPv6 a /16.
    #[serde(default)]
    pub force: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewBan {
    target: BanTarget,
    /// The banned client is shown it.
    reason: Reason,
    /// Such as `90s`, `15m` or `7d`. Without it, the ban does not end.
    #[serde(default, with = "crate::model::duration")]
    #[schemars(with = "Option<String>", example = &"7d")]
    duration: Option<Duration>,
    /// The same as the parameter.
    #[serde(default)]
    force: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct BanMade {
    #[serde(flatten)]
    ban: Ban,
    dry_run: bool,
    hits: Hits,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Bans {
    bans: Vec<Ban>,
    #[serde(flatten)]
    position: Position,
}

pub(super) async fn list(
    caller: AsViewer,
    Query(paging): Query<Paging>,
) -> Result<Json<Bans>, Refusal> {
    let sanctions = caller.tracker.moderation().sanctions();
    let (bans, position) = paging
        .page(sanctions.bans.iter().map(|ban| ((Reverse(ban.created_at), ban.id.clone()), ban)))?;
    Ok(Json(Bans { bans: bans.into_iter().cloned().collect(), position }))
}

pub(super) async fn add(
    caller: AsModerator,
    Query(caution): Query<Caution>,
    Json(new): Json<NewBan>,
) -> Result<Made<BanMade>, Refusal> {
    let (NewBan { target, reason, duration, force }, dry_run) = (new, caution.dry_run);
    if duration.is_some_and(|duration| duration.as_millis() == 0 || duration > LONGEST) {
        return Err(Refusal::invalid(
            "duration: must be above zero and at most 36500d; leave it out for no end",
        ));
    }
    if matches!(target, BanTarget::Network(network) if network.is_vast())
        && !(force || caution.force || dry_run)
    {
        return Err(Refusal::invalid(format_args!(
            "{target} is wider than a /8 (IPv6: /16); set `force` (--force) if you mean it"
        )));
    }
    let created_at = caller.tracker.now();
    let expires_at = duration.map(|duration| created_at + duration);
    let ban =
        Ban { id: Id::generate(), target, reason, author: caller.author(), created_at, expires_at };

    let tracker = &caller.tracker;
    let is_hit = |listing: &Listing| {
        let server = listing.id.endpoint;
        target.covers(server)
            && (!target.bars_hosts() || tracker.gate().policy().can_bar(server.ip))
    };
    let hits =
        hits::sanction(tracker, dry_run, is_hit, tracker.moderation().add_ban(ban.clone())).await?;
    Ok(Made { value: BanMade { hits, ban, dry_run }, is_dry_run: dry_run })
}

pub(super) async fn lift(
    caller: AsModerator,
    Path(id): Path<ById>,
    Query(Why { reason }): Query<Why>,
) -> Result<NoContent, Refusal> {
    caller.tracker.moderation().lift_ban(id.of("ban in force")?, caller.author(), reason).await?;
    Ok(NoContent)
}
