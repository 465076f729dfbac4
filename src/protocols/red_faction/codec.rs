//! Encodes and decodes the datagrams of Red Faction's tracker protocol.
//!
//! ```text
//! header  02 06 operation(2) sequence(4) length(2)      little-endian
//! page    header count(1) total(4) count × (ip port)    addresses big-endian
//! ```

use crate::model::{Endpoint, Signer, Timestamp};

pub(crate) const MAGIC: &[u8; 2] = &[0x02, 0x06];
/// The maximum number of servers in one page of the list. More would overflow the game's 509-byte buffer,
/// whose bounds the game does not check.
pub(crate) const PAGE_SERVERS: usize = 82;
const HEADER_BYTES: usize = 10;

const PONG: u16 = 0;
const ACK: u16 = 1;
const STOP: u16 = 3;
const PING: u16 = 4;
const LIST: u16 = 5;
const PAGE: u16 = 6;
const END: u16 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RedFactionOperation {
    Ping,
    Stop,
    List,
    Ack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RedFactionRequest {
    pub operation: RedFactionOperation,
    pub sequence: u32,
}

pub(crate) fn decode(datagram: &[u8]) -> Option<RedFactionRequest> {
    let (&operation, rest) = datagram.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (&sequence, rest) = rest.split_first_chunk()?;
    let (&length, _) = rest.split_first_chunk()?;
    let operation = match u16::from_le_bytes(operation) {
        PING => RedFactionOperation::Ping,
        STOP => RedFactionOperation::Stop,
        LIST => RedFactionOperation::List,
        ACK => RedFactionOperation::Ack,
        _ => return None,
    };
    // The length field may be less than the datagram's size, because the game sends one byte more than it
    // declares.
    (HEADER_BYTES..=datagram.len())
        .contains(&u16::from_le_bytes(length).into())
        .then_some(RedFactionRequest { operation, sequence: u32::from_le_bytes(sequence) })
}

pub(crate) fn pong(sequence: u32) -> [u8; HEADER_BYTES] {
    header(PONG, sequence, HEADER_BYTES)
}

pub(crate) fn end(sequence: u32) -> [u8; HEADER_BYTES] {
    header(END, sequence, HEADER_BYTES)
}

/// Encodes one page of the list. `servers` must all be IPv4, and there must be at most [`PAGE_SERVERS`] of
/// them.
pub(crate) fn page(sequence: u32, total: u32, servers: &[Endpoint]) -> Vec<u8> {
    let length = HEADER_BYTES + 5 + servers.len() * Endpoint::IPV4_BYTES;
    let mut page = Vec::with_capacity(length);
    page.extend(header(PAGE, sequence, length));
    page.push(servers.len() as u8);
    page.extend(total.to_le_bytes());
    for server in servers {
        server.write(&mut page);
    }
    page
}

fn header(operation: u16, sequence: u32, length: usize) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..2].copy_from_slice(MAGIC);
    header[2..4].copy_from_slice(&operation.to_le_bytes());
    header[4..8].copy_from_slice(&sequence.to_le_bytes());
    header[8..].copy_from_slice(&(length as u16).to_le_bytes());
    header
}

/// A MAC that verifies a client's address before the list is sent to it. It is sent as the sequence number of
/// the empty page that answers a list request. The game echoes that number in its ACK, which shows that it
/// receives datagrams at that address. A forged ACK has 3 chances in 2^32 of being accepted.
pub(crate) struct Cookie;

impl Cookie {
    const PERIOD_MS: u64 = 5_000;
    /// An upper bound on how long a cookie is accepted after it is issued.
    pub(crate) const LIFETIME: std::time::Duration =
        std::time::Duration::from_millis(3 * Self::PERIOD_MS);

    pub(crate) fn issue(client: Endpoint, now: Timestamp, signer: &Signer) -> u32 {
        u32::from_le_bytes(signer.sign(&Self::message(client, now.0 / Self::PERIOD_MS)))
    }

    pub(crate) fn verify(cookie: u32, client: Endpoint, now: Timestamp, signer: &Signer) -> bool {
        let period = now.0 / Self::PERIOD_MS;
        // Accept the next period too, because the clock of the front end that issued the cookie may be
        // slightly ahead.
        [period, period.wrapping_sub(1), period + 1]
            .into_iter()
            .any(|period| signer.verify(&Self::message(client, period), &cookie.to_le_bytes()))
    }

    fn message(client: Endpoint, period: u64) -> Vec<u8> {
        let mut message = [b"RF".as_slice(), &period.to_be_bytes()].concat();
        client.write(&mut message);
        message
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::endpoint;

    #[test]
    fn reads_the_games_own_ping() {
        let ping = [2, 6, 4, 0, 0, 0, 0, 0, 10, 0, 0];
        assert_eq!(
            decode(&ping),
            Some(RedFactionRequest { operation: RedFactionOperation::Ping, sequence: 0 })
        );
        assert_eq!(decode(&ping[..9]), None);
        assert_eq!(decode(&pong(0)), None);
    }

    #[test]
    fn a_full_page_fits_the_games_buffer() {
        let page = page(0x0403_0201, 1000, &[endpoint("192.0.2.1:7755"); PAGE_SERVERS]);
        assert_eq!(page.len(), 507);
        assert_eq!(
            page[..21],
            [2, 6, 6, 0, 1, 2, 3, 4, 251, 1, 82, 232, 3, 0, 0, 192, 0, 2, 1, 0x1e, 0x4b]
        );
    }

    #[test]
    fn a_cookie_is_good_for_one_address_and_a_short_time() {
        let signer = Signer::for_tests();
        let client = endpoint("192.0.2.1:7755");
        let cookie = Cookie::issue(client, Timestamp(104_999), &signer);
        assert!(Cookie::verify(cookie, client, Timestamp(109_999), &signer));
        assert!(!Cookie::verify(cookie, client, Timestamp(110_000), &signer));
        assert!(!Cookie::verify(cookie, endpoint("192.0.2.1:7756"), Timestamp(104_999), &signer));
    }
}
