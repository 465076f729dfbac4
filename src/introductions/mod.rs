//! Introductions tell a player and a host (the game server that the player joins) each other's addresses, so
//! that they can connect through their NATs. If they cannot, both are told a relay's port instead.
//!
//! ```text
//! host    keeps an event stream open to any front end
//! player  asks to join over HTTP, which verifies its IP, and gets a ticket and the host's addresses
//! player  sends the ticket from its game socket, which reveals its port outside the NAT
//! host    receives the player's addresses, through the store if its stream is on another front end
//! ```
//!
//! The ticket is signed and holds everything that the third step needs, so nothing is stored between the
//! steps. This file implements the steps, `waiting` tracks the hosts whose streams are on this front end, and
//! `message` encodes a notice to a host for the other front ends.

mod message;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

pub(crate) use self::message::{HostEvent, HostNotice, JoinId};
use self::message::{JoinEvent, RelayedPlayer};
pub(crate) use self::waiting::WaitingHost;
use self::waiting::WaitingHosts;
use crate::directory::Directory;
use crate::gate::{Gate, JoinStep};
use crate::metrics::Metrics;
use crate::model::{
    Endpoint, ErrorCode, Ip, LanAddress, Listing, ListingId, Patch, Refusal, RegistrationId,
    random_bytes,
};
use crate::registry::{Registry, WriteTarget};
use crate::relay::{RelayPool, RelayPort};
use crate::store::Store;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) struct Introductions {
    store: Arc<dyn Store>,
    registry: Arc<Registry>,
    directory: Arc<Directory>,
    gate: Arc<Gate>,
    relays: Arc<RelayPool>,
    waiting: Arc<WaitingHosts>,
}

/// The result of a player's request to join a server.
pub(crate) struct IntroductionOffer {
    pub host: Listing,
    /// The addresses at which the player should try to reach the host. There are none if it cannot do that
    /// directly.
    pub addresses: Vec<Endpoint>,
    /// The player's own LAN address. It is kept for the host only if the two have the same public IP.
    pub lan: Option<LanAddress>,
    pub relay: Option<RelayPort>,
}

impl Introductions {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        registry: Arc<Registry>,
        directory: Arc<Directory>,
        gate: Arc<Gate>,
        relays: Arc<RelayPool>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            store,
            registry,
            directory,
            gate,
            relays,
            waiting: WaitingHosts::new(metrics).into(),
        }
    }

    /// Registers a host as waiting for players. This ends any earlier wait by the same host on this front
    /// end. A host that is not joinable may wait only if it `wants_reservations`.
    pub(crate) async fn wait(
        &self,
        target: &WriteTarget,
        wants_reservations: bool,
    ) -> Result<WaitingHost, Refusal> {
        // An empty patch changes nothing, but it makes the store verify the caller's key.
        let listing = self.registry.patch_fields(target, Patch::default()).await?;
        if !wants_reservations {
            check_joinable(&listing)?;
        }
        Ok(self.waiting.enter(listing.id, listing.registration))
    }

    /// Returns true if the server is still listed under this same registration, and either accepts introductions
    /// or `wants_reservations`.
    pub(crate) fn may_wait(
        &self,
        id: &ListingId,
        registration: RegistrationId,
        wants_reservations: bool,
    ) -> bool {
        self.registry.listing(id).is_some_and(|listing| {
            listing.registration == registration
                && (wants_reservations || listing.details.is_joinable())
        })
    }

    /// Answers a player's request to join `found`. LAN addresses are exchanged only if the player and the host
    /// have the same public IP.
    pub(crate) async fn offer(
        &self,
        found: Listing,
        player: Ip,
        lan: Option<LanAddress>,
        wants_relay: bool,
    ) -> Result<IntroductionOffer, Refusal> {
        check_joinable(&found)?;
        let is_relay_only = self.directory.is_relay_only(&found);
        let is_relayed = wants_relay || is_relay_only;
        let (host, may_be_direct) = match self.in_family_of(player, &found) {
            Ok(host) => (host, !is_relay_only),
            Err(_) if is_relayed => (found, false),
            Err(refusal) => return Err(refusal),
        };
        self.gate.admit_join(host.registration, JoinStep::Ask)?;
        let relay = if is_relayed { Some(self.open_relay(&host, player).await?) } else { None };

        let (listed, details) = (host.id.endpoint, &host.details);
        let are_neighbours = listed.ip == player;
        let outside = details.outside_port().map(|port| Endpoint { port, ..listed });
        let inside = details.lan().filter(|_| are_neighbours).map(LanAddress::get);
        let addresses =
            if may_be_direct { distinct([Some(listed), outside, inside]) } else { Vec::new() };
        Ok(IntroductionOffer { host, addresses, lan: lan.filter(|_| are_neighbours), relay })
    }

    /// Opens a session on a relay near the host, tells the host of it, and returns the player's side.
    async fn open_relay(&self, host: &Listing, player: Ip) -> Result<RelayPort, Refusal> {
        let continent = |ip| self.directory.location(ip)?.continent;
        let near = continent(host.id.endpoint.ip).or_else(|| continent(player));
        let session = self.relays.open(host, player, near).await?;
        let relayed = Some(RelayedPlayer { relay: session.host, player_ip: player }.into());
        let notice = HostNotice {
            host: host.id.endpoint,
            registration: host.registration,
            join: random_bytes(),
            event: HostEvent::Join(JoinEvent { addresses: Vec::new(), relayed }),
        };
        self.tell_host(notice).await.map(|()| session.player)
    }

    /// Returns the server's joinable listing in the player's address family, which may be a different listing
    /// from `found`. An IPv4 socket and an IPv6 socket cannot send to each other.
    fn in_family_of(&self, player: Ip, found: &Listing) -> Result<Listing, Refusal> {
        if found.id.endpoint.is_ipv4() == player.get().is_ipv4() {
            return Ok(found.clone());
        }
        let other = self.directory.show(found).second.and_then(|endpoint| {
            self.registry.listing(&ListingId { endpoint, game: found.id.game.clone() })
        });
        other.filter(|it| it.details.is_joinable()).ok_or_else(|| {
            let family = if found.id.endpoint.is_ipv4() { "IPv4" } else { "IPv6" };
            let detail =
                format!("this server takes introductions only over {family}; ask over that");
            Refusal::new(ErrorCode::NotJoinable, detail)
        })
    }

    /// Sends the host the addresses of a player whose valid join ticket arrived from `outside`.
    pub(crate) async fn introduce(
        &self,
        host: &ListingId,
        registration: RegistrationId,
        outside: Endpoint,
        lan: Option<LanAddress>,
        join: JoinId,
    ) -> Result<(), Refusal> {
        if !self.may_wait(host, registration, false) {
            return Err(Refusal::new(ErrorCode::NotRegistered, "the server has gone; ask again"));
        }
        self.gate.admit_join(registration, JoinStep::Ticket)?;
        let addresses = distinct([Some(outside), lan.map(LanAddress::get)]);
        let event = HostEvent::Join(JoinEvent { addresses, relayed: None });
        self.tell_host(HostNotice { host: host.endpoint, registration, join, event }).await
    }

    /// Passes a notice to its host, on whichever front end the host waits.
    pub(crate) async fn tell_host(&self, notice: HostNotice) -> Result<(), Refusal> {
        let message = notice.to_bytes();
        // Broadcast to the other front ends even after a local delivery, because the host may have abandoned
        // its stream here and reconnected elsewhere.
        let is_delivered = self.waiting.deliver(notice);
        let is_sent = self.store.broadcast(&message).await.is_ok();
        (is_delivered || is_sent).then_some(()).ok_or_else(Refusal::store_unavailable)
    }

    /// Runs forever, polling the store for other front ends' notices and delivering them to the hosts
    /// that wait here. It does not poll while no host is waiting.
    pub(crate) async fn follow(&self) -> anyhow::Result<()> {
        loop {
            self.waiting.until_any().await;
            let mut position = String::new();
            while !self.waiting.is_empty() {
                let messages = self.store.broadcasts(&mut position).await;
                for notice in messages.iter().filter_map(|it| HostNotice::from_bytes(it)) {
                    self.waiting.deliver(notice);
                }
                sleep(POLL_INTERVAL).await;
            }
        }
    }
}

fn check_joinable(listing: &Listing) -> Result<(), Refusal> {
    let detail = "this server takes no introductions, since it has not set `joinable`; players can only \
                  connect to an address that it shows";
    let is_joinable = listing.details.is_joinable();
    is_joinable.then_some(()).ok_or_else(|| Refusal::new(ErrorCode::NotJoinable, detail))
}

fn distinct<const N: usize>(endpoints: [Option<Endpoint>; N]) -> Vec<Endpoint> {
    let is_first = |&index: &usize| !endpoints[..index].contains(&endpoints[index]);
    (0..N).filter(is_first).filter_map(|index| endpoints[index]).collect()
}
