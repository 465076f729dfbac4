//! Encodes and decodes the datagrams of Muster's native protocol. The tracker signs tickets and claims, and
//! hands them out over HTTP. A server or a player later sends those bytes back over UDP, and gets a pong in
//! reply.
//!
//! ```text
//! ticket  "MSTR" 'p' length endpoint registration(8)           game mac(16)
//! locate  "MSTR" 'l' length endpoint registration(8)           game mac(16)
//! claim   "MSTR" 'c' length endpoint registration(8) expiry(8) game mac(16)
//! join    "MSTR" 'j' length endpoint registration(8) expiry(8) length player length lan game mac(16)
//! pong    "MSTR" status
//! ```
//!
//! In a join ticket, `player` is the player's IP with port 0. If the player gave no LAN address, `lan`
//! repeats `player`. The MAC covers all the bytes before it, and a forgery succeeds with a chance of one in
//! 2^128.

use std::time::Duration;

use crate::model::{Endpoint, Ip, LanAddress, Listing, RegistrationId, Signer, Timestamp};

pub(crate) const MAGIC: &[u8; 4] = b"MSTR";
const TICKET: u8 = b'p';
const LOCATE: u8 = b'l';
const CLAIM: u8 = b'c';
const JOIN: u8 = b'j';
const MAC_BYTES: usize = 16;
const SHORTEST: usize = MAGIC.len() + 2 + Endpoint::IPV4_BYTES + 8 + 1 + MAC_BYTES;
const LONGEST: usize = 160;
/// How long a claim or a join ticket stays valid after it is issued.
const LIFETIME: Duration = Duration::from_secs(30);

/// The status byte of the tracker's reply to a native datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pong {
    /// The listing was renewed. In reply to a join ticket, it means that the introduction was passed on.
    Listed = 0,
    /// The listing is gone or the ticket is invalid, so the server must register again. In reply to a join
    /// ticket, it means that the player must ask to join again.
    RegisterAgain = 1,
    /// The datagram is correctly signed, but was not sent from the address that it was issued for.
    WrongAddress = 2,
}

impl Pong {
    pub(crate) fn bytes(self) -> [u8; 5] {
        let [m, s, t, r] = *MAGIC;
        [m, s, t, r, self as u8]
    }
}

/// The listing that a ticket or a claim was issued for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TicketSubject<'a> {
    pub game: &'a str,
    pub endpoint: Endpoint,
    pub registration: RegistrationId,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum NativeRequest<'a> {
    /// A valid ticket, sent from the IP that the server registered from.
    Ping(TicketSubject<'a>),
    /// A valid locate ticket, sent from the registered IP. It is a ping from the game's own socket, so its
    /// source port is the game's port outside the NAT.
    Locate(TicketSubject<'a>),
    /// A valid join ticket, sent from the IP that requested it. It holds the host's listing and the player's
    /// LAN address.
    Join(TicketSubject<'a>, Option<LanAddress>),
    /// A valid claim, sent from the exact IP and port of the listing that it removes.
    Claim(TicketSubject<'a>),
    /// A datagram that is forged, has expired or came from the wrong address. The sender gets this pong in
    /// reply.
    Unverified(Pong),
}

/// Builds the ticket that a server sends as its UDP ping to renew `listing`.
pub(crate) fn ticket(listing: &Listing, signer: &Signer) -> Vec<u8> {
    token(TICKET, listing, &[], signer)
}

/// Builds a locate ticket, which renews `listing` like a ping, and also records the port from which it
/// arrives as the server's port outside its NAT.
pub(crate) fn locate(listing: &Listing, signer: &Signer) -> Vec<u8> {
    token(LOCATE, listing, &[], signer)
}

/// Builds a claim, which removes `listing` when it is sent from the listing's own IP and port.
pub(crate) fn claim(listing: &Listing, now: Timestamp, signer: &Signer) -> Vec<u8> {
    token(CLAIM, listing, &(now + LIFETIME).0.to_be_bytes(), signer)
}

/// Builds the join ticket that `player` sends from its game socket in order to be introduced to `host`.
pub(crate) fn join_ticket(
    host: &Listing,
    player: Ip,
    lan: Option<LanAddress>,
    now: Timestamp,
    signer: &Signer,
) -> Vec<u8> {
    let (mut extra, player) =
        ((now + LIFETIME).0.to_be_bytes().to_vec(), Endpoint { ip: player, port: 0 });
    player.write_prefixed(&mut extra);
    lan.map_or(player, LanAddress::get).write_prefixed(&mut extra);
    token(JOIN, host, &extra, signer)
}

fn token(kind: u8, listing: &Listing, extra: &[u8], signer: &Signer) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(LONGEST);
    bytes.extend(MAGIC);
    bytes.push(kind);
    listing.id.endpoint.write_prefixed(&mut bytes);
    bytes.extend(listing.registration.0);
    bytes.extend(extra);
    bytes.extend(listing.id.game.as_str().as_bytes());
    bytes.extend(signer.sign::<MAC_BYTES>(&bytes));
    bytes
}

/// Decodes and verifies a datagram. Returns `None`, so that nothing is sent back, if it is too short or too
/// long to be a ticket. A pong is too short, so two trackers can never answer each other in a loop.
pub(crate) fn decode<'a>(
    datagram: &'a [u8],
    sender: Endpoint,
    now: Timestamp,
    signer: &Signer,
) -> Option<NativeRequest<'a>> {
    (SHORTEST..=LONGEST).contains(&datagram.len()).then(|| {
        verified(datagram, sender, now, signer)
            .unwrap_or(NativeRequest::Unverified(Pong::RegisterAgain))
    })
}

/// Returns the server address in a ticket, without verifying the MAC.
pub(crate) fn unverified_endpoint(datagram: &[u8]) -> Option<Endpoint> {
    Some(Endpoint::read_prefixed(datagram.get(MAGIC.len() + 1..)?)?.0)
}

fn verified<'a>(
    datagram: &'a [u8],
    sender: Endpoint,
    now: Timestamp,
    signer: &Signer,
) -> Option<NativeRequest<'a>> {
    let (signed, mac) = datagram.split_last_chunk::<MAC_BYTES>()?;
    if !signer.verify(signed, mac) {
        return None;
    }
    let (&kind, rest) = signed.strip_prefix(MAGIC)?.split_first()?;
    let (endpoint, rest) = Endpoint::read_prefixed(rest)?;
    let (&registration, rest) = rest.split_first_chunk()?;
    let subject = |game| {
        Some(TicketSubject {
            game: str::from_utf8(game).ok()?,
            endpoint,
            registration: RegistrationId(registration),
        })
    };
    let unexpired = || {
        let (&expiry, rest) = rest.split_first_chunk()?;
        (now.0 <= u64::from_be_bytes(expiry)).then_some(rest)
    };
    const ELSEWHERE: Option<NativeRequest<'_>> =
        Some(NativeRequest::Unverified(Pong::WrongAddress));
    match kind {
        TICKET if sender.ip == endpoint.ip => subject(rest).map(NativeRequest::Ping),
        LOCATE if sender.ip == endpoint.ip => subject(rest).map(NativeRequest::Locate),
        CLAIM if sender == endpoint => subject(unexpired()?).map(NativeRequest::Claim),
        JOIN => {
            let (player, rest) = Endpoint::read_prefixed(unexpired()?)?;
            let (lan, game) = Endpoint::read_prefixed(rest)?;
            let join = subject(game).map(|host| NativeRequest::Join(host, LanAddress::new(lan)));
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
    const FORGED: Option<NativeRequest> = Some(NativeRequest::Unverified(Pong::RegisterAgain));
    const ELSEWHERE: Option<NativeRequest> = Some(NativeRequest::Unverified(Pong::WrongAddress));

    #[test]
    fn a_ticket_is_good_from_any_port_of_its_ip() {
        let signer = Signer::for_tests();
        let ticket = ticket(&listing("g", "192.0.2.1:7777"), &signer);
        assert_eq!(ticket.len(), SHORTEST);
        let from = |sender| decode(&ticket, endpoint(sender), NOW, &signer);
        assert!(matches!(
            from("192.0.2.1:9"),
            Some(NativeRequest::Ping(TicketSubject { game: "g", .. }))
        ));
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
        assert!(matches!(from("[2001:db8::1]:7777", 30_000), Some(NativeRequest::Claim(_))));
        assert_eq!(from("[2001:db8::1]:7777", 30_001), FORGED);
        assert_eq!(from("[2001:db8::1]:7778", 0), ELSEWHERE);
    }

    #[test]
    fn a_join_needs_the_players_ip_within_30_seconds() {
        let (signer, host) = (Signer::for_tests(), listing(&"g".repeat(63), "[2001:db8::1]:7777"));
        for lan in ["", "[fd00::1]:5"].map(|text| LanAddress::parse(text).unwrap()) {
            let join = join_ticket(&host, "2001:db8::2".parse().unwrap(), lan, NOW, &signer);
            let from = |sender, ms| decode(&join, endpoint(sender), Timestamp(NOW.0 + ms), &signer);
            assert!(
                matches!(from("[2001:db8::2]:9", 30_000), Some(NativeRequest::Join(_, its)) if its == lan)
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
        assert!(matches!(under(Signer::new(&new, &[old])), Some(NativeRequest::Ping(_))));
        assert_eq!(under(Signer::new(&new, &[])), FORGED);
    }

    #[test]
    fn a_pong_gets_no_answer() {
        let pong = Pong::Listed.bytes();
        assert_eq!(decode(&pong, endpoint("192.0.2.1:1"), NOW, &Signer::for_tests()), None);
    }
}
