//! One authorised request, and what its handler can do.

use std::fmt::Display;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::servers::ListedServer;
use crate::config::Token;
use crate::gate::Sanctions;
use crate::model::{AuditEntry, Author, Code, Id, Listing, Reason, Refusal, Text, Timestamp};
use crate::store::{CommitError, Ledger};
use crate::tracker::Tracker;

const MAX_BANS: usize = 50_000;
const MAX_RULES: usize = 10_000;
const MAX_BLOCKLISTS: usize = 32;
const MAX_BLOCKED_NETWORKS: usize = 8_000_000;
/// Each failure means that another front end's change went through.
const COMMIT_ATTEMPTS: usize = 50;
const HITS_SHOWN: usize = 100;

pub(super) struct Call {
    pub tracker: Arc<Tracker>,
    pub token: Token,
    arguments: Vec<String>,
}

/// The parameters of a change that needs no body.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Why {
    /// For the audit log.
    #[serde(default)]
    pub reason: Reason,
}

/// What a change did, for the audit log.
pub(super) struct Deed {
    pub action: &'static str,
    pub target: String,
    pub reason: Reason,
}

/// The servers that a change unlists.
#[derive(Serialize, JsonSchema)]
pub(super) struct Hits {
    total: usize,
    /// The first 100.
    servers: Vec<ListedServer>,
}

impl Call {
    /// Catches up first, so that what an admin did through one front end is there on the next.
    pub(super) async fn begin(tracker: Arc<Tracker>, token: Token, arguments: Vec<String>) -> Self {
        tracker.store.refresh_ledger().await;
        tracker.registry.adopt_ledger().await;
        Self { tracker, token, arguments }
    }

    /// The nth `{name}` of the path.
    pub(super) fn argument(&self, n: usize) -> &str {
        &self.arguments[n]
    }

    pub(super) fn parsed<T: std::str::FromStr<Err: Display>>(
        &self,
        n: usize,
    ) -> Result<T, Refusal> {
        self.argument(n).parse().map_err(Refusal::invalid)
    }

    pub(super) fn id(&self) -> Option<Id> {
        self.argument(0).to_owned().try_into().ok()
    }

    pub(super) fn author(&self) -> Author {
        Text::cleaned(self.token.name.as_bytes())
    }

    pub(super) fn now(&self) -> Timestamp {
        self.tracker.mirror.clock.now()
    }

    pub(super) fn sanctions(&self) -> Arc<Sanctions> {
        self.tracker.gate.sanctions().clone()
    }

    /// Applies `edit` to the latest ledger, audits it, and returns once it is stored and in force.
    pub(super) async fn change(
        &self,
        edit: impl Fn(&mut Ledger, Timestamp) -> Result<Deed, Refusal> + Send + Sync + 'static,
    ) -> Result<(), Refusal> {
        let Tracker { store, mirror, registry, editing, .. } = &*self.tracker;
        let edit = Arc::new(edit);
        let _turn = editing.lock().await;
        for _ in 0..COMMIT_ATTEMPTS {
            let base = mirror.ledger();
            let edit = edit.clone();
            let author = self.author();
            let at = self.now();
            let mut next = base.successor();
            let (next, entry) = blocking(move || {
                let Deed { action, target, reason } = edit(&mut next, at)?;
                check_limits(&next, at)?;
                let action = Text::cleaned(action.as_bytes());
                let target = Text::cleaned(target.as_bytes());
                let entry = AuditEntry { id: Id::generate(), at, author, action, target, reason };
                next.append_audit(vec![entry.clone()]);
                Ok((next, entry))
            })
            .await?;
            match store.commit(&base, next).await {
                Ok(()) => {
                    tracing::info!(
                        author = &*entry.author,
                        action = &*entry.action,
                        subject = &*entry.target,
                        "admin"
                    );
                    registry.adopt_ledger().await;
                    return Ok(());
                }
                Err(CommitError::Conflict) => store.refresh_ledger().await,
                Err(CommitError::Unavailable) => break,
            }
        }
        Err(Refusal::store_unavailable())
    }

    /// Makes a change that refuses the servers for which `hits` holds, and unlists them.
    pub(super) async fn sanction(
        &self,
        is_dry_run: bool,
        hits: impl Fn(&Listing) -> bool + Send + 'static,
        edit: impl Fn(&mut Ledger, Timestamp) -> Result<Deed, Refusal> + Send + Sync + 'static,
    ) -> Result<Hits, Refusal> {
        let mut listings = self.tracker.registry.find(hits).await;
        let total = listings.len();
        if total > HITS_SHOWN {
            listings.select_nth_unstable_by(HITS_SHOWN, |a, b| a.id.cmp(&b.id));
        }
        listings[..total.min(HITS_SHOWN)].sort_unstable_by(|a, b| a.id.cmp(&b.id));
        let hits = Hits {
            total,
            servers: listings.iter().take(HITS_SHOWN).cloned().map(ListedServer).collect(),
        };
        if !is_dry_run {
            self.change(edit).await?;
            // The change is stored. If the store fails now, enforcement finishes this later.
            let _ = self.tracker.registry.unlist(listings).await;
        }
        Ok(hits)
    }
}

fn check_limits(ledger: &Ledger, now: Timestamp) -> Result<(), Refusal> {
    let networks = ledger.blocklists().map(|(list, _)| list.networks).sum();
    [
        (ledger.bans(now).count(), MAX_BANS, "bans; lift some, or use a block list"),
        (ledger.rules().count(), MAX_RULES, "rules; remove some"),
        (ledger.blocklists().count(), MAX_BLOCKLISTS, "block lists; remove or join some"),
        (networks, MAX_BLOCKED_NETWORKS, "networks in all its block lists; remove some"),
    ]
    .into_iter()
    .find(|(count, limit, _)| count > limit)
    .map_or(Ok(()), |(_, limit, what)| {
        Err(Refusal::new(Code::QuotaExceeded, format!("a tracker holds at most {limit} {what}")))
    })
}

pub(super) fn not_found(what: &str) -> Refusal {
    Refusal::new(Code::NotFound, format!("there is no such {what}"))
}

/// Runs long work off the threads that serve connections.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}
