//! A player's side of an introduction.
//!
//! Some routers take a stranger's early datagram for themselves, and then give the flow that it was meant
//! for another port. So the player first opens its own router with datagrams that die on the way, the
//! host's then come through, and only if they do not does the player knock on the host's router.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::net::UdpSocket;
use tokio::time::{Instant, interval, sleep, sleep_until};

use super::datagrams::{self, AGAIN, GOOD, HELLO, KNOCK, WRONG_IP};
use super::types::Address;
use super::{Client, Error, Server, number, parse, segment, whole};
use crate::net::PING_PORT_HEADER;

const PATIENCE: Duration = Duration::from_secs(8);
/// Short, so that there is time to ask another front end.
const REQUEST_PATIENCE: Duration = Duration::from_secs(3);
/// Each may spend one of the tries of a code.
const BETWEEN_REQUESTS: Duration = Duration::from_secs(1);
/// Between the rounds of datagrams.
const ROUND: Duration = Duration::from_millis(250);
/// The tracker tells a host within 1 s.
const HOST_IS_TOLD: Duration = Duration::from_millis(1200);
/// A ticket that was passed on is sent again in every so many rounds, in case the host was reconnecting.
const REMINDER_ROUNDS: u32 = 4;
/// Through the player's router, and no further than the next.
const OPENING_TTL: u32 = 2;

/// A host that has answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Joined {
    /// Where to connect, from the same socket and within a few seconds.
    pub address: SocketAddr,
    /// Its listing.
    pub server: Server,
}

#[derive(Deserialize)]
struct Offer {
    server: Server,
    ticket: String,
    addresses: Vec<Address>,
}

/// One offer, and what has come of it.
struct Attempt<'a> {
    socket: &'a UdpSocket,
    server: Server,
    ticket: Vec<u8>,
    tracker: SocketAddr,
    addresses: Vec<SocketAddr>,
    passed_on: Option<Instant>,
}

impl Client {
    /// Opens a way from the game's `socket` to a joinable server, given by its join code, `id` or
    /// `IP:PORT`. It fails within 10 s.
    ///
    /// Nothing else may use the socket meanwhile. A few datagrams of five bytes that begin with `MSTR`
    /// may arrive afterwards, which the game should ignore.
    pub async fn join(
        &self,
        game: &str,
        server: &str,
        socket: &UdpSocket,
    ) -> Result<Joined, Error> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let limit = REQUEST_PATIENCE.min(deadline + ROUND * 4 - Instant::now());
            let error = match self.within(limit, self.ask_to_join(game, server, socket)).await {
                Ok(attempt) => match attempt.run(deadline).await? {
                    Some(joined) => return Ok(joined),
                    None => Error::Blocked(
                        "the tracker cannot tell the host just now; try again".into(),
                    ),
                },
                Err(error) if error.is_outage() || error.retry_after().is_some() => error,
                Err(error) => return Err(error),
            };
            let wait = error.retry_after().unwrap_or(BETWEEN_REQUESTS);
            if wait + ROUND >= deadline - Instant::now() {
                return Err(error);
            }
            sleep(wait).await;
        }
    }

    async fn ask_to_join<'a>(
        &self,
        game: &str,
        server: &str,
        socket: &'a UdpSocket,
    ) -> Result<Attempt<'a>, Error> {
        let own =
            socket.local_addr().map_err(|why| Error::Invalid(format!("bad socket: {why}")))?;
        let path = format!("/v1/games/{}/joins", segment(game));
        let body = json!({ "server": server, "lan": datagrams::lan_address(own) }).to_string();
        let ask_from = async |ip: IpAddr| {
            self.beside(ip)?.send(Method::POST, &path, None, whole(body.clone())).await
        };
        let lacks_ipv6 = |error: &Error| error.is_outage() || error.code() == Some("not_joinable");
        let reply = match datagrams::is_dual_stack(own) {
            false => ask_from(own.ip()).await?,
            true => match self.within(REQUEST_PATIENCE / 2, ask_from(own.ip())).await {
                Err(error) if lacks_ipv6(&error) => ask_from(Ipv4Addr::UNSPECIFIED.into()).await?,
                reply => reply?,
            },
        };

        let Offer { server, ticket, addresses } = parse(reply.body())?;
        let address = self.ping_address(number(reply.headers(), PING_PORT_HEADER));
        let address =
            address.ok_or_else(|| Error::Invalid("the tracker names no UDP port".into()))?;
        let tracker = datagrams::resolve(&address, server.ip).await;
        let tracker =
            tracker.ok_or_else(|| self.unreachable(format!("cannot find {address}").into()))?;
        Ok(Attempt {
            socket,
            server,
            ticket: hex::decode(ticket).map_err(|why| Error::BadReply(why.to_string()))?,
            tracker: datagrams::as_seen_from(own, tracker),
            addresses: addresses.iter().map(|it| datagrams::as_seen_from(own, it.into())).collect(),
            passed_on: None,
        })
    }
}

impl Attempt<'_> {
    /// `None` if the tracker says to ask again.
    async fn run(mut self, deadline: Instant) -> Result<Option<Joined>, Error> {
        let (mut rounds, mut round, mut buffer) = (interval(ROUND), 0, [0; 8]);
        loop {
            let (length, sender) = tokio::select! {
                biased;
                () = sleep_until(deadline) => return Err(self.failure()),
                _ = rounds.tick() => {
                    self.send_round(round).await;
                    round += 1;
                    continue;
                }
                // An error tells only of an earlier datagram that did not arrive.
                received = self.socket.recv_from(&mut buffer) => match received {
                    Ok(received) => received,
                    Err(_) => continue,
                },
            };
            match &buffer[..length] {
                HELLO if self.addresses.iter().any(|address| address.ip() == sender.ip()) => {
                    return Ok(Some(Joined { address: sender, server: self.server }));
                }
                _ if sender != self.tracker => {}
                GOOD => self.passed_on = self.passed_on.or(Some(Instant::now())),
                AGAIN if self.passed_on.is_none() => return Ok(None),
                WRONG_IP => {
                    let advice = "your network sends TCP and UDP from different addresses; turn off \
                                  any proxy or VPN, or try another network";
                    return Err(Error::Blocked(advice.into()));
                }
                _ => {}
            }
        }
    }

    /// A datagram that cannot be sent is as one that is lost.
    async fn send_round(&self, round: u32) {
        let has_host_sent = self.passed_on.is_some_and(|it| it.elapsed() >= HOST_IS_TOLD);
        for &address in &self.addresses {
            let is_behind_nat =
                self.server.ip.is_ipv4() && address.ip().to_canonical() == self.server.ip;
            let _ = match is_behind_nat && !has_host_sent {
                true => self.open_own_router(address).await,
                false => self.socket.send_to(KNOCK, address).await.map(drop),
            };
        }
        if self.passed_on.is_none() || round.is_multiple_of(REMINDER_ROUNDS) {
            let _ = self.socket.send_to(&self.ticket, self.tracker).await;
        }
    }

    async fn open_own_router(&self, host: SocketAddr) -> std::io::Result<()> {
        self.socket.writable().await?;
        // With no wait in between, so that a join that is dropped leaves the socket as it was.
        let usual = self.socket.ttl()?;
        self.socket.set_ttl(OPENING_TTL)?;
        let sent = self.socket.try_send_to(KNOCK, host);
        self.socket.set_ttl(usual).and(sent).map(drop)
    }

    fn failure(&self) -> Error {
        Error::Blocked(match self.passed_on {
            Some(_) => format!(
                "the host did not answer: it has quit, or its router or yours allows no direct \
                 connection; ask the host to forward UDP port {}, let someone else host, or try another network",
                self.server.port
            ),
            None => format!(
                "the tracker did not answer at {}; allow UDP in your firewall, or try another network",
                self.tracker
            ),
        })
    }
}
