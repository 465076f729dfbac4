//! Exports all moderation data as one JSON document, and imports such a document.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blocklist_file::MAX_NETWORKS;
use super::change::{BlocklistVersion, ModerationChange, NumberedAuditEntry, Restriction};
use super::entries::{AuditEntry, Author, Ban, Blocklist, WordRule};
use super::networks::PackedNetworks;
use super::restriction_index::RestrictionIndex;
use super::state::ModerationState;
use crate::model::{Game, Network, RandomId, Refusal, Timestamp};
use crate::store::migration::{EXPORT_FORMAT, check_export_format};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Backup {
    #[schemars(range(min = 1, max = EXPORT_FORMAT))]
    format: u32,
    paused: bool,
    bans: Vec<Arc<Ban>>,
    rules: Vec<Arc<WordRule>>,
    blocklists: Vec<ExportedBlocklist>,
    audit: Vec<AuditEntry>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "WholeBlocklist")]
struct ExportedBlocklist {
    name: Game,
    author: Author,
    updated_at: Timestamp,
    networks: Vec<Network>,
}

/// The number of entries of each kind that the imported document contained.
#[derive(Clone, Copy, Serialize, JsonSchema)]
#[schemars(rename = "Imported")]
pub(crate) struct ImportCounts {
    bans: usize,
    rules: usize,
    blocklists: usize,
    audit: usize,
}

impl fmt::Display for ImportCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bans, {} rules, {} block lists", self.bans, self.rules, self.blocklists)
    }
}

impl Backup {
    pub(super) fn of(
        ModerationChange { adds, mut audit, .. }: ModerationChange,
        restrictions: &RestrictionIndex,
    ) -> Self {
        let export = |(list, networks): (Blocklist, PackedNetworks)| {
            let Blocklist { name, author, updated_at, .. } = list;
            ExportedBlocklist { name, author, updated_at, networks: networks.iter().collect() }
        };
        let mut bans: Vec<_> = adds.iter().filter_map(Restriction::ban).cloned().collect();
        bans.sort_by_key(|ban| ban.end());
        audit.sort_by_cached_key(NumberedAuditEntry::key);
        Self {
            format: EXPORT_FORMAT,
            paused: adds.iter().any(Restriction::is_pause),
            bans,
            rules: adds.iter().filter_map(Restriction::rule).cloned().collect(),
            blocklists: restrictions.blocklists().into_iter().map(export).collect(),
            audit: audit.into_iter().map(|numbered| Arc::unwrap_or_clone(numbered.entry)).collect(),
        }
    }
}

/// A backup whose format and block list sizes have been checked, so that it is ready to import.
pub(crate) struct ValidatedBackup {
    pub counts: ImportCounts,
    all_restrictions: Vec<Restriction>,
    audit: Vec<NumberedAuditEntry>,
}

impl TryFrom<Backup> for ValidatedBackup {
    type Error = Refusal;

    fn try_from(backup: Backup) -> Result<Self, Refusal> {
        let Backup { format, paused, bans, rules, blocklists, audit } = backup;
        check_export_format(format).map_err(Refusal::invalid)?;
        let counts = ImportCounts {
            bans: bans.len(),
            rules: rules.len(),
            blocklists: blocklists.len(),
            audit: audit.len(),
        };
        let mut all_restrictions: Vec<_> = bans.into_iter().map(Restriction::Ban).collect();
        all_restrictions.extend(rules.into_iter().map(Restriction::Rule));
        all_restrictions.extend(paused.then(|| Restriction::Pause(RandomId::generate())));
        for ExportedBlocklist { name, author, updated_at, networks } in blocklists {
            if !(1..=MAX_NETWORKS).contains(&networks.len()) {
                return Err(Refusal::invalid(format_args!(
                    "the block list {name} must have 1 to {MAX_NETWORKS} networks"
                )));
            }
            let networks = PackedNetworks::from_iter(networks);
            let list = Blocklist { name, networks: networks.len(), author, updated_at };
            all_restrictions.push(Restriction::Blocklist(
                BlocklistVersion { id: RandomId::generate(), list, networks }.into(),
            ));
        }
        Ok(Self { counts, all_restrictions, audit: NumberedAuditEntry::number(audit) })
    }
}

impl ValidatedBackup {
    /// Returns the change that merges this backup into `state`. Existing restrictions are kept unless the
    /// backup replaces them, and importing the same backup twice does no harm.
    pub(super) fn plan(&self, state: &ModerationState, now: Timestamp) -> ModerationChange {
        let mut next = state.clone();
        for restriction in &self.all_restrictions {
            let step = restore(restriction.clone(), &next, now);
            next.apply(step, now);
        }
        next.apply(
            ModerationChange { audit: self.audit.clone(), ..ModerationChange::default() },
            now,
        );
        next.changes_missing_from(state)
    }
}

/// Returns the change that puts `restriction` in force in `state`. The change is empty if `state` already has
/// the restriction, or has a newer version of the same block list.
fn restore(
    mut restriction: Restriction,
    state: &ModerationState,
    now: Timestamp,
) -> ModerationChange {
    let mut replaced = Vec::new();
    match &restriction {
        Restriction::Pause(_) if state.all_restrictions().any(Restriction::is_pause) => {
            return ModerationChange::default();
        }
        Restriction::Blocklist(blocklist_version) => {
            let blocklist_versions =
                state.all_restrictions().filter_map(Restriction::blocklist_version);
            for held in
                blocklist_versions.filter(|held| held.list.name == blocklist_version.list.name)
            {
                if held.list.updated_at > blocklist_version.list.updated_at {
                    return ModerationChange::default();
                }
                replaced.push((held.id.clone(), now));
            }
        }
        _ => {}
    }
    // Ids are never reused. If this id has been removed, or belongs to a restriction with different contents,
    // try an id derived from it. The derivation is deterministic, so a second import finds the same id.
    loop {
        let id = restriction.id().clone();
        match state.get(&id) {
            Some(held) if *held == restriction => return ModerationChange::default(),
            Some(_) => replaced.push((id.clone(), now)),
            None if state.has_removed(&id) => {}
            None => {
                return ModerationChange {
                    adds: vec![restriction],
                    removes: replaced,
                    audit: Vec::new(),
                };
            }
        }
        *restriction.id_mut() = RandomId::derive(id.as_str());
    }
}
