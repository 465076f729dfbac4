//! Sends a player's datagrams, directly and through relays, until the host answers.
//!
//! The order of the direct datagrams matters. If a datagram reaches some routers before the host has sent one
//! to its sender, the router treats it as addressed to itself, and then gives the host's outgoing datagrams a
//! different outside port. So the player first sends `KNOCK` with a low TTL, which opens its own router but
//! expires before it reaches the host's. The host's `HELLO` can then come in. Only if none arrives does the
//! player send `KNOCK` all the way to the host.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::{Instant, interval, sleep_until};

use super::Joined;
use super::offer::{DirectWay, JoinOffer, JoinRequest};
use crate::client::datagrams::{self, ACCEPTED, HELLO, KNOCK, RETRY, RelayPort, WRONG_IP};
use crate::client::{Error, Server};

/// The time between one round of datagrams and the next.
pub(super) const ROUND: Duration = Duration::from_millis(250);
/// How long after the tracker accepts the join ticket the host is assumed to have sent its `HELLO`. The
/// tracker notifies a host within 1 s.
const HOST_NOTICE_DELAY: Duration = Duration::from_millis(1200);
/// After the tracker has accepted the join ticket, the player still resends it once in this many rounds. The
/// host may have been reconnecting to the tracker, and so have missed the first notification.
const REMINDER_ROUNDS: u32 = 4;
/// An IP TTL that takes a datagram through the player's own router, and makes it expire at the next one.
const OPENING_TTL: u32 = 2;
/// How long the player waits for an answer through one relay, before it asks for another. The relay may have
/// just died, or the host may have missed its notification.
const BETWEEN_RELAYS: Duration = Duration::from_millis(2500);

/// The state of one attempt to reach a host, starting from one `JoinOffer`.
pub(super) struct JoinAttempt<'a> {
    socket: &'a UdpSocket,
    server: Server,
    direct: Option<DirectWay>,
    /// When the tracker first confirmed that it had passed the player's address on to the host.
    passed_on: Option<Instant>,
    relays: Vec<RelayPort>,
    /// Why the latest request for a relay failed, if a later one might succeed.
    relay_failure: Option<Error>,
}

impl<'a> JoinAttempt<'a> {
    pub(super) fn new(
        socket: &'a UdpSocket,
        JoinOffer { server, direct, relay }: JoinOffer,
    ) -> Self {
        Self {
            socket,
            server,
            direct,
            passed_on: None,
            relays: Vec::from_iter(relay),
            relay_failure: None,
        }
    }

    /// Sends rounds of datagrams until the host answers or `deadline` passes, and asks for relays from
    /// `relay_at` on. Returns `None` if the tracker answers that the player must request a new offer.
    pub(super) async fn run(
        mut self,
        request: &JoinRequest<'_>,
        relay_at: Instant,
        deadline: Instant,
    ) -> Result<Option<Joined>, Error> {
        let ask_for_relay = async |time| {
            sleep_until(time).await;
            request.relay().await
        };
        let first = if self.relays.is_empty() { relay_at } else { Instant::now() + BETWEEN_RELAYS };
        let mut next_relay = pin!(ask_for_relay(first));
        let (mut rounds, mut round, mut buffer) = (interval(ROUND), 0, [0; 8]);
        loop {
            let (length, sender) = tokio::select! {
                biased;
                () = sleep_until(deadline) => return Err(self.failure()),
                _ = rounds.tick() => {
                    self.send_direct_round(round).await;
                    self.send_relayed_round(request.own).await;
                    round += 1;
                    continue;
                }
                answer = &mut next_relay => {
                    let next = self.note_relay(answer).map_or(deadline, |wait| Instant::now() + wait);
                    next_relay.set(ask_for_relay(next));
                    self.send_relayed_round(request.own).await;
                    continue;
                }
                // A receive error only reports that an earlier datagram was not delivered, so it is ignored.
                received = self.socket.recv_from(&mut buffer) => match received {
                    Ok(received) => received,
                    Err(_) => continue,
                },
            };
            let is_relayed =
                self.relays.iter().any(|relay| relay.address() == datagrams::to_canonical(sender));
            let is_host =
                |direct: &DirectWay| direct.addresses.iter().any(|it| it.ip() == sender.ip());
            match &buffer[..length] {
                HELLO if is_relayed || self.direct.as_ref().is_some_and(is_host) => {
                    return Ok(Some(Joined { address: sender, is_relayed, server: self.server }));
                }
                _ if self.direct.as_ref().is_none_or(|direct| sender != direct.tracker) => {}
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

    /// Notes the answer to a request for a relay. Returns how long to wait before the next request, or `None`
    /// if that would be refused too, as it is for a game without a relay.
    fn note_relay(&mut self, answer: Result<RelayPort, Error>) -> Option<Duration> {
        match answer {
            Ok(relay) => self.relays.push(relay),
            Err(error) if error.is_temporary() => self.relay_failure = Some(error),
            Err(_) => return None,
        }
        Some(BETWEEN_RELAYS)
    }

    /// Sends `KNOCK` to each of the host's addresses, and the join ticket to the tracker if it is due. Send
    /// errors are ignored, like lost datagrams, because the next round tries again.
    async fn send_direct_round(&self, round: u32) {
        let Some(DirectWay { ticket, tracker, addresses }) = &self.direct else { return };
        let has_host_sent = self.passed_on.is_some_and(|it| it.elapsed() >= HOST_NOTICE_DELAY);
        for &address in addresses {
            let is_behind_nat =
                self.server.ip.is_ipv4() && address.ip().to_canonical() == self.server.ip;
            let _ = match is_behind_nat && !has_host_sent {
                true => self.open_own_router(address).await,
                false => self.socket.send_to(KNOCK, address).await.map(drop),
            };
        }
        if self.passed_on.is_none() || round.is_multiple_of(REMINDER_ROUNDS) {
            let _ = self.socket.send_to(ticket, tracker).await;
        }
    }

    async fn send_relayed_round(&self, own: SocketAddr) {
        for relay in &self.relays {
            for datagram in [&relay.pass, KNOCK] {
                let _ = self
                    .socket
                    .send_to(datagram, datagrams::to_socket_family(own, relay.address()))
                    .await;
            }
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
        let port = self.server.port;
        Error::Blocked(match (&self.direct, self.relays.last(), &self.relay_failure) {
            (Some(DirectWay { tracker, .. }), ..) if self.passed_on.is_none() => format!(
                "the tracker did not answer at {tracker}; allow UDP in your firewall, or try another network; if \
                 no player can join, the tracker's operator may need to set listen.public_ping_host"
            ),
            (_, Some(relay), _) => format!(
                "the host did not answer through the relay at {}: it has quit, or a firewall blocks that port",
                relay.address()
            ),
            (.., Some(why)) => {
                format!("the host did not answer directly, and there is no relay to use: {why}")
            }
            _ => format!(
                "the host did not answer: it has quit, or its router or yours allows no direct connection; ask \
                 the host to forward UDP port {port}, let someone else host, or try another network"
            ),
        })
    }
}
