//! Sends the pings of many simulated servers through one socket, as fast as the target answers them.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::fleet::Fleet;
use crate::mmsg::{BATCH, DatagramPath, Inbox, Outbox};

/// The most pings that may be unanswered at once. This many keep the target busy, and still fit in Linux's
/// default socket buffer.
const MAX_IN_FLIGHT: usize = 3 * BATCH;
/// If nothing is sent or received for this long, the unanswered pings count as lost.
const LOSS_TIMEOUT: Duration = Duration::from_millis(200);

/// The datagrams that the servers send as pings, and a function that recognizes a correct reply.
pub(crate) struct Pings {
    /// Either one payload for each server, or a single payload that all the servers send.
    pub payloads: Vec<Vec<u8>>,
    pub is_good: fn(&[u8]) -> bool,
}

impl Pings {
    pub(crate) fn red_faction() -> Self {
        use muster_rigs::RedFaction;
        Self { payloads: vec![RedFaction::PING.into()], is_good: |reply| reply == RedFaction::PONG }
    }

    pub(crate) fn native(tickets: Vec<Vec<u8>>) -> Self {
        Self { payloads: tickets, is_good: |reply| reply == b"MSTR\0" }
    }

    pub(crate) fn payload(&self, server: u32) -> &[u8] {
        &self.payloads[server as usize % self.payloads.len()]
    }
}

/// Sends pings from each server of a [`Fleet`] in turn, and counts the replies.
pub(crate) struct Pinger {
    socket: UdpSocket,
    /// The addresses to ping. Successive batches go to them in round-robin order.
    pub targets: Vec<SocketAddr>,
    fleet: Fleet,
    pings: Pings,
    /// The next server to send a ping. It is kept between runs, so that short runs still cover the whole
    /// fleet.
    next: u32,
}

/// Opens a socket on the wildcard address, so that it can send from any local IP and receive the replies to
/// all of them.
pub(crate) fn fleet_socket(port: u16) -> Result<UdpSocket> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port))?;
    socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

impl Pinger {
    pub(crate) fn new(target: SocketAddr, fleet: Fleet, pings: Pings) -> Result<Self> {
        Ok(Self { socket: fleet_socket(0)?, targets: vec![target], fleet, pings, next: 0 })
    }

    /// Sends one ping from each server, and returns the number of correct replies.
    pub(crate) fn round(&mut self) -> Result<u64> {
        self.ping(self.fleet.size.into())
    }

    /// Sends one ping from each of the next `count` servers, and returns the number of correct replies.
    pub(crate) fn ping(&mut self, count: u64) -> Result<u64> {
        self.run(Duration::from_secs(600), count)
    }

    /// Sends pings for `time`, and returns the number of correct replies.
    pub(crate) fn run_for(&mut self, time: Duration) -> Result<u64> {
        self.run(time, u64::MAX)
    }

    /// Sends pings until `time` has passed or `unsent` of them have been sent. Fails on a wrong reply. The
    /// loop polls instead of sleeping, because on loopback the target would spend its own CPU time to wake
    /// this thread.
    fn run(&mut self, time: Duration, mut unsent: u64) -> Result<u64> {
        let mut inbox = Inbox::new();
        let mut outbox = Outbox::default();
        let end = Instant::now() + time;
        let mut progress = Instant::now();
        let (mut in_flight, mut good) = (0, 0);
        loop {
            let now = Instant::now();
            if now - progress > LOSS_TIMEOUT {
                in_flight = 0;
            }
            let is_sending = now < end && unsent > 0;
            if !is_sending && in_flight == 0 {
                return Ok(good);
            }
            if is_sending && in_flight + BATCH <= MAX_IN_FLIGHT {
                for _ in 0..unsent.min(BATCH as u64) {
                    let path = DatagramPath {
                        peer: self.targets[0],
                        local: Some(self.fleet.address(self.next)),
                    };
                    outbox.push(path, self.pings.payload(self.next));
                    (self.next, unsent, in_flight) =
                        ((self.next + 1) % self.fleet.size, unsent - 1, in_flight + 1);
                }
                outbox.flush(&self.socket);
                self.targets.rotate_left(1);
                progress = now;
            }
            for reply in inbox.receive(&self.socket).into_iter().flatten() {
                ensure!(
                    reply.payload.is_some_and(self.pings.is_good),
                    "a ping got the answer {:?}",
                    reply.payload
                );
                (good, in_flight, progress) = (good + 1, in_flight.saturating_sub(1), now);
            }
        }
    }
}
