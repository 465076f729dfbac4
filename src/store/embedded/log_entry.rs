//! Encodes and decodes the entries of the log files. An entry saves a server or records its removal.
//!
//! ```text
//! entry   length(2) name length(2) record
//! ```
//!
//! An entry with an empty record is a removal. An entry with an empty name holds the text of a large field,
//! which belongs to the next server in the log. A text is written only if the server's previous entry did not
//! have it.

use crate::mirror::Record;
use crate::model::{KeyHashes, LargeFieldValue, Listing, ListingId};
use crate::store::codec;

pub(super) enum LogEntry {
    /// A saved server. `listing` has only the digests of its large fields, and `texts` has the texts that
    /// were written with this entry.
    Server {
        listing: Listing,
        keys: Option<KeyHashes>,
        texts: Vec<LargeFieldValue>,
    },
    Removal(ListingId),
    Damaged,
}

impl LogEntry {
    /// Reads the next server or removal, and advances `bytes` past it.
    pub(super) fn read(bytes: &mut &[u8]) -> Self {
        let mut texts = Vec::new();
        loop {
            let mut next = || Some((codec::read_sized(bytes)?, codec::read_sized(bytes)?));
            let Some((name, record)) = next() else {
                *bytes = &[];
                return Self::Damaged;
            };
            match codec::read_name(name) {
                None if name.is_empty() => texts.push(LargeFieldValue::stored(record)),
                None => return Self::Damaged,
                Some(id) if record.is_empty() => return Self::Removal(id),
                Some(id) => {
                    let server = |(listing, keys)| Self::Server { listing, keys, texts };
                    return codec::read_record(id, record).map_or(Self::Damaged, server);
                }
            }
        }
    }
}

/// Appends the entries for `server`. `known` is its previously saved record, and large texts that have not
/// changed since then are omitted.
pub(super) fn write_server(server: &Record, known: Option<&Record>, out: &mut Vec<u8>) {
    let known = known.map(|known| known.listing.details.large());
    for (field, value) in server.listing.details.large().iter() {
        if known.is_none_or(|known| known.0[field as usize].as_ref() != Some(value)) {
            write_entry(b"", value.text().as_bytes(), out);
        }
    }
    write_entry(
        &codec::name(&server.listing.id),
        &codec::record(&server.listing, server.keys),
        out,
    );
}

pub(super) fn write_removal(id: &ListingId, out: &mut Vec<u8>) {
    write_entry(&codec::name(id), b"", out);
}

pub(in crate::store) fn write_entry(name: &[u8], record: &[u8], out: &mut Vec<u8>) {
    codec::write_sized(name, out);
    codec::write_sized(record, out);
}
