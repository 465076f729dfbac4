//! A list of slots, sorted by a key that the rows hold. The list is split into short vectors, called runs,
//! and stores only one key per run, so it takes little more than four bytes per slot.

use super::RowSlot;

/// The maximum number of slots in a run. It is small enough that shifting a run on every insertion or removal
/// is cheap.
const LONGEST_RUN: usize = 256;

pub(super) struct SortedSlots<Key> {
    /// The slots in sorted order, split into runs. No run is empty.
    runs: Vec<Vec<RowSlot>>,
    /// The separator keys. Every key in `runs[i]` is at most `fences[i]`, and every key in later runs is
    /// greater. A search can therefore find the right run without reading rows, which are scattered in
    /// memory.
    fences: Vec<Key>,
}

impl<Key> Default for SortedSlots<Key> {
    fn default() -> Self {
        Self { runs: Vec::new(), fences: Vec::new() }
    }
}

/// The index of a run, and an offset in that run. The offset may be one past the run's last slot.
#[derive(Clone, Copy)]
pub(super) struct SortedPosition(usize, usize);

impl<Key> SortedSlots<Key> {
    /// Returns the position at which a key is or would be inserted. The two predicates say whether a fence,
    /// or a slot's key, sorts before that key.
    pub(super) fn seek(
        &self,
        fence_is_before: impl Fn(&Key) -> bool,
        slot_is_before: impl Fn(RowSlot) -> bool,
    ) -> SortedPosition {
        let run = partition_point(&self.fences, fence_is_before);
        let slots = self.runs.get(run).map_or(&[][..], Vec::as_slice);
        SortedPosition(run, partition_point(slots, |&slot| slot_is_before(slot)))
    }

    pub(super) fn get(&self, SortedPosition(run, offset): SortedPosition) -> Option<RowSlot> {
        self.runs.get(run)?.get(offset).copied()
    }

    /// Returns the slots from the given position to the end, one slice per run.
    pub(super) fn runs_from(
        &self,
        SortedPosition(run, offset): SortedPosition,
    ) -> impl Iterator<Item = &[RowSlot]> {
        let first = self.runs.get(run).map(|run| &run[offset..]);
        first.into_iter().chain(self.runs.iter().skip(run + 1).map(Vec::as_slice))
    }

    pub(super) fn set(&mut self, SortedPosition(run, offset): SortedPosition, slot: RowSlot) {
        self.runs[run][offset] = slot;
    }

    /// Inserts `slot` at the given position, first splitting the run if it is full. `key_of` supplies the new
    /// fence for a split, and is never called with `slot` itself.
    pub(super) fn insert(
        &mut self,
        SortedPosition(mut run, mut offset): SortedPosition,
        slot: RowSlot,
        key_of: impl FnOnce(RowSlot) -> Key,
    ) {
        const HALF: usize = LONGEST_RUN / 2;
        let Some(slots) = self.runs.get_mut(run) else { return self.runs.push(vec![slot]) };
        if slots.len() == LONGEST_RUN {
            let mut upper = Vec::with_capacity(LONGEST_RUN);
            upper.extend(slots.drain(HALF..));
            self.fences.insert(run, key_of(slots[HALF - 1]));
            self.runs.insert(run + 1, upper);
            if offset >= HALF {
                (run, offset) = (run + 1, offset - HALF);
            }
        }
        self.runs[run].insert(offset, slot);
    }

    pub(super) fn remove(&mut self, SortedPosition(run, offset): SortedPosition) {
        let slots = &mut self.runs[run];
        slots.remove(offset);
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

/// Like `slice::partition_point`, but it tests up to eight items per round, so that their cache misses
/// overlap.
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
        let (mut sorted, mut set) = (SortedSlots::default(), BTreeSet::new());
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
