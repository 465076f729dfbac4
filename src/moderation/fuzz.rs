//! This folder's part of [`crate::fuzz`].

use bytes::Bytes;

use super::book::Book;
use super::networks::Networks;
use super::{Backup, BanTarget, Import, format1, format2};
use crate::model::Timestamp;
use crate::store::Ledger;

const NOW: Timestamp = Timestamp(1);

/// An entry of the log, a section of either format's ledger, a backup, or a ban's target.
pub fn moderation(bytes: &[u8]) {
    let bytes = Bytes::copy_from_slice(bytes);
    if let Ok(change) = format2::read_entry(&bytes)
        && let Some(entry) = format2::entry(&change)
    {
        assert_eq!(format2::read_entry(&entry).ok(), Some(change));
    }
    for section in ["snapshot", "bans/00", "rules", "blocklists", "audit/0"] {
        let mut ledger = Ledger::default();
        for name in [section, "networks/list", "networks/0000000000000001"] {
            ledger.set(name, Some(bytes.clone()));
        }
        let changes = format2::read(&ledger, &[]).unwrap_or_default();
        Book::of(changes.into_iter().chain(format1::read(&ledger)), NOW);
    }
    if let Ok(Ok(import)) = serde_json::from_slice::<Backup>(&bytes).map(Import::try_from) {
        import.plan(&Book::default(), NOW);
    }
    if let Ok(target) = String::from_utf8_lossy(&bytes).parse::<BanTarget>() {
        assert_eq!(target.to_string().parse(), Ok(target));
    }
    Networks::from_bytes(bytes).iter().count();
}
