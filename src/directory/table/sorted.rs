//! Slots in the order of their keys, at little more than four bytes each: only one key a run is held.

use super::Slot;

/// Short enough to shift for every change.
const LONGEST_RUN: usize = 256;

pub(super) struct Sorted<Key> {
    /// None is empty.
    runs: Vec<Vec<Slot>>,
    /// One between each two runs: no key before it is greater, and all after it are. So finding a
    /// run reads none of the rows, which lie all over memory.
    fences: Vec<Key>,
}

impl<Key> Default for Sorted<Key> {
    fn default() -> Self {
        Self { runs: Vec::new(), fences: Vec::new() }
    }
}

/// A run, and a place in it or just after it.
#[derive(Clone, Copy)]
pub(super) struct Position(usize, usize);

impl<Key> Sorted<Key> {
    /// Where a key is or belongs, given tests for the fences and the slots that come before it.
    pub(super) fn seek(
        &self,
        fence_is_before: impl Fn(&Key) -> bool,
        slot_is_before: impl Fn(Slot) -> bool,
    ) -> Position {
        let run = partition_point(&self.fences, fence_is_before);
        let slots = self.runs.get(run).map_or(&[][..], Vec::as_slice);
        Position(run, partition_point(slots, |&slot| slot_is_before(slot)))
    }

    pub(super) fn get(&self, Position(run, place): Position) -> Option<Slot> {
        self.runs.get(run)?.get(place).copied()
    }

    /// The slots from there on.
    pub(super) fn runs_from(
        &self,
        Position(run, place): Position,
    ) -> impl Iterator<Item = &[Slot]> {
        let first = self.runs.get(run).map(|run| &run[place..]);
        first.into_iter().chain(self.runs.iter().skip(run + 1).map(Vec::as_slice))
    }

    pub(super) fn set(&mut self, Position(run, place): Position, slot: Slot) {
        self.runs[run][place] = slot;
    }

    /// `key_of` is asked only about the other slots.
    pub(super) fn insert(
        &mut self,
        Position(mut run, mut place): Position,
        slot: Slot,
        key_of: impl FnOnce(Slot) -> Key,
    ) {
        const HALF: usize = LONGEST_RUN / 2;
        let Some(slots) = self.runs.get_mut(run) else { return self.runs.push(vec![slot]) };
        if slots.len() == LONGEST_RUN {
            let mut upper = Vec::with_capacity(LONGEST_RUN);
            upper.extend(slots.drain(HALF..));
            self.fences.insert(run, key_of(slots[HALF - 1]));
            self.runs.insert(run + 1, upper);
            if place >= HALF {
                (run, place) = (run + 1, place - HALF);
            }
        }
        self.runs[run].insert(place, slot);
    }

    pub(super) fn remove(&mut self, Position(run, place): Position) {
        let slots = &mut self.runs[run];
        slots.remove(place);
        if slots.is_empty() {
            self.runs.remove(run);
            if !self.fences.is_empty() {
                self.fences.remove(run.saturating_sub(1));
            }
        } else if slots.len() < slots.capacity() / 8 {
            slots.shrink_to_fit();
        }
    }
}

/// As the slice's own, but it tries several items at a step, so that their waits for memory overlap.
fn partition_point<T>(items: &[T], is_before: impl Fn(&T) -> bool) -> usize {
    const TRIES: usize = 8;
    let (mut start, mut end) = (0, items.len());
    while start < end {
        let stride = (end - start).div_ceil(TRIES);
        let tried = items[start + stride - 1..end].iter().step_by(stride);
        start += stride * tried.filter(|item| is_before(item)).count();
        end = end.min(start + stride - 1);
    }
    start
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_set_as_runs_split_and_empty() {
        let (mut sorted, mut set) = (Sorted::default(), BTreeSet::new());
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..60 {
            let (start, is_adding) = (random.u32(..3000), round % 3 != 2);
            let mut slots = Vec::from_iter(start..start + random.u32(..1500));
            random.shuffle(&mut slots);
            for slot in slots {
                let position = sorted.seek(|&fence| fence < slot, |other| other < slot);
                assert_eq!(sorted.get(position) == Some(slot), set.contains(&slot));
                if is_adding && set.insert(slot) {
                    sorted.insert(position, slot, |other| other);
                } else if !is_adding && set.remove(&slot) {
                    sorted.remove(position);
                }
            }
            let after = sorted.seek(|&fence| fence <= start, |other| other <= start);
            assert!(sorted.runs_from(after).flatten().eq(set.range(start + 1..)));
        }
    }
}
