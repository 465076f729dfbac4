//! Applies or previews a ban, a rule or a block list, and reports its hits: the servers that it unlists.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::authorized::AuthorizedCaller;
use super::listed_server::ListedServer;
use crate::model::{ErrorCode, RandomId, Refusal, smallest_by};
use crate::moderation::{
    AdminAction, Hit, LinkedServer, ListingEnforcer, Reason, Restriction, RestrictionIndex,
    ScanScope, Violation,
};
use crate::tracker::Tracker;

const MAX_REPORTED: usize = 100;
/// The most servers that one ban or block list keeps out at their other addresses.
const MAX_LINKED_SERVERS: usize = 10_000;

/// The query parameters that say whether a change is really made.
#[derive(Clone, Copy, Default)]
pub(super) struct ChangeConditions {
    pub dry_run: bool,
    pub expected_hits: Option<usize>,
}

/// The result of adding a ban, a rule or a block list, or of a dry run.
#[derive(Serialize, JsonSchema)]
pub(super) struct AddRestrictionReply {
    dry_run: bool,
    /// The id of the audit entry, with which the change can be undone. A dry run has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<RandomId>,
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
    /// A server that is listed over both IPv4 and IPv6 counts once.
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
    /// Finds the servers that `restrictions` would unlist. Unless this is a dry run, it then carries out the
    /// action that `to_action` makes of the restrictions, and unlists the servers. Fails if there are more of
    /// them than the token's `max_hits` or than were expected; a dry run only warns.
    pub(super) async fn apply_or_preview(
        &self,
        restrictions: &mut [Restriction],
        to_action: impl FnOnce(Vec<Restriction>) -> AdminAction,
        reason: Reason,
        ChangeConditions { dry_run, expected_hits }: ChangeConditions,
        warnings: Vec<String>,
    ) -> Result<AddRestrictionReply, Refusal> {
        let registry = self.tracker.registry();
        if self.token.max_hits.or(expected_hits).is_some() && !self.tracker.is_loaded() {
            // The listings are still loading, so the affected servers cannot be counted.
            return Err(Refusal::store_unavailable());
        }
        let preview = RestrictionIndex::of(restrictions.to_vec());
        let mut found = registry.find_hits(&ScanScope::of(restrictions), &preview);
        drop(preview);
        let hits = MatchedServers::of(&self.tracker, &found);
        add_other_addresses(&self.tracker, &mut found, restrictions);
        let mut outcome =
            AddRestrictionReply { dry_run, change: None, hits, warnings, would_be_refused: None };
        match self.check_hits(outcome.hits.total, expected_hits) {
            Err(refusal) if dry_run => outcome.note_would_refuse(&refusal),
            result => result?,
        }
        if !dry_run {
            outcome.change = Some(self.act(to_action(restrictions.to_vec()), reason).await?.change);
            // The restrictions are already stored, so errors here are ignored. The background rescan does
            // whatever remains.
            let _ = registry.unlist(found).await;
            if restrictions.iter().any(|restriction| restriction.rule().is_some()) {
                let _ = registry.remove_refused_player_names(false).await;
            }
        }
        Ok(outcome)
    }

    fn check_hits(&self, total: usize, expected: Option<usize>) -> Result<(), Refusal> {
        let servers = if total == 1 { "server" } else { "servers" };
        if let Some(most) = self.token.max_hits.filter(|&most| total > most) {
            let detail =
                format!("this would unlist {total} {servers}, and the token's max_hits is {most}");
            return Err(Refusal::new(ErrorCode::Forbidden, detail));
        }
        if let Some(expected) = expected.filter(|&expected| total > expected) {
            let detail = format!(
                "this would now unlist {total} {servers}, and not {expected}; preview it again"
            );
            return Err(Refusal::new(ErrorCode::HitsChanged, detail));
        }
        Ok(())
    }
}

/// Handles the servers that are listed at two addresses, of which a ban or a block list covers only one. The
/// other listing is added to `hits`, and the server is linked to the restriction, which then keeps it out.
fn add_other_addresses(tracker: &Tracker, hits: &mut Vec<Hit>, restrictions: &mut [Restriction]) {
    let covered: HashSet<_> = hits.iter().map(|hit| &hit.listing.id).collect();
    let (mut others, mut links) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for Hit { listing, violation } in hits.iter() {
        let (restriction, id) = match (violation, listing.stable_id()) {
            (Violation::Ban(ban), Some(id)) => (&ban.id, id),
            (Violation::Blocklist(version), Some(id)) => (&version.id, id),
            _ => continue,
        };
        for other in tracker.registry().listings_with_id(&listing.id.game, Some(id)) {
            if !covered.contains(&other.id) {
                links
                    .entry(restriction.clone())
                    .or_default()
                    .push(LinkedServer { id, ip: listing.id.endpoint.ip });
                others.push(Hit { listing: other, violation: violation.clone() });
            }
        }
    }
    hits.extend(others);
    for restriction in restrictions {
        if let Some((new, linked)) = links
            .remove(restriction.id())
            .and_then(|it| Some((it, restriction.linked_servers_mut()?)))
        {
            link(linked, new);
        }
    }
}

/// Adds the servers that `linked` does not have yet, for as long as it has room.
fn link(linked: &mut Vec<LinkedServer>, new: Vec<LinkedServer>) {
    let mut ids: HashSet<_> = linked.iter().map(|server| server.id).collect();
    linked.extend(new.into_iter().filter(|server| ids.insert(server.id)));
    linked.truncate(MAX_LINKED_SERVERS);
}

impl MatchedServers {
    fn of(tracker: &Tracker, hits: &[Hit]) -> Self {
        let mut ids = HashSet::new();
        let mut servers: Vec<_> = hits
            .iter()
            .filter(|hit| hit.listing.stable_id().is_none_or(|id| ids.insert(id)))
            .collect();
        let total = servers.len();
        let reported =
            smallest_by(&mut servers, MAX_REPORTED, |a, b| a.listing.id.cmp(&b.listing.id));
        let describe = |Hit { listing, violation }: &Hit| {
            let field = if let Violation::Rule { field, .. } = violation {
                Some(field.clone())
            } else {
                None
            };
            MatchedServer { server: ListedServer::new(tracker, listing.clone()), field }
        };
        Self { total, servers: reported.iter().copied().map(describe).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Endpoint, StableId};

    #[test]
    fn a_restriction_links_each_server_once_and_at_most_10_000() {
        let server = |number: u128| LinkedServer {
            id: StableId(number.to_be_bytes()),
            ip: Endpoint::LOWEST.ip,
        };
        let mut linked = vec![server(0)];
        link(&mut linked, (0..20_000).map(server).collect());
        assert_eq!(linked, Vec::from_iter((0..10_000).map(server)));
    }
}
