//! Exposes the private `fair_order` module to the fuzz targets in [`crate::fuzz`].

use super::fair_order;

/// Checks that encoding a list of addresses and reading it back gives the same addresses, in some order.
pub(crate) fn fair_order_round_trip(bytes: &[u8]) {
    let sorted = |bytes: &[u8]| {
        let mut endpoints: Vec<_> = fair_order::read(bytes).collect();
        endpoints.sort();
        endpoints
    };
    let endpoints = sorted(bytes);
    assert_eq!(sorted(&fair_order::encode_fairly(&endpoints)), endpoints);
}
