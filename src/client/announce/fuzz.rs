//! The fuzz target for the announcer's private parsers. [`crate::fuzz`] calls it.

use super::{hosting, keys};

/// Parses `bytes` as the tracker's stream of join events, delivered in small chunks, and then as a key file.
pub(crate) fn host_input(bytes: &[u8]) {
    let mut unread = Vec::new();
    for part in bytes.chunks(37) {
        unread.extend(part);
        let _ = hosting::take_events(&mut unread);
        assert!(!unread.windows(2).any(|pair| pair == b"\n\n"));
    }
    keys::secrets(&String::from_utf8_lossy(bytes), 2);
}
