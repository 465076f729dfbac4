//! The handlers that list, add and lift bans.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::{AuthorizedModerator, AuthorizedViewer};
use super::hits::{AddRestrictionReply, ChangeConditions};
use super::paging::{PageInfo, PageRequest};
use super::parameters::{IdPath, ReasonQuery, SearchText, parsed_if_given};
use super::removal_reply::RemovalReply;
use crate::directory::query::MAX_LIMIT;
use crate::model::{Game, Ip, RandomId, Refusal};
use crate::moderation::{AddressPolicy, AdminAction, Ban, BanTarget, Reason, Restriction};
use crate::net::http::typed::{CreatedReply, Json, Path, Query};

/// A header on the reply to lifting a ban. It lists the ids of other bans that still apply to the same
/// target.
const REMAINING: &str = "muster-remaining-bans";
/// A header on the same reply, with the names of the block lists that still hold the target.
const REMAINING_BLOCKLISTS: &str = "muster-remaining-blocklists";
const MAX_TARGETS: usize = 10_000;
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
    /// Refuse the change if it would unlist more servers than this, such as the number that a dry run gave.
    pub expected_hits: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewBan {
    /// What to ban. Give either this or `targets`.
    target: Option<BanTarget>,
    /// Several targets to ban as one action, which has one audit entry and is undone in one step.
    #[schemars(length(min = 1, max = MAX_TARGETS))]
    targets: Option<Vec<BanTarget>>,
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
    /// Refuse only the servers that are first seen after the ban is made, and no publisher's.
    #[serde(default)]
    new_servers_only: bool,
    /// Has the same effect as the `force` query parameter.
    #[serde(default)]
    force: bool,
}

/// The reply to a request with `target`, or to one with `targets`.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub(super) enum NewBanReply {
    One(CreatedBan),
    Many(CreatedBans),
}

/// The new bans, and the servers that they unlist.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BansMade")]
pub(super) struct CreatedBans {
    bans: Vec<Arc<Ban>>,
    #[serde(flatten)]
    outcome: AddRestrictionReply,
}

/// The new ban, and the servers that it unlists.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BanMade")]
pub(super) struct CreatedBan {
    #[serde(flatten)]
    ban: Arc<Ban>,
    /// The name of the network operator, if the target is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    asn_name: Option<String>,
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
    /// Only bans that apply to this IP, to its operator, or to one of the servers on it.
    #[serde(default, deserialize_with = "parsed_if_given")]
    ip: Option<Ip>,
    /// Only bans with this text in their id, target, reason, author or game. Case and accents are ignored.
    /// If the text is a target, it finds the bans that cover it and the bans that are inside it.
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
    let (restrictions, policy) = (moderation.restrictions(), caller.tracker.gate().policy());
    let mut bans = match ip {
        Some(ip) => restrictions.bans_concerning(ip, &**policy).cloned().collect(),
        None => moderation.bans(),
    };
    let searched = q.as_deref().and_then(BanTarget::from_search);
    let covering =
        searched.iter().flat_map(|searched| restrictions.bans_covering(searched, &**policy));
    let covering: HashSet<_> = covering.map(|ban| &ban.id).collect();
    bans.retain(|ban| {
        let Ban { id, target, reason, author, game, .. } = &**ban;
        let is_target = match &searched {
            Some(searched) => covering.contains(id) || target.is_within(searched),
            None => wanted.is_in(&[target], None),
        };
        caller.token.may_access(game.as_ref())
            && (is_target || wanted.is_in(&[reason, author, id], game.as_ref()))
    });
    let keyed = bans.into_iter().map(|ban| ((Reverse(ban.created_at), ban.id.clone()), ban));
    PageRequest { limit, cursor }
        .page(keyed)
        .map(|(bans, position)| Json(BanPage { bans, position }))
}

pub(super) async fn add(
    caller: AuthorizedModerator,
    Query(BanQuery { dry_run, force, expected_hits }): Query<BanQuery>,
    Json(new): Json<NewBan, 1024>,
) -> Result<CreatedReply<NewBanReply>, Refusal> {
    caller.check_game(new.game.as_ref())?;
    let bans = new.to_bans(&caller)?;
    let policy = Arc::clone(&caller.tracker.gate().policy());
    let mut needs_force = None;
    for ban in &bans {
        let doubt = match ban.target {
            BanTarget::Network(network) if network.is_very_wide() => {
                "is wider than a /8 (IPv6: /16)"
            }
            BanTarget::Operator(asn) if policy.require_asn_database()?.name(asn).is_none() => {
                "has no address in geoip.asn_database"
            }
            _ => continue,
        };
        let detail = format_args!("{} {doubt}; set `force` (--force) if you mean it", ban.target);
        needs_force = needs_force.or((!force && !new.force).then(|| Refusal::invalid(detail)));
    }
    if let Some(refusal) = needs_force.clone().filter(|_| !dry_run) {
        return Err(refusal);
    }

    let mut warnings = Vec::from_iter(caller.warn_if_empty(new.game.as_ref()));
    // A ban of new servers does not make an ordinary ban needless, so it is not reported as a repeat of one.
    let mut reported = HashSet::new();
    let repeats = (bans.iter().flat_map(|ban| overlaps(&caller, ban)))
        .filter(|other| {
            (new.new_servers_only || !other.new_servers_only) && reported.insert(other.id.clone())
        })
        .take(MAX_OVERLAPS);
    warnings
        .extend(repeats.map(|other| format!("there is already a ban of {other} ({})", other.id)));
    let mut restrictions: Vec<_> = bans.into_iter().map(Restriction::Ban).collect();
    let conditions = ChangeConditions { dry_run, expected_hits };
    let mut outcome = caller
        .apply_or_preview(&mut restrictions, AdminAction::Add, new.reason, conditions, warnings)
        .await?;
    if let Some(refusal) = needs_force {
        outcome.note_would_refuse(&refusal);
    }

    let mut bans: Vec<_> = restrictions.iter().filter_map(Restriction::ban).cloned().collect();
    let value = match bans.pop_if(|_| new.target.is_some()) {
        Some(ban) => {
            let asn = if let BanTarget::Operator(asn) = ban.target { Some(asn) } else { None };
            let asn_name =
                asn.and_then(|asn| policy.asn_database.as_ref()?.name(asn)).map(String::from);
            NewBanReply::One(CreatedBan { ban, asn_name, outcome })
        }
        None => NewBanReply::Many(CreatedBans { bans, outcome }),
    };
    Ok(CreatedReply { value, is_dry_run: dry_run })
}

impl NewBan {
    /// Validates the request, and returns one ban for each of its distinct targets.
    fn to_bans(&self, caller: &AuthorizedModerator) -> Result<Vec<Arc<Ban>>, Refusal> {
        let targets = match (&self.target, &self.targets) {
            (Some(target), None) => std::slice::from_ref(target),
            (None, Some(targets)) if (1..=MAX_TARGETS).contains(&targets.len()) => targets,
            (None, Some(_)) => {
                return Err(Refusal::invalid(format_args!(
                    "targets: must have 1 to {MAX_TARGETS} targets"
                )));
            }
            _ => return Err(Refusal::invalid("target: give either `target` or `targets`")),
        };
        if self.game.is_none()
            && targets.iter().any(|target| matches!(target, BanTarget::Account(_)))
        {
            return Err(Refusal::invalid(
                "game: a ban of an account needs one (--game), because each game has its own accounts",
            ));
        }
        if self.duration.is_some_and(|duration| duration.as_millis() == 0 || duration > LONGEST) {
            return Err(Refusal::invalid(
                "duration: must be above zero and at most 36500d; leave it out for no end",
            ));
        }
        let (created_at, first_id, mut seen) =
            (caller.tracker.now(), RandomId::generate(), HashSet::new());
        let distinct = targets.iter().filter(|&target| seen.insert(target));
        let to_ban = |(target, id): (&BanTarget, _)| Ban {
            id,
            target: target.clone(),
            reason: self.reason.clone(),
            author: caller.author(),
            created_at,
            expires_at: self.duration.map(|duration| created_at + duration),
            game: self.game.clone(),
            hosting_only: self.hosting_only || self.new_servers_only || target.network().is_none(),
            new_servers_only: self.new_servers_only,
            linked_servers: Vec::new(),
        };
        Ok(distinct.zip(first_id.series()).map(to_ban).map(Arc::new).collect())
    }
}

pub(super) async fn lift(
    caller: AuthorizedModerator,
    Path(id): Path<IdPath>,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
) -> Result<RemovalReply, Refusal> {
    let Some(Restriction::Ban(ban)) = id.find(&caller.tracker) else {
        return Err(Refusal::no_such("ban in force"));
    };
    caller.check_game(ban.game.as_ref())?;
    caller.act(AdminAction::LiftBan(ban.id.clone()), reason).await?;

    let (restrictions, policy) =
        (caller.tracker.moderation().restrictions(), caller.tracker.gate().policy());
    let ip = ban.target.network().map(|network| network.first());
    let ip = ip.filter(|&ip| caller.token.may_access(None) && policy.obeys_blocklists(ip));
    let lists = ip.into_iter().flat_map(|ip| restrictions.lists_holding(ip));
    RemovalReply::default()
        .with(REMAINING, overlaps(&caller, &ban).iter().map(|other| &other.id))?
        .with(REMAINING_BLOCKLISTS, lists.map(|(list, _)| &list.name))
}

/// Returns the other bans that also apply to `ban`'s target, leaving out those that the caller's token may
/// not see.
fn overlaps(caller: &AuthorizedModerator, ban: &Ban) -> Vec<Arc<Ban>> {
    let (restrictions, policy) =
        (caller.tracker.moderation().restrictions(), caller.tracker.gate().policy());
    let visible = restrictions.bans_covering(&ban.target, &**policy).into_iter().filter(|other| {
        other.id != ban.id
            && other.shares_a_game_with(ban)
            && caller.token.may_access(other.game.as_ref())
    });
    visible.take(MAX_OVERLAPS).cloned().collect()
}
