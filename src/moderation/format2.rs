//! Stored format 2. An entry of the log is a [`Change`] as JSON, and the ledger is a snapshot:
//!
//! ```text
//! snapshot      JSON     the sum of all changes up to some entry of the log
//! networks/ID   packed   the networks of one edition of a block list; see `Networks`
//! ```

use std::sync::Arc;

use bytes::Bytes;

use super::change::{Change, Measure};
use super::networks::Networks;
use crate::model::{Id, json};
use crate::store::{ArchiveError, Ledger};

pub(super) const FORMAT: u32 = 2;
const SNAPSHOT: &str = "snapshot";
/// Above any of format 1, whose front ends would overwrite a ledger that looked older than theirs.
const VERSION: u64 = 1 << 48;
const LARGEST_ENTRY: usize = 64 << 10;

/// `None` for a change that is stored by a new snapshot instead.
pub(super) fn entry(change: &Change) -> Option<Bytes> {
    let has_networks = change.adds.iter().any(|measure| measure.edition().is_some());
    let bytes = (!has_networks).then(|| json::to_bytes(change))?;
    (bytes.len() <= LARGEST_ENTRY).then(|| bytes.into())
}

pub(super) fn read_entry(bytes: &[u8]) -> Result<Change, ArchiveError> {
    parse(bytes, "an entry in the log")
}

pub(super) fn snapshot(sum: &Change) -> Ledger {
    let mut ledger = Ledger::default().with_version(VERSION);
    ledger.set(SNAPSHOT, Some(json::to_bytes(sum).into()));
    for edition in sum.adds.iter().filter_map(Measure::edition) {
        ledger.set(&networks_section(&edition.id), Some(edition.networks.clone().into_bytes()));
    }
    ledger
}

/// The snapshot, and then the changes in the log.
pub(super) fn read(ledger: &Ledger, log: &[Bytes]) -> Result<Vec<Change>, ArchiveError> {
    let mut snapshot = match ledger.get(SNAPSHOT) {
        None if ledger.manifest().version == 0 => Change::default(),
        bytes => parse(bytes.map_or(&[], |bytes| bytes), "the snapshot")?,
    };
    for measure in &mut snapshot.adds {
        if let Measure::Blocklist(edition) = measure {
            let missing =
                || damaged(&format!("the block list {}", edition.list.name), "it is missing");
            let bytes = ledger.get(&networks_section(&edition.id)).ok_or_else(missing)?;
            Arc::make_mut(edition).networks = Networks::from_bytes(bytes.clone());
        }
    }
    let entries = log.iter().filter(|entry| !entry.is_empty()).map(|entry| read_entry(entry));
    std::iter::once(Ok(snapshot)).chain(entries).collect()
}

/// What is worth holding of a ledger that has been read, so as not to fetch it again.
pub(super) fn networks_of(mut ledger: Ledger) -> Ledger {
    ledger.set(SNAPSHOT, None);
    ledger
}

fn networks_section(edition: &Id) -> String {
    format!("networks/{}", edition.as_str())
}

fn parse(bytes: &[u8], what: &str) -> Result<Change, ArchiveError> {
    serde_json::from_slice(bytes).map_err(|why| damaged(what, why))
}

pub(super) fn damaged(what: &str, why: impl std::fmt::Display) -> ArchiveError {
    ArchiveError::Damaged(format!("{what} of the stored bans and rules cannot be read: {why}"))
}
