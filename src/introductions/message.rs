//! An introduction, as it goes from one front end to another.
//!
//! ```text
//! registration(8) length host  any × (length address)
//! ```

use crate::model::{Endpoint, Registration};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Introduction {
    pub host: Endpoint,
    pub registration: Registration,
    /// The player's.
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
        Some(Self { host, registration: Registration(registration), addresses })
    }
}
