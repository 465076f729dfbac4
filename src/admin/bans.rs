//! The handlers that list, add and lift bans.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, NoContent, Response};
use http::{HeaderMap, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::{AuthorizedModerator, AuthorizedViewer};
use super::hits::AddRestrictionReply;
use super::paging::{PageInfo, PageRequest};
use super::parameters::{IdPath, ReasonQuery, SearchText, parsed_if_given};
use crate::directory::query::MAX_LIMIT;
use crate::model::{Game, Ip, RandomId, Refusal};
use crate::moderation::{AdminAction, Ban, BanTarget, Reason, Restriction};
use crate::net::http::openapi::{DescribeOpenApi, OpenApiOperation};
use crate::net::http::typed::{CreatedReply, Json, Path, Query};

/// A header on the reply to lifting a ban. It lists the ids of other bans that still apply to the same
/// target.
const REMAINING: &str = "muster-remaining-bans";
/// The maximum number of overlapping bans that a reply lists, in its warnings or in its header.
const MAX_OVERLAPS: usize = 20;
const LONGEST: Duration = Duration::from_secs(36_500 * 86_400);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BanQuery {
    /// Report which servers the ban would unlist, without changing anything.
    #[serde(default)]
    pub dry_run: bool,
    /// Allow a network wider than a /8, or than a /16 for IPv6.
    #[serde(default)]
    pub force: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewBan {
    target: BanTarget,
    /// The reason for the ban, which is shown to the banned client.
    reason: Reason,
    /// How long the ban lasts, such as `90s`, `15m` or `7d`. If it is omitted, the ban is permanent.
    #[serde(default, with = "crate::model::duration")]
    #[schemars(with = "Option<String>", example = &"7d")]
    duration: Option<Duration>,
    /// Only stop the target from hosting servers of this game. Its players can still read lists.
    game: Option<Game>,
    /// Only stop the target from hosting servers, in every game. Its players can still read lists.
    #[serde(default)]
    hosting_only: bool,
    /// Has the same effect as the `force` query parameter.
    #[serde(default)]
    force: bool,
}

/// The new ban, and the servers that it unlists.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BanMade")]
pub(super) struct CreatedBan {
    #[serde(flatten)]
    ban: Arc<Ban>,
    #[serde(flatten)]
    outcome: AddRestrictionReply,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Bans")]
pub(super) struct BanPage {
    bans: Vec<Arc<Ban>>,
    #[serde(flatten)]
    position: PageInfo,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BanSearch {
    /// Only bans that apply to this IP, or to one of the servers on it.
    #[serde(default, deserialize_with = "parsed_if_given")]
    ip: Option<Ip>,
    /// Only bans with this text in their id, target, reason, author or game. Case and accents are ignored.
    q: Option<String>,
    /// The page size, 1,000 by default.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
    /// The `next` value from the previous page.
    cursor: Option<String>,
}

pub(super) async fn list(
    caller: AuthorizedViewer,
    Query(BanSearch { ip, q, limit, cursor }): Query<BanSearch>,
) -> Result<Json<BanPage>, Refusal> {
    let (moderation, wanted) = (caller.tracker.moderation(), SearchText::new(q.as_deref()));
    let mut bans = match ip {
        Some(ip) => moderation.restrictions().bans_concerning(ip).cloned().collect(),
        None => moderation.bans(),
    };
    bans.retain(|ban| {
        let Ban { id, target, reason, author, game, .. } = &**ban;
        caller.token.may_access(game.as_ref())
            && wanted.is_in(&[target, reason, author, id], game.as_ref())
    });
    let keyed = bans.into_iter().map(|ban| ((Reverse(ban.created_at), ban.id.clone()), ban));
    PageRequest { limit, cursor }
        .page(keyed)
        .map(|(bans, position)| Json(BanPage { bans, position }))
}

pub(super) async fn add(
    caller: AuthorizedModerator,
    Query(query): Query<BanQuery>,
    Json(new): Json<NewBan>,
) -> Result<CreatedReply<CreatedBan>, Refusal> {
    let NewBan { target, reason, duration, game, hosting_only, force } = new;
    let dry_run = query.dry_run;
    caller.check_game(game.as_ref())?;
    if duration.is_some_and(|duration| duration.as_millis() == 0 || duration > LONGEST) {
        return Err(Refusal::invalid(
            "duration: must be above zero and at most 36500d; leave it out for no end",
        ));
    }
    let is_very_wide = matches!(target, BanTarget::Network(network) if network.is_very_wide());
    let too_wide = (is_very_wide && !force && !query.force).then(|| {
        Refusal::invalid(format_args!(
            "{target} is wider than a /8 (IPv6: /16); set `force` (--force) if you mean it"
        ))
    });
    if let Some(refusal) = too_wide.clone().filter(|_| !dry_run) {
        return Err(refusal);
    }
    let created_at = caller.tracker.now();
    let expires_at = duration.map(|duration| created_at + duration);
    let (id, author) = (RandomId::generate(), caller.author());
    let ban =
        Arc::new(Ban { id, target, reason, author, created_at, expires_at, game, hosting_only });

    let repeats = |other: Arc<Ban>| format!("there is already a ban of {other} ({})", other.id);
    let warnings = overlaps(&caller, &ban).into_iter().map(repeats).collect();
    let restriction = Restriction::Ban(ban.clone());
    let mut outcome =
        caller.apply_or_preview(restriction, ban.reason.clone(), dry_run, warnings).await?;
    if let Some(refusal) = too_wide {
        outcome.note_would_refuse(&refusal);
    }
    Ok(CreatedReply { value: CreatedBan { ban, outcome }, is_dry_run: dry_run })
}

/// The reply to lifting a ban: 204 No Content, with these headers.
pub(super) struct LiftBanReply(HeaderMap);

impl IntoResponse for LiftBanReply {
    fn into_response(self) -> Response {
        (self.0, NoContent).into_response()
    }
}

impl DescribeOpenApi for Result<LiftBanReply, Refusal> {
    fn describe(operation: &mut OpenApiOperation<'_>) {
        operation.empty_response(
            204,
            "Lifted. `Muster-Remaining-Bans` has the ids of any that still hold there",
        );
    }
}

pub(super) async fn lift(
    caller: AuthorizedModerator,
    Path(id): Path<IdPath>,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
) -> Result<LiftBanReply, Refusal> {
    let Some(Restriction::Ban(ban)) = id.find(&caller.tracker) else {
        return Err(Refusal::no_such("ban in force"));
    };
    caller.check_game(ban.game.as_ref())?;
    caller.act(AdminAction::LiftBan(ban.id.clone()), reason).await?;

    let ids: Vec<_> = overlaps(&caller, &ban).iter().map(|other| other.id.to_string()).collect();
    let mut headers = HeaderMap::new();
    if !ids.is_empty() {
        headers
            .insert(REMAINING, HeaderValue::try_from(ids.join(", ")).map_err(Refusal::internal)?);
    }
    Ok(LiftBanReply(headers))
}

/// Returns the other bans that also apply to `ban`'s target, leaving out those that the caller's token may
/// not see.
fn overlaps(caller: &AuthorizedModerator, ban: &Ban) -> Vec<Arc<Ban>> {
    let restrictions = caller.tracker.moderation().restrictions();
    let visible = restrictions
        .overlapping_bans(ban)
        .filter(|other| caller.token.may_access(other.game.as_ref()));
    visible.take(MAX_OVERLAPS).cloned().collect()
}
