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
        default_ttl: Duration::from_secs(60),
        is_forgeable: false,
        claim: Some(codec::claim),
    },
    settings: None,
    adapter: Start::Datagram(start),
};

struct Native {
    queue: Queue,
    pings: RequestCounter,
    claims: RequestCounter,
}

fn start(tracker: &Arc<Tracker>) -> Arc<dyn DatagramAdapter> {
    let counter = |operation| tracker.metrics().request_counter("udp", operation);
    Arc::new(Native {
        queue: Queue::default(),
        pings: counter(Operation::Ping),
        claims: counter(Operation::Claim),
    })
}

impl DatagramAdapter for Native {
    fn magic(&self) -> &'static [u8] {
        codec::MAGIC
    }

    fn renews(&self, _: Endpoint, payload: &[u8]) -> Option<Endpoint> {
        codec::unverified_endpoint(payload)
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
            Request::Ping(subject) => {
                exchange.spend(Allowance::ProvenPings)?;
                let owns = |listing: &Listing| listing.registration == subject.registration;
                let server = (subject.game, subject.endpoint);
                if exchange.renew(server, owns, &self.pings, Pong::Listed.bytes()) {
                    return Ok(());
                }
                // It may have registered through another front end a moment ago.
                let tracker = batch.tracker.clone();
                let target = target(subject)?;
                exchange.answer_later(&self.pings, &self.queue, async move {
                    answer(
                        tracker
                            .registry()
                            .heartbeat(&target, Patch::default(), None)
                            .await
                            .map(|_| Pong::Listed),
                    )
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
