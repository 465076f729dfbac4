//! The player's side of an introduction, in which the tracker tells a player and a host each other's address
//! so that they can punch through their NATs.
//!
//! The order of the datagrams matters. If a datagram reaches some routers before the host has sent one to its
//! sender, the router treats it as addressed to itself, and then gives the host's outgoing datagrams a
//! different outside port. So the player first sends `KNOCK` with a low TTL, which opens its own router but
//! expires before it reaches the host's. The host's `HELLO` can then come in. Only if none arrives does the
//! player send `KNOCK` all the way to the host.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::net::UdpSocket;
use tokio::time::{Instant, interval, sleep, sleep_until};

use super::datagrams::{self, ACCEPTED, HELLO, KNOCK, RETRY, WRONG_IP};
use super::message::ApiRequest;
use super::types::JsonAddress;
use super::{Answer, Client, Error, Server, game_path};

const JOIN_TIMEOUT: Duration = Duration::from_secs(8);
/// How long a join request waits for each URL. It is short, to leave time for another URL, or for a retry that
/// may reach another front end.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// The delay before a join request is retried. Each request may count against the tracker's rate limit on
/// attempts to guess a join code.
const BETWEEN_REQUESTS: Duration = Duration::from_secs(1);
/// The time between one round of datagrams and the next.
const ROUND: Duration = Duration::from_millis(250);
/// How long after the tracker accepts the join ticket the host is assumed to have sent its `HELLO`. The
/// tracker notifies a host within 1 s.
const HOST_NOTICE_DELAY: Duration = Duration::from_millis(1200);
/// After the tracker has accepted the join ticket, the player still resends it once in this many rounds. The
/// host may have been reconnecting to the tracker, and so have missed the first notification.
const REMINDER_ROUNDS: u32 = 4;
/// An IP TTL that takes a datagram through the player's own router, and makes it expire at the next one.
const OPENING_TTL: u32 = 2;

/// The result of a successful [`Client::join`]: a host that has answered the player.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Joined {
    /// The address to connect to. Connect within a few seconds, from the socket that was passed to `join`.
    pub address: SocketAddr,
    /// The host's listing.
    pub server: Server,
}

/// The tracker's reply to a join request: the host's listing, the addresses at which it may be reachable, and
/// a join ticket. The player sends the ticket to the tracker over UDP, to have the host notified.
#[derive(Deserialize)]
struct JoinOffer {
    server: Server,
    ticket: String,
    addresses: Vec<JsonAddress>,
}

/// The state of one attempt to reach a host, using the ticket and addresses of one `JoinOffer`.
struct JoinAttempt<'a> {
    socket: &'a UdpSocket,
    server: Server,
    ticket: Vec<u8>,
    tracker: SocketAddr,
    addresses: Vec<SocketAddr>,
    /// When the tracker first confirmed that it had passed the player's address on to the host.
    passed_on: Option<Instant>,
}

impl Client {
    /// Opens a path through NATs from the game's `socket` to a joinable server. `server` is the server's join
    /// code, `id` or `IP:PORT`. If the server cannot be reached, this fails within 10 s.
    ///
    /// Nothing else may use the socket until this returns. A few five-byte datagrams that begin with `MSTR`
    /// may arrive afterwards, and the game should ignore them.
    pub async fn join(
        &self,
        game: &str,
        server: &str,
        socket: &UdpSocket,
    ) -> Result<Joined, Error> {
        let deadline = Instant::now() + JOIN_TIMEOUT;
        loop {
            let limit = deadline + ROUND * 4 - Instant::now();
            let error =
                match self.urls[0].within(limit, self.ask_to_join(game, server, socket)).await {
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
    ) -> Result<JoinAttempt<'a>, Error> {
        let own =
            socket.local_addr().map_err(|why| Error::Invalid(format!("bad socket: {why}")))?;
        let body = json!({ "server": server, "lan": datagrams::lan_address(own) });
        let request = ApiRequest::new(Method::POST, game_path(game, "joins")).json(&body);
        let ask_from = async |ip: IpAddr, timeout| {
            Self { timeout, ..self.bound_to(ip) }.ask::<JoinOffer>(&request).await
        };
        let lacks_ipv6 = |error: &Error| error.is_outage() || error.code() == Some("not_joinable");
        let Answer { body: JoinOffer { server, ticket, addresses }, head, url } =
            match datagrams::is_dual_stack(own) {
                false => ask_from(own.ip(), REQUEST_TIMEOUT).await?,
                true => match ask_from(own.ip(), REQUEST_TIMEOUT / 2).await {
                    Err(error) if lacks_ipv6(&error) => {
                        ask_from(Ipv4Addr::UNSPECIFIED.into(), REQUEST_TIMEOUT).await?
                    }
                    answer => answer?,
                },
            };

        let address = self.ping_address(url.ping_address(&head.headers));
        let address =
            address.ok_or_else(|| Error::Invalid("the tracker names no UDP port".into()))?;
        let tracker = datagrams::resolve(&address, server.ip).await;
        let tracker =
            tracker.ok_or_else(|| url.unreachable(format!("cannot find {address}").into()))?;
        Ok(JoinAttempt {
            socket,
            server,
            ticket: hex::decode(ticket).map_err(|why| Error::BadReply(why.to_string()))?,
            tracker: datagrams::to_socket_family(own, tracker),
            addresses: addresses
                .iter()
                .map(|it| datagrams::to_socket_family(own, it.into()))
                .collect(),
            passed_on: None,
        })
    }
}

impl JoinAttempt<'_> {
    /// Sends rounds of datagrams until the host answers or `deadline` passes. Returns `None` if the tracker
    /// answers that the player must request a new offer.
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
                // A receive error only reports that an earlier datagram was not delivered, so it is ignored.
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
                ACCEPTED => self.passed_on = self.passed_on.or(Some(Instant::now())),
                RETRY if self.passed_on.is_none() => return Ok(None),
                WRONG_IP => {
                    let advice = "your network sends TCP and UDP from different addresses; turn off \
                                  any proxy or VPN, or try another network";
                    return Err(Error::Blocked(advice.into()));
                }
                _ => {}
            }
        }
    }

    /// Sends `KNOCK` to each of the host's addresses, and the join ticket to the tracker if it is due. Send
    /// errors are ignored, like lost datagrams, because the next round tries again.
    async fn send_round(&self, round: u32) {
        let has_host_sent = self.passed_on.is_some_and(|it| it.elapsed() >= HOST_NOTICE_DELAY);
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

    /// Sends `KNOCK` towards `host` with a TTL so low that it opens only the player's own router.
    async fn open_own_router(&self, host: SocketAddr) -> std::io::Result<()> {
        self.socket.writable().await?;
        // There is no `await` between lowering the TTL and restoring it, so cancelling the join cannot leave
        // the socket with the low TTL.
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
                "the tracker did not answer at {}; allow UDP in your firewall, or try another network; if \
                 no player can join, the tracker's operator may need to set listen.public_ping_host",
                self.tracker
            ),
        })
    }
}
