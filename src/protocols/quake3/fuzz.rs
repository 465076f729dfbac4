//! This folder's part of [`crate::fuzz`].

use super::spread;

/// A list comes back whole, whatever addresses it has.
pub(crate) fn spread_list(bytes: &[u8]) {
    let sorted = |bytes: &[u8]| {
        let mut endpoints: Vec<_> = spread::read(bytes).collect();
        endpoints.sort();
        endpoints
    };
    let endpoints = sorted(bytes);
    assert_eq!(sorted(&spread::spread(&endpoints)), endpoints);
}
