//! A game's rows by slot, and the slots in address order.

use fixedbitset::FixedBitSet;

use super::Slot;
use super::sorted::{Position, Sorted};
use super::texts::Texts;
use crate::directory::order::sort_name;
use crate::directory::row::{Row, View};
use crate::model::Endpoint;

#[derive(Default)]
pub(super) struct Rows {
    rows: Vec<Row>,
    pub names: Texts,
    pub pairs: Texts,
    pub by_address: Sorted<Endpoint>,
}

impl Rows {
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn row(&self, slot: Slot) -> &Row {
        &self.rows[slot as usize]
    }

    pub(super) fn endpoint(&self, slot: Slot) -> Endpoint {
        self.row(slot).endpoint
    }

    pub(super) fn view(&self, slot: Slot) -> View<'_> {
        View { row: self.row(slot), name: self.names.get(slot), pairs: self.pairs.get(slot) }
    }

    /// Where the endpoint is in `by_address` and its slot, or else where it belongs.
    pub(super) fn find(&self, endpoint: Endpoint) -> (Position, Option<Slot>) {
        let position = self.seek(|other| other < endpoint);
        (position, self.by_address.get(position).filter(|&slot| self.endpoint(slot) == endpoint))
    }

    /// The slots in address order.
    pub(super) fn runs_after(&self, after: Option<Endpoint>) -> impl Iterator<Item = &[Slot]> {
        self.by_address.runs_from(self.seek(|other| Some(other) <= after))
    }

    fn seek(&self, is_before: impl Fn(Endpoint) -> bool) -> Position {
        self.by_address.seek(|&fence| is_before(fence), |slot| is_before(self.endpoint(slot)))
    }

    /// Gives the last slot its place in `by_address`.
    pub(super) fn place_last(&mut self, position: Position) {
        let endpoint = |slot| self.rows[slot as usize].endpoint;
        self.by_address.insert(position, self.rows.len() as Slot - 1, endpoint);
    }

    /// What the order of names compares. It is empty for a server that has no name to be sorted by.
    pub(super) fn name_key(&self, slot: Slot) -> (&str, Endpoint) {
        (sort_name(self.names.get(slot)).unwrap_or_default(), self.endpoint(slot))
    }

    pub(super) fn all(&self) -> FixedBitSet {
        let mut slots = FixedBitSet::with_capacity(self.len());
        slots.insert_range(..);
        slots
    }

    pub(super) fn chosen(
        &self,
        slots: impl Iterator<Item = usize>,
        is_wanted: impl Fn(Slot) -> bool,
    ) -> FixedBitSet {
        let mut chosen = FixedBitSet::with_capacity(self.len());
        slots.for_each(|slot| chosen.set(slot, is_wanted(slot as Slot)));
        chosen
    }

    /// `slot` is in use, or the next one. `by_address` is left to the caller.
    pub(super) fn set(&mut self, slot: Slot, view: View<'_>) {
        match self.rows.get_mut(slot as usize) {
            Some(row) => row.clone_from(view.row),
            None => self.rows.push(view.row.clone()),
        }
        self.names.set(slot, view.name);
        self.pairs.set(slot, view.pairs);
    }

    /// Frees the last slot.
    pub(super) fn pop(&mut self) {
        self.rows.pop();
        self.names.set(self.len() as Slot, "");
        self.pairs.set(self.len() as Slot, "");
        if self.len() < self.rows.capacity() / 4 {
            self.rows.shrink_to(2 * self.len());
        }
    }
}
