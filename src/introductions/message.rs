//! The encoding of an introduction, which one front end sends to the others through the store.
//!
//! ```text
//! introduction  registration(8) join(8) length host, then direct or relayed
//! direct        'd', then (length address) for each of the player's addresses
//! relayed       'r' pass(16) length relay length player
//! ```

use serde::Serialize;

use crate::model::{Endpoint, Ip, RegistrationId};
use crate::relay::{Pass, RelayPort};

const DIRECT: u8 = b'd';
const RELAYED: u8 = b'r';

/// Bytes that are the same for every repeat of one join's ticket, and differ between joins.
pub(crate) type JoinId = [u8; 8];

/// A message that tells a game's host of a player who wants to join.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Introduction {
    pub host: Endpoint,
    pub registration: RegistrationId,
    pub join: JoinId,
    pub event: JoinEvent,
}

/// The data of the `join` event that the host receives.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub(crate) struct JoinEvent {
    /// The player's addresses: the one outside its NAT, and possibly one on its LAN. A relayed join has none.
    pub addresses: Vec<Endpoint>,
    #[serde(flatten)]
    pub relayed: Option<Box<RelayedPlayer>>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub(crate) struct RelayedPlayer {
    pub relay: RelayPort,
    /// The host sees every relayed player at a relay's IP, so it needs this for its own bans.
    pub player_ip: Ip,
}

impl Introduction {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [self.registration.0, self.join].concat();
        self.host.write_prefixed(&mut bytes);
        match self.event.relayed.as_deref() {
            Some(&RelayedPlayer { relay: RelayPort { ip, port, pass }, player_ip }) => {
                bytes.push(RELAYED);
                bytes.extend(pass.0);
                Endpoint { ip, port }.write_prefixed(&mut bytes);
                Endpoint { ip: player_ip, port: 0 }.write_prefixed(&mut bytes);
            }
            None => {
                bytes.push(DIRECT);
                self.event.addresses.iter().for_each(|address| address.write_prefixed(&mut bytes));
            }
        }
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&registration, bytes) = bytes.split_first_chunk()?;
        let (&join, bytes) = bytes.split_first_chunk()?;
        let (host, bytes) = Endpoint::read_prefixed(bytes)?;
        let event = match bytes.split_first()? {
            (&DIRECT, bytes) => JoinEvent { addresses: endpoints(bytes)?, relayed: None },
            (&RELAYED, bytes) => {
                let (&pass, bytes) = bytes.split_first_chunk()?;
                let [Endpoint { ip, port }, player] = endpoints(bytes)?.try_into().ok()?;
                let relayed = RelayedPlayer {
                    relay: RelayPort { ip, port, pass: Pass(pass) },
                    player_ip: player.ip,
                };
                JoinEvent { addresses: Vec::new(), relayed: Some(relayed.into()) }
            }
            _ => return None,
        };
        Some(Self { host, registration: RegistrationId(registration), join, event })
    }
}

fn endpoints(mut bytes: &[u8]) -> Option<Vec<Endpoint>> {
    let mut endpoints = Vec::new();
    while !bytes.is_empty() {
        let endpoint;
        (endpoint, bytes) = Endpoint::read_prefixed(bytes)?;
        endpoints.push(endpoint);
    }
    Some(endpoints)
}
