//! Word rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::{Call, Deed, Hits, Why, not_found};
use super::paging::{Paging, Position};
use super::route::{Json, Made};
use crate::model::{Id, Listing, Reason, Refusal, Rule, Word, fold, words};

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

pub(super) async fn list(call: Call, paging: Paging, (): ()) -> Result<Json<Rules>, Refusal> {
    let sanctions = call.sanctions();
    let keyed = sanctions
        .rules
        .iter()
        .map(|rule| ((rule.word.as_str().to_owned(), rule.id.clone()), rule.clone()));
    paging.page(keyed).map(|(rules, position)| Json(Rules { rules, position }))
}

pub(super) async fn add(
    call: Call,
    Trial { dry_run }: Trial,
    Json(new): Json<NewRule>,
) -> Result<Made<RuleMade>, Refusal> {
    let NewRule { word, reason } = new;
    let rule = Rule {
        id: Id::generate(),
        word: word.clone(),
        reason,
        author: call.author(),
        created_at: call.now(),
    };
    let stored = rule.clone();
    let is_hit = move |listing: &Listing| {
        listing.texts().any(|(_, text)| words(&fold(text)).any(|other| other == word.as_str()))
    };
    let hits = call.sanction(dry_run, is_hit, move |ledger, _| {
        ledger.put_rules(vec![stored.clone()]);
        Ok(Deed {
            action: "rule.add",
            target: stored.word.as_str().into(),
            reason: stored.reason.clone(),
        })
    });
    Ok(Made { value: RuleMade { hits: hits.await?, rule, dry_run }, is_dry_run: dry_run })
}

pub(super) async fn remove(call: Call, Why { reason }: Why, (): ()) -> Result<(), Refusal> {
    let id = call.id();
    call.change(move |ledger, _| {
        let rule =
            id.as_ref().and_then(|id| ledger.remove_rule(id)).ok_or_else(|| not_found("rule"))?;
        Ok(Deed {
            action: "rule.remove",
            target: rule.word.as_str().into(),
            reason: reason.clone(),
        })
    })
    .await
}
