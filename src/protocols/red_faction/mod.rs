//! Red Faction's pings, stops and lists.

pub(crate) mod codec;
mod transfer;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::codec::{Cookie, PAGE_SERVERS};
use self::transfer::Transfer;
use super::datagram::{Answer, DatagramAdapter, Exchange, Queue, ReplyPath};
use super::{Spec, Start};
use crate::gate::Allowance;
use crate::metrics::{Departure, Dropped, Operation, RequestCounter};
use crate::model::{
    Code, Details, Endpoint, Game, Listing, Protocol, ServerId, Timestamp, random_bytes,
};
use crate::registry::{ListingTerms, Proof, Target};
use crate::tracker::Tracker;

pub(super) const SPEC: Spec = Spec {
    terms: ListingTerms { default_ttl: Duration::from_secs(256), is_forgeable: true, claim: None },
    settings: None,
    adapter: Start::Datagram(start),
};

const GAME: Game = Game::built_in(arcstr::literal!("redfaction"));
const PROTOCOL: Protocol = Protocol::RedFaction;
const MAX_READERS: usize = 32_768;
const RESEND_CHECK: Duration = Duration::from_millis(100);

struct RedFaction {
    pings: RequestCounter,
    stops: RequestCounter,
    lists: RequestCounter,
    acks: RequestCounter,
    queue: Queue,
    readers: Mutex<HashMap<Endpoint, Reader>>,
}

/// A client that is being sent the list, or lately was.
struct Reader {
    transfer: Transfer,
    reply_path: ReplyPath,
    /// The cookie that began the transfer, which is spent until the client asks again.
    spent_cookie: Option<u32>,
    cookie_expires: Timestamp,
}

fn start(tracker: &Arc<Tracker>) -> Arc<dyn DatagramAdapter> {
    let counter = |operation| tracker.metrics().request_counter("red-faction", operation);
    let adapter = Arc::new(RedFaction {
        pings: counter(Operation::Ping),
        stops: counter(Operation::Remove),
        lists: counter(Operation::List),
        acks: counter(Operation::Ack),
        queue: Queue::default(),
        readers: Mutex::default(),
    });
    tokio::spawn(adapter.clone().resend(tracker.clone()));
    adapter
}

impl RedFaction {
    fn ping(&self, exchange: &mut Exchange<'_>, sequence: u32) -> Result<(), Dropped> {
        exchange.spend(Allowance::UnprovenPings)?;
        let batch = exchange.batch;
        let endpoint = exchange.client;
        let pong = codec::pong(sequence);
        let owns = |listing: &Listing| listing.protocol == PROTOCOL;
        if batch.tracker.registry().renew(GAME.as_str(), endpoint, batch.now, owns) {
            exchange.answer(&self.pings, &Answer::ok(pong));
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

    fn list(&self, exchange: &mut Exchange<'_>) -> Result<(), Dropped> {
        exchange.spend(Allowance::UnprovenUdpLists)?;
        let (batch, client) = (exchange.batch, exchange.client);
        if let Some(reader) = self.readers.lock().get_mut(&client) {
            reader.spent_cookie = None;
        }
        let answer = if batch.tracker.directory().is_loaded() {
            Answer::ok(codec::page(
                Cookie::issue(client, batch.now, batch.signer),
                total(batch.tracker),
                &[],
            ))
        } else {
            Answer::silent(Some(Code::StoreUnavailable))
        };
        exchange.answer(&self.lists, &answer);
        Ok(())
    }

    fn acknowledge(&self, exchange: &mut Exchange<'_>, sequence: u32) -> Result<(), Dropped> {
        let (batch, client) = (exchange.batch, exchange.client);
        let mut readers = self.readers.lock();
        let is_expected = readers.get_mut(&client).is_some_and(|reader| {
            reader.transfer.acknowledge(sequence) || reader.spent_cookie == Some(sequence)
        });
        if !is_expected {
            if !Cookie::verify(sequence, client, batch.now, batch.signer) {
                return Err(Dropped::Malformed);
            }
            exchange.spend(Allowance::ProvenUdpLists)?;
            // Another front end may have issued the cookie while this one is still loading. The game
            // would take a part of the list for all of it.
            if readers.len() >= MAX_READERS || !batch.tracker.directory().is_loaded() {
                return Err(Dropped::Overloaded);
            }
            let reader = Reader {
                transfer: Transfer::new(total(batch.tracker), u32::from_ne_bytes(random_bytes())),
                reply_path: exchange.reply_path(),
                spent_cookie: Some(sequence),
                cookie_expires: batch.now + Cookie::LIFETIME,
            };
            readers.insert(client, reader);
        }
        if let Some(reader) = readers.get_mut(&client) {
            // A proxy may send each datagram from a new port.
            reader.reply_path = exchange.reply_path();
            let pages = |after| page_after(batch.tracker, after);
            reader.transfer.advance(batch.now, pages, |datagram| exchange.send_unbounded(datagram));
        }
        self.acks.count(None);
        Ok(())
    }

    async fn resend(self: Arc<Self>, tracker: Arc<Tracker>) {
        loop {
            tokio::time::sleep(RESEND_CHECK).await;
            let now = tracker.now();
            let mut readers = self.readers.lock();
            readers.retain(|_, Reader { transfer, reply_path, cookie_expires, .. }| {
                if !transfer.is_over() {
                    reply_path.send(tracker.metrics(), |send| {
                        transfer.advance(now, |after| page_after(&tracker, after), send)
                    });
                }
                !transfer.is_over() || now < *cookie_expires
            });
            tracker.metrics().list_transfers.set(readers.len() as i64);
        }
    }
}

impl DatagramAdapter for RedFaction {
    fn magic(&self) -> &'static [u8] {
        codec::MAGIC
    }

    fn renews(&self, client: Endpoint, _: &[u8]) -> Option<Endpoint> {
        Some(client)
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

fn total(tracker: &Tracker) -> u32 {
    tracker.directory().counts(&GAME).servers_of(PROTOCOL) as u32
}

fn page_after(tracker: &Tracker, after: Option<Endpoint>) -> Vec<Endpoint> {
    tracker.directory().addresses_after(&GAME, PROTOCOL, after, PAGE_SERVERS)
}
