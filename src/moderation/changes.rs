//! Every change that an admin can make. Each returns once it is stored, audited and in force.

use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::{AuditEntry, Author, Ban, Blocklist, Moderation, Networks, Reason, Rule};
use crate::model::{Code, Game, Id, Refusal, ServerId, Text, Timestamp};
use crate::store::{CommitError, Ledger};

const MAX_BANS: usize = 50_000;
const MAX_RULES: usize = 10_000;
const MAX_BLOCKLISTS: usize = 32;
const MAX_BLOCKED_NETWORKS: usize = 8_000_000;
/// An attempt fails only because another front end's change went through, so the fleet as a whole
/// makes progress however many there are.
const COMMIT_ATTEMPTS: usize = 50;

/// What a change did, for the audit log.
pub(super) struct AuditAction {
    pub name: &'static str,
    pub target: String,
}

impl Moderation {
    pub(crate) async fn add_ban(&self, ban: Ban) -> Result<(), Refusal> {
        let until = ban.expires_at.map(|end| format!(" until {end}")).unwrap_or_default();
        self.change(ban.author.clone(), ban.reason.clone(), move |ledger, now| {
            ledger.put_bans(vec![ban.clone()], now)?;
            Ok(AuditAction { name: "ban.add", target: format!("{}{until}", ban.target) })
        })
        .await
    }

    pub(crate) async fn lift_ban(&self, id: Id, by: Author, reason: Reason) -> Result<(), Refusal> {
        self.change(by, reason, move |ledger, now| {
            let ban =
                ledger.remove_ban(&id, now)?.ok_or_else(|| Refusal::no_such("ban in force"))?;
            Ok(AuditAction { name: "ban.lift", target: ban.target.to_string() })
        })
        .await
    }

    pub(crate) async fn add_rule(&self, rule: Rule) -> Result<(), Refusal> {
        self.change(rule.author.clone(), rule.reason.clone(), move |ledger, _| {
            ledger.put_rules(vec![rule.clone()])?;
            Ok(AuditAction { name: "rule.add", target: rule.word.as_str().into() })
        })
        .await
    }

    pub(crate) async fn remove_rule(
        &self,
        id: Id,
        by: Author,
        reason: Reason,
    ) -> Result<(), Refusal> {
        self.change(by, reason, move |ledger, _| {
            let rule = ledger.remove_rule(&id)?.ok_or_else(|| Refusal::no_such("rule"))?;
            Ok(AuditAction { name: "rule.remove", target: rule.word.as_str().into() })
        })
        .await
    }

    pub(crate) async fn replace_blocklist(
        &self,
        list: Blocklist,
        networks: Networks,
        reason: Reason,
    ) -> Result<(), Refusal> {
        self.change(list.author.clone(), reason, move |ledger, _| {
            ledger.put_blocklist(list.clone(), networks.clone())?;
            let target = format!("{} ({} networks)", list.name, list.networks);
            Ok(AuditAction { name: "blocklist.replace", target })
        })
        .await
    }

    pub(crate) async fn remove_blocklist(
        &self,
        name: Game,
        by: Author,
        reason: Reason,
    ) -> Result<(), Refusal> {
        self.change(by, reason, move |ledger, _| {
            ledger.remove_blocklist(&name)?.ok_or_else(|| Refusal::no_such("block list"))?;
            Ok(AuditAction { name: "blocklist.remove", target: name.to_string() })
        })
        .await
    }

    pub(crate) async fn set_paused(
        &self,
        paused: bool,
        by: Author,
        reason: Reason,
    ) -> Result<(), Refusal> {
        self.change(by, reason, move |ledger, _| {
            ledger.set_paused(paused);
            let name = if paused { "pause.on" } else { "pause.off" };
            Ok(AuditAction { name, target: String::new() })
        })
        .await
    }

    /// Only audits it. The registry does the unlisting.
    pub(crate) async fn note_unlisting(
        &self,
        server: &ServerId,
        by: Author,
        reason: Reason,
    ) -> Result<(), Refusal> {
        let target = server.to_string();
        self.change(by, reason, move |_, _| {
            Ok(AuditAction { name: "server.unlist", target: target.clone() })
        })
        .await
    }

    /// Applies `edit` to the latest ledger, and again to a later one if another front end commits
    /// first.
    pub(super) async fn change(
        &self,
        author: Author,
        reason: Reason,
        edit: impl Fn(&mut Ledger, Timestamp) -> Result<AuditAction, Refusal> + Send + Sync + 'static,
    ) -> Result<(), Refusal> {
        let edit_and_audit = Arc::new(move |mut next: Ledger, at| {
            let AuditAction { name, target } = edit(&mut next, at)?;
            check_limits(&next, at)?;
            let entry = AuditEntry {
                id: Id::generate(),
                at,
                author: author.clone(),
                action: Text::cleaned(name.as_bytes()),
                target: Text::cleaned(target.as_bytes()),
                reason: reason.clone(),
            };
            next.append_audit(vec![entry.clone()]).map(|()| (next, entry))
        });
        let _turn = self.editing.lock().await;
        for _ in 0..COMMIT_ATTEMPTS {
            let base = self.store.ledger().borrow().clone();
            let (edit, next, now) =
                (edit_and_audit.clone(), base.successor(), self.mirror.clock.now());
            let (next, entry) = spawn_blocking(move || edit(next, now)).await??;
            match self.store.commit(&base, next).await {
                Ok(()) => {
                    let AuditEntry { author, action, target, .. } = &entry;
                    tracing::info!(
                        author = &**author,
                        action = &**action,
                        subject = &**target,
                        "admin"
                    );
                    return self.adopt_ledger().await;
                }
                Err(CommitError::Conflict) => self.store.refresh_ledger().await,
                Err(CommitError::Unavailable) => break,
            }
        }
        Err(Refusal::store_unavailable())
    }
}

fn check_limits(ledger: &Ledger, now: Timestamp) -> Result<(), Refusal> {
    let blocklists = ledger.blocklists()?;
    let networks = blocklists.iter().map(|(list, _)| list.networks).sum();
    [
        (ledger.bans(now)?.len(), MAX_BANS, "bans; lift some, or use a block list"),
        (ledger.rules()?.len(), MAX_RULES, "rules; remove some"),
        (blocklists.len(), MAX_BLOCKLISTS, "block lists; remove or join some"),
        (networks, MAX_BLOCKED_NETWORKS, "networks in all its block lists; remove some"),
    ]
    .into_iter()
    .find(|(count, limit, _)| count > limit)
    .map_or(Ok(()), |(_, limit, what)| {
        Err(Refusal::new(Code::QuotaExceeded, format!("a tracker holds at most {limit} {what}")))
    })
}
