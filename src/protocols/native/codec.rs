//! Muster's own datagrams: tickets, claims and pongs.
//!
//! ```text
//! ticket  "MSTR" 'p' length endpoint registration(8)           game mac(16)
//! locate  "MSTR" 'l' length endpoint registration(8)           game mac(16)
//! claim   "MSTR" 'c' length endpoint registration(8) expiry(8) game mac(16)
//! join    "MSTR" 'j' length endpoint registration(8) expiry(8) length player length lan game mac(16)
//! pong    "MSTR" status
//! ```
//!
//! A join has the player's IP with port 0, and the same again if it has no `lan`.
//! The MAC covers all that precedes it, and a forgery has one chance in 2^128.

use std::time::Duration;

use crate::model::{Endpoint, Ip, Lan, Listing, Registration, Signer, Timestamp};

pub(crate) const MAGIC: &[u8; 4] = b"MSTR";
const TICKET: u8 = b'p';
const LOCATE: u8 = b'l';
const CLAIM: u8 = b'c';
const JOIN: u8 = b'j';
const MAC_BYTES: usize = 16;
const SHORTEST: usize = MAGIC.len() + 2 + Endpoint::IPV4_BYTES + 8 + 1 + MAC_BYTES;
const LONGEST: usize = 160;
/// Of a claim and of a join.
const LIFETIME: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pong {
    /// To a join: passed on.
    Listed = 0,
    /// To a join: ask again.
    RegisterAgain = 1,
    WrongAddress = 2,
}

impl Pong {
    pub(crate) fn bytes(self) -> [u8; 5] {
        let [m, s, t, r] = *MAGIC;
        [m, s, t, r, self as u8]
    }
}

/// The listing that a ticket or a claim is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Subject<'a> {
    pub game: &'a str,
    pub endpoint: Endpoint,
    pub registration: Registration,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Request<'a> {
    /// A good ticket from the registered IP.
    Ping(Subject<'a>),
    /// The same, from the game's own socket.
    Locate(Subject<'a>),
    /// A good join ticket from the IP that asked for it, and that player's `lan`.
    Join(Subject<'a>, Option<Lan>),
    /// A good claim from the listed IP and port.
    Claim(Subject<'a>),
    /// It proves nothing about its sender, who gets this answer.
    Unproven(Pong),
}

/// The bytes that keep `listing` alive.
pub(crate) fn ticket(listing: &Listing, signer: &Signer) -> Vec<u8> {
    token(TICKET, listing, &[], signer)
}

/// The bytes that keep `listing` alive, and show the outside port of the socket that sends them.
pub(crate) fn locate(listing: &Listing, signer: &Signer) -> Vec<u8> {
    token(LOCATE, listing, &[], signer)
}

/// The bytes with which the holder of the port can remove `listing`.
pub(crate) fn claim(listing: &Listing, now: Timestamp, signer: &Signer) -> Vec<u8> {
    token(CLAIM, listing, &(now + LIFETIME).0.to_be_bytes(), signer)
}

/// The bytes with which `player` has itself introduced to `host`.
pub(crate) fn join_ticket(
    host: &Listing,
    player: Ip,
    lan: Option<Lan>,
    now: Timestamp,
    signer: &Signer,
) -> Vec<u8> {
    let (mut terms, player) =
        ((now + LIFETIME).0.to_be_bytes().to_vec(), Endpoint { ip: player, port: 0 });
    player.write_prefixed(&mut terms);
    lan.map_or(player, Lan::get).write_prefixed(&mut terms);
    token(JOIN, host, &terms, signer)
}

fn token(kind: u8, listing: &Listing, terms: &[u8], signer: &Signer) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(LONGEST);
    bytes.extend(MAGIC);
    bytes.push(kind);
    listing.id.endpoint.write_prefixed(&mut bytes);
    bytes.extend(listing.registration.0);
    bytes.extend(terms);
    bytes.extend(listing.id.game.as_str().as_bytes());
    bytes.extend(signer.sign::<MAC_BYTES>(&bytes));
    bytes
}

/// `None` if the datagram cannot be a ticket. That includes a pong, so two trackers never converse.
pub(crate) fn decode<'a>(
    datagram: &'a [u8],
    sender: Endpoint,
    now: Timestamp,
    signer: &Signer,
) -> Option<Request<'a>> {
    (SHORTEST..=LONGEST).contains(&datagram.len()).then(|| {
        verified(datagram, sender, now, signer).unwrap_or(Request::Unproven(Pong::RegisterAgain))
    })
}

/// The server that a ticket claims to be for.
pub(crate) fn unverified_endpoint(datagram: &[u8]) -> Option<Endpoint> {
    Some(Endpoint::read_prefixed(datagram.get(MAGIC.len() + 1..)?)?.0)
}

fn verified<'a>(
    datagram: &'a [u8],
    sender: Endpoint,
    now: Timestamp,
    signer: &Signer,
) -> Option<Request<'a>> {
    let (signed, mac) = datagram.split_last_chunk::<MAC_BYTES>()?;
    if !signer.verify(signed, mac) {
        return None;
    }
    let (&kind, rest) = signed.strip_prefix(MAGIC)?.split_first()?;
    let (endpoint, rest) = Endpoint::read_prefixed(rest)?;
    let (&registration, rest) = rest.split_first_chunk()?;
    let subject = |game| {
        Some(Subject {
            game: str::from_utf8(game).ok()?,
            endpoint,
            registration: Registration(registration),
        })
    };
    let unexpired = || {
        let (&expiry, rest) = rest.split_first_chunk()?;
        (now.0 <= u64::from_be_bytes(expiry)).then_some(rest)
    };
    const ELSEWHERE: Option<Request<'_>> = Some(Request::Unproven(Pong::WrongAddress));
    match kind {
        TICKET if sender.ip == endpoint.ip => subject(rest).map(Request::Ping),
        LOCATE if sender.ip == endpoint.ip => subject(rest).map(Request::Locate),
        CLAIM if sender == endpoint => subject(unexpired()?).map(Request::Claim),
        JOIN => {
            let (player, rest) = Endpoint::read_prefixed(unexpired()?)?;
            let (lan, game) = Endpoint::read_prefixed(rest)?;
            let join = subject(game).map(|host| Request::Join(host, Lan::new(lan)));
            if sender.ip == player.ip { join } else { ELSEWHERE }
        }
        _ => ELSEWHERE,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Secret;
    use crate::testing::{endpoint, listing};

    const NOW: Timestamp = Timestamp(1_000_000);
    const FORGED: Option<Request> = Some(Request::Unproven(Pong::RegisterAgain));
    const ELSEWHERE: Option<Request> = Some(Request::Unproven(Pong::WrongAddress));

    #[test]
    fn a_ticket_is_good_from_any_port_of_its_ip() {
        let signer = Signer::for_tests();
        let ticket = ticket(&listing("g", "192.0.2.1:7777"), &signer);
        assert_eq!(ticket.len(), SHORTEST);
        let from = |sender| decode(&ticket, endpoint(sender), NOW, &signer);
        assert!(matches!(from("192.0.2.1:9"), Some(Request::Ping(Subject { game: "g", .. }))));
        assert_eq!(from("192.0.2.2:7777"), ELSEWHERE);
    }

    #[test]
    fn every_bit_of_a_ticket_is_signed() {
        let signer = Signer::for_tests();
        let listing = listing("game", "192.0.2.1:7777");
        let ticket = ticket(&listing, &signer);
        for bit in 0..ticket.len() * 8 {
            let mut forged = ticket.clone();
            forged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode(&forged, listing.id.endpoint, NOW, &signer), FORGED);
        }
    }

    #[test]
    fn a_claim_needs_the_very_port_within_30_seconds() {
        let signer = Signer::for_tests();
        let claim = claim(&listing(&"g".repeat(63), "[2001:db8::1]:7777"), NOW, &signer);
        assert!(claim.len() <= LONGEST);
        let from = |sender, ms| decode(&claim, endpoint(sender), Timestamp(NOW.0 + ms), &signer);
        assert!(matches!(from("[2001:db8::1]:7777", 30_000), Some(Request::Claim(_))));
        assert_eq!(from("[2001:db8::1]:7777", 30_001), FORGED);
        assert_eq!(from("[2001:db8::1]:7778", 0), ELSEWHERE);
    }

    #[test]
    fn a_join_needs_the_players_ip_within_30_seconds() {
        let (signer, host) = (Signer::for_tests(), listing(&"g".repeat(63), "[2001:db8::1]:7777"));
        for lan in ["", "[fd00::1]:5"].map(|text| Lan::parse(text).unwrap()) {
            let join = join_ticket(&host, "2001:db8::2".parse().unwrap(), lan, NOW, &signer);
            let from = |sender, ms| decode(&join, endpoint(sender), Timestamp(NOW.0 + ms), &signer);
            assert!(
                matches!(from("[2001:db8::2]:9", 30_000), Some(Request::Join(_, its)) if its == lan)
            );
            assert_eq!(from("[2001:db8::2]:9", 30_001), FORGED);
            assert_eq!(from("[2001:db8::1]:7777", 0), ELSEWHERE);
        }
    }

    #[test]
    fn a_retired_secret_verifies_until_it_is_dropped() {
        let (old, new) = (Secret::generate(), Secret::generate());
        let listing = listing("game", "192.0.2.1:7777");
        let ticket = ticket(&listing, &Signer::new(&old, &[]));
        let under = |signer| decode(&ticket, listing.id.endpoint, NOW, &signer);
        assert!(matches!(under(Signer::new(&new, &[old])), Some(Request::Ping(_))));
        assert_eq!(under(Signer::new(&new, &[])), FORGED);
    }

    #[test]
    fn a_pong_gets_no_answer() {
        let pong = Pong::Listed.bytes();
        assert_eq!(decode(&pong, endpoint("192.0.2.1:1"), NOW, &Signer::for_tests()), None);
    }
}
