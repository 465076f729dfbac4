//! The HTTP routes for quick play, which hold seats on a server and release them.

use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::player::Player;
use crate::directory::encode::ServerJson;
use crate::directory::{ListQuery, Sort};
use crate::model::json::{self, without_bom};
use crate::model::{Game, Refusal, ReservationId};
use crate::net::http::reply::{self, Reply};
use crate::reservations::Party;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReservationRequest {
    /// The number of players in the party, 1 by default.
    #[schemars(range(min = 1))]
    seats: Option<u16>,
    /// The server to hold seats on, given as its `id`, its join code or its `IP:PORT`. The filters then do not apply.
    server: Option<String>,
    /// A text for the host.
    #[schemars(length(max = 256))]
    note: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Reservation")]
pub(super) struct ReservationReply<'a> {
    id: ReservationId,
    server: ServerJson<'a>,
    seats: u16,
    /// Seconds until the seats are released, unless their players arrive first.
    expires_in: u64,
}

/// Parses the body of a request for a reservation, which may be empty.
pub(super) fn read(body: &[u8]) -> Result<ReservationRequest, Refusal> {
    let body = Some(without_bom(body).trim_ascii()).filter(|it| !it.is_empty());
    serde_json::from_slice(body.unwrap_or(b"{}")).map_err(|why| {
        Refusal::invalid(format_args!(
            "the body must be as {{\"seats\": 3}}: {}",
            json::explain(&why)
        ))
    })
}

pub(super) async fn reserve(
    player: &Player<'_>,
    game: Game,
    parameters: Option<&str>,
    body: &[u8],
) -> Result<Reply, Refusal> {
    let ReservationRequest { seats, server, note } = read(body)?;
    let note = note
        .unwrap_or_default()
        .parse()
        .map_err(|why| Refusal::invalid(format_args!("the field \"note\" {why}")))?;
    let (plain, query) = (ListQuery::new(game.clone()), player.query(game, parameters).await?);
    if (query.limit, query.format, &query.after) != (plain.limit, plain.format, &None)
        || ![plain.order.sort, Sort::Near].contains(&query.order.sort)
    {
        return Err(Refusal::invalid(
            "a reservation takes a list's filters and sort=near, but no other order and no paging",
        ));
    }
    let named = match server {
        Some(server) => Some(player.find(&query.game, &server).await?),
        None => None,
    };
    let (tracker, party) =
        (player.tracker, Party { ip: player.ip, seats: seats.unwrap_or(1), note });
    let now = tracker.now();
    let (reservation, listing) = tracker.reservations().reserve(party, query, named, now).await?;

    let public_listing = tracker.directory().show_to_player(&listing);
    let (id, seats, expires_in) =
        (reservation.id, reservation.seats, (reservation.expires_at - now).as_secs());
    Ok(reply::json(
        StatusCode::CREATED,
        &ReservationReply { id, server: ServerJson::new(&public_listing), seats, expires_in },
    ))
}

pub(super) async fn release(player: &Player<'_>, game: Game, id: &str) -> Result<Reply, Refusal> {
    let id =
        id.parse().map_err(|_| Refusal::invalid("a reservation's id is 16 hexadecimal digits"))?;
    player.tracker.reservations().release(&game, id).await?;
    Ok(reply::empty(StatusCode::NO_CONTENT))
}
