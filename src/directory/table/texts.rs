//! Columns that store one text per slot. The texts of a block of slots are concatenated, so that a search
//! reads memory sequentially.

use memchr::memmem::Finder;

use super::RowSlot;

/// The number of slots per block. It is large enough for a substring search to run at full speed, and small
/// enough that shifting a block's text on every change is cheap.
pub(super) const BLOCK: usize = 128;

/// A column for texts that are mostly unique, such as names. It stores each slot's text separately.
#[derive(Default)]
pub(super) struct TextColumn(Vec<TextBlock>);

/// A column for texts that many servers share. Each block stores and searches each distinct text only once.
#[derive(Default)]
pub(super) struct DeduplicatedTextColumn(Vec<DeduplicatedTextBlock>);

/// Up to [`BLOCK`] texts, concatenated in one string.
#[derive(Default)]
struct TextBlock {
    text: String,
    /// The byte offset in `text` at which each entry ends. Trailing empty entries are omitted to save memory.
    ends: Vec<u32>,
}

#[derive(Default)]
struct DeduplicatedTextBlock {
    distinct: TextBlock,
    /// For each slot, the index of its text in `distinct`, or [`NO_TEXT`] if its text is empty. Trailing
    /// `NO_TEXT` entries are omitted.
    offsets: Vec<u8>,
}

const NO_TEXT: u8 = BLOCK as u8;

fn split(slot: RowSlot) -> (usize, usize) {
    (slot as usize / BLOCK, slot as usize % BLOCK)
}

impl TextColumn {
    pub(super) fn get(&self, slot: RowSlot) -> &str {
        let (block, offset) = split(slot);
        self.0.get(block).map_or("", |block| block.get(offset))
    }

    pub(super) fn set(&mut self, slot: RowSlot, text: &str) {
        if self.get(slot) == text {
            return;
        }
        let (block, offset) = split(slot);
        self.0.resize_with(self.0.len().max(block + 1), TextBlock::default);
        self.0[block].set(offset, text);
        while self.0.pop_if(|block| block.ends.is_empty()).is_some() {}
    }

    /// Calls `found` for each slot in `block` whose text contains `needle`. Returns the number of bytes read.
    pub(super) fn find(
        &self,
        block: usize,
        needle: &Finder<'_>,
        mut found: impl FnMut(usize),
    ) -> usize {
        let Some(texts) = self.0.get(block) else { return 0 };
        texts.find(needle, |offset| found(block * BLOCK + offset));
        texts.text.len()
    }
}

impl DeduplicatedTextColumn {
    pub(super) fn get(&self, slot: RowSlot) -> &str {
        let (block, index) = split(slot);
        let text = |block| DeduplicatedTextBlock::get(block, index);
        self.0.get(block).map_or("", text)
    }

    pub(super) fn set(&mut self, slot: RowSlot, text: &str) {
        if self.get(slot) == text {
            return;
        }
        let (block, index) = split(slot);
        self.0.resize_with(self.0.len().max(block + 1), DeduplicatedTextBlock::default);
        self.0[block].set(index, text);
        while self.0.pop_if(|block| block.offsets.is_empty()).is_some() {}
    }

    /// Works like [`TextColumn::find`], but searches each distinct text only once.
    pub(super) fn find(
        &self,
        block: usize,
        needle: &Finder<'_>,
        mut found: impl FnMut(usize),
    ) -> usize {
        let Some(DeduplicatedTextBlock { distinct, offsets }) = self.0.get(block) else { return 0 };
        let mut hits = 0u128;
        distinct.find(needle, |offset| hits |= 1 << offset);
        if hits != 0 {
            for (slot, &offset) in (block * BLOCK..).zip(offsets) {
                if hits.unbounded_shr(offset.into()) & 1 == 1 {
                    found(slot);
                }
            }
        }
        distinct.text.len() + offsets.len()
    }
}

impl DeduplicatedTextBlock {
    fn get(&self, index: usize) -> &str {
        self.offsets.get(index).map_or("", |&offset| self.distinct.get(offset.into()))
    }

    fn set(&mut self, index: usize, text: &str) {
        self.offsets.resize(self.offsets.len().max(index + 1), NO_TEXT);
        let old = std::mem::replace(&mut self.offsets[index], NO_TEXT);
        if old != NO_TEXT && !self.offsets.contains(&old) {
            self.distinct.set(old.into(), "");
        }
        if !text.is_empty() {
            let offset = self.distinct.offset_of(text).unwrap_or_else(|| {
                let free = self.distinct.offset_of("").unwrap_or(self.distinct.ends.len());
                self.distinct.set(free, text);
                free
            });
            self.offsets[index] = offset as u8;
        }
        while self.offsets.pop_if(|offset| *offset == NO_TEXT).is_some() {}
    }
}

impl TextBlock {
    fn get(&self, offset: usize) -> &str {
        self.ends.get(offset).map_or("", |&end| &self.text[self.start(offset)..end as usize])
    }

    fn offset_of(&self, text: &str) -> Option<usize> {
        (0..self.ends.len()).find(|&offset| self.get(offset) == text)
    }

    /// Calls `found` with the index of each entry that contains `needle`, which must not be empty.
    fn find(&self, needle: &Finder<'_>, mut found: impl FnMut(usize)) {
        let (mut from, mut offset) = (0, 0);
        while let Some(start) = needle.find(&self.text.as_bytes()[from..]).map(|at| from + at) {
            while self.ends[offset] as usize <= start {
                offset += 1;
            }
            // A match that extends into the next entry does not count, and any later match that starts in
            // this entry would extend there too. So in either case the search resumes at the next entry.
            from = self.ends[offset] as usize;
            if start + needle.needle().len() <= from {
                found(offset);
            }
        }
    }

    fn start(&self, offset: usize) -> usize {
        offset.checked_sub(1).map_or(0, |previous| self.ends[previous] as usize)
    }

    fn set(&mut self, offset: usize, text: &str) {
        self.ends.resize(self.ends.len().max(offset + 1), self.text.len() as u32);
        let old = self.start(offset)..self.ends[offset] as usize;
        // Grow by about an eighth. `String`'s usual doubling would leave a quarter of the memory unused.
        if self.text.len() + text.len() - old.len() > self.text.capacity() {
            self.text.reserve_exact(text.len() + self.text.len() / 8);
        }
        for end in &mut self.ends[offset..] {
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
