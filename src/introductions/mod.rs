//! Tells a player and a host behind NATs where each other are. No game traffic passes here.
//!
//! ```text
//! host    waits on a stream, at any front end
//! player  asks over HTTP, which proves its IP, and gets an offer: a ticket, and the host's addresses
//! player  sends the ticket from its game socket, which shows its outside port
//! host    is told the player's addresses, by way of the store if it waits at another front end
//! ```
//!
//! The ticket is signed and holds all that the third step needs, so nothing is stored in between.

mod message;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

pub(crate) use self::message::Introduction;
pub(crate) use self::waiting::Wait;
use self::waiting::Waiting;
use crate::directory::{Directory, Sought};
use crate::gate::{Gate, JoinStep};
use crate::metrics::Metrics;
use crate::model::{
    Code, Endpoint, Game, Ip, Lan, Listing, Patch, Refusal, Registration, ServerId,
};
use crate::registry::{Registry, Target};
use crate::store::Store;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) struct Introductions {
    store: Arc<dyn Store>,
    registry: Arc<Registry>,
    directory: Arc<Directory>,
    gate: Arc<Gate>,
    waiting: Arc<Waiting>,
}

/// What a player who asks to join is given.
pub(crate) struct Offer {
    pub host: Listing,
    /// Where to try the host.
    pub addresses: Vec<Endpoint>,
    /// The player's own, if the host may be told it.
    pub lan: Option<Lan>,
}

impl Introductions {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        registry: Arc<Registry>,
        directory: Arc<Directory>,
        gate: Arc<Gate>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self { store, registry, directory, gate, waiting: Waiting::new(metrics).into() }
    }

    /// Begins a host's wait for players, which ends any earlier one at this front end.
    pub(crate) async fn wait(&self, target: &Target) -> Result<Wait, Refusal> {
        // Only the store has the keys, and a write that changes nothing has it check this one.
        let listing = self.registry.amend(target, Patch::default()).await?;
        check_joinable(&listing)?;
        Ok(self.waiting.enter(listing.id, listing.registration))
    }

    /// Whether this very registration is still listed, and takes introductions.
    pub(crate) fn is_joinable(&self, id: &ServerId, registration: Registration) -> bool {
        self.registry.listing(id).is_some_and(|listing| {
            listing.registration == registration && listing.details.joining().is_joinable()
        })
    }

    pub(crate) async fn offer(
        &self,
        game: &Game,
        sought: Sought,
        player: Ip,
        lan: Option<Lan>,
    ) -> Result<Offer, Refusal> {
        let host = self.in_family_of(player, self.directory.find(game, sought).await?)?;
        self.gate.admit_join(host.registration, JoinStep::Ask)?;

        let (listed, joining) = (host.id.endpoint, host.details.joining());
        let are_neighbours = listed.ip == player;
        let outside = joining.outside_port.map(|port| Endpoint { port, ..listed });
        let inside = joining.lan.flatten().filter(|_| are_neighbours).map(Lan::get);
        let addresses = distinct([Some(listed), outside, inside]);
        Ok(Offer { host, addresses, lan: lan.filter(|_| are_neighbours) })
    }

    /// The server's listing in the player's family: neither could send to an address of the other.
    fn in_family_of(&self, player: Ip, found: Listing) -> Result<Listing, Refusal> {
        check_joinable(&found)?;
        if found.id.endpoint.is_ipv4() == player.get().is_ipv4() {
            return Ok(found);
        }
        let other = self.directory.show(&found).second.and_then(|endpoint| {
            self.registry.listing(&ServerId { endpoint, game: found.id.game.clone() })
        });
        other.filter(|it| it.details.joining().is_joinable()).ok_or_else(|| {
            let family = if found.id.endpoint.is_ipv4() { "IPv4" } else { "IPv6" };
            let detail =
                format!("this server takes introductions only over {family}; ask over that");
            Refusal::new(Code::NotJoinable, detail)
        })
    }

    /// Tells the host of a player who has proved to be at `outside`.
    pub(crate) async fn introduce(
        &self,
        host: &ServerId,
        registration: Registration,
        outside: Endpoint,
        lan: Option<Lan>,
    ) -> Result<(), Refusal> {
        if !self.is_joinable(host, registration) {
            return Err(Refusal::new(Code::NotRegistered, "the server has gone; ask again"));
        }
        self.gate.admit_join(registration, JoinStep::Ticket)?;
        let addresses = distinct([Some(outside), lan.map(Lan::get)]);
        let introduction = Introduction { host: host.endpoint, registration, addresses };
        let message = introduction.to_bytes();
        // The others are told in any case, since a stream here may be one that the host has given up.
        let is_delivered = self.waiting.deliver(introduction);
        let is_sent = self.store.broadcast(&message).await.is_ok();
        (is_delivered || is_sent).then_some(()).ok_or_else(Refusal::store_unavailable)
    }

    /// Delivers what other front ends have passed on, for ever. It asks nothing while no host waits.
    pub(crate) async fn follow(&self) -> anyhow::Result<()> {
        loop {
            self.waiting.until_any().await;
            let mut position = String::new();
            while !self.waiting.is_empty() {
                let messages = self.store.broadcasts(&mut position).await;
                for introduction in messages.iter().filter_map(|it| Introduction::from_bytes(it)) {
                    self.waiting.deliver(introduction);
                }
                sleep(POLL_INTERVAL).await;
            }
        }
    }
}

fn check_joinable(listing: &Listing) -> Result<(), Refusal> {
    let detail = "this server takes no introductions, since it has not set `joinable`; players connect \
                  to its address";
    let is_joinable = listing.details.joining().is_joinable();
    is_joinable.then_some(()).ok_or_else(|| Refusal::new(Code::NotJoinable, detail))
}

fn distinct<const N: usize>(endpoints: [Option<Endpoint>; N]) -> Vec<Endpoint> {
    let is_first = |&index: &usize| !endpoints[..index].contains(&endpoints[index]);
    (0..N).filter(is_first).filter_map(|index| endpoints[index]).collect()
}
