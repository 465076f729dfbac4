//! Stores a game's rows and their searchable texts by slot, and keeps the slots sorted by address.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use super::RowSlot;
use super::numbers::NumberColumns;
use super::sorted::{SortedPosition, SortedSlots};
use super::texts::{DeduplicatedTextColumn, TextColumn};
use crate::directory::order::sort_name;
use crate::directory::row::{ChangedTexts, OwnedRow, Row, RowTexts, RowView};
use crate::model::Endpoint;

#[derive(Default)]
pub(super) struct RowStorage {
    rows: Vec<Row>,
    /// The second address of each server that has both an IPv4 and an IPv6 address.
    seconds: BTreeMap<RowSlot, Endpoint>,
    pub names: TextColumn,
    pub keywords: DeduplicatedTextColumn,
    pub pairs: DeduplicatedTextColumn,
    pub numbers: NumberColumns,
    pub by_address: SortedSlots<Endpoint>,
}

impl RowStorage {
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn row(&self, slot: RowSlot) -> &Row {
        &self.rows[slot as usize]
    }

    pub(super) fn endpoint(&self, slot: RowSlot) -> Endpoint {
        self.row(slot).endpoint
    }

    pub(super) fn second(&self, slot: RowSlot) -> Option<Endpoint> {
        self.seconds.get(&slot).copied()
    }

    pub(super) fn view(&self, slot: RowSlot) -> RowView<'_> {
        let (name, keywords) = (self.names.get(slot), self.keywords.get(slot));
        RowView {
            row: self.row(slot),
            texts: RowTexts { name, keywords, pairs: self.pairs.get(slot) },
        }
    }

    pub(super) fn copy(&self, slot: RowSlot) -> OwnedRow {
        let RowView { row, texts } = self.view(slot);
        OwnedRow { row: row.clone(), second: self.second(slot), texts: texts.map(|&it| it.into()) }
    }

    /// Returns the position in `by_address` at which `endpoint` is or would be inserted, and its slot if it
    /// has one.
    pub(super) fn find(&self, endpoint: Endpoint) -> (SortedPosition, Option<RowSlot>) {
        let position = self.seek(|other| other < endpoint);
        (position, self.by_address.get(position).filter(|&slot| self.endpoint(slot) == endpoint))
    }

    /// Returns the slots whose address comes after `after`, in address order, as a series of slices.
    pub(super) fn runs_after(&self, after: Option<Endpoint>) -> impl Iterator<Item = &[RowSlot]> {
        self.by_address.runs_from(self.seek(|other| Some(other) <= after))
    }

    fn seek(&self, is_before: impl Fn(Endpoint) -> bool) -> SortedPosition {
        self.by_address.seek(|&fence| is_before(fence), |slot| is_before(self.endpoint(slot)))
    }

    /// Inserts the last slot, which holds a newly added row, into `by_address` at `position`.
    pub(super) fn place_last(&mut self, position: SortedPosition) {
        let endpoint = |slot| self.rows[slot as usize].endpoint;
        self.by_address.insert(position, self.rows.len() as RowSlot - 1, endpoint);
    }

    /// Returns the slot's key for sorting by name. The name in it is empty if the server's name has no letter
    /// or digit.
    pub(super) fn name_key(&self, slot: RowSlot) -> (&str, Endpoint) {
        (sort_name(self.names.get(slot)).unwrap_or_default(), self.endpoint(slot))
    }

    pub(super) fn all(&self) -> FixedBitSet {
        let mut slots = FixedBitSet::with_capacity(self.len());
        slots.insert_range(..);
        slots
    }

    /// Writes a row to `slot`, and returns the previous row. `slot` must be in use, or be the first unused
    /// slot. The caller must update `by_address`.
    pub(super) fn set(
        &mut self,
        slot: RowSlot,
        row: Row,
        second: Option<Endpoint>,
        texts: &ChangedTexts,
    ) -> Option<Row> {
        self.set_columns(slot, second, texts);
        let Some(old) = self.rows.get_mut(slot as usize) else {
            self.rows.push(row);
            return None;
        };
        Some(std::mem::replace(old, row))
    }

    /// Frees the last slot, and returns its row.
    pub(super) fn pop(&mut self) -> Option<Row> {
        let last = self.rows.pop();
        let empty = || Some("".into());
        let texts = ChangedTexts { name: empty(), keywords: empty(), pairs: empty() };
        self.set_columns(self.len() as RowSlot, None, &texts);
        self.numbers.truncate(self.len());
        if self.len() < self.rows.capacity() / 4 {
            self.rows.shrink_to(2 * self.len());
        }
        last
    }

    fn set_columns(&mut self, slot: RowSlot, second: Option<Endpoint>, texts: &ChangedTexts) {
        match second {
            Some(second) => self.seconds.insert(slot, second),
            None => self.seconds.remove(&slot),
        };
        texts.name.iter().for_each(|name| self.names.set(slot, name));
        texts.keywords.iter().for_each(|keywords| self.keywords.set(slot, keywords));
        if let Some(pairs) = &texts.pairs {
            self.pairs.set(slot, pairs);
            self.numbers.set(slot, pairs);
        }
    }
}
