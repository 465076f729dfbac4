//! Checks the choice of a server for a reservation against the reference servers.

use super::*;
use crate::directory::seats::PendingSeats;
use crate::directory::{Ipv6Reach, NumericField, SeatRequest};
use crate::model::{Reservation, ReservationId, SeatHolder, Timestamp};

/// Makes a random reservation, and adds it to `held`. It also releases one, if there are many.
pub(super) fn check_a_reservation(
    index: &GameIndex,
    known: &BTreeMap<Endpoint, ReferenceServer>,
    held: &mut Vec<(PendingSeats, u16)>,
    random: &mut Rng,
) {
    let (filters, seats) = (filters(random), random.choice([1, 3, 12, 200]).unwrap());
    let (sort, origin) = (random.choice(["address", "near"]).unwrap(), random.choice(COUNTRIES));
    let reach = random.choice([Ipv6Reach::Direct, Ipv6Reach::Relayed, Ipv6Reach::None]).unwrap();
    let held_on = |server: &ReferenceServer| -> u16 {
        held.iter().filter(|it| it.0.server == server.at).map(|it| it.1).sum()
    };
    let is_open = |server: &&ReferenceServer| {
        filters.iter().all(|(name, wanted)| server.meets(name, wanted))
            && server.meets("min_free", &[(seats + held_on(server)).to_string()])
            && (server.at.is_ipv4() || reach == Ipv6Reach::Direct)
            && server.first("password") != Some("true")
            && server.first("reachable") != Some("false")
    };
    let rank = |server: &&ReferenceServer| {
        let unoccupied =
            ReferenceServer { players: 0, bots: 0, at: Endpoint::LOWEST, ..(*server).clone() };
        (
            unoccupied.rank(sort, origin),
            Reverse(server.players - server.bots + held_on(server)),
            server.at,
        )
    };
    let expected = known.values().filter(is_open).min_by_key(rank).map(|server| server.at);

    let mut url = form_urlencoded::Serializer::new(format!("sort={sort}"));
    let url = url
        .extend_pairs(
            filters.iter().flat_map(|(name, values)| values.iter().map(move |it| (name, it))),
        )
        .finish();
    let mut query = ListQuery::new(Game::FIRST)
        .with_parameters(&url)
        .unwrap()
        .asked_from(|| origin.map(location));
    query.filter.require(NumericField::FreePlayerSlots, seats);
    let holder = SeatHolder { host: 0, subnet: 0 };
    let reservation =
        Reservation { id: ReservationId::generate(), seats, expires_at: Timestamp::NEVER, holder };
    let request = SeatRequest {
        reservation,
        per_ip: u32::MAX,
        per_subnet: u32::MAX,
        reach,
        named: None,
        refused: Vec::new(),
    };
    let chosen =
        run_in_steps(index.add_pending(&query, &request, Timestamp(0)), || ()).ok().unwrap();
    assert_eq!(chosen.as_ref().map(|it| it.server), expected, "{seats} seats, {url}");

    held.extend(chosen.map(|pending| (pending, seats)));
    if held.len() > 100 {
        held.swap_remove(random.usize(..held.len()));
    }
}
