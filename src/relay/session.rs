//! Decides where each datagram of one session goes, and when the session ends. It does no I/O.
//!
//! A side has an address only once it has shown its pass from the IP that the tracker verified. Every datagram
//! that leaves the relay goes to such an address, so nobody can aim the relay at a third party.

use std::time::{Duration, Instant};

use super::message::{SessionLimits, SessionParties};
use super::pass::{Pass, Side};
use crate::config::Rate;
use crate::metrics::RelayResult;
use crate::model::{Host, Ip, Signer};
use crate::net::udp::DatagramPath;

/// How long each side has to show its pass for the first time.
const PASS_LIFETIME: Duration = Duration::from_secs(30);
/// The size of the IPv4 and UDP headers. They count against the limit, or empty datagrams would be free.
const HEADER_BYTES: usize = 28;
const PASS_ACCEPTED: &[u8] = b"MSTR\0";

pub(super) struct Session {
    pub parties: SessionParties,
    limits: SessionLimits,
    opened_at: Instant,
    sides: [SideState; 2],
}

struct SideState {
    /// The IPv4 address or the IPv6 /64 from which the pass must come.
    verified: Host,
    pass: Pass,
    /// The address from which the pass last came.
    path: Option<DatagramPath>,
    heard_at: Instant,
    /// The bytes that the side could still send at `heard_at`.
    allowance: f64,
}

impl Session {
    pub(super) fn new(
        parties: SessionParties,
        limits: SessionLimits,
        signer: &Signer,
        now: Instant,
    ) -> Self {
        let side = |(side, ip): (Side, Ip)| SideState {
            verified: ip.host(),
            pass: Pass::derive(signer, parties.id, side),
            path: None,
            heard_at: now,
            allowance: limits.bytes.burst.get().into(),
        };
        let sides = [(Side::Player, parties.player), (Side::Host, parties.host.ip)].map(side);
        Self { parties, limits, opened_at: now, sides }
    }

    /// Returns what became of a datagram that arrived over `path`, and what to send where, if anything.
    pub(super) fn route<'a>(
        &mut self,
        path: DatagramPath,
        payload: &'a [u8],
        now: Instant,
    ) -> (RelayResult, Option<(DatagramPath, &'a [u8])>) {
        let pass = Pass::read(payload);
        let is_sender = |side: &SideState| match pass {
            Some(pass) => side.pass == pass && side.verified == Ip::from(path.peer.ip()).host(),
            None => side.path.is_some_and(|known| known.peer == path.peer),
        };
        let Some(sender) = self.sides.iter().position(is_sender).filter(|_| !self.has_ended(now))
        else {
            return (RelayResult::Stranger, None);
        };
        if !self.sides[sender].spend(payload.len() + HEADER_BYTES, self.limits.bytes, now) {
            return (RelayResult::OverLimit, None);
        }
        if pass.is_some() {
            self.sides[sender].path = Some(path);
            return (RelayResult::Pass, Some((path, PASS_ACCEPTED)));
        }
        match self.sides[1 - sender].path {
            Some(other) => (RelayResult::Forwarded, Some((other, payload))),
            None => (RelayResult::Unpaired, None),
        }
    }

    /// One silent side is enough to end the session. Otherwise the other could go on sending to an address that
    /// has left the game.
    pub(super) fn has_ended(&self, now: Instant) -> bool {
        let is_silent = |side: &SideState| {
            let idle = self.limits.idle;
            let limit = if side.path.is_some() { idle } else { idle.min(PASS_LIFETIME) };
            now - side.heard_at > limit
        };
        now - self.opened_at > self.limits.life || self.sides.iter().any(is_silent)
    }
}

impl SideState {
    fn spend(&mut self, bytes: usize, rate: Rate, now: Instant) -> bool {
        let earned = (now - self.heard_at).as_secs_f64() * f64::from(rate.per_second.get());
        self.allowance = (self.allowance + earned).min(rate.burst.get().into());
        self.heard_at = now;
        let fits = self.allowance >= bytes as f64;
        if fits {
            self.allowance -= bytes as f64;
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::relay::fuzz::{HOST, PLAYER, session};

    struct Rig {
        session: Session,
        now: Instant,
    }

    impl Rig {
        fn new() -> Self {
            let now = Instant::now();
            Self { session: session(&Signer::for_tests(), now), now }
        }

        fn paired() -> Self {
            let mut rig = Self::new();
            rig.send(PLAYER, &pass(1, Side::Player));
            rig.send(HOST, &pass(1, Side::Host));
            rig
        }

        /// Returns the address to which something is sent.
        fn send(&mut self, from: &str, payload: &[u8]) -> Option<String> {
            let path = DatagramPath { peer: from.parse().unwrap(), local: None };
            self.session.route(path, payload, self.now).1.map(|(path, _)| path.peer.to_string())
        }

        fn after(&mut self, seconds: u64) -> &mut Self {
            self.now += Duration::from_secs(seconds);
            self
        }
    }

    fn pass(session: u64, side: Side) -> Vec<u8> {
        Pass::derive(&Signer::for_tests(), session, side).to_bytes()
    }

    #[test]
    fn a_pass_is_good_for_30_seconds() {
        for (seconds, is_good) in [(30, true), (31, false)] {
            let mut rig = Rig::new();
            rig.send(HOST, &pass(1, Side::Host));
            assert_eq!(rig.after(seconds).send(PLAYER, &pass(1, Side::Player)).is_some(), is_good);
            assert_eq!(rig.send(PLAYER, b"game").is_some(), is_good);
        }
    }

    #[test]
    fn a_session_ends_when_either_side_is_idle_or_its_life_is_over() {
        let mut rig = Rig::paired();
        assert!(rig.after(60).send(HOST, b"").is_some());
        assert!(rig.after(1).send(HOST, b"").is_none());

        let mut rig = Rig::paired();
        let is_open = |_: &u64| rig.after(60).send(HOST, b"").and(rig.send(PLAYER, b"")).is_some();
        assert_eq!((0..100).take_while(is_open).count(), 60);
    }

    #[test]
    fn each_side_has_its_own_bytes_a_second() {
        let mut rig = Rig::paired();
        let passed =
            |rig: &mut Rig, from| (0..99).filter_map(|_| rig.send(from, &[0; 972])).count();
        assert_eq!(
            [passed(rig.after(9), HOST), passed(rig.after(2), HOST), passed(&mut rig, PLAYER)],
            [5, 2, 5]
        );
    }

    #[test]
    fn a_side_can_move_late_in_its_session_but_only_within_its_ip() {
        let mut rig = Rig::paired();
        assert_eq!(rig.after(45).send("192.0.2.9:1", &pass(1, Side::Player)), None);
        assert_eq!(rig.send(HOST, b"game").unwrap(), PLAYER);
        rig.send("192.0.2.1:2", &pass(1, Side::Player));
        assert_eq!(rig.send(HOST, b"game").unwrap(), "192.0.2.1:2");
        assert_eq!(rig.send(PLAYER, b"game"), None);
    }
}
