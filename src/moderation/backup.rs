//! Everything that admins entered, as one document.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blocklist_file::MAX_NETWORKS;
use super::book::Book;
use super::change::{Audited, Change, Edition, Measure};
use super::entries::{AuditEntry, Author, Ban, Blocklist, Rule};
use super::format1;
use super::networks::Networks;
use super::sanctions::Sanctions;
use crate::model::{Game, Id, Network, Refusal, Timestamp};

const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Backup {
    /// 2 only if a ban or rule is for one game or for hosting alone, which format 1 cannot say.
    #[schemars(range(min = 1, max = FORMAT))]
    format: u32,
    paused: bool,
    bans: Vec<Arc<Ban>>,
    rules: Vec<Arc<Rule>>,
    blocklists: Vec<WholeBlocklist>,
    audit: Vec<AuditEntry>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct WholeBlocklist {
    name: Game,
    author: Author,
    updated_at: Timestamp,
    networks: Vec<Network>,
}

/// How much the document held.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub(crate) struct Imported {
    bans: usize,
    rules: usize,
    blocklists: usize,
    audit: usize,
}

impl fmt::Display for Imported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bans, {} rules, {} block lists", self.bans, self.rules, self.blocklists)
    }
}

impl Backup {
    pub(super) fn of(Change { adds, mut audit, .. }: Change, sanctions: &Sanctions) -> Self {
        let whole = |(list, networks): (Blocklist, Networks)| {
            let Blocklist { name, author, updated_at, .. } = list;
            WholeBlocklist { name, author, updated_at, networks: networks.iter().collect() }
        };
        let mut bans: Vec<_> = adds.iter().filter_map(Measure::ban).cloned().collect();
        bans.sort_by_key(|ban| ban.end());
        audit.sort_by_cached_key(Audited::key);
        Self {
            format: if adds.iter().all(format1::can_hold) { 1 } else { FORMAT },
            paused: adds.iter().any(Measure::is_pause),
            bans,
            rules: adds.iter().filter_map(Measure::rule).cloned().collect(),
            blocklists: sanctions.blocklists().into_iter().map(whole).collect(),
            audit: audit.into_iter().map(|audited| Arc::unwrap_or_clone(audited.entry)).collect(),
        }
    }
}

/// A backup that has been checked.
pub(crate) struct Import {
    pub counts: Imported,
    measures: Vec<Measure>,
    audit: Vec<Audited>,
}

impl TryFrom<Backup> for Import {
    type Error = Refusal;

    fn try_from(backup: Backup) -> Result<Self, Refusal> {
        let Backup { format, paused, bans, rules, blocklists, audit } = backup;
        if !(1..=FORMAT).contains(&format) {
            return Err(Refusal::invalid(format_args!(
                "format: this release reads formats 1 to {FORMAT}, not {format}"
            )));
        }
        let counts = Imported {
            bans: bans.len(),
            rules: rules.len(),
            blocklists: blocklists.len(),
            audit: audit.len(),
        };
        let mut measures: Vec<_> = bans.into_iter().map(Measure::Ban).collect();
        measures.extend(rules.into_iter().map(Measure::Rule));
        measures.extend(paused.then(|| Measure::Pause(Id::generate())));
        for WholeBlocklist { name, author, updated_at, networks } in blocklists {
            if !(1..=MAX_NETWORKS).contains(&networks.len()) {
                return Err(Refusal::invalid(format_args!(
                    "the block list {name} must have 1 to {MAX_NETWORKS} networks"
                )));
            }
            let networks = Networks::from_iter(networks);
            let list = Blocklist { name, networks: networks.len(), author, updated_at };
            measures
                .push(Measure::Blocklist(Edition { id: Id::generate(), list, networks }.into()));
        }
        Ok(Self { counts, measures, audit: Audited::number(audit) })
    }
}

impl Import {
    /// Adds to what is there, so that nothing is lost and importing twice does no harm.
    pub(super) fn plan(&self, book: &Book, now: Timestamp) -> Change {
        let mut next = book.clone();
        for measure in &self.measures {
            let step = restore(measure.clone(), &next, now);
            next.apply(step, now);
        }
        next.apply(Change { audit: self.audit.clone(), ..Change::default() }, now);
        next.beyond(book)
    }
}

/// The change after which `book` has this measure.
fn restore(mut measure: Measure, book: &Book, now: Timestamp) -> Change {
    let mut replaced = Vec::new();
    match &measure {
        Measure::Pause(_) if book.measures().any(Measure::is_pause) => return Change::default(),
        Measure::Blocklist(edition) => {
            let editions = book.measures().filter_map(Measure::edition);
            for held in editions.filter(|held| held.list.name == edition.list.name) {
                if held.list.updated_at > edition.list.updated_at {
                    return Change::default();
                }
                replaced.push((held.id.clone(), now));
            }
        }
        _ => {}
    }
    // An id is never used again, so what was lifted or differs comes back under the next one.
    loop {
        let id = measure.id().clone();
        match book.get(&id) {
            Some(held) if *held == measure => return Change::default(),
            Some(_) => replaced.push((id.clone(), now)),
            None if book.has_removed(&id) => {}
            None => return Change { adds: vec![measure], removes: replaced, audit: Vec::new() },
        }
        *measure.id_mut() = Id::derive(id.as_str());
    }
}
