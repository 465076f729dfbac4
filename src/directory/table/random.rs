//! An even draw from a set of slots.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;

use super::{Slot, count};

/// Any `wanted` of the slots, or all of them, in no telling order.
pub(super) fn draw(slots: &FixedBitSet, wanted: usize) -> Vec<Slot> {
    let total = count(slots);
    let mut drawn: Vec<_> = if wanted >= total {
        slots.ones().map(|slot| slot as Slot).collect()
    } else {
        at_ranks(slots, distinct_below(total, wanted))
    };
    fastrand::shuffle(&mut drawn);
    drawn
}

/// Floyd's way, whose work does not grow with `end`.
fn distinct_below(end: usize, wanted: usize) -> BTreeSet<usize> {
    let mut numbers = BTreeSet::new();
    for highest in end - wanted..end {
        if !numbers.insert(fastrand::usize(..=highest)) {
            numbers.insert(highest);
        }
    }
    numbers
}

/// The slots that have so many others before them.
fn at_ranks(slots: &FixedBitSet, ranks: BTreeSet<usize>) -> Vec<Slot> {
    let (words, mut word, mut before) = (slots.as_slice(), 0, 0);
    let slot = |rank: usize| {
        while before + words[word].count_ones() as usize <= rank {
            before += words[word].count_ones() as usize;
            word += 1;
        }
        let rest = (before..rank).fold(words[word], |bits, _| bits & (bits - 1));
        word as Slot * usize::BITS + rest.trailing_zeros()
    };
    ranks.into_iter().map(slot).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slot_is_as_likely_to_be_drawn_and_to_come_first() {
        fastrand::seed(1);
        let slots: FixedBitSet = [0, 1, 63, 64, 500].into_iter().collect();
        let mut seen = [[0; 501]; 2];
        for _ in 0..10_000 {
            let drawn = draw(&slots, 2);
            assert!(drawn.len() == 2 && drawn[0] != drawn[1]);
            seen.iter_mut().zip(drawn).for_each(|(seen, slot)| seen[slot as usize] += 1);
        }
        assert!(seen.iter().all(|seen| slots.ones().all(|it| (1850..2150).contains(&seen[it]))));
    }
}
