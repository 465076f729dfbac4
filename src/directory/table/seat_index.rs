//! The index of one game's held seats: by server, by id, by holder and by expiry time.
//!
//! Besides the reservations in the store, it counts the *pending* ones that this front end has chosen a server for
//! and is still sending to the store. Callers who arrive together are thereby not all sent to the same seats.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use fixedbitset::FixedBitSet;

use super::RowSlot;
use super::bit_sliced::BitSlicedIndex;
use super::rows::RowStorage;
use crate::directory::attribute::NumericField;
use crate::model::{
    Endpoint, HeldSeats, Reservation, ReservationId, SeatHolder, Timestamp, count_seats,
};

/// The most reservations that one call of [`SeatIndex::expire`] removes.
const EXPIRIES_AT_ONCE: usize = 64;

#[derive(Default)]
pub(super) struct SeatIndex {
    servers: BTreeMap<Endpoint, ServerSeats>,
    by_id: BTreeMap<ReservationId, Endpoint>,
    by_expiry: BTreeMap<(Timestamp, ReservationId), Endpoint>,
    seats_by_host: BTreeMap<u32, u32>,
    seats_by_subnet: BTreeMap<u32, u32>,
    /// The slots of the servers that have reservations. The next two indexes have a number only for these.
    pub reserved: FixedBitSet,
    /// Each server's humans plus its held seats.
    pub occupancy: BitSlicedIndex,
    /// How many more seats each server could hold.
    pub room: BitSlicedIndex,
}

#[derive(Default)]
pub(super) struct ServerSeats {
    pub stored: Vec<Reservation>,
    pub pending: Vec<Reservation>,
}

impl ServerSeats {
    /// Returns each reservation once, though it is both stored and pending until its request has been answered.
    fn all(&self) -> Vec<Reservation> {
        let is_unstored = |pending: &&Reservation| self.stored.iter().all(|it| it.id != pending.id);
        self.stored.iter().chain(self.pending.iter().filter(is_unstored)).copied().collect()
    }
}

impl SeatIndex {
    pub(super) fn server_of(&self, id: ReservationId) -> Option<Endpoint> {
        self.by_id.get(&id).copied()
    }

    /// Returns the number of seats that the holder's host holds, and that its subnet holds.
    pub(super) fn held_by(&self, holder: SeatHolder) -> [u32; 2] {
        [self.seats_by_host.get(&holder.host), self.seats_by_subnet.get(&holder.subnet)]
            .map(|it| *it.unwrap_or(&0))
    }

    /// Lets `edit` change one server's reservations, and updates the index to match.
    pub(super) fn edit(
        &mut self,
        rows: &RowStorage,
        server: Endpoint,
        edit: impl FnOnce(&mut ServerSeats),
    ) {
        let seats = self.servers.entry(server).or_default();
        let before = seats.all();
        edit(seats);
        let after = seats.all();
        if after.is_empty() {
            self.servers.remove(&server);
        }
        for old in before.iter().filter(|it| !after.contains(it)) {
            self.by_id.remove(&old.id);
            self.by_expiry.remove(&(old.expires_at, old.id));
            self.count(old.holder, -i32::from(old.seats));
        }
        for new in after.iter().filter(|it| !before.contains(it)) {
            self.by_id.insert(new.id, server);
            self.by_expiry.insert((new.expires_at, new.id), server);
            self.count(new.holder, new.seats.into());
        }
        if let Some(slot) = rows.find(server).1.filter(|_| before != after) {
            self.refresh(rows, slot);
        }
    }

    /// Removes some of the reservations that have expired. Returns true if none of those is left.
    pub(super) fn expire(&mut self, rows: &RowStorage, now: Timestamp) -> bool {
        for _ in 0..EXPIRIES_AT_ONCE {
            let first = self.by_expiry.first_entry().filter(|first| first.key().0 <= now);
            let Some(server) = first.map(|first| first.remove()) else { return true };
            self.edit(rows, server, |ServerSeats { stored, pending }| {
                [stored, pending].into_iter().for_each(|all| all.retain(|it| it.expires_at > now));
            });
        }
        false
    }

    /// Computes a slot's numbers again, after its row or its reservations have changed, or it has been freed.
    pub(super) fn refresh(&mut self, rows: &RowStorage, slot: RowSlot) {
        let row = (slot < rows.len() as RowSlot).then(|| rows.row(slot));
        let numbers = row.and_then(|row| {
            let reservations = self.servers.get(&row.endpoint)?.all();
            let held = u16::try_from(count_seats(&reservations)).unwrap_or(u16::MAX);
            let takes_more = reservations.len() < HeldSeats::MOST_RESERVATIONS;
            let free = if takes_more { NumericField::FreePlayerSlots.of(&row.details) } else { 0 };
            Some((row.details.humans().saturating_add(held), free.saturating_sub(held)))
        });
        self.reserved.grow(slot as usize + 1);
        self.reserved.set(slot as usize, numbers.is_some());
        let (occupancy, room) = numbers.unwrap_or_default();
        self.occupancy.replace(slot, self.occupancy.get(slot), occupancy.into());
        self.room.replace(slot, self.room.get(slot), room.into());
    }

    fn count(&mut self, holder: SeatHolder, seats: i32) {
        for entry in
            [self.seats_by_host.entry(holder.host), self.seats_by_subnet.entry(holder.subnet)]
        {
            let mut entry = match entry {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(entry) => entry.insert_entry(0),
            };
            *entry.get_mut() = entry.get().saturating_add_signed(seats);
            if *entry.get() == 0 {
                entry.remove();
            }
        }
    }
}
