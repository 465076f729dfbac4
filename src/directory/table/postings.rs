//! The slots that have each value of one attribute.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

use compact_str::CompactString;
use fixedbitset::FixedBitSet;

use super::Slot;

/// A value is kept as a bit for every slot once one server in this many has it, and as a list again
/// below a quarter of that. So no choice of values takes more than 32 bytes a server.
const COMMON: usize = 64;

#[derive(Default)]
pub(super) struct Postings(BTreeMap<CompactString, Posting>);

pub(super) enum Posting {
    /// In order.
    Few(Vec<Slot>),
    Many {
        slots: FixedBitSet,
        count: usize,
    },
}

impl Postings {
    /// `servers` is the size of the game.
    pub(super) fn insert(&mut self, value: CompactString, slot: Slot, servers: usize) {
        let posting = self.0.entry(value).or_insert(Posting::Few(Vec::new()));
        posting.set(slot, true);
        posting.suit(servers);
    }

    pub(super) fn remove(&mut self, value: &str, slot: Slot, servers: usize) {
        let Some(posting) = self.0.get_mut(value) else { return };
        posting.set(slot, false);
        posting.suit(servers);
        if posting.count() == 0 {
            self.0.remove(value);
        }
    }

    pub(super) fn get(&self, value: &str) -> Option<&Posting> {
        self.0.get(value)
    }

    /// In the order of their values.
    pub(super) fn starting_with(&self, prefix: &str) -> impl Iterator<Item = (&str, &Posting)> {
        let later = self.0.range::<str, _>((Included(prefix), Unbounded));
        later
            .map(|(value, posting)| (value.as_str(), posting))
            .take_while(move |(value, _)| value.starts_with(prefix))
    }
}

impl Posting {
    pub(super) fn count(&self) -> usize {
        match self {
            Self::Few(slots) => slots.len(),
            Self::Many { count, .. } => *count,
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

    /// `set` must have room for every slot.
    pub(super) fn remove_from(&self, set: &mut FixedBitSet) {
        match self {
            Self::Few(slots) => slots.iter().for_each(|&slot| set.remove(slot as usize)),
            Self::Many { slots, .. } => set.difference_with(slots),
        }
    }

    fn set(&mut self, slot: Slot, has_it: bool) {
        match self {
            Self::Few(slots) => match (slots.binary_search(&slot), has_it) {
                (Err(place), true) => slots.insert(place, slot),
                (Ok(place), false) => drop(slots.remove(place)),
                _ => {}
            },
            Self::Many { slots, count } => {
                *count = *count + usize::from(has_it) - usize::from(slots.contains(slot as usize));
                slots.grow(slot as usize + 1);
                slots.set(slot as usize, has_it);
            }
        }
    }

    fn suit(&mut self, servers: usize) {
        match self {
            Self::Few(slots) if slots.len() * COMMON > servers => {
                let (count, slots) = (slots.len(), slots.iter().map(|&slot| slot as usize));
                *self = Self::Many { slots: slots.collect(), count };
            }
            Self::Few(slots) if slots.len() < slots.capacity() / 4 => slots.shrink_to_fit(),
            Self::Many { slots, count } if *count * 4 * COMMON < slots.len() => {
                *self = Self::Few(slots.ones().map(|slot| slot as Slot).collect());
            }
            _ => {}
        }
    }
}
