//! The encoding of an introduction, which one front end sends to the others through the store.
//!
//! ```text
//! registration(8) length host, then (length address) for each of the player's addresses
//! ```

use crate::model::{Endpoint, RegistrationId};

/// A message that tells a game's host the addresses of a player who wants to join.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Introduction {
    pub host: Endpoint,
    pub registration: RegistrationId,
    /// The player's addresses: the one outside its NAT, and possibly one on its LAN.
    pub addresses: Vec<Endpoint>,
}

impl Introduction {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.registration.0.to_vec();
        for endpoint in [&self.host].into_iter().chain(&self.addresses) {
            endpoint.write_prefixed(&mut bytes);
        }
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&registration, bytes) = bytes.split_first_chunk()?;
        let (host, mut bytes) = Endpoint::read_prefixed(bytes)?;
        let mut addresses = Vec::new();
        while !bytes.is_empty() {
            let address;
            (address, bytes) = Endpoint::read_prefixed(bytes)?;
            addresses.push(address);
        }
        Some(Self { host, registration: RegistrationId(registration), addresses })
    }
}
