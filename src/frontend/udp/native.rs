//! Tickets and claims.

use super::Adapter;
use super::exchange::{Answer, Exchange, Queue};
use crate::gate::Allowance;
use crate::metrics::{Departure, Dropped, Message};
use crate::model::{Code, Endpoint, Listing, Patch, Protocol, Refusal, ServerId};
use crate::registry::{Proof, Target};
use crate::wire::native::{self, Pong, Request, Subject};

#[derive(Default)]
pub(super) struct Native {
    queue: Queue,
}

impl Adapter for Native {
    fn speaks(&self) -> (Protocol, &'static [u8]) {
        (Protocol::Native, native::MAGIC)
    }

    fn renews(&self, _: Endpoint, payload: &[u8]) -> Option<Endpoint> {
        native::unverified_endpoint(payload)
    }

    fn handle(&self, exchange: &mut Exchange<'_>) -> Result<(), Dropped> {
        let batch = exchange.batch;
        match native::decode(exchange.payload, exchange.client, batch.now, batch.signer)
            .ok_or(Dropped::Malformed)?
        {
            Request::Unproven(pong) => {
                exchange.spend(Allowance::UnprovenPings)?;
                exchange.answer(
                    Message::Ping,
                    &Answer { refusal: Some(Code::WrongKey), reply: Some(pong.bytes()) },
                );
                Ok(())
            }
            Request::Ping(subject) => {
                exchange.spend(Allowance::ProvenPings)?;
                let owns = |listing: &Listing| listing.registration == subject.registration;
                if batch.tracker.mirror.roster.renew(
                    subject.game,
                    subject.endpoint,
                    batch.now,
                    owns,
                ) {
                    exchange.answer(Message::Ping, &Answer::ok(Pong::Listed.bytes()));
                    return Ok(());
                }
                // It may have registered through another front end a moment ago.
                let tracker = batch.tracker.clone();
                let target = target(subject)?;
                exchange.answer_later(Message::Ping, &self.queue, async move {
                    answer(
                        tracker
                            .registry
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
                exchange.answer_later(Message::Claim, &self.queue, async move {
                    answer(
                        tracker
                            .registry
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
        Err(code @ (Code::StoreUnavailable | Code::Full | Code::Banned)) => {
            Answer::silent(Some(code))
        }
        Err(code) => Answer { refusal: Some(code), reply: Some(Pong::RegisterAgain.bytes()) },
    }
}
