//! Helpers for the standard collections: a partial sort, and shrinking a map.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::hash::Hash;

/// Returns the `count` smallest of `items`, sorted. The other items are moved but not sorted.
pub(crate) fn smallest_by<T>(
    items: &mut [T],
    count: usize,
    order: impl Fn(&T, &T) -> Ordering,
) -> &[T] {
    let least =
        if count < items.len() { items.select_nth_unstable_by(count, &order).0 } else { items };
    least.sort_unstable_by(order);
    least
}

/// Frees the spare capacity of a map that is less than one eighth full.
pub(crate) fn shrink<K: Eq + Hash, V>(map: &mut HashMap<K, V>) {
    if map.capacity() > 64.max(8 * map.len()) {
        map.shrink_to(2 * map.len());
    }
}
