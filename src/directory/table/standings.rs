//! The standing of each slot in the game's ranking, for `sort=rank`.

use std::ops::Range;
use std::sync::Arc;

use super::bit_sliced::BitSlicedIndex;
use super::{RowSlot, ServerTable};
use crate::directory::Ranking;
use crate::model::IdOrAddress;

pub(super) struct Standings {
    ranking: Arc<Ranking>,
    pub by_slot: BitSlicedIndex,
}

impl ServerTable {
    /// Uses this ranking for the rows that are written from now on. The caller refreshes the other rows.
    pub(in crate::directory) fn set_ranking(&mut self, ranking: Arc<Ranking>) {
        let by_slot = self.standings.take().map(|old| old.by_slot).unwrap_or_default();
        self.standings = Some(Standings { ranking, by_slot }.into());
    }

    /// Looks up the servers of these slots in the ranking. A slot that is not in use gets the standing 0.
    pub(in crate::directory) fn refresh_standings(&mut self, slots: Range<usize>) {
        let Some(Standings { ranking, by_slot }) = self.standings.as_deref_mut() else { return };
        for slot in slots {
            let row = (slot < self.rows.len()).then(|| self.rows.row(slot as RowSlot));
            let new = row
                .map_or(0, |row| ranking.standing(IdOrAddress::of(row.details.id(), row.endpoint)));
            by_slot.replace(slot as RowSlot, by_slot.get(slot as RowSlot), new);
        }
    }

    pub(super) fn standing(&self, slot: RowSlot) -> u32 {
        self.standings.as_ref().map_or(0, |standings| standings.by_slot.get(slot))
    }
}
