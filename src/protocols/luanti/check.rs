//! Ends a reachability check of a Luanti server. The server treats the check as a player who has started to
//! connect, so Muster follows the server's answer with a disconnect.
//!
//! ```text
//! answer      magic(4) sender(2) channel(1) reliable(1) sequence(2) control(1) set_peer_id(1) id(2)
//! disconnect  magic(4) id(2) channel(1) control(1) disconnect(1)
//! ```

const MAGIC: [u8; 4] = [0x4f, 0x45, 0x74, 0x03];
const CONTROL: u8 = 0;
const SET_PEER_ID: u8 = 1;
const DISCONNECT: u8 = 3;

pub(crate) fn make_disconnect(answer: &[u8]) -> Option<Vec<u8>> {
    let &[_, _, channel, _, _, _, CONTROL, SET_PEER_ID, high, low] = answer.strip_prefix(&MAGIC)?
    else {
        return None;
    };
    Some([&MAGIC[..], &[high, low, channel, CONTROL, DISCONNECT]].concat())
}
