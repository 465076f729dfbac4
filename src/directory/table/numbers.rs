//! The index for ranges: for each `meta` key that queries compare, a column with every server's value as a number.
//!
//! Servers choose their own keys, so no column is made before a query asks for it. A column is then filled one
//! block at a time, by the scans that read it, and writes keep the filled blocks up to date.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use compact_str::CompactString;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::RowSlot;
use super::texts::BLOCK;
use crate::directory::range::number_in;
use crate::model::MetaPairs;

/// The most columns that one game has. A column takes 8 bytes for each server.
const MOST_COLUMNS: usize = MetaPairs::MAX_PAIRS;

/// The numbers of [`BLOCK`] slots, with NaN for a slot that has none. It is `None` if no slot has a number.
type NumberBlock = Option<Box<[f64; BLOCK]>>;

#[derive(Default)]
pub(super) struct NumberColumns(RwLock<Vec<NumberColumn>>);

pub(super) struct NumberColumn {
    key: CompactString,
    blocks: Vec<OnceLock<NumberBlock>>,
    /// How many numbers were found while filling the blocks.
    found: AtomicUsize,
}

impl NumberColumns {
    /// Returns the column of `key`, and adds it if necessary. That may remove the column with the fewest numbers,
    /// so queries for made-up keys push out only each other.
    pub(super) fn get(&self, key: &str, servers: usize) -> MappedRwLockReadGuard<'_, NumberColumn> {
        let position = |columns: &[NumberColumn]| columns.iter().position(|it| it.key == key);
        if let Ok(column) = RwLockReadGuard::try_map(self.0.read(), |it| Some(&it[position(it)?])) {
            return column;
        }
        let mut columns = self.0.write();
        let position = position(&columns).unwrap_or_else(|| {
            if columns.len() == MOST_COLUMNS {
                columns.sort_by_key(|it| std::cmp::Reverse(it.found.load(Relaxed)));
                columns.pop();
            }
            let blocks = vec![OnceLock::new(); servers.div_ceil(BLOCK)];
            columns.push(NumberColumn { key: key.into(), blocks, found: 0.into() });
            columns.len() - 1
        });
        RwLockReadGuard::map(RwLockWriteGuard::downgrade(columns), |it| &it[position])
    }

    /// Notes a slot's new `meta` pairs.
    pub(super) fn set(&mut self, slot: RowSlot, pairs: &str) {
        let (block, offset) = (slot as usize / BLOCK, slot as usize % BLOCK);
        for NumberColumn { key, blocks, .. } in self.0.get_mut() {
            blocks.resize_with(blocks.len().max(block + 1), OnceLock::new);
            let number = number_in(pairs, key);
            if let Some(numbers) =
                blocks[block].get_mut().filter(|it| it.is_some() || !number.is_nan())
            {
                numbers.get_or_insert_with(|| [f64::NAN; BLOCK].into())[offset] = number;
            }
        }
    }

    /// Frees the blocks that only slots from `servers` on were in.
    pub(super) fn truncate(&mut self, servers: usize) {
        self.0
            .get_mut()
            .iter_mut()
            .for_each(|column| column.blocks.truncate(servers.div_ceil(BLOCK)));
    }
}

impl NumberColumn {
    /// Returns a block's numbers. If the block has not been filled yet, this calls `pairs_of` for each of its slots.
    pub(super) fn block<'a>(
        &self,
        block: usize,
        mut pairs_of: impl FnMut(usize) -> &'a str,
    ) -> Option<&[f64; BLOCK]> {
        let fill = || {
            let numbers = std::array::from_fn(|offset| {
                number_in(pairs_of(block * BLOCK + offset), &self.key)
            });
            let found = numbers.iter().filter(|it| !it.is_nan()).count();
            self.found.fetch_add(found, Relaxed);
            (found > 0).then(|| numbers.into())
        };
        self.blocks.get(block)?.get_or_init(fill).as_deref()
    }
}
