//! Draws a uniform random sample from a set of slots, for `sort=random`.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;

use super::{RowSlot, count};

/// Returns `wanted` randomly chosen slots, or all of them if there are no more than that, in random order.
pub(super) fn draw(slots: &FixedBitSet, wanted: usize) -> Vec<RowSlot> {
    let total = count(slots);
    let mut drawn: Vec<_> = if wanted >= total {
        slots.ones().map(|slot| slot as RowSlot).collect()
    } else {
        at_ranks(slots, distinct_below(total, wanted))
    };
    fastrand::shuffle(&mut drawn);
    drawn
}

/// Picks `wanted` distinct random numbers below `end` with Floyd's sampling algorithm, whose cost does not
/// depend on `end`.
fn distinct_below(end: usize, wanted: usize) -> BTreeSet<usize> {
    let mut numbers = BTreeSet::new();
    for highest in end - wanted..end {
        if !numbers.insert(fastrand::usize(..=highest)) {
            numbers.insert(highest);
        }
    }
    numbers
}

/// Returns, for each rank n in `ranks`, the slot of the nth set bit in `slots`, counting from 0.
fn at_ranks(slots: &FixedBitSet, ranks: BTreeSet<usize>) -> Vec<RowSlot> {
    let (words, mut word, mut before) = (slots.as_slice(), 0, 0);
    let slot = |rank: usize| {
        while before + words[word].count_ones() as usize <= rank {
            before += words[word].count_ones() as usize;
            word += 1;
        }
        let rest = (before..rank).fold(words[word], |bits, _| bits & (bits - 1));
        word as RowSlot * usize::BITS + rest.trailing_zeros()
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
