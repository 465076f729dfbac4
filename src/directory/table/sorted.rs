//! Slots in the order of a key that they do not hold, at four bytes each.

use super::Slot;

/// Short enough to shift for every change.
const LONGEST_RUN: usize = 256;

/// No run is empty. A key is found through `is_before`, which tells the slots that come before it.
#[derive(Default)]
pub(super) struct Sorted(Vec<Vec<Slot>>);

/// A run, and a place in it or just after it.
#[derive(Clone, Copy)]
pub(super) struct Position(usize, usize);

impl Sorted {
    /// That of the first slot which is not before the key.
    pub(super) fn seek(&self, is_before: impl Fn(Slot) -> bool) -> Position {
        let but_last = &self.0[..self.0.len().saturating_sub(1)];
        let run = partition_point(but_last, |run| is_before(run[run.len() - 1]));
        let slots = self.0.get(run).map_or(&[][..], Vec::as_slice);
        Position(run, partition_point(slots, |&slot| is_before(slot)))
    }

    pub(super) fn get(&self, Position(run, place): Position) -> Option<Slot> {
        self.0.get(run)?.get(place).copied()
    }

    /// The slots from there on.
    pub(super) fn runs_from(
        &self,
        Position(run, place): Position,
    ) -> impl Iterator<Item = &[Slot]> {
        let first = self.0.get(run).map(|run| &run[place..]);
        first.into_iter().chain(self.0.iter().skip(run + 1).map(Vec::as_slice))
    }

    pub(super) fn set(&mut self, Position(run, place): Position, slot: Slot) {
        self.0[run][place] = slot;
    }

    pub(super) fn insert(&mut self, Position(run, place): Position, slot: Slot) {
        let Some(slots) = self.0.get_mut(run) else { return self.0.push(vec![slot]) };
        slots.insert(place, slot);
        if slots.len() == LONGEST_RUN {
            let upper = slots.split_off(LONGEST_RUN / 2);
            self.0.insert(run + 1, upper);
        }
    }

    pub(super) fn remove(&mut self, Position(run, place): Position) {
        let slots = &mut self.0[run];
        slots.remove(place);
        if slots.is_empty() {
            self.0.remove(run);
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
