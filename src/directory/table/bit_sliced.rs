//! A bit-sliced index (O'Neil and Quass), which stores a number for each slot. For each bit position there is
//! one bit set, a *slice*, of the slots whose number has that bit set.
//!
//! Comparing all the numbers with a value takes one pass per slice, whatever the numbers are. Changing a
//! number only flips bits, because no sorted order has to be maintained.

use fixedbitset::FixedBitSet;

use super::{RowSlot, count_up_to};

/// The slices, from the least significant bit up to the highest bit that any stored number has ever had.
#[derive(Default)]
pub(super) struct BitSlicedIndex(Vec<FixedBitSet>);

impl BitSlicedIndex {
    /// Changes the slot's number from `old` to `new`. An unused slot has the number 0.
    pub(super) fn replace(&mut self, slot: RowSlot, old: u32, new: u32) {
        let bits = (u32::BITS - new.leading_zeros()) as usize;
        self.0.resize_with(self.0.len().max(bits), FixedBitSet::new);
        for (bit, slice) in self.0.iter_mut().enumerate() {
            if (old ^ new) >> bit & 1 == 1 {
                slice.grow(slot as usize + 1);
                slice.toggle(slot as usize);
            }
        }
    }

    pub(super) fn get(&self, slot: RowSlot) -> u32 {
        let bits = self.0.iter().rev().map(|slice| slice.contains(slot as usize));
        bits.fold(0, |number, bit| number << 1 | u32::from(bit))
    }

    /// Returns the slots in `within` whose number is at least `least`.
    pub(super) fn at_least(&self, within: &FixedBitSet, least: u32) -> FixedBitSet {
        if least.unbounded_shr(self.0.len() as u32) != 0 {
            return FixedBitSet::new();
        }
        // The comparison goes from the lowest bit up. After each iteration, `enough` has the slots whose low
        // bits, read as a number, are at least the same low bits of `least`.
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

    /// Finds the `wanted` slots in `within` that have the highest numbers. `wanted` must be at least 1.
    /// Returns two sets: the slots that are certainly among them, and the slots that tie for the remaining
    /// positions.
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
