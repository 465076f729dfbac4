//! Word rules.

use std::sync::Arc;

use axum::response::NoContent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::{AsModerator, AsViewer};
use super::hits::Outcome;
use super::paging::Position;
use super::parameters::{ById, TextSearch, Why};
use crate::model::{Game, Id, Refusal};
use crate::moderation::{Action, Measure, Reason, Rule, Word};
use crate::net::http::typed::{Json, Made, Path, Query};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Trial {
    /// Report whom it would hit, and change nothing.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewRule {
    word: Word,
    /// A refused server is shown it.
    reason: Reason,
    /// Refuse it in this game alone.
    game: Option<Game>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct RuleMade {
    #[serde(flatten)]
    rule: Arc<Rule>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Rules {
    rules: Vec<Arc<Rule>>,
    #[serde(flatten)]
    position: Position,
}

pub(super) async fn list(
    caller: AsViewer,
    Query(search): Query<TextSearch>,
) -> Result<Json<Rules>, Refusal> {
    let ((wanted, paging), sanctions) = (search.split(), caller.tracker.moderation().sanctions());
    let found = sanctions.rules().filter(|rule| {
        let Rule { id, word, reason, author, game, .. } = &***rule;
        caller.token.sees(game.as_ref())
            && wanted.is_in(&[&word.as_str(), reason, author, id], game.as_ref())
    });
    let keyed = found.map(|rule| ((rule.word.as_str().to_owned(), rule.id.clone()), rule.clone()));
    paging.page(keyed).map(|(rules, position)| Json(Rules { rules, position }))
}

pub(super) async fn add(
    caller: AsModerator,
    Query(Trial { dry_run }): Query<Trial>,
    Json(NewRule { word, reason, game }): Json<NewRule>,
) -> Result<Made<RuleMade>, Refusal> {
    caller.check_game(game.as_ref())?;
    let (id, author, created_at) = (Id::generate(), caller.author(), caller.tracker.now());
    let rule = Arc::new(Rule { id, word, reason, author, created_at, game });
    let sanctions = caller.tracker.moderation().sanctions().clone();
    let same = sanctions.rules_like(&rule).find(|other| caller.token.sees(other.game.as_ref()));
    let warning = same.map(|other| {
        let place = other.game.as_ref().map(|game| format!(" in {game}")).unwrap_or_default();
        format!("there is already a rule for {:?}{place} ({})", other.word.as_str(), other.id)
    });
    let (measure, warnings) = (Measure::Rule(rule.clone()), warning.into_iter().collect());
    let outcome = caller.impose(measure, rule.reason.clone(), dry_run, warnings).await?;
    Ok(Made { value: RuleMade { rule, outcome }, is_dry_run: dry_run })
}

pub(super) async fn remove(
    caller: AsModerator,
    Path(id): Path<ById>,
    Query(Why { reason }): Query<Why>,
) -> Result<NoContent, Refusal> {
    let Some(Measure::Rule(rule)) = id.find(&caller.tracker) else {
        return Err(Refusal::no_such("rule"));
    };
    caller.check_game(rule.game.as_ref())?;
    caller.act(Action::RemoveRule(rule.id.clone()), reason).await.map(|()| NoContent)
}
