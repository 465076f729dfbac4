//! The pass with which each side of a session shows the relay its address.
//!
//! A pass is `MSTRr` and a 16-byte MAC of the session's id and the side. The front end and the relay each derive
//! it from their shared secret, so it never crosses the connection between them.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use subtle::ConstantTimeEq;

use super::message::SessionId;
use crate::model::{Ip, Signer};

const PREFIX: &[u8; 5] = b"MSTRr";
const MAC_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Side {
    Player = 0,
    Host = 1,
}

#[derive(Clone, Copy, Debug, Eq)]
pub(crate) struct Pass(pub [u8; MAC_BYTES]);

impl Pass {
    pub(super) fn derive(signer: &Signer, session: SessionId, side: Side) -> Self {
        Self(signer.sign(&[&b"pass"[..], &session.to_be_bytes(), &[side as u8]].concat()))
    }

    /// Returns the pass if the datagram has the form of one, whichever session it is for.
    pub(super) fn read(datagram: &[u8]) -> Option<Self> {
        datagram.strip_prefix(PREFIX)?.try_into().ok().map(Self)
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        [&PREFIX[..], &self.0].concat()
    }
}

impl PartialEq for Pass {
    fn eq(&self, other: &Self) -> bool {
        u128::from_ne_bytes(self.0).ct_eq(&u128::from_ne_bytes(other.0)).into()
    }
}

impl Serialize for Pass {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(self.to_bytes()))
    }
}

/// The port of a relayed session, as one of its sides reaches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub(crate) struct RelayPort {
    pub ip: Ip,
    pub port: u16,
    /// Bytes in hexadecimal. Within 30 s, send them to this port from the game's UDP socket.
    #[schemars(with = "String")]
    pub pass: Pass,
}
