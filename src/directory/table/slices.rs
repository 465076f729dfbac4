//! A number for each slot, kept as one set of slots for each of its bits.
//!
//! A comparison is then a few passes over sets, whatever the numbers are, and a change of a number
//! only flips bits: nothing is kept in order. This is O'Neil and Quass's bit-sliced index.

use fixedbitset::FixedBitSet;

use super::{Slot, count_up_to};

/// From the lowest bit up to the highest that any number has had.
#[derive(Default)]
pub(super) struct Slices(Vec<FixedBitSet>);

impl Slices {
    /// A slot that is not in use has the number 0.
    pub(super) fn replace(&mut self, slot: Slot, old: u16, new: u16) {
        let bits = (u16::BITS - new.leading_zeros()) as usize;
        self.0.resize_with(self.0.len().max(bits), FixedBitSet::new);
        for (bit, slice) in self.0.iter_mut().enumerate() {
            if (old ^ new) >> bit & 1 == 1 {
                slice.grow(slot as usize + 1);
                slice.toggle(slot as usize);
            }
        }
    }

    pub(super) fn get(&self, slot: Slot) -> u16 {
        let bits = self.0.iter().rev().map(|slice| slice.contains(slot as usize));
        bits.fold(0, |number, bit| number << 1 | u16::from(bit))
    }

    /// Those of `within` whose number is `least` or more.
    pub(super) fn at_least(&self, within: &FixedBitSet, least: u32) -> FixedBitSet {
        if least >> self.0.len() != 0 {
            return FixedBitSet::new();
        }
        // After each step: the slots whose bits so far make at least what those of `least` make.
        let mut enough = within.clone();
        for (bit, slice) in self.0.iter().enumerate().skip(least.trailing_zeros() as usize) {
            if least >> bit & 1 == 1 {
                enough.intersect_with(slice)
            } else {
                enough.union_with(slice)
            }
        }
        enough.intersect_with(within);
        enough
    }

    /// Finds the `wanted` slots, at least one, of `within` that have the highest numbers. Returns those that are
    /// surely among them, and those that tie for the places left.
    pub(super) fn highest(&self, within: FixedBitSet, wanted: usize) -> [FixedBitSet; 2] {
        let (mut sure, mut tied, mut left) = (FixedBitSet::new(), within, wanted);
        for slice in self.0.iter().rev() {
            let both = tied.as_slice().iter().zip(slice.as_slice()).map(|(a, b)| a & b);
            let count = count_up_to(left, both);
            if count == left {
                tied.intersect_with(slice);
            } else if count > 0 {
                let mut higher = tied.clone();
                higher.intersect_with(slice);
                tied.difference_with(&higher);
                sure.union_with(&higher);
                left -= count;
            }
        }
        [sure, tied]
    }
}
