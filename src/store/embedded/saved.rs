//! A server in the data directory, between a clean shutdown and the next start.
//!
//! ```text
//! entry   length(2) name length(2) record milliseconds_left(4)
//! ```
//!
//! In format 2, the text of each large field comes before its server, as an entry with no name.

use std::time::Duration;

use bytes::Buf;

use crate::model::{Keys, Large, Listing};
use crate::store::codec;

/// What is damaged.
pub(super) const ONE: &str = "a saved server";
const REST: &str = "the rest of a shard of the saved servers";

pub(super) struct Saved {
    pub listing: Listing,
    pub keys: Option<Keys>,
    /// Rather than a deadline, because no server can ping a stopped tracker.
    pub left: Duration,
}

impl Saved {
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let mut write = |name: &[u8], record: &[u8]| {
            codec::write_sized(name, out);
            codec::write_sized(record, out);
            out.extend((self.left.as_millis() as u32).to_be_bytes());
        };
        for (_, value) in self.listing.details.extras().large() {
            write(b"", value.text().as_bytes());
        }
        write(&codec::name(&self.listing.id), &codec::record(&self.listing, self.keys));
    }

    /// Moves `bytes` past the server, or past what is damaged.
    pub(super) fn read(bytes: &mut &[u8]) -> Result<Self, &'static str> {
        let mut texts = Vec::new();
        loop {
            let mut next = || {
                let (name, record) = (codec::read_sized(bytes)?, codec::read_sized(bytes)?);
                Some((name, record, Duration::from_millis(bytes.try_get_u32().ok()?.into())))
            };
            let Some((name, record, left)) = next() else {
                *bytes = &[];
                return Err(REST);
            };
            if name.is_empty() {
                texts.push(Large::stored(record));
                continue;
            }
            let read = codec::read_name(name).and_then(|id| codec::read_record(id, record));
            let (mut listing, keys) = read.ok_or(ONE)?;
            let digests = listing.details.clone();
            codec::with_texts(&mut listing, |_, value| {
                texts.iter().find(|it| *it == value).cloned()
            });
            return (listing.details == digests).then_some(Self { listing, keys, left }).ok_or(ONE);
        }
    }
}
