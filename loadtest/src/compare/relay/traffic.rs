//! Sends a game's steady traffic from many sockets, and measures how long each datagram takes to arrive.

use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;
use mio::{Events, Interest, Poll, Token};

pub(super) const DATAGRAM_BYTES: usize = 120;
/// How many datagrams each side sends in a second.
const RATE: u32 = 30;
/// How long after the last datagram of a run the missing ones are counted as lost.
const GRACE: Duration = Duration::from_millis(500);

/// One side of a session.
pub(super) struct Side {
    pub socket: mio::net::UdpSocket,
    pub target: SocketAddr,
    /// The bytes that the relay's protocol needs before each datagram.
    pub header: Vec<u8>,
}

impl Side {
    pub(super) fn new(socket: UdpSocket, target: SocketAddr) -> Self {
        Self { socket: mio::net::UdpSocket::from_std(socket), target, header: Vec::new() }
    }
}

pub(super) struct Traffic {
    sides: Vec<Side>,
    poll: Poll,
    created: Instant,
    /// The delays of the latest run, in nanoseconds.
    delays: Histogram<u64>,
    /// How many datagrams all the runs have lost.
    pub lost: u64,
}

impl Traffic {
    pub(super) fn new(mut sides: Vec<Side>) -> Result<Self> {
        let poll = Poll::new()?;
        // The order is shuffled so that the two sides of a session do not send at the same moment.
        fastrand::Rng::with_seed(1).shuffle(&mut sides);
        for (number, side) in sides.iter_mut().enumerate() {
            socket2::SockRef::from(&side.socket).set_nonblocking(true)?;
            poll.registry().register(&mut side.socket, Token(number), Interest::READABLE)?;
        }
        Ok(Self { sides, poll, created: Instant::now(), delays: Histogram::new(3)?, lost: 0 })
    }

    /// Has the sides send in turn, evenly spaced, and returns how many datagrams arrived. This never sleeps,
    /// because the time to wake would count as delay.
    pub(super) fn run_for(&mut self, length: Duration) -> Result<u64> {
        let spacing = Duration::from_secs(1) / (RATE * self.sides.len() as u32);
        let total = length.div_duration_f64(spacing) as u32;
        let (started, mut sent, mut events) = (Instant::now(), 0, Events::with_capacity(64));
        self.delays.reset();
        while sent < total
            || (self.delays.len() < total.into() && started.elapsed() < length + GRACE)
        {
            if sent < total && started.elapsed() >= spacing * sent {
                self.send(sent as usize % self.sides.len())?;
                sent += 1;
            }
            self.poll.poll(&mut events, Some(Duration::ZERO))?;
            events.iter().try_for_each(|event| self.receive(event.token().0))?;
        }
        self.lost += u64::from(total).saturating_sub(self.delays.len());
        Ok(self.delays.len())
    }

    pub(super) fn delay_ms(&self, quantile: f64) -> f64 {
        self.delays.value_at_quantile(quantile) as f64 / 1e6
    }

    fn now(&self) -> u64 {
        self.created.elapsed().as_nanos() as u64
    }

    /// Sends a datagram that ends with the time.
    fn send(&self, side: usize) -> Result<usize> {
        let Side { socket, target, header } = &self.sides[side];
        Ok(socket.send_to(
            &[header, &[0; DATAGRAM_BYTES - 8][..], &self.now().to_be_bytes()].concat(),
            *target,
        )?)
    }

    fn receive(&mut self, side: usize) -> Result<()> {
        let mut buffer = [0; 2 * DATAGRAM_BYTES];
        while let Ok(length) = self.sides[side].socket.recv(&mut buffer) {
            if let Some(&sent_at) = buffer[..length].last_chunk() {
                self.delays.record(self.now() - u64::from_be_bytes(sent_at))?;
            }
        }
        Ok(())
    }
}
