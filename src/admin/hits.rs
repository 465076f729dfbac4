//! Applies or previews a ban, a rule or a block list, and reports its hits: the servers that it unlists.

use schemars::JsonSchema;
use serde::Serialize;

use super::authorized::AuthorizedCaller;
use super::listed_server::ListedServer;
use crate::model::{ErrorCode, Listing, Refusal, smallest_by};
use crate::moderation::{
    AdminAction, ListingEnforcer, Reason, Restriction, RestrictionIndex, ScanScope,
};
use crate::tracker::Tracker;

const MAX_REPORTED: usize = 100;

/// The result of adding a ban, a rule or a block list, or of a dry run.
#[derive(Serialize, JsonSchema)]
pub(super) struct AddRestrictionReply {
    dry_run: bool,
    hits: MatchedServers,
    /// Things that the admin should know, for example that the target was already banned.
    warnings: Vec<String>,
    /// Present and `true` if this is a dry run and the real request would be refused. A warning gives the
    /// reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    would_be_refused: Option<bool>,
}

impl AddRestrictionReply {
    pub(super) fn note_would_refuse(&mut self, refusal: &Refusal) {
        self.warnings.push(format!("it would be refused: {}", refusal.detail));
        self.would_be_refused = Some(true);
    }
}

/// The servers that a change unlists.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Hits")]
struct MatchedServers {
    total: usize,
    /// The first 100 of those servers.
    servers: Vec<MatchedServer>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Hit")]
struct MatchedServer {
    #[serde(flatten)]
    server: ListedServer,
    /// For a word rule, the field that contains the word, such as `name` or `meta.motd`.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

impl<const ROLE: usize, const BY_GAME: bool> AuthorizedCaller<ROLE, BY_GAME> {
    /// Finds the servers that `restriction` would unlist. Unless this is a dry run, it then adds the
    /// restriction and unlists them. Fails if there are more of them than the token's `max_hits`; a dry run
    /// only warns.
    pub(super) async fn apply_or_preview(
        &self,
        restriction: Restriction,
        reason: Reason,
        dry_run: bool,
        warnings: Vec<String>,
    ) -> Result<AddRestrictionReply, Refusal> {
        let registry = self.tracker.registry();
        if self.token.max_hits.is_some() && !self.tracker.is_loaded() {
            // The listings are still loading, so the affected servers cannot be counted against `max_hits`.
            return Err(Refusal::store_unavailable());
        }
        let preview = RestrictionIndex::of(restriction.clone());
        let mut listings = registry.find_hits(&ScanScope::of(&restriction), &preview);
        let hits = MatchedServers::of(&self.tracker, &mut listings, &preview);
        let total = hits.total;
        let mut outcome = AddRestrictionReply { dry_run, hits, warnings, would_be_refused: None };
        if let Some(most) = self.token.max_hits.filter(|&most| total > most) {
            let detail =
                format!("this would unlist {total} servers, and the token's max_hits is {most}");
            let refusal = Refusal::new(ErrorCode::Forbidden, detail);
            if !dry_run {
                return Err(refusal);
            }
            outcome.note_would_refuse(&refusal);
        }
        if !dry_run {
            self.act(AdminAction::Add(restriction), reason).await?;
            // The restriction is already stored, so an error here is ignored. The background rescan unlists
            // any servers that remain.
            let _ = registry.unlist(listings).await;
        }
        Ok(outcome)
    }
}

impl MatchedServers {
    fn of(tracker: &Tracker, listings: &mut [Listing], preview: &RestrictionIndex) -> Self {
        let total = listings.len();
        let reported = smallest_by(listings, MAX_REPORTED, |a, b| a.id.cmp(&b.id));
        let hit = |listing: &Listing| {
            let found = preview.find_word(&listing.id.game, &listing.details);
            let field = found.map(|(field, _)| field.to_string());
            MatchedServer { server: ListedServer::new(tracker, listing.clone()), field }
        };
        Self { total, servers: reported.iter().map(hit).collect() }
    }
}
