//! Every change that an admin can make, as a function of the book that it is made in.

use std::sync::Arc;

use super::backup::Import;
use super::book::Book;
use super::change::{Audited, Change, Measure};
use super::entries::{AuditEntry, Author, Reason};
use super::sanctions::Sanctions;
use crate::model::{Code, Game, Id, Refusal, ServerId, Text, Timestamp};

const MAX_BANS: usize = 50_000;
const MAX_RULES: usize = 10_000;
const MAX_BLOCKLISTS: usize = 32;
const MAX_BLOCKED_NETWORKS: usize = 8_000_000;

pub(crate) enum Action {
    /// A block list replaces the one of its name.
    Add(Measure),
    LiftBan(Id),
    RemoveRule(Id),
    RemoveBlocklist(Game),
    Resume,
    /// It is only audited. The registry does the unlisting.
    Unlist(ServerId),
    Import(Import),
}

/// Who does something, and why.
#[derive(Clone)]
pub(crate) struct Signature {
    pub author: Author,
    pub reason: Reason,
}

impl Action {
    /// The action's own audit entry comes last.
    pub(super) fn plan(
        &self,
        book: &Book,
        by: &Signature,
        at: Timestamp,
    ) -> Result<Change, Refusal> {
        let mut change = Change::default();
        let ids = |is_wanted: &dyn Fn(&Measure) -> bool| -> Vec<_> {
            let wanted = book.measures().filter(|measure| is_wanted(measure));
            wanted.map(|measure| (measure.id().clone(), at)).collect()
        };
        let editions_of = |name: &Game| {
            ids(&|measure| measure.edition().is_some_and(|edition| edition.list.name == *name))
        };
        let (action, target, game) = match self {
            Self::Add(measure) => {
                change.adds.push(measure.clone());
                match measure {
                    Measure::Ban(ban) => ("ban.add", ban.to_string(), ban.game.clone()),
                    Measure::Rule(rule) => {
                        ("rule.add", rule.word.as_str().into(), rule.game.clone())
                    }
                    Measure::Pause(_) => ("pause.on", String::new(), None),
                    Measure::Blocklist(edition) => {
                        let (name, networks) = (&edition.list.name, edition.list.networks);
                        change.removes = editions_of(name);
                        ("blocklist.replace", format!("{name} ({networks} networks)"), None)
                    }
                }
            }
            Self::LiftBan(id) => {
                let ban = book.get(id).and_then(Measure::ban);
                let ban = ban.ok_or_else(|| Refusal::no_such("ban in force"))?;
                change.removes.push((id.clone(), at));
                ("ban.lift", ban.target.to_string(), ban.game.clone())
            }
            Self::RemoveRule(id) => {
                let rule = book.get(id).and_then(Measure::rule);
                let rule = rule.ok_or_else(|| Refusal::no_such("rule"))?;
                change.removes.push((id.clone(), at));
                ("rule.remove", rule.word.as_str().into(), rule.game.clone())
            }
            Self::RemoveBlocklist(name) => {
                change.removes = editions_of(name);
                if change.removes.is_empty() {
                    return Err(Refusal::no_such("block list"));
                }
                ("blocklist.remove", name.to_string(), None)
            }
            Self::Resume => {
                change.removes = ids(&Measure::is_pause);
                ("pause.off", String::new(), None)
            }
            Self::Unlist(server) => {
                ("server.unlist", server.to_string(), Some(server.game.clone()))
            }
            Self::Import(import) => {
                change = import.plan(book, at);
                ("import", import.counts.to_string(), None)
            }
        };
        let entry = AuditEntry {
            id: Id::generate(),
            at,
            author: by.author.clone(),
            action: Text::cleaned(action.as_bytes()),
            target: Text::cleaned(target.as_bytes()),
            reason: by.reason.clone(),
            game,
        };
        change.audit.push(Audited { tie: book.next_tie(at), entry: Arc::new(entry) });
        Ok(change)
    }
}

/// Only what `change` adds to is checked, since joining a fork can take the book over a limit.
pub(super) fn check_limits(
    change: &Change,
    book: &Book,
    in_force: &Sanctions,
) -> Result<(), Refusal> {
    let check = |size: fn(&Measure) -> usize, held: &dyn Fn() -> usize, limit, what| {
        let added: usize = change.adds.iter().map(size).sum();
        let removed: usize =
            change.removes.iter().filter_map(|(id, _)| book.get(id)).map(size).sum();
        if added > removed && held() + added - removed > limit {
            let detail = format!("a tracker holds at most {limit} {what}");
            return Err(Refusal::new(Code::QuotaExceeded, detail));
        }
        Ok(())
    };
    let editions = in_force.editions();
    check(
        |measure| measure.ban().is_some().into(),
        &|| in_force.count_bans(),
        MAX_BANS,
        "bans; lift some, or use a block list",
    )?;
    check(
        |it| it.rule().is_some().into(),
        &|| in_force.rules().count(),
        MAX_RULES,
        "rules; remove some",
    )?;
    check(
        |measure| measure.edition().is_some().into(),
        &|| editions.len(),
        MAX_BLOCKLISTS,
        "block lists; remove or join some",
    )?;
    check(
        |measure| measure.edition().map_or(0, |edition| edition.list.networks),
        &|| editions.iter().map(|edition| edition.list.networks).sum(),
        MAX_BLOCKED_NETWORKS,
        "networks in all its block lists; remove some",
    )
}
