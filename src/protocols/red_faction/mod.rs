//! Red Faction's UDP tracker protocol, in which a ping lists a server and a stop unlists it. This file
//! handles each datagram, and `codec` defines their bytes. `readers` tracks the clients that are downloading
//! the list, and `transfer` sends the pages to one of them.

pub(crate) mod codec;
mod readers;
mod transfer;

use std::sync::Arc;
use std::time::Duration;

use self::readers::ListTransfers;
use super::datagram::{DatagramAdapter, DatagramAnswer, DatagramExchange};
use super::queue::PendingDatagramLimit;
use super::{AdapterConstructor, ProtocolSpec};
use crate::gate::RateLimitKind;
use crate::metrics::{DropReason, Operation, RemovalReason, RequestCounter};
use crate::model::{Endpoint, ErrorCode, Game, Listing, ListingId, Patch, Protocol};
use crate::registry::{OwnershipProof, ProtocolRules, WriteTarget};
use crate::tracker::Tracker;

pub(super) const SPEC: ProtocolSpec = ProtocolSpec {
    rules: ProtocolRules {
        is_forgeable: true,
        ..ProtocolRules::with_ttl(Duration::from_secs(256))
    },
    settings: None,
    adapter: AdapterConstructor::Datagram(start),
};

const GAME: Game = Game::built_in(arcstr::literal!("redfaction"));
const PROTOCOL: Protocol = Protocol::RedFaction;

struct RedFactionAdapter {
    pings: RequestCounter,
    stops: RequestCounter,
    lists: RequestCounter,
    acks: RequestCounter,
    queue: PendingDatagramLimit,
    /// The queue for list requests and ACKs. It is separate from `queue`, which is for writes, so that
    /// clients who fetch the list cannot stop new servers from registering.
    reading: PendingDatagramLimit,
    readers: Arc<ListTransfers>,
}

fn start(tracker: &Arc<Tracker>) -> Arc<dyn DatagramAdapter> {
    let counter = |operation| tracker.metrics().request_counter("red-faction", operation);
    Arc::new(RedFactionAdapter {
        pings: counter(Operation::Ping),
        stops: counter(Operation::Remove),
        lists: counter(Operation::List),
        acks: counter(Operation::Ack),
        queue: PendingDatagramLimit::default(),
        reading: PendingDatagramLimit::default(),
        readers: ListTransfers::start(tracker.clone()),
    })
}

impl RedFactionAdapter {
    fn ping(&self, exchange: &mut DatagramExchange<'_>, sequence: u32) -> Result<(), DropReason> {
        exchange.spend(RateLimitKind::UnverifiedPings)?;
        let batch = exchange.batch;
        let endpoint = exchange.client;
        let pong = codec::pong(sequence);
        let owns = |listing: &Listing| listing.protocol == PROTOCOL;
        if exchange.renew((GAME.as_str(), endpoint), owns, &self.pings, pong) {
            return Ok(());
        }
        if !endpoint.is_ipv4() {
            return Err(DropReason::Malformed);
        }
        let tracker = batch.tracker.clone();
        let id = ListingId { endpoint, game: GAME };
        exchange.answer_later(&self.pings, &self.queue, async move {
            match tracker.registry().register(id, PROTOCOL, None, Patch::default()).await {
                Ok(_) => DatagramAnswer::ok(pong),
                Err(refusal) => DatagramAnswer::silent(Some(refusal.code)),
            }
        })
    }

    fn stop(&self, exchange: &DatagramExchange<'_>, sequence: u32) -> Result<(), DropReason> {
        exchange.spend(RateLimitKind::UnverifiedPings)?;
        let id = ListingId { endpoint: exchange.client, game: GAME };
        let tracker = exchange.batch.tracker.clone();
        let target = WriteTarget { id, protocol: PROTOCOL.into(), proof: OwnershipProof::Address };
        exchange.answer_later(&self.stops, &self.queue, async move {
            let refusal = tracker
                .registry()
                .remove(&target, RemovalReason::Unlisted)
                .await
                .err()
                .map(|refusal| refusal.code);
            // The game resends a stop until it gets a reply. A retry helps only if the store was unavailable,
            // so that is the only case with no reply.
            DatagramAnswer {
                refusal,
                reply: (refusal != Some(ErrorCode::StoreUnavailable))
                    .then(|| codec::pong(sequence)),
            }
        })
    }

    fn list(&self, exchange: &DatagramExchange<'_>) -> Result<(), DropReason> {
        exchange.spend(RateLimitKind::UnverifiedUdpLists)?;
        exchange.answer_later(
            &self.lists,
            &self.reading,
            self.readers.clone().send_cookie(exchange.client),
        )
    }

    fn acknowledge(
        &self,
        exchange: &DatagramExchange<'_>,
        sequence: u32,
    ) -> Result<(), DropReason> {
        let (tracker, readers) = (exchange.batch.tracker.clone(), self.readers.clone());
        let (client, reply_path, acks) =
            (exchange.client, exchange.reply_path(), self.acks.clone());
        exchange.spawn(&self.reading, async move {
            match readers.acknowledge(client, sequence, reply_path).await {
                Ok(()) => acks.count(None),
                Err(reason) => tracker.metrics().udp_dropped[reason].inc(),
            }
        })
    }
}

impl DatagramAdapter for RedFactionAdapter {
    fn magic(&self) -> &'static [u8] {
        codec::MAGIC
    }

    fn prefetch_hint(&self, client: Endpoint, _: &[u8]) -> Option<(Endpoint, RateLimitKind)> {
        Some((client, RateLimitKind::UnverifiedPings))
    }

    fn handle(&self, exchange: &mut DatagramExchange<'_>) -> Result<(), DropReason> {
        let request = codec::decode(exchange.payload).ok_or(DropReason::Malformed)?;
        match request.operation {
            codec::RedFactionOperation::Ping => self.ping(exchange, request.sequence),
            codec::RedFactionOperation::Stop => self.stop(exchange, request.sequence),
            codec::RedFactionOperation::List => self.list(exchange),
            codec::RedFactionOperation::Ack => self.acknowledge(exchange, request.sequence),
        }
    }
}
