//! The fuzz target for the parsers of old formats, which [`crate::fuzz`] runs.

use super::moderation::{OldBlob, OldModeration};
use super::{disk, record};

/// Parses `bytes` as an old record, as one shard's saved servers, and as each kind of moderation section.
pub(crate) fn old_data(bytes: &[u8]) {
    if let Some((new, _)) = record::convert(bytes) {
        assert_eq!(record::convert(&new), None);
    }
    disk::convert_servers(bytes);
    let blob = OldBlob { hash: blake3::hash(bytes).to_string(), length: bytes.len() };
    for section in ["snapshot", "bans/00", "rules", "blocklists", "audit/0"] {
        let mut old = OldModeration::default();
        for name in [section, "networks/list", "networks/0000000000000001"] {
            old.add_section(name, &blob, bytes.into()).expect("the hash is right");
        }
        let _ = old.into_items();
    }
}
