//! Word rules.

use axum::response::NoContent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::{AsModerator, AsViewer};
use super::hits::{self, Hits};
use super::paging::{Paging, Position};
use super::parameters::{ById, Why};
use crate::model::{Id, Listing, Refusal};
use crate::moderation::{Reason, Rule, Word};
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
}

#[derive(Serialize, JsonSchema)]
pub(super) struct RuleMade {
    #[serde(flatten)]
    rule: Rule,
    dry_run: bool,
    hits: Hits,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Rules {
    rules: Vec<Rule>,
    #[serde(flatten)]
    position: Position,
}

pub(super) async fn list(
    caller: AsViewer,
    Query(paging): Query<Paging>,
) -> Result<Json<Rules>, Refusal> {
    let sanctions = caller.tracker.moderation().sanctions();
    let keyed = sanctions
        .rules
        .iter()
        .map(|rule| ((rule.word.as_str().to_owned(), rule.id.clone()), rule.clone()));
    paging.page(keyed).map(|(rules, position)| Json(Rules { rules, position }))
}

pub(super) async fn add(
    caller: AsModerator,
    Query(Trial { dry_run }): Query<Trial>,
    Json(NewRule { word, reason }): Json<NewRule>,
) -> Result<Made<RuleMade>, Refusal> {
    let tracker = &caller.tracker;
    let rule = Rule {
        id: Id::generate(),
        word,
        reason,
        author: caller.author(),
        created_at: tracker.now(),
    };
    let is_hit = |listing: &Listing| rule.word.is_in(listing);
    let hits =
        hits::sanction(tracker, dry_run, is_hit, tracker.moderation().add_rule(rule.clone()))
            .await?;
    Ok(Made { value: RuleMade { hits, rule, dry_run }, is_dry_run: dry_run })
}

pub(super) async fn remove(
    caller: AsModerator,
    Path(id): Path<ById>,
    Query(Why { reason }): Query<Why>,
) -> Result<NoContent, Refusal> {
    caller.tracker.moderation().remove_rule(id.of("rule")?, caller.author(), reason).await?;
    Ok(NoContent)
}
