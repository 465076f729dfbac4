//! The encoding of a notice for a host, which one front end sends to the others through the store.
//!
//! ```text
//! notice        registration(8) join(8) length host, then direct, relayed or reservation
//! direct        'd', then (length address) for each of the player's addresses
//! relayed       'r' pass(16) length relay length player
//! reservation   's' id(8) seats(2) note
//! ```

use serde::Serialize;

use crate::model::{BoundedText, Endpoint, Ip, RegistrationId, ReservationId};
use crate::relay::{Pass, RelayPort};

const DIRECT: u8 = b'd';
const RELAYED: u8 = b'r';
const RESERVATION: u8 = b's';

/// Bytes that are the same for every repeat of one join's ticket, and differ between joins.
pub(crate) type JoinId = [u8; 8];

/// A message that tells a game's host of a player who wants to join.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct HostNotice {
    pub host: Endpoint,
    pub registration: RegistrationId,
    pub join: JoinId,
    pub event: HostEvent,
}

/// An event on a host's stream. The variant's name is the event's, and its value is the event's data.
#[derive(Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(untagged)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum HostEvent {
    Join(JoinEvent),
    Reservation { id: ReservationId, seats: u16, note: BoundedText<256> },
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

impl HostNotice {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [self.registration.0, self.join].concat();
        self.host.write_prefixed(&mut bytes);
        match &self.event {
            HostEvent::Join(JoinEvent { relayed: Some(relayed), .. }) => {
                let RelayedPlayer { relay: RelayPort { ip, port, pass }, player_ip } = **relayed;
                bytes.push(RELAYED);
                bytes.extend(pass.0);
                Endpoint { ip, port }.write_prefixed(&mut bytes);
                Endpoint { ip: player_ip, port: 0 }.write_prefixed(&mut bytes);
            }
            HostEvent::Join(JoinEvent { addresses, relayed: None }) => {
                bytes.push(DIRECT);
                addresses.iter().for_each(|address| address.write_prefixed(&mut bytes));
            }
            HostEvent::Reservation { id, seats, note } => {
                bytes.extend(
                    [&[RESERVATION][..], &id.0, &seats.to_be_bytes(), note.as_bytes()].concat(),
                );
            }
        }
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&registration, bytes) = bytes.split_first_chunk()?;
        let (&join, bytes) = bytes.split_first_chunk()?;
        let (host, bytes) = Endpoint::read_prefixed(bytes)?;
        let event = match bytes.split_first()? {
            (&DIRECT, bytes) => {
                HostEvent::Join(JoinEvent { addresses: endpoints(bytes)?, relayed: None })
            }
            (&RELAYED, bytes) => {
                let (&pass, bytes) = bytes.split_first_chunk()?;
                let [Endpoint { ip, port }, player] = endpoints(bytes)?.try_into().ok()?;
                let relayed = RelayedPlayer {
                    relay: RelayPort { ip, port, pass: Pass(pass) },
                    player_ip: player.ip,
                };
                HostEvent::Join(JoinEvent { addresses: Vec::new(), relayed: Some(relayed.into()) })
            }
            (&RESERVATION, bytes) => {
                let (&id, bytes) = bytes.split_first_chunk()?;
                let (&seats, note) = bytes.split_first_chunk()?;
                let note = str::from_utf8(note).ok()?.parse().ok()?;
                HostEvent::Reservation {
                    id: ReservationId(id),
                    seats: u16::from_be_bytes(seats),
                    note,
                }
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
