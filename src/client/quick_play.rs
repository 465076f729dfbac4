//! Quick play: the tracker picks a server for a party, and holds its seats there.

use std::net::SocketAddr;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep};

use super::message::ApiRequest;
use super::{Client, Error, Server, encode_path_segment, game_path};

/// How long a party waits for the server of another player whom the tracker has told to host.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// The players who want to play together, and the server that they want.
///
/// ```
/// let party = muster::client::Party::of(3).filter("mode", "duel").filter("meta_min.skill", "1000");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Party {
    seats: u16,
    filters: Vec<(String, String)>,
    server: Option<String>,
    note: Option<String>,
}

/// Seats that the tracker holds on a server.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Reservation {
    /// The id with which [`Client::release`] gives the seats back.
    pub id: String,
    /// The server. Tell the rest of the party to connect to it.
    pub server: Server,
    /// The number of seats.
    pub seats: u16,
    /// Seconds until the seats are released, unless their players arrive first.
    pub expires_in: u32,
}

/// The result of [`Client::quick_play`].
#[derive(Clone, Debug)]
pub enum QuickPlay {
    /// The party has seats.
    #[non_exhaustive]
    Play {
        /// The seats.
        reservation: Box<Reservation>,
        /// The address to connect to, from the socket that was passed to `quick_play`.
        address: SocketAddr,
        /// True if `address` is a port on a relay.
        is_relayed: bool,
    },
    /// No server has room, and this player should host one that matches the party's filters. The tracker sends the
    /// next parties there.
    Host,
}

impl Party {
    /// Creates a party of this many players, which will take any server.
    pub fn of(seats: u16) -> Self {
        Self { seats, filters: Vec::new(), server: None, note: None }
    }

    /// Adds one of a list's filters. `("sort", "near")` prefers the nearest servers.
    pub fn filter(mut self, name: &str, value: &str) -> Self {
        self.filters.push((name.into(), value.into()));
        self
    }

    /// Asks for the server with this `id`, join code or `IP:PORT`, and for no other.
    pub fn server(self, server: &str) -> Self {
        Self { server: Some(server.into()), ..self }
    }

    /// Sets a text of up to 256 characters, which the host is given with the reservation.
    pub fn note(self, note: &str) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}

impl Client {
    /// Holds seats for `party`. If the server is joinable, this then [joins](Self::join) it from the game's
    /// `socket`, through a relay if need be, and releases the seats if that fails.
    pub async fn quick_play(
        &self,
        game: &str,
        party: &Party,
        socket: &UdpSocket,
    ) -> Result<QuickPlay, Error> {
        let Some(reservation) = self.reserve(game, party).await?.map(Box::new) else {
            return Ok(QuickPlay::Host);
        };
        let server = &reservation.server;
        // A server that hides its address and is not joinable cannot be reached, which the join then reports.
        if !server.joinable && !server.ip.is_unspecified() {
            return Ok(QuickPlay::Play {
                address: server.address(),
                is_relayed: false,
                reservation,
            });
        }
        let name = party.server.clone().unwrap_or_else(|| server.address().to_string());
        match self.join(game, &name, socket).await {
            Ok(joined) => Ok(QuickPlay::Play {
                reservation,
                address: joined.address,
                is_relayed: joined.is_relayed,
            }),
            Err(error) => {
                // A failure to release is ignored, because the seats expire by themselves.
                let _ = self.release(game, &reservation.id).await;
                Err(error)
            }
        }
    }

    /// Holds seats for `party`. Returns `None` if no server has room and this player should host one. If another
    /// player has been told to host, this waits for that server, for up to 20 s.
    pub async fn reserve(&self, game: &str, party: &Party) -> Result<Option<Reservation>, Error> {
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&party.filters).finish();
        let body = json!({ "seats": party.seats, "server": party.server, "note": party.note });
        let request =
            ApiRequest::new(Method::POST, game_path(game, &format!("reservations?{query}")))
                .json(&body);
        let deadline = Instant::now() + LONGEST_WAIT;
        loop {
            match self.ask(&request).await {
                Ok(answer) => return Ok(Some(answer.body)),
                Err(Error::Refused(problem)) if problem.host => return Ok(None),
                Err(error) => {
                    sleep(
                        error
                            .retry_after()
                            .filter(|&wait| wait < deadline - Instant::now())
                            .ok_or(error)?,
                    )
                    .await
                }
            }
        }
    }

    /// Gives back the seats of a reservation that the party will not use.
    pub async fn release(&self, game: &str, reservation: &str) -> Result<(), Error> {
        let path = game_path(game, &format!("reservations/{}", encode_path_segment(reservation)));
        match self.ask::<()>(&ApiRequest::new(Method::DELETE, path)).await {
            Err(error) if error.code() != Some("not_found") => Err(error),
            _ => Ok(()),
        }
    }
}
