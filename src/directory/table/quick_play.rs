//! Chooses the server for a reservation, and keeps the table's index of held seats.

use std::cmp::Reverse;

use compact_str::ToCompactString;
use fixedbitset::FixedBitSet;

use super::seat_index::SeatIndex;
use super::{RowSlot, ServerTable};
use crate::directory::attribute::FilterAttribute;
use crate::directory::order::{ListOrder, Sort};
use crate::directory::seats::{Ipv6Reach, OverSeatLimit, SeatRequest};
use crate::model::{Endpoint, HeldSeats, ReservationId, Timestamp};

impl ServerTable {
    pub(in crate::directory) fn set_held_seats(&mut self, server: Endpoint, held: &HeldSeats) {
        let seats = self.seats.get_mut().get_or_insert_default();
        seats.edit(&self.rows, server, |seats| seats.stored = held.all().into());
    }

    /// Removes some of the expired reservations from the index. Returns true if none of those is left.
    pub(in crate::directory) fn expire_reservations(&self, now: Timestamp) -> bool {
        self.seats.lock().as_mut().is_none_or(|seats| seats.expire(&self.rows, now))
    }

    pub(in crate::directory) fn server_of_reservation(
        &self,
        id: ReservationId,
    ) -> Option<Endpoint> {
        self.seats.lock().as_ref()?.server_of(id)
    }

    /// Counts a reservation as pending on the server that `request` names, or else on the best of `matches`, if
    /// any has room. Returns that server.
    pub(in crate::directory) fn add_pending(
        &self,
        request: &SeatRequest,
        matches: FixedBitSet,
        order: ListOrder,
    ) -> Result<Option<Endpoint>, OverSeatLimit> {
        let mut seats = self.seats.lock();
        let seats = seats.get_or_insert_default();
        request.check_limits(seats.held_by(request.reservation.holder))?;
        let chosen = request
            .named
            .or_else(|| Some(self.rows.endpoint(self.choose(seats, request, matches, order)?)));
        Ok(chosen.inspect(|&server| {
            seats.edit(&self.rows, server, |it| it.pending.push(request.reservation))
        }))
    }

    pub(in crate::directory) fn remove_pending(&self, server: Endpoint, id: ReservationId) {
        if let Some(seats) = &mut *self.seats.lock() {
            seats.edit(&self.rows, server, |seats| seats.pending.retain(|it| it.id != id));
        }
    }

    /// Returns the server with the most humans and held seats that has room. Ties go to the lowest address, so
    /// that all front ends fill the same server first.
    fn choose(
        &self,
        seats: &SeatIndex,
        request: &SeatRequest,
        matches: FixedBitSet,
        order: ListOrder,
    ) -> Option<RowSlot> {
        let mut candidates = self.candidates(seats, request, matches);
        self.keep_nearest(&mut candidates, order);
        if request.is_contended() {
            return self.first(candidates, ListOrder::by(Sort::Random), None, 1).pop();
        }
        // The servers that have reservations are ranked by the seat index, and the others by the table's own.
        let (mut reserved, mut unreserved) = (candidates.clone(), candidates);
        reserved.intersect_with(&seats.reserved);
        unreserved.difference_with(&reserved);
        let [_, tied] = seats.occupancy.highest(reserved, 1);
        let best_reserved = self
            .first_by_address(&tied, None, 1)
            .pop()
            .map(|slot| (slot, seats.occupancy.get(slot)));
        let best_unreserved = self.first(unreserved, ListOrder::by(Sort::Humans), None, 1).pop();
        let both = best_unreserved
            .map(|slot| (slot, self.rows.row(slot).details.humans().into()))
            .into_iter()
            .chain(best_reserved);
        both.min_by_key(|&(slot, occupancy)| (Reverse(occupancy), self.rows.endpoint(slot)))
            .map(|(slot, _)| slot)
    }

    /// Returns those of `slots` that the caller can enter, and that have room beside their held seats.
    fn candidates(
        &self,
        seats: &SeatIndex,
        request: &SeatRequest,
        mut slots: FixedBitSet,
    ) -> FixedBitSet {
        slots.grow(self.rows.len());
        self.filter_by(FilterAttribute::Password, "true", false, &mut slots);
        self.filter_by(FilterAttribute::Reachable, "false", false, &mut slots);
        if request.reach != Ipv6Reach::Direct {
            let mut out_of_reach = slots.clone();
            self.filter_by(FilterAttribute::Ipv6Only, "true", true, &mut out_of_reach);
            if request.reach == Ipv6Reach::Relayed {
                self.filter_by(FilterAttribute::Joinable, "false", true, &mut out_of_reach);
            }
            slots.difference_with(&out_of_reach);
        }
        for slot in request.refused.iter().filter_map(|&server| self.rows.find(server).1) {
            slots.remove(slot as usize);
        }
        let with_room = seats.room.at_least(&slots, request.reservation.seats.into());
        slots.difference_with(&seats.reserved);
        slots.union_with(&with_room);
        slots
    }

    /// Keeps only the slots in the caller's country if there are any, or else those on its continent if there are
    /// any. It keeps all if the order has no origin.
    fn keep_nearest(&self, slots: &mut FixedBitSet, order: ListOrder) {
        let Some(origin) = order.origin else { return };
        let country = (FilterAttribute::Country, origin.country.to_compact_string());
        let continent =
            origin.continent.map(|it| (FilterAttribute::Continent, <&str>::from(it).into()));
        for (attribute, value) in [country].into_iter().chain(continent) {
            let mut near = slots.clone();
            self.filter_by(attribute, &value, true, &mut near);
            if !near.is_clear() {
                return *slots = near;
            }
        }
    }

    /// Keeps the slots that have `value` if `is_wanted` is true, and otherwise those that do not have it.
    fn filter_by(
        &self,
        attribute: FilterAttribute,
        value: &str,
        is_wanted: bool,
        slots: &mut FixedBitSet,
    ) {
        let Some(index) = &self.index else {
            let has_value =
                |slot| attribute.values(self.rows.row(slot as RowSlot)).any(|it| it == value);
            return slots
                .clone()
                .ones()
                .for_each(|slot| slots.set(slot, has_value(slot) == is_wanted));
        };
        match (index.postings(attribute).get(value), is_wanted) {
            (Some(posting), true) => posting.keep_in(slots),
            (Some(posting), false) => posting.remove_from(slots),
            (None, true) => slots.clear(),
            (None, false) => {}
        }
    }
}
