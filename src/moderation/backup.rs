//! Exports all moderation data as one JSON document, and imports such a document.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::blocklist_file::MAX_NETWORKS;
use super::change::{BlocklistVersion, ModerationChange, NumberedAuditEntry, Restriction};
use super::entries::{AuditEntry, Author, Ban, Blocklist, LinkedServer, WordRule};
use super::networks::PackedNetworks;
use super::restriction_index::RestrictionIndex;
use super::state::ModerationState;
use crate::model::{Game, Network, RandomId, Refusal, Timestamp, quoted};
use crate::store::migration::{EXPORT_FORMAT, check_export_format};

/// How far ahead of this tracker's clock the clock of the tracker that made an export may be.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Backup {
    #[schemars(range(min = 1, max = EXPORT_FORMAT))]
    format: u32,
    paused: bool,
    #[serde(deserialize_with = "without_unknown_members")]
    bans: Vec<Arc<Ban>>,
    #[serde(deserialize_with = "without_unknown_members")]
    rules: Vec<Arc<WordRule>>,
    #[serde(deserialize_with = "without_unknown_members")]
    blocklists: Vec<ExportedBlocklist>,
    #[serde(deserialize_with = "without_unknown_members")]
    audit: Vec<AuditEntry>,
}

/// Deserializes a list, and fails if any of its entries has an unknown member. A misspelt `hosting_only` would
/// otherwise turn into a ban of everything.
fn without_unknown_members<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<T, D::Error> {
    let mut unknown = None;
    let value =
        serde_ignored::deserialize(from, |path| _ = unknown.get_or_insert(path.to_string()))?;
    unknown.map_or(Ok(value), |path| {
        Err(de::Error::custom(format_args!("{} is an unknown member", quoted(&path))))
    })
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "WholeBlocklist")]
struct ExportedBlocklist {
    name: Game,
    author: Author,
    updated_at: Timestamp,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    hosting_only: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    linked_servers: Vec<LinkedServer>,
    networks: Vec<Network>,
}

/// A number of entries of each kind.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub(crate) struct ImportCounts {
    bans: usize,
    rules: usize,
    blocklists: usize,
    audit: usize,
}

impl ImportCounts {
    /// Counts what `change` adds.
    pub(super) fn of(change: &ModerationChange) -> Self {
        let adds = || change.adds.iter();
        Self {
            bans: adds().filter_map(Restriction::ban).count(),
            rules: adds().filter_map(Restriction::rule).count(),
            blocklists: adds().filter_map(Restriction::blocklist_version).count(),
            audit: change.audit.len(),
        }
    }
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
            let Blocklist { name, author, updated_at, hosting_only, .. } = list;
            let versions =
                restrictions.blocklist_versions().iter().filter(|it| it.list.name == name);
            let linked_servers = versions.flat_map(|it| it.linked_servers.clone()).collect();
            let networks = networks.iter().collect();
            ExportedBlocklist { name, author, updated_at, hosting_only, linked_servers, networks }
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
        for exported in blocklists {
            let ExportedBlocklist {
                name,
                author,
                updated_at,
                hosting_only,
                linked_servers,
                networks,
            } = exported;
            if !(1..=MAX_NETWORKS).contains(&networks.len()) {
                return Err(Refusal::invalid(format_args!(
                    "the block list {name} must have 1 to {MAX_NETWORKS} networks"
                )));
            }
            let networks = PackedNetworks::from_iter(networks);
            let list =
                Blocklist { name, networks: networks.len(), author, updated_at, hosting_only };
            all_restrictions.push(Restriction::Blocklist(
                BlocklistVersion { linked_servers, ..BlocklistVersion::new(list, networks) }.into(),
            ));
        }
        Ok(Self { counts, all_restrictions, audit: NumberedAuditEntry::number(audit) })
    }
}

impl ValidatedBackup {
    pub(crate) fn bans(&self) -> impl Iterator<Item = &Arc<Ban>> {
        self.all_restrictions.iter().filter_map(Restriction::ban)
    }

    /// Fails if anything in the backup is dated after `now`. Such entries would count as newer than every real
    /// change: they would push new actions out of the audit log, and outlast new versions of a block list.
    pub(crate) fn check_dates(&self, now: Timestamp) -> Result<(), Refusal> {
        let restrictions =
            self.all_restrictions.iter().filter_map(|restriction| match restriction {
                Restriction::Ban(ban) => Some((ban.created_at, "bans")),
                Restriction::Rule(rule) => Some((rule.created_at, "rules")),
                Restriction::Blocklist(version) => Some((version.list.updated_at, "blocklists")),
                Restriction::Pause(_) | Restriction::Unknown(_) => None,
            });
        match restrictions.chain(self.audit.iter().map(|it| (it.entry.at, "audit"))).max() {
            Some((at, member)) if at > now + CLOCK_TOLERANCE => {
                Err(Refusal::invalid(format_args!(
                    "{member}: an entry is dated {at}, which is in the future; the tracker's time is {now}"
                )))
            }
            _ => Ok(()),
        }
    }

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
/// the restriction, or has the same or a newer version of the block list.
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
                let is_same = (&held.list, &held.networks)
                    == (&blocklist_version.list, &blocklist_version.networks);
                if is_same || held.list.updated_at > blocklist_version.list.updated_at {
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
