//! The sections of the ledger. Their names and shapes are part of the stored format.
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

use super::Ledger;
use crate::model::{AuditEntry, Ban, Blocklist, Game, Id, Networks, Rule, Timestamp};

const AUDIT_PAGE: usize = 250;
/// 100,000 entries.
const AUDIT_PAGES: usize = 400;

impl Ledger {
    pub(crate) fn bans(&self, now: Timestamp) -> impl Iterator<Item = Ban> {
        self.read::<Ban>("bans/").filter(move |ban| ban.end() > now)
    }

    /// Adds bans, or replaces those with the same ids. Expired bans beside them go.
    pub(crate) fn put_bans(&mut self, bans: Vec<Ban>, now: Timestamp) {
        let mut sections = BTreeMap::<_, Vec<_>>::new();
        for ban in bans {
            sections.entry(ban_section(&ban.id)).or_default().push(ban);
        }
        for (section, added) in sections {
            let all: BTreeMap<_, _> =
                self.read::<Ban>(&section).chain(added).map(|ban| (ban.id.clone(), ban)).collect();
            self.write(&section, all.into_values().filter(|ban| ban.end() > now).collect());
        }
    }

    pub(crate) fn remove_ban(&mut self, id: &Id, now: Timestamp) -> Option<Ban> {
        self.take(&ban_section(id), |ban: &Ban| ban.id == *id && ban.end() > now)
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = Rule> {
        self.read("rules")
    }

    pub(crate) fn put_rules(&mut self, rules: Vec<Rule>) {
        let all: BTreeMap<_, _> =
            self.rules().chain(rules).map(|rule| (rule.id.clone(), rule)).collect();
        self.write("rules", all.into_values().collect());
    }

    pub(crate) fn remove_rule(&mut self, id: &Id) -> Option<Rule> {
        self.take("rules", |rule: &Rule| rule.id == *id)
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.get("paused").is_some()
    }

    pub(crate) fn set_paused(&mut self, paused: bool) {
        self.set("paused", paused.then(Bytes::new));
    }

    pub(crate) fn blocklists(&self) -> impl Iterator<Item = (Blocklist, Networks)> {
        self.read("blocklists").map(|list: Blocklist| {
            let bytes = self.get(&networks_section(&list.name)).cloned().unwrap_or_default();
            (list, Networks::from_bytes(bytes))
        })
    }

    /// Whether the networks of all block lists are the same in both, without reading them.
    pub(crate) fn blocks_the_same_as(&self, other: &Self) -> bool {
        let blobs = |ledger: &Self| {
            let sections =
                ledger.manifest().sections.iter().filter(|(name, _)| name.starts_with("networks/"));
            sections.map(|(_, blob)| blob.clone()).collect::<Vec<_>>()
        };
        blobs(self) == blobs(other)
    }

    pub(crate) fn put_blocklist(&mut self, list: Blocklist, networks: Networks) {
        self.set(&networks_section(&list.name), Some(networks.into_bytes()));
        let others: Vec<Blocklist> =
            self.read("blocklists").filter(|other: &Blocklist| other.name != list.name).collect();
        self.write("blocklists", [others, vec![list]].concat());
    }

    /// Leaves a list of the same name as it is, if that is the newer.
    pub(crate) fn restore_blocklist(&mut self, list: Blocklist, networks: Networks) {
        let is_newer =
            |held: Blocklist| held.name == list.name && held.updated_at > list.updated_at;
        if !self.read("blocklists").any(is_newer) {
            self.put_blocklist(list, networks);
        }
    }

    pub(crate) fn remove_blocklist(&mut self, name: &Game) -> Option<Blocklist> {
        self.set(&networks_section(name), None);
        self.take("blocklists", |list: &Blocklist| list.name == *name)
    }

    /// In the order in which the entries were added.
    pub(crate) fn audit(&self) -> impl DoubleEndedIterator<Item = AuditEntry> {
        self.read("audit/")
    }

    pub(crate) fn append_audit(&mut self, entries: Vec<AuditEntry>) {
        let last = self.sections("audit/").next_back().map(|(name, _)| name.to_owned());
        let first_number: u64 =
            last.as_ref().and_then(|name| name["audit/".len()..].parse().ok()).unwrap_or(0);
        let tail: Vec<AuditEntry> =
            last.iter().flat_map(|name| self.read(name)).chain(entries).collect();
        for (number, page) in (first_number..).zip(tail.chunks(AUDIT_PAGE)) {
            self.write(&format!("audit/{number:012}"), page.to_vec());
        }
        let pages: Vec<_> = self.sections("audit/").map(|(name, _)| name.to_owned()).collect();
        for oldest in &pages[..pages.len().saturating_sub(AUDIT_PAGES + 1)] {
            self.set(oldest, None);
        }
    }

    /// This ledger and what `rival` has added since their histories parted, or `None` if this one
    /// descends from `rival`. Every change has an audit entry, so the logs show where they parted.
    pub(super) fn joined_with(&self, rival: &Self, now: Timestamp) -> Option<Self> {
        let newest = rival.audit().next_back()?;
        if self.audit().rev().any(|entry| entry.id == newest.id) {
            return None;
        }
        let known: HashSet<_> = self.audit().map(|entry| entry.id).collect();
        let (shared, unknown): (Vec<_>, _) =
            rival.audit().partition(|entry| known.contains(&entry.id));
        // What is older and missing here has been lifted here.
        let parted_at = shared.iter().map(|entry| entry.at).max().unwrap_or_default();

        let mut joined = self.successor();
        joined.put_bans(rival.bans(now).filter(|ban| ban.created_at > parted_at).collect(), now);
        joined.put_rules(rival.rules().filter(|rule| rule.created_at > parted_at).collect());
        for (list, networks) in rival.blocklists().filter(|(list, _)| list.updated_at > parted_at) {
            joined.restore_blocklist(list, networks);
        }
        joined.append_audit(unknown);
        Some(joined)
    }

    /// The items of every section whose name begins with `prefix`.
    fn read<'a, T: DeserializeOwned>(
        &'a self,
        prefix: &'a str,
    ) -> impl DoubleEndedIterator<Item = T> {
        self.sections(prefix).flat_map(|(section, bytes)| {
            serde_json::from_slice::<Vec<T>>(bytes).unwrap_or_else(|error| {
                tracing::error!(section, "skipped what this release cannot read: {error}");
                Vec::new()
            })
        })
    }

    fn write<T: Serialize>(&mut self, section: &str, items: Vec<T>) {
        let bytes = serde_json::to_vec(&items).expect("these types have only text for keys");
        self.set(section, (!items.is_empty()).then(|| bytes.into()));
    }

    fn take<T: Serialize + DeserializeOwned>(
        &mut self,
        section: &str,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let mut items: Vec<T> = self.read(section).collect();
        let taken = items.remove(items.iter().position(is_wanted)?);
        self.write(section, items);
        Some(taken)
    }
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
        let (list, networks) = ledger.blocklists().next().unwrap();
        assert_eq!(
            networks.iter().map(|network| network.to_string()).collect::<Vec<_>>(),
            ["10.1.0.0/16"]
        );

        let mut rewritten = Ledger::default();
        rewritten.put_bans(ledger.bans(Timestamp(0)).collect(), Timestamp(0));
        rewritten.put_rules(ledger.rules().collect());
        rewritten.put_blocklist(list, networks.iter().collect());
        assert_eq!(rewritten.manifest(), ledger.manifest());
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
        ledger.append_audit((0..100_249).map(entry).collect());
        ledger.append_audit((100_249..100_251).map(entry).collect());
        assert!(ledger.audit().map(|entry| entry.at.0).eq(250..100_251));
    }
}
