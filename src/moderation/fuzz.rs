//! The fuzz target for moderation's parsers, which [`crate::fuzz`] calls.

use bytes::Bytes;

use super::networks::PackedNetworks;
use super::state::ModerationState;
use super::{Backup, BanTarget, ValidatedBackup, items};
use crate::model::Timestamp;
use crate::store::{self, ItemEdit, ModerationItem};

const NOW: Timestamp = Timestamp(1);

/// Parses `bytes` as a stored item, as data in an older store format, as a backup, as a ban target and as
/// packed networks. Items and ban targets that parse must survive a round trip.
pub fn moderation(bytes: &[u8]) {
    let bytes = Bytes::copy_from_slice(bytes);
    for key in ["0000000000000001", "audit:0000000000000001"] {
        if let Ok(change) = items::read(vec![ModerationItem::new(key, bytes.clone())]) {
            let written = items::edits(&change).into_iter().filter_map(|edit| match edit {
                ItemEdit::Add(item) | ItemEdit::Replace(item) => Some(item),
                ItemEdit::Delete(_) => None,
            });
            assert_eq!(items::read(written.collect()).as_ref(), Ok(&change));
            ModerationState::of(change, NOW);
        }
    }
    store::fuzz::old_data(&bytes);
    if let Ok(Ok(import)) = serde_json::from_slice::<Backup>(&bytes).map(ValidatedBackup::try_from)
    {
        import.plan(&ModerationState::default(), NOW);
    }
    if let Ok(target) = String::from_utf8_lossy(&bytes).parse::<BanTarget>() {
        assert_eq!(target.to_string().parse(), Ok(target));
    }
    PackedNetworks::from_bytes(bytes).iter().count();
}
