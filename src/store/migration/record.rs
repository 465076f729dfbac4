//! Converts a record of format 1 or 2 to the current format. The old layout is:
//!
//! ```text
//! record   length(1) keys header fields extras     keys: nothing, or two hashes of 16 bytes
//! header   21 bytes, unchanged in the current format
//! fields   8 × (length(2) bytes)                   converted to the tags 1 to 8
//! extras   any × (tag(1) length(2) bytes)          only in format 2
//! ```

use bytes::Buf;

use crate::store::codec::{read_sized, write_sized};

const HEADER_BYTES: usize = 21;
/// The tags of `players`, `max_players` and `password`. The old formats stored a zero in these fields,
/// whereas the current format omits the field.
const NUMERIC_TAGS: [u8; 3] = [5, 6, 7];
/// Maps the tag of an old `extras` field to its current tag. Index 0 is for the old tag 1.
const NEW_TAGS: [u8; 13] = [9, 10, 128, 11, 12, 64, 65, 66, 13, 14, 15, 192, 129];

/// Returns the record in the current format, and its TTL in milliseconds. Returns `None` if `old` is not a
/// complete record in an old format.
pub(super) fn convert(mut old: &[u8]) -> Option<(Vec<u8>, u32)> {
    let key_bytes = usize::from(old.try_get_u8().ok()?);
    let mut new = match key_bytes {
        0 => vec![b'-'],
        32 => vec![b'K'],
        _ => return None,
    };
    new.extend(old.split_off(..key_bytes + HEADER_BYTES)?);
    let ttl_ms = u32::from_be_bytes(*new.last_chunk()?);

    let mut fields = Vec::new();
    for tag in 1..=8 {
        let value = read_sized(&mut old)?;
        let is_zero = NUMERIC_TAGS.contains(&tag) && value.iter().all(|&byte| byte == 0);
        fields.extend((!value.is_empty() && !is_zero).then_some((tag, value)));
    }
    while let Ok(tag) = old.try_get_u8() {
        fields.push((*NEW_TAGS.get(usize::from(tag).checked_sub(1)?)?, read_sized(&mut old)?));
    }
    fields.sort_unstable();
    for (tag, value) in fields {
        new.push(tag);
        write_sized(value, &mut new);
    }
    Some((new, ttl_ms))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_gets_its_new_tag_and_a_new_record_is_left_alone() {
        let bytes = |text: &str| hex::decode(text.replace(' ', "")).unwrap();
        let old = bytes(concat!(
            "00 00616263646566676800000000000003e80000ea60",
            "0002c3a9 0000 0000 000163 00020009 00020000 000100 000600016b000176",
            "01000101 02000102 03000100 0400020002 05000105 06000106 07000107 08000108",
            "09000101 0a000101 0b00010b 0c00010c 0d00020003",
        ));
        let new = bytes(concat!(
            "2d 00616263646566676800000000000003e80000ea60",
            "010002c3a9 04000163 0500020009 08000600016b000176",
            "09000101 0a000102 0b00020002 0c000105 0d000101 0e000101 0f00010b",
            "40000106 41000107 42000108 80000100 8100020003 c000010c",
        ));
        assert_eq!(convert(&new), None);
        assert_eq!(convert(&old), Some((new, 60_000)));
    }
}
