//! Finds the slots that match a filter, in short steps between which the table may change.
//!
//! First the index gives a set of candidates, in one step. Each text condition then makes one pass over the
//! texts of the remaining candidates. Finally, the slots that changed during the scan are tested one by one,
//! so the result is exact for the table as it is at the last step. If the table has no index, or the filter
//! names specific servers, all the candidates are tested one by one instead.

use fixedbitset::FixedBitSet;

use super::active_scans::ChangedSlots;
use super::texts::BLOCK;
use super::{RowSlot, ServerTable};
use crate::directory::filter::{Filter, FilterMatcher, TextCondition, has_pair};
use crate::directory::range::NumberRange;
use crate::model::Endpoint;

/// A step ends once it has read this many bytes, which takes about 0.1 ms.
const STEP_BYTES: usize = 256 << 10;
/// The cost of locating one slot's `meta` pairs, as the number of bytes that could be read in that time.
const BYTES_PER_SLOT: usize = 64;
/// The cost of comparing one slot's number with a range, in the same unit.
const BYTES_PER_NUMBER: usize = 2;
/// The cost of testing one row against the complete filter, in the same unit.
const BYTES_PER_ROW: usize = 16 * BYTES_PER_SLOT;

pub(in crate::directory) struct FilterScan<'a> {
    matcher: FilterMatcher<'a>,
    /// The slots that may still match. Once [`Self::step`] returns true, these are exactly the matches.
    matches: FixedBitSet,
    /// The index in `matcher.texts` of the text condition that is being applied.
    condition: usize,
    /// The next block of slots to which that condition will be applied.
    block: usize,
    /// The slots that meet the current text condition, in the blocks that have been read so far.
    found: FixedBitSet,
    /// The slots that still have to be tested one by one against the complete filter.
    untried: FixedBitSet,
    changed: ChangedSlots,
}

impl<'a> FilterScan<'a> {
    /// Starts a scan. If the filter asks for specific servers by id or address, `named` must yield the
    /// addresses of their rows.
    pub(in crate::directory) fn new(
        table: &ServerTable,
        filter: &'a Filter,
        named: impl Iterator<Item = Endpoint>,
    ) -> Self {
        let (rows, none) = (&table.rows, FixedBitSet::new);
        let (matches, untried) = match &table.index {
            _ if !filter.servers.is_empty() => {
                (none(), named.filter_map(|it| Some(rows.find(it).1? as usize)).collect())
            }
            Some(index) => (index.matches(rows, filter), none()),
            None => (none(), rows.all()),
        };
        let (matcher, changed) = (filter.matcher(), table.active_scans.watch());
        Self { matcher, matches, condition: 0, block: 0, found: none(), untried, changed }
    }

    /// Runs one step, and returns true if [`Self::matches`] is now exact for `table`. If the table changes
    /// after that, further steps bring the result up to date again.
    pub(in crate::directory) fn step(&mut self, table: &ServerTable) -> bool {
        let mut bytes = 0;
        while self.condition < self.matcher.texts.len() {
            while self.block * BLOCK < self.matches.len() {
                if bytes >= STEP_BYTES {
                    return false;
                }
                bytes += match self.matcher.texts[self.condition] {
                    TextCondition::Range(key, range) => self.compare_blocks(table, key, range),
                    _ => self.read_block(table),
                };
            }
            self.matches &= std::mem::take(&mut self.found);
            (self.condition, self.block) = (self.condition + 1, 0);
        }
        self.untried |= std::mem::take(&mut *self.changed.lock());
        self.matches.grow(self.untried.len());
        let untried = std::mem::take(&mut self.untried);
        for slot in untried.ones() {
            if bytes >= STEP_BYTES {
                self.untried = untried.clone();
                self.untried.remove_range(..slot);
                return false;
            }
            let view = (slot < table.rows.len()).then(|| table.rows.view(slot as RowSlot));
            self.matches.set(slot, view.is_some_and(|view| self.matcher.matches(view)));
            let text_bytes = view.map_or(0, |view| view.texts.bytes());
            bytes += BYTES_PER_ROW + text_bytes * (1 + self.matcher.texts.len());
        }
        true
    }

    pub(in crate::directory) fn matches(&mut self) -> &mut FixedBitSet {
        &mut self.matches
    }

    /// Applies a range to as many blocks as one step allows, and returns roughly how many bytes it read.
    fn compare_blocks(
        &mut self,
        ServerTable { rows, .. }: &ServerTable,
        key: &str,
        range: NumberRange,
    ) -> usize {
        const WORD: usize = usize::BITS as usize;
        let (column, mut bytes) = (rows.numbers.get(key, rows.len()), 0);
        self.found.grow(self.matches.len().next_multiple_of(BLOCK));
        for words in self.found.as_mut_slice().chunks_mut(BLOCK / WORD).skip(self.block) {
            let numbers = column.block(self.block, |slot| {
                let pairs = if slot < rows.len() { rows.pairs.get(slot as RowSlot) } else { "" };
                bytes += 2 * BYTES_PER_SLOT + pairs.len();
                pairs
            });
            for (word, numbers) in
                words.iter_mut().zip(numbers.into_iter().flat_map(|it| it.as_chunks::<WORD>().0))
            {
                *word = (0..WORD)
                    .fold(0, |word, bit| word | usize::from(range.contains(numbers[bit])) << bit);
            }
            (self.block, bytes) = (self.block + 1, bytes + BYTES_PER_NUMBER * BLOCK);
            if bytes >= STEP_BYTES {
                break;
            }
        }
        bytes
    }

    /// Applies the current text condition to the next block, and returns roughly how many bytes it read.
    fn read_block(&mut self, ServerTable { rows, .. }: &ServerTable) -> usize {
        let block = self.block;
        self.block += 1;
        let slots = block * BLOCK..self.matches.len().min((block + 1) * BLOCK);
        if !self.matches.contains_any_in_range(slots.clone()) {
            return 0;
        }
        self.found.grow(self.matches.len().next_multiple_of(BLOCK));
        let mut found = |slot| self.found.insert(slot);
        match &self.matcher.texts[self.condition] {
            TextCondition::Name(needle) => rows.names.find(block, needle, found),
            TextCondition::Word(needle) => {
                rows.names.find(block, needle, &mut found)
                    + rows.keywords.find(block, needle, found)
            }
            TextCondition::Meta(key, wanted) => {
                let mut bytes = 0;
                for slot in slots.filter(|&slot| self.matches.contains(slot)) {
                    let pairs = rows.pairs.get(slot as RowSlot);
                    bytes += BYTES_PER_SLOT + pairs.len();
                    if has_pair(pairs, key, wanted) {
                        found(slot);
                    }
                }
                bytes
            }
            TextCondition::Range(..) => unreachable!("`compare_blocks` applies ranges"),
        }
    }
}
