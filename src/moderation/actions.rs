//! Defines the actions that an admin can take, and turns each into a [`ModerationChange`] against the current
//! moderation state.

use std::sync::Arc;

use super::backup::{ImportCounts, ValidatedBackup};
use super::change::{ModerationChange, NumberedAuditEntry, Restriction, UndoRecord};
use super::entries::{AuditEntry, Author, Reason};
use super::restriction_index::RestrictionIndex;
use super::state::ModerationState;
use super::undo::Undo;
use crate::model::{BoundedText, ErrorCode, Game, RandomId, Refusal, Timestamp};

const MAX_BANS: usize = 50_000;
const MAX_RULES: usize = 10_000;
const MAX_BLOCKLISTS: usize = 32;
const MAX_BLOCKED_NETWORKS: usize = 8_000_000;

pub(crate) enum AdminAction {
    /// Adds one restriction, or several bans whose ids are a [`RandomId::series`]. A block list replaces any
    /// existing list with the same name.
    Add(Vec<Restriction>),
    LiftBan(RandomId),
    RemoveRule(RandomId),
    RemoveBlocklist(Game),
    /// Ends the registration pause.
    Resume,
    /// Only records in the audit log something that the caller does itself, such as unlisting a server.
    Note {
        action: &'static str,
        target: String,
        game: Game,
    },
    Import(ValidatedBackup),
    Undo(Undo),
}

/// The author of an action and the reason that they gave, for the audit log.
#[derive(Clone)]
pub(crate) struct Attribution {
    pub author: Author,
    pub reason: Reason,
}

impl AdminAction {
    /// Returns whether the action may add or replace block lists. The plan for such an action depends on
    /// which lists exist, so two of them must not run at the same time.
    pub(super) fn changes_blocklists(&self) -> bool {
        match self {
            Self::Add(added) => added.iter().any(|it| it.blocklist_version().is_some()),
            _ => matches!(self, Self::Import(_) | Self::Undo(_)),
        }
    }

    /// Returns the change that carries out this action on `state`, without applying it. The audit entry for
    /// the action itself is the last in the change, after any imported entries.
    pub(super) fn plan(
        &self,
        state: &ModerationState,
        by: &Attribution,
        at: Timestamp,
    ) -> Result<ModerationChange, Refusal> {
        let (mut change, mut id) = (ModerationChange::default(), RandomId::generate());
        let ids = |is_wanted: &dyn Fn(&Restriction) -> bool| -> Vec<_> {
            let wanted = state.all_restrictions().filter(|restriction| is_wanted(restriction));
            wanted.map(|restriction| (restriction.id().clone(), at)).collect()
        };
        let versions_of = |name: &Game| {
            ids(&|restriction| {
                restriction
                    .blocklist_version()
                    .is_some_and(|blocklist_version| blocklist_version.list.name == *name)
            })
        };
        let (action, target, game) = match self {
            Self::Add(added) => {
                change.adds.clone_from(added);
                match added.first().ok_or_else(|| Refusal::invalid("there is nothing to add"))? {
                    Restriction::Ban(ban) if added.len() > 1 => (
                        "ban.add",
                        format!("{} targets, the first being {ban}", added.len()),
                        ban.game.clone(),
                    ),
                    Restriction::Ban(ban) => ("ban.add", ban.to_string(), ban.game.clone()),
                    Restriction::Rule(rule) => {
                        ("rule.add", rule.word.as_str().into(), rule.game.clone())
                    }
                    Restriction::Pause(_) => ("pause.on", String::new(), None),
                    Restriction::Unknown(_) => return Err(Refusal::invalid("the kind is unknown")),
                    Restriction::Blocklist(blocklist_version) => {
                        let (name, networks) =
                            (&blocklist_version.list.name, blocklist_version.list.networks);
                        change.removes = versions_of(name);
                        ("blocklist.replace", format!("{name} ({networks} networks)"), None)
                    }
                }
            }
            Self::LiftBan(id) => {
                let ban = state.get(id).and_then(Restriction::ban);
                let ban = ban.ok_or_else(|| Refusal::no_such("ban in force"))?;
                change.removes.push((id.clone(), at));
                ("ban.lift", ban.target.to_string(), ban.game.clone())
            }
            Self::RemoveRule(id) => {
                let rule = state.get(id).and_then(Restriction::rule);
                let rule = rule.ok_or_else(|| Refusal::no_such("rule"))?;
                change.removes.push((id.clone(), at));
                ("rule.remove", rule.word.as_str().into(), rule.game.clone())
            }
            Self::RemoveBlocklist(name) => {
                change.removes = versions_of(name);
                if change.removes.is_empty() {
                    return Err(Refusal::no_such("block list"));
                }
                ("blocklist.remove", name.to_string(), None)
            }
            Self::Resume => {
                change.removes = ids(&Restriction::is_pause);
                ("pause.off", String::new(), None)
            }
            Self::Note { action, target, game } => (*action, target.clone(), Some(game.clone())),
            Self::Import(import) => {
                change = import.plan(state, at);
                ("import", ImportCounts::of(&change).to_string(), None)
            }
            Self::Undo(undo) => {
                change = undo.plan(state, at)?;
                let AuditEntry { id: original, action, target, game, .. } = &*undo.original.entry;
                id = Undo::entry_id(original);
                ("undo", format!("{action} {target}").trim_end().into(), game.clone())
            }
        };
        let entry = AuditEntry {
            id,
            at,
            author: by.author.clone(),
            action: BoundedText::cleaned(action.as_bytes()),
            target: BoundedText::cleaned(target.as_bytes()),
            reason: by.reason.clone(),
            game,
        };
        change.audit.push(NumberedAuditEntry {
            tie: state.next_audit_sequence(at),
            entry: Arc::new(entry),
            undo: self.undo_record(&change, state).map(Arc::new),
        });
        Ok(change)
    }

    /// Returns what is needed to undo `change`, or `None` if this action cannot be undone or changes nothing.
    fn undo_record(
        &self,
        change: &ModerationChange,
        state: &ModerationState,
    ) -> Option<UndoRecord> {
        if change.is_empty() || matches!(self, Self::Import(_) | Self::Undo(_)) {
            return None;
        }
        let removed = change.removes.iter().map(|(id, _)| {
            let mut restriction = state.get(id)?.clone();
            if let Restriction::Blocklist(version) = &mut restriction {
                Arc::make_mut(version).linked_servers.clear();
            }
            serde_json::to_string(&restriction).ok()
        });
        Some(UndoRecord {
            added: change.adds.first().map(|first| (first.id().clone(), change.adds.len())),
            removed: removed.collect::<Option<_>>()?,
        })
    }
}

/// Fails if `change` would exceed the limit on bans, rules, block lists or blocked networks.
///
/// A limit is checked only if `change` increases that count. Merging diverged copies of the state can leave
/// it over a limit, and other changes must still be allowed then.
pub(super) fn check_limits(
    change: &ModerationChange,
    state: &ModerationState,
    active: &RestrictionIndex,
) -> Result<(), Refusal> {
    let check = |size: fn(&Restriction) -> usize, held: &dyn Fn() -> usize, limit, what| {
        let added: usize = change.adds.iter().map(size).sum();
        let removed: usize =
            change.removes.iter().filter_map(|(id, _)| state.get(id)).map(size).sum();
        if added > removed && held() + added - removed > limit {
            let detail = format!("a tracker holds at most {limit} {what}");
            return Err(Refusal::new(ErrorCode::QuotaExceeded, detail));
        }
        Ok(())
    };
    let blocklist_versions = active.blocklist_versions();
    check(
        |restriction| restriction.ban().is_some().into(),
        &|| active.count_bans(),
        MAX_BANS,
        "bans; lift some, or use a block list",
    )?;
    check(
        |it| it.rule().is_some().into(),
        &|| active.rules().count(),
        MAX_RULES,
        "rules; remove some",
    )?;
    check(
        |restriction| restriction.blocklist_version().is_some().into(),
        &|| blocklist_versions.len(),
        MAX_BLOCKLISTS,
        "block lists; remove or join some",
    )?;
    check(
        |restriction| {
            restriction
                .blocklist_version()
                .map_or(0, |blocklist_version| blocklist_version.list.networks)
        },
        &|| {
            blocklist_versions.iter().map(|blocklist_version| blocklist_version.list.networks).sum()
        },
        MAX_BLOCKED_NETWORKS,
        "networks in all its block lists; remove some",
    )
}
