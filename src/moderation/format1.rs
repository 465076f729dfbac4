//! All that reads or writes stored format 1, which is a ledger and no log. It is written for as long
//! as a front end that reads no other is running.
//!
//! ```text
//! bans/XX         JSON     the bans whose ids begin with XX, so that a change rewrites few of them
//! rules           JSON
//! paused          empty    present while registration is paused
//! blocklists      JSON     the block lists, without their networks
//! networks/NAME   packed   see `Networks`
//! audit/N         JSON     a page of the audit log
//! ```
//!
//! It has no ids for block lists or the pause, so those are derived from what it has. It keeps no
//! record of removals either, so those are worked out from the audit log.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::book::Book;
use super::change::{Audited, Change, Edition, Measure};
use super::entries::{AuditEntry, Ban, Blocklist, Rule};
use super::format2::damaged;
use super::networks::Networks;
use crate::model::{Game, Id, Timestamp, json};
use crate::store::{ArchiveError, Ledger};

pub(super) const FORMAT: u32 = 1;
const AUDIT_PAGE: usize = 250;
/// 100,000 entries.
const AUDIT_PAGES: usize = 400;

type Result<T> = std::result::Result<T, ArchiveError>;

/// A front end of format 1 would take a narrower ban or rule to hold everywhere.
pub(super) fn can_hold(measure: &Measure) -> bool {
    match measure {
        Measure::Ban(ban) => ban.game.is_none() && !ban.hosting_only,
        Measure::Rule(rule) => rule.game.is_none(),
        Measure::Blocklist(_) | Measure::Pause(_) => true,
    }
}

pub(super) fn read(ledger: &Ledger) -> Result<Change> {
    let bans = items(ledger, "bans/")?.into_iter().map(Measure::Ban);
    let mut adds: Vec<_> = bans.collect();
    adds.extend(items(ledger, "rules")?.into_iter().map(Measure::Rule));
    for list in items::<Blocklist>(ledger, "blocklists")? {
        let section = networks_section(&list.name);
        let bytes = ledger.get(&section).ok_or_else(|| unreadable(&section, "it is missing"))?;
        let networks = Networks::from_bytes(bytes.clone());
        adds.push(Measure::Blocklist(Edition { id: list_id(&list), list, networks }.into()));
    }
    let audit: Vec<AuditEntry> = items(ledger, "audit/")?;
    adds.extend(ledger.get("paused").map(|_| Measure::Pause(pause_id(&audit))));
    Ok(Change { adds, removes: Vec::new(), audit: Audited::number(audit) })
}

/// What `theirs` has removed, of the measures in `ours`, where either was read from this format.
/// One that `theirs` merely lacks may be one that it never heard of, so there must also be an audit
/// entry for the removal, and one that is new to `ours`.
pub(super) fn removals(ours: &mut Book, theirs: &Book, now: Timestamp) -> Vec<(Id, Timestamp)> {
    let news = theirs.audit().filter(|audited| !ours.knows(audited));
    let news: HashSet<_> = news.map(|audited| deed(&audited.entry)).collect();
    let has = |action, subject: &str| news.contains(&(action, subject));
    // An import puts back what was removed under the same id, and replaces block lists.
    let has_import = news.iter().any(|&(action, _)| action == "import");
    if has_import {
        theirs.measures().for_each(|measure| ours.forget_removal(measure.id()));
    }
    let is_removed = |measure: &&Measure| match measure {
        _ if theirs.get(measure.id()).is_some() => false,
        Measure::Ban(ban) => has("ban.lift", &ban.target.to_string()),
        Measure::Rule(rule) => has("rule.remove", rule.word.as_str()),
        Measure::Pause(_) => has("pause.off", ""),
        Measure::Blocklist(edition) => {
            let name = &edition.list.name;
            let mut lists = theirs.measures().filter_map(Measure::edition);
            has("blocklist.remove", name.as_str())
                || has("blocklist.replace", name.as_str())
                || (has_import && lists.any(|other| other.list.name == *name))
        }
    };
    ours.measures().filter(is_removed).map(|measure| (measure.id().clone(), now)).collect()
}

/// The action, and the first word of its target.
fn deed(entry: &AuditEntry) -> (&str, &str) {
    (&entry.action, entry.target.split(' ').next().unwrap_or_default())
}

/// `ledger` with all of `change` that it [can hold](can_hold), or `None` if that alters nothing.
pub(super) fn apply(ledger: &Ledger, change: &Change, now: Timestamp) -> Result<Option<Ledger>> {
    let mut next = ledger.clone().with_version(ledger.manifest().version + 1);
    let removed: HashSet<_> = change.removes.iter().map(|(id, _)| id).collect();
    let adds = || change.adds.iter().filter(|measure| can_hold(measure));

    let mut sections: BTreeMap<_, _> = removed.iter().map(|id| (ban_section(id), vec![])).collect();
    for ban in adds().filter_map(Measure::ban) {
        sections.entry(ban_section(&ban.id)).or_default().push(ban.clone());
    }
    for (section, added) in sections {
        let bans = items::<Arc<Ban>>(ledger, &section)?.into_iter().chain(added);
        let bans = bans.filter(|ban| ban.end() > now && !removed.contains(&ban.id));
        write_by_id(&mut next, &section, bans.map(|ban| (ban.id.clone(), ban)));
    }

    let rules = items::<Arc<Rule>>(ledger, "rules")?.into_iter();
    let rules = rules.chain(adds().filter_map(Measure::rule).cloned());
    let rules = rules.filter(|rule| !removed.contains(&rule.id));
    write_by_id(&mut next, "rules", rules.map(|rule| (rule.id.clone(), rule)));

    put_blocklists(&mut next, &removed, adds().filter_map(Measure::edition))?;
    if adds().any(Measure::is_pause) {
        next.set("paused", Some(Bytes::new()));
    } else if ledger.get("paused").is_some()
        && removed.contains(&pause_id(&items(ledger, "audit/")?))
    {
        next.set("paused", None);
    }
    append_audit(&mut next, change.audit.clone())?;
    Ok((next.manifest().sections != ledger.manifest().sections).then_some(next))
}

/// It holds one edition of a list, so of two, the newer.
fn put_blocklists<'a>(
    ledger: &mut Ledger,
    removed: &HashSet<&Id>,
    added: impl Iterator<Item = &'a Arc<Edition>>,
) -> Result<()> {
    let mut lists: Vec<Blocklist> = items(ledger, "blocklists")?;
    for list in lists.extract_if(.., |list| removed.contains(&list_id(list))) {
        ledger.set(&networks_section(&list.name), None);
    }
    for Edition { list, networks, .. } in added.map(Arc::as_ref) {
        if !lists.iter().any(|held| held.name == list.name && held.updated_at >= list.updated_at) {
            lists.retain(|held| held.name != list.name);
            lists.push(list.clone());
            ledger.set(&networks_section(&list.name), Some(networks.clone().into_bytes()));
        }
    }
    write(ledger, "blocklists", &lists);
    Ok(())
}

fn append_audit(ledger: &mut Ledger, mut entries: Vec<Audited>) -> Result<()> {
    let (first_number, mut tail): (u64, Vec<Arc<AuditEntry>>) =
        match ledger.sections("audit/").next_back() {
            Some((name, _)) => (name["audit/".len()..].parse().unwrap_or(0), items(ledger, name)?),
            None => (0, Vec::new()),
        };
    entries.sort_by_key(Audited::key);
    tail.extend(entries.into_iter().map(|audited| audited.entry));
    for (number, page) in (first_number..).zip(tail.chunks(AUDIT_PAGE)) {
        write(ledger, &format!("audit/{number:012}"), page);
    }
    let pages: Vec<_> = ledger.sections("audit/").map(|(name, _)| name.to_owned()).collect();
    for oldest in &pages[..pages.len().saturating_sub(AUDIT_PAGES + 1)] {
        ledger.set(oldest, None);
    }
    Ok(())
}

fn list_id(Blocklist { name, updated_at, networks, .. }: &Blocklist) -> Id {
    Id::derive(&format!("{name} {updated_at} {networks}"))
}

/// Each pause is named after the end of the one before it.
fn pause_id(audit: &[AuditEntry]) -> Id {
    let last_end = audit.iter().rfind(|entry| &*entry.action == "pause.off");
    Id::derive(&format!("pause after {}", last_end.map_or("", |entry| entry.id.as_str())))
}

/// Those of every section whose name begins with `prefix`. A section that cannot be read is an
/// error, and is never taken to be empty: the next change would then overwrite it.
fn items<T: DeserializeOwned>(ledger: &Ledger, prefix: &str) -> Result<Vec<T>> {
    let mut items = Vec::new();
    for (section, bytes) in ledger.sections(prefix) {
        items.append(&mut serde_json::from_slice(bytes).map_err(|why| unreadable(section, why))?);
    }
    Ok(items)
}

fn write<T: Serialize>(ledger: &mut Ledger, section: &str, items: &[T]) {
    ledger.set(section, (!items.is_empty()).then(|| json::to_bytes(&items).into()));
}

fn write_by_id<T: Serialize>(
    ledger: &mut Ledger,
    name: &str,
    items: impl Iterator<Item = (Id, T)>,
) {
    write(ledger, name, &items.collect::<BTreeMap<_, _>>().into_values().collect::<Vec<_>>());
}

fn unreadable(section: &str, why: impl std::fmt::Display) -> ArchiveError {
    damaged(&format!("the section {section}"), why)
}

fn ban_section(id: &Id) -> String {
    format!("bans/{}", &id.as_str()[..2])
}

fn networks_section(name: &Game) -> String {
    format!("networks/{name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Released data must keep opening: change these bytes only along with a migration.
    #[test]
    fn format_1_is_fixed() {
        let mut ledger = Ledger::default();
        let common = r#""reason":"r","author":"a","created_at":"2026-01-01T00:00:00.000Z""#;
        let sections = [
            ("bans/01", format!(r#"[{{"id":"0123456789abcdef","target":"192.0.2.1:1",{common},"expires_at":null}}]"#)),
            ("rules", format!(r#"[{{"id":"0123456789abcdef","word":"bad",{common}}}]"#)),
            ("blocklists", r#"[{"name":"l","networks":1,"author":"a","updated_at":"2026-01-01T00:00:00.000Z"}]"#.into()),
            ("networks/l", "\x04\x0a\x01\0\0\0\0\0\0\x10".into()),
        ];
        for (name, text) in sections {
            ledger.set(name, Some(text.into()));
        }
        let all = read(&ledger).unwrap();
        let networks = all.adds[2].edition().unwrap().networks.iter();
        assert!(networks.map(|network| network.to_string()).eq(["10.1.0.0/16"]));

        let rewritten = apply(&Ledger::default(), &all, Timestamp(0)).unwrap().unwrap();
        assert_eq!(rewritten.manifest().sections, ledger.manifest().sections);
    }

    #[test]
    fn a_damaged_section_is_neither_read_as_empty_nor_overwritten() {
        let mut ledger = Ledger::default();
        ledger.set("bans/01", Some("[{".into()));
        let id = Id::try_from("0123456789abcdef".to_owned()).unwrap();
        let lift = Change { removes: vec![(id, Timestamp(0))], ..Change::default() };
        assert!(matches!(read(&ledger), Err(ArchiveError::Damaged(_))));
        assert!(matches!(apply(&ledger, &lift, Timestamp(0)), Err(ArchiveError::Damaged(_))));
    }

    /// Release 0.1.0 took 33 `ẞ`, and stored them as 33 `ß`, which fold to 66 letters.
    #[test]
    fn a_stored_word_that_outgrows_the_limit_still_opens() {
        let rule = serde_json::json!([{
            "id": "0123456789abcdef", "word": "ß".repeat(33), "reason": "", "author": "",
            "created_at": "2026-01-01T00:00:00.000Z",
        }]);
        let mut ledger = Ledger::default();
        ledger.set("rules", Some(rule.to_string().into()));
        assert_eq!(read(&ledger).unwrap().adds[0].rule().unwrap().word.as_str(), "s".repeat(66));
    }

    #[test]
    fn the_audit_log_keeps_its_newest_100_000_entries_in_order() {
        let entry = |n| AuditEntry {
            id: Id::generate(),
            at: Timestamp(n),
            author: Default::default(),
            action: Default::default(),
            target: Default::default(),
            reason: Default::default(),
            game: None,
        };
        let mut ledger = Ledger::default();
        for times in [0..100_249, 100_249..100_251] {
            append_audit(&mut ledger, Audited::number(times.map(entry).collect())).unwrap();
        }
        let times = |audit: Vec<Audited>| audit.into_iter().map(|audited| audited.entry.at.0);
        let all = read(&ledger).unwrap();
        assert!(times(all.audit.clone()).eq(250..100_251));
        assert!(times(Book::of([all], Timestamp(0)).sum().audit).eq(251..100_251));
    }
}
