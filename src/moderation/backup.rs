//! Everything that admins entered, as one document.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blocklist_file::MAX_NETWORKS;
use super::changes::AuditAction;
use super::{AuditEntry, Author, Ban, Blocklist, Moderation, Networks, Reason, Rule};
use crate::model::{Game, Network, Refusal, Timestamp};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Backup {
    #[schemars(range(min = 1, max = FORMAT))]
    format: u32,
    paused: bool,
    bans: Vec<Ban>,
    rules: Vec<Rule>,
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
#[derive(Serialize, JsonSchema)]
pub(crate) struct Imported {
    bans: usize,
    rules: usize,
    blocklists: usize,
    audit: usize,
}

/// With large block lists these take seconds, so they are not for a thread that serves connections.
impl Moderation {
    pub(crate) fn export(&self) -> Result<Backup, Refusal> {
        let sanctions = self.sanctions.load_full();
        let whole = |(list, networks): &(Blocklist, Networks)| {
            let Blocklist { name, author, updated_at, .. } = list.clone();
            WholeBlocklist { name, author, updated_at, networks: networks.iter().collect() }
        };
        Ok(Backup {
            format: FORMAT,
            paused: sanctions.is_paused,
            bans: sanctions.bans.clone(),
            rules: sanctions.rules.clone(),
            blocklists: sanctions.blocklists.iter().map(whole).collect(),
            audit: self.audit()?,
        })
    }

    /// Adds to what is there, so that nothing is lost and importing twice does no harm.
    pub(crate) async fn import(
        &self,
        backup: Backup,
        by: Author,
        reason: Reason,
    ) -> Result<Imported, Refusal> {
        let Backup { format, paused, bans, rules, blocklists, audit } = backup;
        if !(1..=FORMAT).contains(&format) {
            return Err(Refusal::invalid(format_args!(
                "format: this release reads format {FORMAT}, not {format}"
            )));
        }
        if let Some(list) =
            blocklists.iter().find(|list| !(1..=MAX_NETWORKS).contains(&list.networks.len()))
        {
            return Err(Refusal::invalid(format_args!(
                "the block list {} must have 1 to {MAX_NETWORKS} networks",
                list.name
            )));
        }
        let imported = Imported {
            bans: bans.len(),
            rules: rules.len(),
            blocklists: blocklists.len(),
            audit: audit.len(),
        };
        let pack = |WholeBlocklist { name, author, updated_at, networks }| {
            let networks = Networks::from_iter(networks);
            (Blocklist { name, networks: networks.len(), author, updated_at }, networks)
        };
        let blocklists: Vec<_> = blocklists.into_iter().map(pack).collect();
        self.change(by, reason, move |ledger, now| {
            ledger.set_paused(paused || ledger.is_paused());
            ledger.put_bans(bans.clone(), now)?;
            ledger.put_rules(rules.clone())?;
            for (list, networks) in blocklists.iter().cloned() {
                ledger.restore_blocklist(list, networks)?;
            }
            let mut known: HashSet<_> = ledger.audit()?.into_iter().map(|entry| entry.id).collect();
            let unknown = audit.iter().filter(|entry| known.insert(entry.id.clone()));
            ledger.append_audit(unknown.cloned().collect())?;
            let target = format!(
                "{} bans, {} rules, {} block lists",
                bans.len(),
                rules.len(),
                blocklists.len()
            );
            Ok(AuditAction { name: "import", target })
        })
        .await?;
        Ok(imported)
    }
}
