//! The handlers that list, add and remove word rules.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::{AuthorizedModerator, AuthorizedViewer};
use super::hits::{AddRestrictionReply, ChangeConditions};
use super::paging::PageInfo;
use super::parameters::{IdPath, ReasonQuery, TextSearch};
use super::removal_reply::RemovalReply;
use crate::model::{Game, RandomId, Refusal};
use crate::moderation::{AdminAction, Reason, Restriction, RuleWord, WordRule};
use crate::net::http::typed::{CreatedReply, Json, Path, Query};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DryRunQuery {
    /// Report which servers the rule would unlist, without changing anything.
    #[serde(default)]
    dry_run: bool,
    /// Refuse the change if it would unlist more servers than this, such as the number that a dry run gave.
    expected_hits: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewRule {
    word: RuleWord,
    /// The reason for the rule, which is shown to a server that it refuses.
    reason: Reason,
    /// Refuse the word only in this game.
    game: Option<Game>,
}

/// The new rule, and the servers that it unlists.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "RuleMade")]
pub(super) struct CreatedRule {
    #[serde(flatten)]
    rule: Arc<WordRule>,
    #[serde(flatten)]
    outcome: AddRestrictionReply,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Rules")]
pub(super) struct RulePage {
    rules: Vec<Arc<WordRule>>,
    #[serde(flatten)]
    position: PageInfo,
}

pub(super) async fn list(
    caller: AuthorizedViewer,
    Query(search): Query<TextSearch>,
) -> Result<Json<RulePage>, Refusal> {
    let ((wanted, paging), restrictions) =
        (search.split(), caller.tracker.moderation().restrictions());
    let found = restrictions.rules().filter(|rule| {
        let WordRule { id, word, reason, author, game, .. } = &***rule;
        caller.token.may_access(game.as_ref())
            && wanted.is_in(&[&word.as_str(), reason, author, id], game.as_ref())
    });
    let keyed = found.map(|rule| ((rule.word.as_str().to_owned(), rule.id.clone()), rule.clone()));
    paging.page(keyed).map(|(rules, position)| Json(RulePage { rules, position }))
}

pub(super) async fn add(
    caller: AuthorizedModerator,
    Query(DryRunQuery { dry_run, expected_hits }): Query<DryRunQuery>,
    Json(NewRule { word, reason, game }): Json<NewRule>,
) -> Result<CreatedReply<CreatedRule>, Refusal> {
    caller.check_game(game.as_ref())?;
    let (id, author, created_at) = (RandomId::generate(), caller.author(), caller.tracker.now());
    let rule = Arc::new(WordRule { id, word, reason, author, created_at, game });
    let warning = overlapping_rule(&caller, &rule).map(|other| {
        let place = other.game.as_ref().map(|game| format!(" in {game}")).unwrap_or_default();
        format!("there is already a rule for {:?}{place} ({})", other.word.as_str(), other.id)
    });
    let warnings = warning.into_iter().chain(caller.warn_if_empty(rule.game.as_ref())).collect();
    let (added, conditions) =
        (&mut [Restriction::Rule(rule.clone())], ChangeConditions { dry_run, expected_hits });
    let outcome = caller
        .apply_or_preview(added, AdminAction::Add, rule.reason.clone(), conditions, warnings)
        .await?;
    Ok(CreatedReply { value: CreatedRule { rule, outcome }, is_dry_run: dry_run })
}

pub(super) async fn remove(
    caller: AuthorizedModerator,
    Path(id): Path<IdPath>,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
) -> Result<RemovalReply, Refusal> {
    let Some(Restriction::Rule(rule)) = id.find(&caller.tracker) else {
        return Err(Refusal::no_such("rule"));
    };
    caller.check_game(rule.game.as_ref())?;
    caller.act(AdminAction::RemoveRule(rule.id.clone()), reason).await?;
    RemovalReply::default()
        .with("muster-remaining-rules", overlapping_rule(&caller, &rule).iter().map(|it| &it.id))
}

/// Returns another rule that refuses the word of `rule`, among those that the caller's token may see.
fn overlapping_rule(caller: &AuthorizedModerator, rule: &WordRule) -> Option<Arc<WordRule>> {
    let is_visible = |other: &WordRule| caller.token.may_access(other.game.as_ref());
    caller.tracker.moderation().restrictions().overlapping_rule(rule, is_visible).cloned()
}
