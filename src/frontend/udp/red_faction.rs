//! Red Faction's pings, stops and lists.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Adapter;
use super::exchange::{Answer, Exchange, Queue, WayBack};
use crate::gate::Allowance;
use crate::metrics::{Departure, Dropped, Message};
use crate::model::{
    Code, Details, Endpoint, Game, Listing, Protocol, ServerId, Timestamp, random_bytes,
};
use crate::registry::{Proof, Target};
use crate::tracker::Tracker;
use crate::wire::red_faction::{self, Cookie, Operation, PAGE_SERVERS};
use crate::wire::transfer::Transfer;

const PROTOCOL: Protocol = Protocol::RedFaction;
const MAX_READERS: usize = 32_768;
const RESEND_CHECK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct RedFaction {
    queue: Queue,
    readers: Mutex<HashMap<Endpoint, Reader>>,
}

/// A client that is being sent the list, or lately was.
struct Reader {
    transfer: Transfer,
    back: WayBack,
    /// The cookie that began the transfer, which is spent until the client asks again.
    spent_cookie: Option<u32>,
    cookie_expires: Timestamp,
}

impl RedFaction {
    pub(super) fn start(tracker: &Arc<Tracker>) -> Arc<Self> {
        let adapter = Arc::new(Self::default());
        tokio::spawn(adapter.clone().resend(tracker.clone()));
        adapter
    }

    fn ping(&self, exchange: &mut Exchange<'_>, sequence: u32) -> Result<(), Dropped> {
        exchange.spend(Allowance::UnprovenPings)?;
        let batch = exchange.batch;
        let endpoint = exchange.client;
        let pong = red_faction::pong(sequence);
        let owns = |listing: &Listing| listing.protocol == PROTOCOL;
        if batch.tracker.mirror.roster.renew(Game::RED_FACTION.as_str(), endpoint, batch.now, owns)
        {
            exchange.answer(Message::RedFactionPing, &Answer::ok(pong));
            return Ok(());
        }
        if !endpoint.is_ipv4() {
            return Err(Dropped::Malformed);
        }
        let tracker = batch.tracker.clone();
        let id = ServerId { endpoint, game: Game::RED_FACTION };
        exchange.answer_later(Message::RedFactionPing, &self.queue, async move {
            match tracker.registry.register(id, PROTOCOL, None, Details::blank()).await {
                Ok(_) => Answer::ok(pong),
                Err(refusal) => Answer::silent(Some(refusal.code)),
            }
        })
    }

    fn stop(&self, exchange: &Exchange<'_>, sequence: u32) -> Result<(), Dropped> {
        exchange.spend(Allowance::UnprovenPings)?;
        let id = ServerId { endpoint: exchange.client, game: Game::RED_FACTION };
        let tracker = exchange.batch.tracker.clone();
        let target = Target { id, protocol: PROTOCOL, proof: Proof::Address };
        exchange.answer_later(Message::RedFactionStop, &self.queue, async move {
            let refusal = tracker
                .registry
                .remove(&target, Departure::Unlisted)
                .await
                .err()
                .map(|refusal| refusal.code);
            // The game repeats a stop until it is answered, which helps only if the store was away.
            Answer {
                refusal,
                reply: (refusal != Some(Code::StoreUnavailable))
                    .then(|| red_faction::pong(sequence)),
            }
        })
    }

    fn list(&self, exchange: &mut Exchange<'_>) -> Result<(), Dropped> {
        exchange.spend(Allowance::UnprovenUdpLists)?;
        let (batch, client) = (exchange.batch, exchange.client);
        if let Some(reader) = self.readers.lock().get_mut(&client) {
            reader.spent_cookie = None;
        }
        let answer = if batch.tracker.mirror.is_loaded() {
            Answer::ok(red_faction::page(
                Cookie::issue(client, batch.now, batch.signer),
                total(batch.tracker),
                &[],
            ))
        } else {
            Answer::silent(Some(Code::StoreUnavailable))
        };
        exchange.answer(Message::RedFactionList, &answer);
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
            // The cookie may be from another front end, and half a list would pass for all of it.
            if readers.len() >= MAX_READERS || !batch.tracker.mirror.is_loaded() {
                return Err(Dropped::Overloaded);
            }
            let reader = Reader {
                transfer: Transfer::new(total(batch.tracker), u32::from_ne_bytes(random_bytes())),
                back: exchange.way_back(),
                spent_cookie: Some(sequence),
                cookie_expires: batch.now + Cookie::LIFETIME,
            };
            readers.insert(client, reader);
        }
        if let Some(reader) = readers.get_mut(&client) {
            // A proxy may send each datagram from a new port.
            reader.back = exchange.way_back();
            let pages = |after| page_after(batch.tracker, after);
            reader.transfer.advance(batch.now, pages, |datagram| exchange.send_unbounded(datagram));
        }
        batch.tracker.metrics.count(Message::RedFactionAck, None);
        Ok(())
    }

    async fn resend(self: Arc<Self>, tracker: Arc<Tracker>) {
        loop {
            tokio::time::sleep(RESEND_CHECK).await;
            let now = tracker.mirror.clock.now();
            let mut readers = self.readers.lock();
            readers.retain(|_, Reader { transfer, back, cookie_expires, .. }| {
                if !transfer.is_over() {
                    back.send(&tracker.metrics, |send| {
                        transfer.advance(now, |after| page_after(&tracker, after), send)
                    });
                }
                !transfer.is_over() || now < *cookie_expires
            });
            tracker.metrics.list_transfers.set(readers.len() as i64);
        }
    }
}

impl Adapter for RedFaction {
    fn speaks(&self) -> (Protocol, &'static [u8]) {
        (PROTOCOL, red_faction::MAGIC)
    }

    fn renews(&self, client: Endpoint, _: &[u8]) -> Option<Endpoint> {
        Some(client)
    }

    fn handle(&self, exchange: &mut Exchange<'_>) -> Result<(), Dropped> {
        let request = red_faction::decode(exchange.payload).ok_or(Dropped::Malformed)?;
        match request.operation {
            Operation::Ping => self.ping(exchange, request.sequence),
            Operation::Stop => self.stop(exchange, request.sequence),
            Operation::List => self.list(exchange),
            Operation::Ack => self.acknowledge(exchange, request.sequence),
        }
    }
}

fn total(tracker: &Tracker) -> u32 {
    tracker.directory.catalog.counts(&Game::RED_FACTION).servers_of(PROTOCOL) as u32
}

fn page_after(tracker: &Tracker, after: Option<Endpoint>) -> Vec<Endpoint> {
    let mut servers = Vec::with_capacity(PAGE_SERVERS);
    tracker.directory.catalog.scan(&Game::RED_FACTION, after, |view| {
        servers.extend((view.row.protocol == PROTOCOL).then_some(view.row.endpoint));
        if servers.len() == PAGE_SERVERS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    servers
}
