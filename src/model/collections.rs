//! Two things that the standard collections lack.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::hash::Hash;

/// The least `count` of `items`, in order, without sorting the rest.
pub(crate) fn least_by<T>(
    items: &mut [T],
    count: usize,
    order: impl Fn(&T, &T) -> Ordering,
) -> &[T] {
    let least =
        if count < items.len() { items.select_nth_unstable_by(count, &order).0 } else { items };
    least.sort_unstable_by(order);
    least
}

/// Gives back the memory of a map that has mostly emptied.
pub(crate) fn shrink<K: Eq + Hash, V>(map: &mut HashMap<K, V>) {
    if map.capacity() > 64.max(8 * map.len()) {
        map.shrink_to(2 * map.len());
    }
}
