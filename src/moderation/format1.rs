//! What the ledger holds in stored format 1. A section that cannot be read is an error, and is never
//! taken to be empty: the next change would then overwrite it.
//!
//! ```text
//! bans/XX         JSON     the bans whose ids begin with XX, so that a change rewrites few of them
//! rules           JSON
//! paused          empty    present while registration is paused
//! blocklists      JSON     the block lists, without their networks
//! networks/NAME   packed   see `Networks`
//! audit/N         JSON     a page of the audit log
//! ```

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{AuditEntry, Ban, Blocklist, Networks, Rule};
use crate::model::{Code, Game, Id, Refusal, Timestamp, json};
use crate::store::Ledger;

const AUDIT_PAGE: usize = 250;
/// 100,000 entries.
const AUDIT_PAGES: usize = 400;

type Result<T> = std::result::Result<T, Refusal>;

impl Ledger {
    pub(super) fn bans(&self, now: Timestamp) -> Result<Vec<Ban>> {
        let mut bans: Vec<Ban> = self.read("bans/")?;
        bans.retain(|ban| ban.end() > now);
        Ok(bans)
    }

    /// Adds bans, or replaces those with the same ids. Expired bans beside them go.
    pub(super) fn put_bans(&mut self, bans: Vec<Ban>, now: Timestamp) -> Result<()> {
        let mut sections = BTreeMap::<_, Vec<_>>::new();
        for ban in bans {
            sections.entry(ban_section(&ban.id)).or_default().push(ban);
        }
        for (section, added) in sections {
            let all = self.read::<Ban>(&section)?.into_iter().chain(added);
            let all: BTreeMap<_, _> = all.map(|ban| (ban.id.clone(), ban)).collect();
            self.write(&section, all.into_values().filter(|ban| ban.end() > now).collect());
        }
        Ok(())
    }

    pub(super) fn remove_ban(&mut self, id: &Id, now: Timestamp) -> Result<Option<Ban>> {
        self.take(&ban_section(id), |ban: &Ban| ban.id == *id && ban.end() > now)
    }

    pub(super) fn rules(&self) -> Result<Vec<Rule>> {
        self.read("rules")
    }

    pub(super) fn put_rules(&mut self, rules: Vec<Rule>) -> Result<()> {
        let all: BTreeMap<_, _> =
            self.rules()?.into_iter().chain(rules).map(|rule| (rule.id.clone(), rule)).collect();
        self.write("rules", all.into_values().collect());
        Ok(())
    }

    pub(super) fn remove_rule(&mut self, id: &Id) -> Result<Option<Rule>> {
        self.take("rules", |rule: &Rule| rule.id == *id)
    }

    pub(super) fn is_paused(&self) -> bool {
        self.get("paused").is_some()
    }

    pub(super) fn set_paused(&mut self, paused: bool) {
        self.set("paused", paused.then(Bytes::new));
    }

    pub(super) fn blocklists(&self) -> Result<Vec<(Blocklist, Networks)>> {
        let with_networks = |list: Blocklist| {
            let section = networks_section(&list.name);
            let bytes = self.get(&section).ok_or_else(|| unreadable(&section, "it is missing"))?;
            Ok((list, Networks::from_bytes(bytes.clone())))
        };
        self.read("blocklists")?.into_iter().map(with_networks).collect()
    }

    /// Whether the networks of all block lists are the same in both, without reading them.
    pub(super) fn blocks_the_same_as(&self, other: &Self) -> bool {
        let blobs = |ledger: &Self| {
            let sections =
                ledger.manifest().sections.iter().filter(|(name, _)| name.starts_with("networks/"));
            sections.map(|(_, blob)| blob.clone()).collect::<Vec<_>>()
        };
        blobs(self) == blobs(other)
    }

    pub(super) fn put_blocklist(&mut self, list: Blocklist, networks: Networks) -> Result<()> {
        let mut lists: Vec<Blocklist> = self.read("blocklists")?;
        lists.retain(|other| other.name != list.name);
        self.set(&networks_section(&list.name), Some(networks.into_bytes()));
        lists.push(list);
        self.write("blocklists", lists);
        Ok(())
    }

    /// Leaves a list of the same name as it is, if that is the newer.
    pub(super) fn restore_blocklist(&mut self, list: Blocklist, networks: Networks) -> Result<()> {
        let is_newer =
            |held: &Blocklist| held.name == list.name && held.updated_at > list.updated_at;
        if self.read("blocklists")?.iter().any(is_newer) {
            return Ok(());
        }
        self.put_blocklist(list, networks)
    }

    pub(super) fn remove_blocklist(&mut self, name: &Game) -> Result<Option<Blocklist>> {
        self.set(&networks_section(name), None);
        self.take("blocklists", |list: &Blocklist| list.name == *name)
    }

    /// In the order in which the entries were added.
    pub(super) fn audit(&self) -> Result<Vec<AuditEntry>> {
        self.read("audit/")
    }

    pub(super) fn append_audit(&mut self, entries: Vec<AuditEntry>) -> Result<()> {
        let (first_number, mut tail): (u64, Vec<AuditEntry>) =
            match self.sections("audit/").next_back() {
                Some((name, bytes)) => {
                    (name["audit/".len()..].parse().unwrap_or(0), parse((name, bytes))?)
                }
                None => (0, Vec::new()),
            };
        tail.extend(entries);
        for (number, page) in (first_number..).zip(tail.chunks(AUDIT_PAGE)) {
            self.write(&format!("audit/{number:012}"), page.to_vec());
        }
        let pages: Vec<_> = self.sections("audit/").map(|(name, _)| name.to_owned()).collect();
        for oldest in &pages[..pages.len().saturating_sub(AUDIT_PAGES + 1)] {
            self.set(oldest, None);
        }
        Ok(())
    }

    /// Whether this has the newest change of `other`. It reads no more of the logs than it must.
    fn descends_from(&self, other: &Self) -> Result<bool> {
        let last_page =
            other.sections("audit/").next_back().map(parse::<AuditEntry>).transpose()?;
        let Some(newest) = last_page.and_then(|mut page| page.pop()) else { return Ok(true) };
        for page in self.sections("audit/").rev().map(parse::<AuditEntry>) {
            if page?.iter().any(|entry| entry.id == newest.id) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The items of every section whose name begins with `prefix`.
    fn read<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for section in self.sections(prefix) {
            items.append(&mut parse(section)?);
        }
        Ok(items)
    }

    fn write<T: Serialize>(&mut self, section: &str, items: Vec<T>) {
        self.set(section, (!items.is_empty()).then(|| json::to_bytes(&items).into()));
    }

    fn take<T: Serialize + DeserializeOwned>(
        &mut self,
        section: &str,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Result<Option<T>> {
        let mut items: Vec<T> = self.read(section)?;
        let taken = items.iter().position(is_wanted).map(|position| items.remove(position));
        self.write(section, items);
        Ok(taken)
    }
}

/// `later`, and what `rival` has added since their histories parted. Every change has an audit
/// entry, so the logs show where that was.
pub(crate) fn join(later: &Ledger, rival: &Ledger, now: Timestamp) -> Result<Option<Ledger>> {
    if later.descends_from(rival)? {
        return Ok(None);
    }
    let known: HashSet<_> = later.audit()?.into_iter().map(|entry| entry.id).collect();
    let (shared, unknown): (Vec<_>, _) =
        rival.audit()?.into_iter().partition(|entry| known.contains(&entry.id));
    // What `rival` had before this and `later` lacks was lifted in `later`, and must stay out.
    let parted_at = shared.iter().map(|entry| entry.at).max().unwrap_or_default();

    let mut joined = later.successor();
    let (mut bans, mut rules) = (rival.bans(now)?, rival.rules()?);
    bans.retain(|ban| ban.created_at > parted_at);
    rules.retain(|rule| rule.created_at > parted_at);
    joined.put_bans(bans, now)?;
    joined.put_rules(rules)?;
    for (list, networks) in rival.blocklists()? {
        if list.updated_at > parted_at {
            joined.restore_blocklist(list, networks)?;
        }
    }
    joined.append_audit(unknown)?;
    Ok(Some(joined))
}

fn parse<T: DeserializeOwned>((section, bytes): (&str, &Bytes)) -> Result<Vec<T>> {
    serde_json::from_slice(bytes).map_err(|why| unreadable(section, why))
}

fn unreadable(section: &str, why: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        Code::Internal,
        format!("the section {section} of the stored bans and rules cannot be read: {why}"),
    )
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
        let (list, networks) = ledger.blocklists().unwrap().remove(0);
        assert_eq!(
            networks.iter().map(|network| network.to_string()).collect::<Vec<_>>(),
            ["10.1.0.0/16"]
        );

        let mut rewritten = Ledger::default();
        rewritten.put_bans(ledger.bans(Timestamp(0)).unwrap(), Timestamp(0)).unwrap();
        rewritten.put_rules(ledger.rules().unwrap()).unwrap();
        rewritten.put_blocklist(list, networks.iter().collect()).unwrap();
        assert_eq!(rewritten.manifest(), ledger.manifest());
    }

    #[test]
    fn a_damaged_section_is_neither_read_as_empty_nor_overwritten() {
        let mut ledger = Ledger::default();
        ledger.set("bans/01", Some("[{".into()));
        let before = ledger.manifest().clone();
        let id = Id::try_from("0123456789abcdef".to_owned()).unwrap();
        assert_eq!(ledger.bans(Timestamp(0)).unwrap_err().code, Code::Internal);
        assert_eq!(ledger.remove_ban(&id, Timestamp(0)).unwrap_err().code, Code::Internal);
        assert_eq!(*ledger.manifest(), before);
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
        assert_eq!(ledger.rules().unwrap()[0].word.as_str(), "s".repeat(66));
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
        };
        let mut ledger = Ledger::default();
        ledger.append_audit((0..100_249).map(entry).collect()).unwrap();
        ledger.append_audit((100_249..100_251).map(entry).collect()).unwrap();
        assert!(ledger.audit().unwrap().iter().map(|entry| entry.at.0).eq(250..100_251));
    }
}
