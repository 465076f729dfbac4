//! Muster's own datagrams: tickets and claims. Its HTTP routes are `/v1`, in `frontend`.

pub(crate) mod codec;

use std::sync::Arc;
use std::time::Duration;

use self::codec::{Pong, Request, Subject};
use super::datagram::{Answer, DatagramAdapter, Exchange};
use super::queue::Queue;
use super::{Spec, Start};
use crate::gate::Allowance;
use crate::metrics::{Departure, Dropped, Operation, RequestCounter};
use crate::model::{Code, Endpoint, Listing, Patch, Protocol, Refusal, ServerId};
use crate::registry::{ListingTerms, Proof, Target};
use crate::tracker::Tracker;

pub(super) const SPEC: Spec = Spec {
    terms: ListingTerms {
        claim: Some(codec::claim),
        ..ListingTerms::lasting(Duration::from_secs(60))
    },
    settings: None,
    adapter: Start::Datagram(start),
};

struct Native {
    queue: Queue,
    pings: RequestCounter,
    locates: RequestCounter,
    claims: RequestCounter,
    /// Apart, so that players cannot hold up pings.
    join_queue: Queue,
    joins: RequestCounter,
}

fn start(tracker: &Arc<Tracker>) -> Arc<dyn DatagramAdapter> {
    let counter = |operation| tracker.metrics().request_counter("udp", operation);
    Arc::new(Native {
        queue: Queue::default(),
        pings: counter(Operation::Ping),
        locates: counter(Operation::Locate),
        claims: counter(Operation::Claim),
        join_queue: Queue::default(),
        joins: counter(Operation::JoinTicket),
    })
}

impl DatagramAdapter for Native {
    fn magic(&self) -> &'static [u8] {
        codec::MAGIC
    }

    fn renews(&self, _: Endpoint, payload: &[u8]) -> Option<(Endpoint, Allowance)> {
        Some((codec::unverified_endpoint(payload)?, Allowance::ProvenPings))
    }

    fn handle(&self, exchange: &mut Exchange<'_>) -> Result<(), Dropped> {
        let batch = exchange.batch;
        match codec::decode(exchange.payload, exchange.client, batch.now, batch.signer)
            .ok_or(Dropped::Malformed)?
        {
            Request::Unproven(pong) => {
                exchange.spend(Allowance::UnprovenPings)?;
                exchange.answer(
                    &self.pings,
                    &Answer { refusal: Some(Code::WrongKey), reply: Some(pong.bytes()) },
                );
                Ok(())
            }
            Request::Ping(subject) => self.ping(exchange, subject, None),
            Request::Locate(subject) => self.ping(exchange, subject, Some(exchange.client.port)),
            Request::Join(host, lan) => {
                exchange.spend(Allowance::JoinTickets)?;
                let (tracker, player) = (batch.tracker.clone(), exchange.client);
                let (id, registration) = (target(host)?.id, host.registration);
                exchange.answer_later(&self.joins, &self.join_queue, async move {
                    let introductions = tracker.introductions();
                    let result = introductions.introduce(&id, registration, player, lan).await;
                    // Silence would have the player blame its firewall.
                    let pong = if result.is_ok() { Pong::Listed } else { Pong::RegisterAgain };
                    Answer { refusal: result.err().map(|it| it.code), reply: Some(pong.bytes()) }
                })
            }
            Request::Claim(subject) => {
                exchange.spend(Allowance::ProvenPings)?;
                let tracker = batch.tracker.clone();
                let target = target(subject)?;
                exchange.answer_later(&self.claims, &self.queue, async move {
                    answer(
                        tracker
                            .registry()
                            .remove(&target, Departure::Claimed)
                            .await
                            .map(|()| Pong::RegisterAgain),
                    )
                })
            }
        }
    }
}

impl Native {
    /// `outside_port` is that of a locate. It goes to the store only if it is news.
    fn ping(
        &self,
        exchange: &mut Exchange<'_>,
        subject: Subject<'_>,
        outside_port: Option<u16>,
    ) -> Result<(), Dropped> {
        exchange.spend(Allowance::ProvenPings)?;
        let counter = if outside_port.is_some() { &self.locates } else { &self.pings };
        let is_known = |listing: &Listing| {
            listing.registration == subject.registration
                && (outside_port.is_none()
                    || listing.details.joining().outside_port == outside_port)
        };
        if exchange.renew((subject.game, subject.endpoint), is_known, counter, Pong::Listed.bytes())
        {
            return Ok(());
        }
        // It may have registered through another front end a moment ago.
        let (tracker, target) = (exchange.batch.tracker.clone(), target(subject)?);
        exchange.answer_later(counter, &self.queue, async move {
            let mut patch = Patch::default();
            if outside_port.is_some() {
                patch.extras.joining_mut().outside_port = outside_port;
            }
            answer(tracker.registry().heartbeat(&target, patch, None).await.map(|_| Pong::Listed))
        })
    }
}

fn target(subject: Subject<'_>) -> Result<Target, Dropped> {
    let id = ServerId {
        endpoint: subject.endpoint,
        game: subject.game.parse().map_err(|_| Dropped::Malformed)?,
    };
    Ok(Target { id, protocol: Protocol::Native, proof: Proof::Registration(subject.registration) })
}

fn answer(result: Result<Pong, Refusal>) -> Answer<[u8; 5]> {
    match result.map_err(|refusal| refusal.code) {
        Ok(pong) => Answer::ok(pong.bytes()),
        // Registering again would not help, and would add to the store's trouble.
        Err(code @ (Code::StoreUnavailable | Code::Full | Code::Banned | Code::Internal)) => {
            Answer::silent(Some(code))
        }
        Err(code) => Answer { refusal: Some(code), reply: Some(Pong::RegisterAgain.bytes()) },
    }
}
