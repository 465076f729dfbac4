//! The servers that a ban, a rule or a block list unlists.

use schemars::JsonSchema;
use serde::Serialize;

use super::authorized::Authorized;
use super::listed::ListedServer;
use crate::model::{Code, Listing, Refusal, least_by};
use crate::moderation::{Action, Listings, Measure, Reach, Reason, Sanctions};
use crate::tracker::Tracker;

const SHOWN: usize = 100;

#[derive(Serialize, JsonSchema)]
pub(super) struct Outcome {
    dry_run: bool,
    hits: Hits,
    /// Such as that it was banned already.
    warnings: Vec<String>,
    /// It is a dry run of a change that would not be made. A warning says why.
    #[serde(skip_serializing_if = "Option::is_none")]
    would_be_refused: Option<bool>,
}

impl Outcome {
    pub(super) fn foretell(&mut self, refusal: &Refusal) {
        self.warnings.push(format!("it would be refused: {}", refusal.detail));
        self.would_be_refused = Some(true);
    }
}

/// The servers that a change unlists.
#[derive(Serialize, JsonSchema)]
struct Hits {
    total: usize,
    /// The first 100.
    servers: Vec<Hit>,
}

#[derive(Serialize, JsonSchema)]
struct Hit {
    #[serde(flatten)]
    server: ListedServer,
    /// For a rule, the field that has its word, such as `name` or `meta.motd`.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

impl<const ROLE: usize, const BY_GAME: bool> Authorized<ROLE, BY_GAME> {
    /// Finds the servers that `measure` hits. Unless it is a dry run, adds it and unlists them.
    pub(super) async fn impose(
        &self,
        measure: Measure,
        reason: Reason,
        dry_run: bool,
        warnings: Vec<String>,
    ) -> Result<Outcome, Refusal> {
        let (gate, registry) = (self.tracker.gate(), self.tracker.registry());
        if self.token.max_hits.is_some() && !self.tracker.is_loaded() {
            // Its hits cannot be counted yet.
            return Err(Refusal::store_unavailable());
        }
        let trial = Sanctions::of(measure.clone());
        let mut listings = registry.find(&Reach::of(&measure), |it| gate.would_refuse(&trial, it));
        let hits = Hits::of(&self.tracker, &mut listings, &trial);
        let total = hits.total;
        let mut outcome = Outcome { dry_run, hits, warnings, would_be_refused: None };
        if let Some(most) = self.token.max_hits.filter(|&most| total > most) {
            let detail =
                format!("this would unlist {total} servers, and the token's max_hits is {most}");
            let refusal = Refusal::new(Code::Forbidden, detail);
            if !dry_run {
                return Err(refusal);
            }
            outcome.foretell(&refusal);
        }
        if !dry_run {
            self.act(Action::Add(measure), reason).await?;
            // The change is stored. If the store fails now, enforcement finishes this later.
            let _ = registry.unlist(listings).await;
        }
        Ok(outcome)
    }
}

impl Hits {
    fn of(tracker: &Tracker, listings: &mut [Listing], trial: &Sanctions) -> Self {
        let total = listings.len();
        let shown = least_by(listings, SHOWN, |a, b| a.id.cmp(&b.id));
        let hit = |listing: &Listing| {
            let found = trial.find_word(&listing.id.game, listing.texts());
            let field = found.map(|(field, _)| field.to_string());
            Hit { server: ListedServer::new(tracker, listing.clone()), field }
        };
        Self { total, servers: shown.iter().map(hit).collect() }
    }
}
