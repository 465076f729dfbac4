//! Builds the datagrams that check an ENet 1.3 server. A check starts the handshake but never completes it,
//! so the game does not see a player join or leave.
//!
//! ```text
//! datagram  flags, session and peer(2) [time(2)] command(1) channel(1) sequence(2) …
//! ```

use bytes::{Buf, BufMut};

const HAS_TIME: u16 = 0x8000;
const NO_PEER: u16 = 0x0fff;
const NO_CHANNEL: u8 = 0xff;
const ANY_SESSION: u8 = 0xff;

const CONNECT: u8 = 2;
const VERIFY_CONNECT: u8 = 3;
const DISCONNECT: u8 = 4;
const COMMAND_MASK: u8 = 0x0f;
const WANTS_ACK: u8 = 0x80;
const UNSEQUENCED: u8 = 0x40;

/// Builds the CONNECT datagram that starts a handshake.
pub(super) fn connect() -> Vec<u8> {
    let (time, sequence, own_peer) = (0, 1, 0);
    let mut bytes = Vec::new();
    bytes.put_u16(HAS_TIME | NO_PEER);
    bytes.put_u16(time);
    bytes.put_slice(&[CONNECT | WANTS_ACK, NO_CHANNEL]);
    bytes.put_u16(sequence);
    bytes.put_u16(own_peer);
    bytes.put_slice(&[ANY_SESSION; 2]);
    // These values are libenet's defaults, except that only one channel is requested. The handshake never
    // completes, so the game never receives `data`.
    let (mtu, window, channels, bandwidths, throttle) = (1400, 65_536, 1, [0, 0], [5000, 2, 2]);
    let (connection, data) = (fastrand::u32(..), 0);
    for number in
        [&[mtu, window, channels][..], &bandwidths, &throttle, &[connection, data]].concat()
    {
        bytes.put_u32(number);
    }
    bytes
}

/// Builds the DISCONNECT datagram that frees the peer slot which the server reserved for our CONNECT, and
/// would otherwise hold for 30 s. Returns `None` if `answer` is not a VERIFY_CONNECT.
pub(crate) fn disconnect(mut answer: &[u8]) -> Option<Vec<u8>> {
    if answer.try_get_u16().ok()? & HAS_TIME != 0 {
        answer.try_get_u16().ok()?;
    }
    let &[command, _, _, _, peer_high, peer_low, _, session] = answer.first_chunk()?;
    let peer = u16::from_be_bytes([peer_high, peer_low]) & NO_PEER;
    let header = (u16::from(session & 3) << 12 | peer).to_be_bytes();
    let sequence_and_data = [0; 6];
    (command & COMMAND_MASK == VERIFY_CONNECT).then(|| {
        [&header[..], &[DISCONNECT | UNSEQUENCED, NO_CHANNEL], &sequence_and_data].concat()
    })
}
