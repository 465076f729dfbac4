//! Creates and verifies the challenge that a server must echo to verify its address. The challenge is a MAC
//! of the address, the heartbeat tag and the current second, so any front end can verify it without stored
//! state.
//!
//! The MAC has 48 bits, which keeps the `getinfo` datagram at 20 bytes. It is valid for 2 to 3 seconds.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::MAGIC;
use crate::model::{Endpoint, Signer, Timestamp};

/// The minimum length of a heartbeat tag. It makes every heartbeat, even one without its final line feed, at
/// least as long as the `getinfo` reply, so the reply cannot amplify traffic.
pub(crate) const SHORTEST_TAG: usize = 6;
const MAC_BYTES: usize = 6;

pub(crate) fn getinfo(server: Endpoint, tag: &str, now: Timestamp, signer: &Signer) -> Vec<u8> {
    // URL-safe Base64 has none of the characters that the games' parsers treat specially.
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(signer.sign::<MAC_BYTES>(&message(
        server,
        tag,
        now.0 / 1000,
    )));
    [MAGIC, b"getinfo ".as_slice(), challenge.as_bytes()].concat()
}

pub(crate) fn verify(
    challenge: &[u8],
    server: Endpoint,
    tag: &str,
    now: Timestamp,
    signer: &Signer,
) -> bool {
    let mut mac = [0; MAC_BYTES];
    let second = now.0 / 1000;
    // Accept the next second too, because the clock of the front end that issued the challenge may be
    // slightly ahead.
    BASE64_URL_SAFE_NO_PAD.decode_slice(challenge, &mut mac) == Ok(MAC_BYTES)
        && (second.saturating_sub(2)..=second + 1)
            .any(|second| signer.verify(&message(server, tag, second), &mac))
}

fn message(server: Endpoint, tag: &str, second: u64) -> Vec<u8> {
    let mut message = [b"Q3".as_slice(), &second.to_be_bytes()].concat();
    server.write_prefixed(&mut message);
    message.extend(tag.as_bytes());
    message
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::endpoint;

    #[test]
    fn a_challenge_is_good_for_one_address_and_tag_and_a_short_time() {
        let signer = Signer::for_tests();
        let server = endpoint("192.0.2.1:27960");
        let datagram = getinfo(server, "Sixish", Timestamp(10_999), &signer);
        assert_eq!(datagram.len(), b"....heartbeat ".len() + SHORTEST_TAG);
        let is_good =
            |server, tag, ms| verify(&datagram[12..], server, tag, Timestamp(ms), &signer);
        assert!(is_good(server, "Sixish", 12_999));
        assert!(!is_good(server, "Sixish", 13_000));
        assert!(!is_good(server, "DarkPlaces", 11_000));
        assert!(!is_good(endpoint("192.0.2.1:27961"), "Sixish", 11_000));
    }
}
