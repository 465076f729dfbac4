//! Pings from a whole fleet through one socket, as fast as they are answered.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::fleet::Fleet;
use crate::mmsg::{BATCH, Inbox, Outbox, Path};

/// Small datagrams in flight: enough to keep a server busy, and within Linux's default buffer.
const WINDOW: usize = 3 * BATCH;
/// After this silence, what is in flight counts as lost.
const STALL: Duration = Duration::from_millis(200);

/// What each server sends, and the answer that counts.
pub(crate) struct Pings {
    /// One for each server, or one for all.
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

pub(crate) struct Pinger {
    socket: UdpSocket,
    /// Each batch goes to the next.
    pub targets: Vec<SocketAddr>,
    fleet: Fleet,
    pings: Pings,
    /// Each run goes on where the last stopped, so that every server is pinged in turn.
    next: u32,
}

/// A socket that can send from any local address, and hears the replies to all of them.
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

    /// Pings each server once, and returns how many got a good answer.
    pub(crate) fn round(&mut self) -> Result<u64> {
        self.ping(self.fleet.size.into())
    }

    /// Pings the next `count` servers.
    pub(crate) fn ping(&mut self, count: u64) -> Result<u64> {
        self.run(Duration::from_secs(600), count)
    }

    /// Returns how many pings got a good answer.
    pub(crate) fn run_for(&mut self, time: Duration) -> Result<u64> {
        self.run(time, u64::MAX)
    }

    /// It spins, so that the server never pays for waking it.
    fn run(&mut self, time: Duration, mut unsent: u64) -> Result<u64> {
        let mut inbox = Inbox::new();
        let mut outbox = Outbox::default();
        let end = Instant::now() + time;
        let mut progress = Instant::now();
        let (mut in_flight, mut good) = (0, 0);
        loop {
            let now = Instant::now();
            if now - progress > STALL {
                in_flight = 0;
            }
            let is_sending = now < end && unsent > 0;
            if !is_sending && in_flight == 0 {
                return Ok(good);
            }
            if is_sending && in_flight + BATCH <= WINDOW {
                for _ in 0..unsent.min(BATCH as u64) {
                    let path =
                        Path { peer: self.targets[0], local: Some(self.fleet.address(self.next)) };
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
