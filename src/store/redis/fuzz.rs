//! This folder's part of [`crate::fuzz`].

pub(crate) fn feed_entry(bytes: &[u8]) {
    super::feed::Change::read(bytes);
}
