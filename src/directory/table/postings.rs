//! An inverted index of one attribute, which maps each value to the slots that have it.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};

use compact_str::CompactString;
use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::RowSlot;

/// A posting changes from a list to a bit set when more than one server in this many has its value, and back
/// to a list below a quarter of that share. So whatever values servers choose, a posting takes at most 32
/// bytes for each server in it.
const COMMON: usize = 64;

pub(super) struct Postings {
    by_value: BTreeMap<CompactString, Posting>,
    /// The values that at least two servers have, most common first. It is `None` unless the attribute is a
    /// facet. Values of a single server are left out, so that a game whose values are all distinct does not
    /// store each of them twice.
    by_count: Option<BTreeSet<(Reverse<usize>, CompactString)>>,
}

/// The set of slots that have one value: a list if they are few, or a bit set if they are many.
pub(super) enum Posting {
    /// The slots in ascending order.
    Few(SmallVec<[RowSlot; 4]>),
    Many {
        slots: FixedBitSet,
        count: usize,
    },
}

impl Postings {
    /// Creates an empty index. [`Self::commonest`] works only if `is_facet` is true.
    pub(super) fn new(is_facet: bool) -> Self {
        Self { by_value: BTreeMap::new(), by_count: is_facet.then(BTreeSet::new) }
    }

    /// Records whether `slot` has `value`. `servers` is the number of servers in the game.
    pub(super) fn set(
        &mut self,
        value: CompactString,
        slot: RowSlot,
        has_it: bool,
        servers: usize,
    ) {
        let mut entry = match self.by_value.entry(value) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(Posting::Few(SmallVec::new())),
        };
        let before = entry.get().count();
        entry.get_mut().set(slot, has_it);
        entry.get_mut().choose_representation(servers);
        let after = entry.get().count();
        if let Some(by_count) = &mut self.by_count
            && before.max(after) > 1
            && !entry.key().is_empty()
        {
            let mut ranked = (Reverse(before), entry.key().clone());
            by_count.remove(&ranked);
            ranked.0 = Reverse(after);
            by_count.extend((after > 1).then_some(ranked));
        }
        if after == 0 {
            entry.remove();
        }
    }

    /// Returns the number of distinct values.
    pub(super) fn len(&self) -> usize {
        self.by_value.len()
    }

    pub(super) fn get(&self, value: &str) -> Option<&Posting> {
        self.by_value.get(value)
    }

    /// Returns the postings of all values that start with `prefix`. It computes the first string after that
    /// range by incrementing the prefix's last character, so it does not have to compare each value.
    pub(super) fn starting_with(&self, prefix: &str) -> impl Iterator<Item = &Posting> {
        let stem = prefix.trim_end_matches(char::MAX);
        let end = stem
            .char_indices()
            .next_back()
            .and_then(|(at, last)| Some(format!("{}{}", &stem[..at], (last..=char::MAX).nth(1)?)));
        let end = end.as_deref().map_or(Unbounded, Excluded);
        self.by_value.range::<str, _>((Included(prefix), end)).map(|(_, posting)| posting)
    }

    /// Returns the `limit` most common non-empty values with their counts. Ties are ordered by value.
    pub(super) fn commonest(&self, limit: usize) -> Vec<(String, usize)> {
        let shared = self.by_count.iter().flatten().map(|(Reverse(count), value)| (value, *count));
        // Values of a single server are not in `by_count`, so they come from a scan of all values. That scan
        // runs only if fewer than `limit` values are shared, so it has few entries to skip.
        let all = self.by_value.iter().map(|(value, posting)| (value, posting.count()));
        let single = all.filter(|&(value, count)| count == 1 && !value.is_empty());
        shared.chain(single).take(limit).map(|(value, count)| (value.to_string(), count)).collect()
    }
}

impl Posting {
    pub(super) fn count(&self) -> usize {
        match self {
            Self::Few(slots) => slots.len(),
            Self::Many { count, .. } => *count,
        }
    }

    pub(super) fn first(&self) -> Option<RowSlot> {
        match self {
            Self::Few(slots) => slots.first().copied(),
            Self::Many { slots, .. } => slots.minimum().map(|slot| slot as RowSlot),
        }
    }

    /// Counts this posting's slots that are also in `set`.
    pub(super) fn count_in(&self, set: &FixedBitSet) -> usize {
        match self {
            Self::Few(slots) => slots.iter().filter(|&&slot| set.contains(slot as usize)).count(),
            Self::Many { slots, .. } => slots.intersection_count(set),
        }
    }

    pub(super) fn add_to(&self, set: &mut FixedBitSet) {
        match self {
            Self::Few(slots) => set.extend(slots.iter().map(|&slot| slot as usize)),
            Self::Many { slots, .. } => set.union_with(slots),
        }
    }

    pub(super) fn keep_in(&self, set: &mut FixedBitSet) {
        match self {
            Self::Few(slots) => {
                let kept = slots.iter().map(|&slot| slot as usize).filter(|&it| set.contains(it));
                let mut rest = FixedBitSet::with_capacity(set.len());
                rest.extend(kept);
                *set = rest;
            }
            Self::Many { slots, .. } => set.intersect_with(slots),
        }
    }

    /// Removes this posting's slots from `set`, which must be long enough to hold every slot of the table.
    pub(super) fn remove_from(&self, set: &mut FixedBitSet) {
        match self {
            Self::Few(slots) => slots.iter().for_each(|&slot| set.remove(slot as usize)),
            Self::Many { slots, .. } => set.difference_with(slots),
        }
    }

    fn set(&mut self, slot: RowSlot, has_it: bool) {
        match self {
            Self::Few(slots) => match (slots.binary_search(&slot), has_it) {
                (Err(offset), true) => slots.insert(offset, slot),
                (Ok(offset), false) => drop(slots.remove(offset)),
                _ => {}
            },
            Self::Many { slots, count } => {
                *count = *count + usize::from(has_it) - usize::from(slots.contains(slot as usize));
                slots.grow(slot as usize + 1);
                slots.set(slot as usize, has_it);
            }
        }
    }

    fn choose_representation(&mut self, servers: usize) {
        match self {
            Self::Few(slots) if slots.len() * COMMON > servers => {
                let (count, slots) = (slots.len(), slots.iter().map(|&slot| slot as usize));
                *self = Self::Many { slots: slots.collect(), count };
            }
            Self::Few(slots) if slots.spilled() && slots.len() < slots.capacity() / 4 => {
                slots.shrink_to_fit()
            }
            Self::Many { slots, count } if *count * 4 * COMMON < slots.len() => {
                *self = Self::Few(slots.ones().map(|slot| slot as RowSlot).collect());
            }
            _ => {}
        }
    }
}
