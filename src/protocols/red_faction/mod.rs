//! Red Faction's pings, stops and lists.

pub(crate) mod codec;
mod readers;
mod transfer;

use std::sync::Arc;
use std::time::Duration;

use self::readers::Readers;
use super::datagram::{Answer, DatagramAdapter, Exchange};
use super::queue::Queue;
use super::{Spec, Start};
use crate::gate::Allowance;
use crate::metrics::{Departure, Dropped, Operation, RequestCounter};
use crate::model::{Code, Details, Endpoint, Game, Listing, Protocol, ServerId};
use crate::registry::{ListingTerms, Proof, Target};
use crate::tracker::Tracker;

pub(super) const SPEC: Spec = Spec {
    terms: ListingTerms { is_forgeable: true, ..ListingTerms::lasting(Duration::from_secs(256)) },
    settings: None,
    adapter: Start::Datagram(start),
};

const GAME: Game = Game::built_in(arcstr::literal!("redfaction"));
const PROTOCOL: Protocol = Protocol::RedFaction;

struct RedFaction {
    pings: RequestCounter,
    stops: RequestCounter,
    lists: RequestCounter,
    acks: RequestCounter,
    queue: Queue,
    /// Apart from the writes' queue, so that readers cannot keep new servers out.
    reading: Queue,
    readers: Arc<Readers>,
}

fn start(tracker: &Arc<Tracker>) -> Arc<dyn DatagramAdapter> {
    let counter = |operation| tracker.metrics().request_counter("red-faction", operation);
    Arc::new(RedFaction {
        pings: counter(Operation::Ping),
        stops: counter(Operation::Remove),
        lists: counter(Operation::List),
        acks: counter(Operation::Ack),
        queue: Queue::default(),
        reading: Queue::default(),
        readers: Readers::start(tracker.clone()),
    })
}

impl RedFaction {
    fn ping(&self, exchange: &mut Exchange<'_>, sequence: u32) -> Result<(), Dropped> {
        exchange.spend(Allowance::UnprovenPings)?;
        let batch = exchange.batch;
        let endpoint = exchange.client;
        let pong = codec::pong(sequence);
        let owns = |listing: &Listing| listing.protocol == PROTOCOL;
        if exchange.renew((GAME.as_str(), endpoint), owns, &self.pings, pong) {
            return Ok(());
        }
        if !endpoint.is_ipv4() {
            return Err(Dropped::Malformed);
        }
        let tracker = batch.tracker.clone();
        let id = ServerId { endpoint, game: GAME };
        exchange.answer_later(&self.pings, &self.queue, async move {
            match tracker.registry().register(id, PROTOCOL, None, Details::blank()).await {
                Ok(_) => Answer::ok(pong),
                Err(refusal) => Answer::silent(Some(refusal.code)),
            }
        })
    }

    fn stop(&self, exchange: &Exchange<'_>, sequence: u32) -> Result<(), Dropped> {
        exchange.spend(Allowance::UnprovenPings)?;
        let id = ServerId { endpoint: exchange.client, game: GAME };
        let tracker = exchange.batch.tracker.clone();
        let target = Target { id, protocol: PROTOCOL, proof: Proof::Address };
        exchange.answer_later(&self.stops, &self.queue, async move {
            let refusal = tracker
                .registry()
                .remove(&target, Departure::Unlisted)
                .await
                .err()
                .map(|refusal| refusal.code);
            // The game repeats a stop until it is answered, which helps only if the store was away.
            Answer {
                refusal,
                reply: (refusal != Some(Code::StoreUnavailable)).then(|| codec::pong(sequence)),
            }
        })
    }

    fn list(&self, exchange: &Exchange<'_>) -> Result<(), Dropped> {
        exchange.spend(Allowance::UnprovenUdpLists)?;
        exchange.answer_later(
            &self.lists,
            &self.reading,
            self.readers.clone().invite(exchange.client),
        )
    }

    fn acknowledge(&self, exchange: &Exchange<'_>, sequence: u32) -> Result<(), Dropped> {
        let (tracker, readers) = (exchange.batch.tracker.clone(), self.readers.clone());
        let (client, reply_path, acks) =
            (exchange.client, exchange.reply_path(), self.acks.clone());
        exchange.later(&self.reading, async move {
            match readers.acknowledge(client, sequence, reply_path).await {
                Ok(()) => acks.count(None),
                Err(reason) => tracker.metrics().udp_dropped[reason].inc(),
            }
        })
    }
}

impl DatagramAdapter for RedFaction {
    fn magic(&self) -> &'static [u8] {
        codec::MAGIC
    }

    fn renews(&self, client: Endpoint, _: &[u8]) -> Option<(Endpoint, Allowance)> {
        Some((client, Allowance::UnprovenPings))
    }

    fn handle(&self, exchange: &mut Exchange<'_>) -> Result<(), Dropped> {
        let request = codec::decode(exchange.payload).ok_or(Dropped::Malformed)?;
        match request.operation {
            codec::Operation::Ping => self.ping(exchange, request.sequence),
            codec::Operation::Stop => self.stop(exchange, request.sequence),
            codec::Operation::List => self.list(exchange),
            codec::Operation::Ack => self.acknowledge(exchange, request.sequence),
        }
    }
}
