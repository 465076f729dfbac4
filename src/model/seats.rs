//! Reservations, which hold seats on a server for players who are on their way to it, and the rules for taking
//! and releasing those seats. `store/redis/lua/seats.lua` has the same rules for Redis.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::{Ip, Patch, ServerDetails, Timestamp, random_bytes};

/// A reservation's random id. Whoever knows it may release the seats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReservationId(pub [u8; 8]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reservation {
    pub id: ReservationId,
    pub seats: u16,
    pub expires_at: Timestamp,
    pub holder: SeatHolder,
}

/// Hashes of the host and of the subnet that made a reservation, by which the limits on held seats are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SeatHolder {
    pub host: u32,
    pub subnet: u32,
}

/// One server's reservations, oldest first. Those that have expired stay until the server's next change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct HeldSeats(Option<Arc<[Reservation]>>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum SeatChange {
    Hold(Reservation),
    Release(ReservationId),
}

impl ReservationId {
    pub(crate) fn generate() -> Self {
        Self(random_bytes())
    }
}

impl FromStr for ReservationId {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::decode_to_array(text).map(Self)
    }
}

impl fmt::Display for ReservationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Serialize for ReservationId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl SeatHolder {
    pub(crate) fn of(ip: Ip) -> Self {
        let host = [&ip.leading_bits().to_be_bytes()[..], &[ip.get().is_ipv4().into()]].concat();
        let &[a, b, c, d, ..] = blake3::hash(&host).as_bytes();
        Self { host: u32::from_be_bytes([a, b, c, d]), subnet: ip.subnet().stable_hash() as u32 }
    }
}

impl HeldSeats {
    pub(crate) const NONE: Self = Self(None);
    /// The most reservations that one server may have at once. It bounds the size of the server's record.
    pub(crate) const MOST_RESERVATIONS: usize = 128;

    pub(crate) fn new(reservations: Vec<Reservation>) -> Self {
        Self((!reservations.is_empty()).then(|| reservations.into()))
    }

    pub(crate) fn all(&self) -> &[Reservation] {
        self.0.as_deref().unwrap_or_default()
    }

    fn unexpired(&self, now: Timestamp) -> Vec<Reservation> {
        self.all().iter().filter(|it| it.expires_at > now).copied().collect()
    }
}

pub(crate) fn count_seats(reservations: &[Reservation]) -> u32 {
    reservations.iter().map(|it| u32::from(it.seats)).sum()
}

/// Returns how many seats may be held in all, which is unlimited if the server has not set `max_players`.
fn capacity(details: &ServerDetails) -> u32 {
    details.free_player_slots().map_or(u32::MAX, u32::from)
}

fn with_reservations(
    details: &Arc<ServerDetails>,
    reservations: Vec<Reservation>,
) -> Arc<ServerDetails> {
    details.patched(Patch { held_seats: Some(HeldSeats::new(reservations)), ..Patch::default() })
}

impl SeatChange {
    /// Returns the details after this change, or `None` if there is no room for the seats. Repeating a change has
    /// no further effect.
    pub(crate) fn apply(
        self,
        details: &Arc<ServerDetails>,
        now: Timestamp,
    ) -> Option<Arc<ServerDetails>> {
        let mut reservations = details.held_seats().unexpired(now);
        match self {
            Self::Release(id) => reservations.retain(|it| it.id != id),
            Self::Hold(new) if reservations.iter().any(|it| it.id == new.id) => {}
            Self::Hold(new) => {
                reservations.push(new);
                if reservations.len() > HeldSeats::MOST_RESERVATIONS
                    || count_seats(&reservations) > capacity(details)
                {
                    return None;
                }
            }
        }
        Some(with_reservations(details, reservations))
    }
}

/// Releases the oldest seats after a server has changed its fields from `old` to `new`: one for each player who
/// has arrived, and more if the rest would no longer fit.
pub(crate) fn settle_seats(
    old: &ServerDetails,
    new: Arc<ServerDetails>,
    now: Timestamp,
) -> Arc<ServerDetails> {
    if new.held_seats().all().is_empty() {
        return new;
    }
    let mut reservations = new.held_seats().unexpired(now);
    let arrived = u32::from(new.players().saturating_sub(old.players()));
    let mut to_release = arrived.max(count_seats(&reservations).saturating_sub(capacity(&new)));
    reservations.retain_mut(|reservation| {
        let released = to_release.min(reservation.seats.into());
        to_release -= released;
        reservation.seats -= released as u16;
        reservation.seats > 0
    });
    with_reservations(&new, reservations)
}
