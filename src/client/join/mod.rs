//! The player's side of an introduction, in which the tracker tells a player and a host each other's address
//! so that they can punch through their NATs. If that fails, both are given a port on a relay.
//!
//! This file has the public API and the retries. `offer` asks the tracker over HTTP, and `attempt` sends the
//! datagrams.

mod attempt;
mod offer;

use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep};

use self::attempt::{JoinAttempt, ROUND};
use self::offer::JoinRequest;
use super::{Client, Error, Server};

const JOIN_TIMEOUT: Duration = Duration::from_secs(8);
/// How long the direct way is tried alone, before the player also asks for a relay.
const RELAY_DELAY: Duration = Duration::from_secs(2);
/// The delay before a join request is retried. Each request may count against the tracker's rate limit on
/// attempts to guess a join code.
const BETWEEN_REQUESTS: Duration = Duration::from_secs(1);

/// The result of a successful [`Client::join`]: a host that has answered the player.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Joined {
    /// The address to connect to. Connect within a few seconds, from the socket that was passed to `join`.
    pub address: SocketAddr,
    /// True if `address` is a port on a relay, and false if it is the host's own.
    pub is_relayed: bool,
    /// The host's listing.
    pub server: Server,
}

impl Client {
    /// Opens a path through NATs from the game's `socket` to a joinable server. `server` is the server's join
    /// code, `id` or `IP:PORT`. If the host has not answered directly after 2 s, this also tries a relay, if
    /// the game has one. If the server cannot be reached, this fails within 10 s.
    ///
    /// Nothing else may use the socket until this returns. A few five-byte datagrams that begin with `MSTR`
    /// may arrive afterwards, and the game should ignore them. If a relayed connection is lost, call this
    /// again: the tracker then chooses a relay that is up.
    pub async fn join(
        &self,
        game: &str,
        server: &str,
        socket: &UdpSocket,
    ) -> Result<Joined, Error> {
        let own =
            socket.local_addr().map_err(|why| Error::Invalid(format!("bad socket: {why}")))?;
        let request = JoinRequest { client: self, game, server, own };
        let (relay_at, deadline) = (Instant::now() + RELAY_DELAY, Instant::now() + JOIN_TIMEOUT);
        loop {
            let limit = deadline + ROUND * 4 - Instant::now();
            let error = match self.urls[0].within(limit, request.first_offer()).await {
                Ok(offer) => {
                    match JoinAttempt::new(socket, offer).run(&request, relay_at, deadline).await? {
                        Some(joined) => return Ok(joined),
                        None => Error::Blocked(
                            "the tracker cannot tell the host just now; try again".into(),
                        ),
                    }
                }
                Err(error) if error.is_temporary() => error,
                Err(error) => return Err(error),
            };
            let wait = error.retry_after().unwrap_or(BETWEEN_REQUESTS);
            if wait + ROUND >= deadline - Instant::now() {
                return Err(error);
            }
            sleep(wait).await;
        }
    }
}
