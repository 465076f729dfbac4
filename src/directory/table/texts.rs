//! One text for each slot, laid end to end so that a search streams through them.

use fixedbitset::FixedBitSet;
use memchr::memmem::Finder;

use super::Slot;

/// Long enough for a search to get up to speed, and short enough to shift for every change.
const BLOCK: usize = 128;

#[derive(Default)]
pub(super) struct Texts(Vec<Block>);

#[derive(Default)]
struct Block {
    text: String,
    /// Where each slot's text ends. It stops at the last that is not empty, so those cost nothing.
    ends: Vec<u32>,
}

impl Texts {
    pub(super) fn get(&self, slot: Slot) -> &str {
        let (block, place) = (slot as usize / BLOCK, slot as usize % BLOCK);
        let block = self.0.get(block).filter(|block| place < block.ends.len());
        block.map_or("", |block| &block.text[block.start(place)..block.ends[place] as usize])
    }

    pub(super) fn set(&mut self, slot: Slot, text: &str) {
        if self.get(slot) == text {
            return;
        }
        let (block, place) = (slot as usize / BLOCK, slot as usize % BLOCK);
        self.0.resize_with(self.0.len().max(block + 1), Block::default);
        self.0[block].set(place, text);
        while self.0.pop_if(|block| block.ends.is_empty()).is_some() {}
    }

    /// Adds to `found` the slots whose text contains `needle`, which must not be empty.
    pub(super) fn find(&self, needle: &str, found: &mut FixedBitSet) {
        let finder = Finder::new(needle);
        for (first, Block { text, ends }) in (0..).step_by(BLOCK).zip(&self.0) {
            let (mut from, mut place) = (0, 0);
            while let Some(start) = finder.find(&text.as_bytes()[from..]).map(|at| from + at) {
                while ends[place] as usize <= start {
                    place += 1;
                }
                // A hit that runs on into the next text is none, and leaves no room for a later one.
                from = ends[place] as usize;
                if start + needle.len() <= from {
                    found.insert(first + place);
                }
            }
        }
    }
}

impl Block {
    fn start(&self, place: usize) -> usize {
        place.checked_sub(1).map_or(0, |previous| self.ends[previous] as usize)
    }

    fn set(&mut self, place: usize, text: &str) {
        self.ends.resize(self.ends.len().max(place + 1), self.text.len() as u32);
        let old = self.start(place)..self.ends[place] as usize;
        // Doubling would leave a quarter of all this memory unused.
        if self.text.len() + text.len() - old.len() > self.text.capacity() {
            self.text.reserve_exact(text.len() + self.text.len() / 8);
        }
        for end in &mut self.ends[place..] {
            *end = *end + text.len() as u32 - old.len() as u32;
        }
        self.text.replace_range(old, text);
        while self.ends.last().is_some_and(|&end| end as usize == self.start(self.ends.len() - 1)) {
            self.ends.pop();
        }
        if self.text.len() < self.text.capacity() / 2 {
            self.text.shrink_to_fit();
        }
    }
}
