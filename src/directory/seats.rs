//! The directory's part in a reservation: it checks the caller's limits, chooses a server, and counts the seats as
//! pending while the store is asked for them.

use std::time::Duration;

use super::catalog::SharedGameState;
use super::{Directory, GameIndex, ListQuery, NumericField};
use crate::model::{
    Endpoint, ErrorCode, Game, Listing, Refusal, Reservation, ReservationId, Timestamp,
};
use crate::scheduler::{Requester, before_step};

/// The approximate duration of one step of removing expired reservations.
const EXPIRY_STEP: Duration = Duration::from_micros(100);
/// After the store has refused this many servers for one reservation, the next are drawn at random. The front ends
/// are then filling servers faster than they hear of each other's reservations.
const REFUSALS_BEFORE_RANDOM: usize = 32;

#[derive(Clone)]
pub(crate) struct SeatRequest {
    pub reservation: Reservation,
    /// The most seats that the caller's host may hold in the game.
    pub per_ip: u32,
    pub per_subnet: u32,
    pub reach: Ipv6Reach,
    /// The server that the caller has asked for, if any.
    pub named: Option<Endpoint>,
    /// The servers that the store has already refused for this reservation.
    pub refused: Vec<Endpoint>,
}

/// How the caller can reach a server that has only an IPv6 address.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ipv6Reach {
    Direct,
    /// The caller uses IPv4, and the game has a relay, which leads to joinable servers.
    Relayed,
    None,
}

/// The limit on held seats that a reservation would exceed.
pub(super) struct OverSeatLimit {
    holder: &'static str,
    limit: u32,
}

impl SeatRequest {
    pub(super) fn is_contended(&self) -> bool {
        self.refused.len() >= REFUSALS_BEFORE_RANDOM
    }

    /// `held` is the number of seats that the caller's host, and its subnet, already hold.
    pub(super) fn check_limits(&self, held: [u32; 2]) -> Result<(), OverSeatLimit> {
        for ((holder, held), limit) in
            ["ip", "subnet"].into_iter().zip(held).zip([self.per_ip, self.per_subnet])
        {
            if held.saturating_add(self.reservation.seats.into()) > limit {
                return Err(OverSeatLimit { holder, limit });
            }
        }
        Ok(())
    }
}

/// Seats that this front end counts as held until this is dropped.
pub(crate) struct PendingSeats {
    pub server: Endpoint,
    id: ReservationId,
    game: SharedGameState,
}

impl Drop for PendingSeats {
    fn drop(&mut self) {
        self.game.read().table.remove_pending(self.server, self.id);
    }
}

impl GameIndex {
    pub(super) async fn add_pending(
        &self,
        query: &ListQuery,
        request: &SeatRequest,
        now: Timestamp,
    ) -> Result<Option<PendingSeats>, OverSeatLimit> {
        let game = self.state(&query.game);
        while !game.read().table.expire_reservations(now) {
            before_step(EXPIRY_STEP).await;
        }
        let mut search = self.search(query, 1).await;
        let server = search
            .read(|table, matches| table.add_pending(request, std::mem::take(matches), query.order))
            .await?;
        Ok(server.map(|server| PendingSeats {
            server,
            id: request.reservation.id,
            game: search.game,
        }))
    }
}

impl Directory {
    /// Chooses a server for `request` among those that match `query`. Returns `None` if none has room.
    pub(crate) async fn choose_seats(
        &self,
        requester: &Requester,
        mut query: ListQuery,
        request: SeatRequest,
    ) -> Result<Option<PendingSeats>, Refusal> {
        self.until_loaded().await?;
        query.filter.require(NumericField::FreePlayerSlots, request.reservation.seats);
        let (games, now) = (self.games.clone(), self.mirror.clock.now());
        let chosen = self
            .scheduler
            .run(requester, async move { games.add_pending(&query, &request, now).await });
        chosen.await?.map_err(|OverSeatLimit { holder, limit }| {
            let detail = format!("limits.held_seats_per_{holder} allows {limit} held seats; release some, or wait until they expire");
            Refusal::new(ErrorCode::RateLimited, detail).retry_after(Duration::from_secs(5))
        })
    }

    /// Returns the listing on which this reservation holds seats.
    pub(crate) fn find_reservation(&self, game: &Game, id: ReservationId) -> Option<Listing> {
        let endpoint = self.games.read(game, |state| state.table.server_of_reservation(id))?;
        let listing = self.at(game, endpoint)?;
        let is_held = |it: &Reservation| it.id == id && it.expires_at > self.mirror.clock.now();
        listing.details.held_seats().all().iter().any(is_held).then_some(listing)
    }
}
