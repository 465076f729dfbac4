//! Bans.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::response::{IntoResponse, NoContent, Response};
use http::{HeaderMap, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::{AsModerator, AsViewer};
use super::hits::Outcome;
use super::paging::{Paging, Position};
use super::parameters::{ById, Wanted, Why, parsed_if_given};
use crate::directory::query::MAX_LIMIT;
use crate::model::{Game, Id, Ip, Refusal};
use crate::moderation::{Action, Ban, BanTarget, Measure, Reason};
use crate::net::http::typed::{Json, Made, Path, Query, Responses};

/// On the reply to a lift: the ids of the bans that still hold for its target.
const REMAINING: &str = "muster-remaining-bans";
/// Of the other bans that a reply tells of.
const MOST_NAMED: usize = 20;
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
    /// Stop hosting in this game alone. Players there can still read lists.
    game: Option<Game>,
    /// Stop hosting in every game. Players there can still read lists.
    #[serde(default)]
    hosting_only: bool,
    /// The same as the parameter.
    #[serde(default)]
    force: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct BanMade {
    #[serde(flatten)]
    ban: Arc<Ban>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Bans {
    bans: Vec<Arc<Ban>>,
    #[serde(flatten)]
    position: Position,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    /// It is aimed at this host, or at one of the host's servers.
    #[serde(default, deserialize_with = "parsed_if_given")]
    ip: Option<Ip>,
    /// Its id, target, reason, author or game contains this, ignoring case and accents.
    q: Option<String>,
    /// The page size, 1,000 by default.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
    /// The previous page's `next`.
    cursor: Option<String>,
}

pub(super) async fn list(
    caller: AsViewer,
    Query(Search { ip, q, limit, cursor }): Query<Search>,
) -> Result<Json<Bans>, Refusal> {
    let (moderation, wanted) = (caller.tracker.moderation(), Wanted::new(q.as_deref()));
    let mut bans = match ip {
        Some(ip) => moderation.sanctions().bans_concerning(ip).cloned().collect(),
        None => moderation.bans(),
    };
    bans.retain(|ban| {
        let Ban { id, target, reason, author, game, .. } = &**ban;
        caller.token.sees(game.as_ref())
            && wanted.is_in(&[target, reason, author, id], game.as_ref())
    });
    let keyed = bans.into_iter().map(|ban| ((Reverse(ban.created_at), ban.id.clone()), ban));
    Paging { limit, cursor }.page(keyed).map(|(bans, position)| Json(Bans { bans, position }))
}

pub(super) async fn add(
    caller: AsModerator,
    Query(caution): Query<Caution>,
    Json(new): Json<NewBan>,
) -> Result<Made<BanMade>, Refusal> {
    let NewBan { target, reason, duration, game, hosting_only, force } = new;
    let dry_run = caution.dry_run;
    caller.check_game(game.as_ref())?;
    if duration.is_some_and(|duration| duration.as_millis() == 0 || duration > LONGEST) {
        return Err(Refusal::invalid(
            "duration: must be above zero and at most 36500d; leave it out for no end",
        ));
    }
    let is_vast = matches!(target, BanTarget::Network(network) if network.is_vast());
    let too_wide = (is_vast && !force && !caution.force).then(|| {
        Refusal::invalid(format_args!(
            "{target} is wider than a /8 (IPv6: /16); set `force` (--force) if you mean it"
        ))
    });
    if let Some(refusal) = too_wide.clone().filter(|_| !dry_run) {
        return Err(refusal);
    }
    let created_at = caller.tracker.now();
    let expires_at = duration.map(|duration| created_at + duration);
    let (id, author) = (Id::generate(), caller.author());
    let ban =
        Arc::new(Ban { id, target, reason, author, created_at, expires_at, game, hosting_only });

    let repeats = |other: Arc<Ban>| format!("there is already a ban of {other} ({})", other.id);
    let warnings = others(&caller, &ban).into_iter().map(repeats).collect();
    let measure = Measure::Ban(ban.clone());
    let mut outcome = caller.impose(measure, ban.reason.clone(), dry_run, warnings).await?;
    if let Some(refusal) = too_wide {
        outcome.foretell(&refusal);
    }
    Ok(Made { value: BanMade { ban, outcome }, is_dry_run: dry_run })
}

/// 204, with these headers.
pub(super) struct Lifted(HeaderMap);

impl IntoResponse for Lifted {
    fn into_response(self) -> Response {
        (self.0, NoContent).into_response()
    }
}

impl OperationOutput for Lifted {
    type Inner = ();

    fn inferred_responses(_: &mut GenContext, _: &mut Operation) -> Responses {
        let description =
            "Lifted. `Muster-Remaining-Bans` has the ids of any that still hold there";
        let response = openapi::Response { description: description.into(), ..Default::default() };
        vec![(Some(openapi::StatusCode::Code(204)), response)]
    }
}

pub(super) async fn lift(
    caller: AsModerator,
    Path(id): Path<ById>,
    Query(Why { reason }): Query<Why>,
) -> Result<Lifted, Refusal> {
    let Some(Measure::Ban(ban)) = id.find(&caller.tracker) else {
        return Err(Refusal::no_such("ban in force"));
    };
    caller.check_game(ban.game.as_ref())?;
    caller.act(Action::LiftBan(ban.id.clone()), reason).await?;

    let ids: Vec<_> = others(&caller, &ban).iter().map(|other| other.id.to_string()).collect();
    let mut headers = HeaderMap::new();
    if !ids.is_empty() {
        headers
            .insert(REMAINING, HeaderValue::try_from(ids.join(", ")).map_err(Refusal::internal)?);
    }
    Ok(Lifted(headers))
}

/// The bans beside this one that hold for its target, and that the caller may see.
fn others(caller: &AsModerator, ban: &Ban) -> Vec<Arc<Ban>> {
    let sanctions = caller.tracker.moderation().sanctions();
    let visible = sanctions.bans_like(ban).filter(|other| caller.token.sees(other.game.as_ref()));
    visible.take(MOST_NAMED).cloned().collect()
}
