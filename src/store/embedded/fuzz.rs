//! This folder's part of [`crate::fuzz`].

use super::saved::Saved;

pub(crate) fn saved_servers(mut bytes: &[u8]) {
    while let before @ 1.. = bytes.len() {
        if let Ok(saved) = Saved::read(&mut bytes) {
            let mut written = Vec::new();
            saved.write(&mut written);
            let parts = |Saved { listing, keys, left }| (listing, keys, left);
            assert_eq!(Saved::read(&mut &written[..]).map(parts), Ok(parts(saved)));
        }
        assert!(bytes.len() < before);
    }
}
