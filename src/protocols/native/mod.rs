//! The UDP part of Muster's native protocol. This file handles pings, locate tickets, claims and join
//! tickets, and `codec` defines their bytes. The protocol's HTTP part is the `/v1` API, in `frontend`.

pub(crate) mod codec;

use std::sync::Arc;
use std::time::Duration;

use self::codec::{NativeRequest, Pong, TicketSubject};
use super::datagram::{DatagramAdapter, DatagramAnswer, DatagramExchange};
use super::queue::PendingDatagramLimit;
use super::{AdapterConstructor, ProtocolSpec};
use crate::gate::RateLimitKind;
use crate::metrics::{DropReason, Operation, RemovalReason, RequestCounter};
use crate::model::{Endpoint, ErrorCode, Listing, ListingId, Patch, Protocol, Refusal};
use crate::registry::{OwnershipProof, ProtocolRules, WriteTarget};
use crate::tracker::Tracker;

pub(super) const SPEC: ProtocolSpec = ProtocolSpec {
    rules: ProtocolRules {
        claim: Some(codec::claim),
        ..ProtocolRules::with_ttl(Duration::from_secs(60))
    },
    settings: None,
    adapter: AdapterConstructor::Datagram(start),
};

struct NativeAdapter {
    queue: PendingDatagramLimit,
    pings: RequestCounter,
    locates: RequestCounter,
    claims: RequestCounter,
    /// Join tickets have their own queue, so that a flood of them from players cannot crowd out servers'
    /// pings.
    join_queue: PendingDatagramLimit,
    joins: RequestCounter,
}

fn start(tracker: &Arc<Tracker>) -> Arc<dyn DatagramAdapter> {
    let counter = |operation| tracker.metrics().request_counter("udp", operation);
    Arc::new(NativeAdapter {
        queue: PendingDatagramLimit::default(),
        pings: counter(Operation::Ping),
        locates: counter(Operation::Locate),
        claims: counter(Operation::Claim),
        join_queue: PendingDatagramLimit::default(),
        joins: counter(Operation::JoinTicket),
    })
}

impl DatagramAdapter for NativeAdapter {
    fn magic(&self) -> &'static [u8] {
        codec::MAGIC
    }

    fn prefetch_hint(&self, _: Endpoint, payload: &[u8]) -> Option<(Endpoint, RateLimitKind)> {
        Some((codec::unverified_endpoint(payload)?, RateLimitKind::VerifiedPings))
    }

    fn handle(&self, exchange: &mut DatagramExchange<'_>) -> Result<(), DropReason> {
        let batch = exchange.batch;
        match codec::decode(exchange.payload, exchange.client, batch.now, batch.signer)
            .ok_or(DropReason::Malformed)?
        {
            NativeRequest::Unverified(pong) => {
                exchange.spend(RateLimitKind::UnverifiedPings)?;
                exchange.answer(
                    &self.pings,
                    &DatagramAnswer {
                        refusal: Some(ErrorCode::WrongKey),
                        reply: Some(pong.bytes()),
                    },
                );
                Ok(())
            }
            NativeRequest::Ping(subject) => self.ping(exchange, subject, None),
            NativeRequest::Locate(subject) => {
                self.ping(exchange, subject, Some(exchange.client.port))
            }
            NativeRequest::Join(host, lan) => {
                exchange.spend(RateLimitKind::JoinTickets)?;
                let (tracker, player) = (batch.tracker.clone(), exchange.client);
                let (id, registration) = (target(host)?.id, host.registration);
                // A ticket ends with its MAC, so these bytes tell it from the ticket of any other join.
                let join = *exchange.payload.last_chunk().ok_or(DropReason::Malformed)?;
                exchange.answer_later(&self.joins, &self.join_queue, async move {
                    let introductions = tracker.introductions();
                    let result =
                        introductions.introduce(&id, registration, player, lan, join).await;
                    // Reply even if the introduction failed. Without a reply, the player would conclude that
                    // its firewall blocks UDP.
                    let pong = if result.is_ok() { Pong::Listed } else { Pong::RegisterAgain };
                    DatagramAnswer {
                        refusal: result.err().map(|it| it.code),
                        reply: Some(pong.bytes()),
                    }
                })
            }
            NativeRequest::Claim(subject) => {
                exchange.spend(RateLimitKind::VerifiedPings)?;
                let tracker = batch.tracker.clone();
                let target = target(subject)?;
                exchange.answer_later(&self.claims, &self.queue, async move {
                    answer(
                        tracker
                            .registry()
                            .remove(&target, RemovalReason::Claimed)
                            .await
                            .map(|()| Pong::RegisterAgain),
                    )
                })
            }
        }
    }
}

impl NativeAdapter {
    /// Renews a listing. `outside_port` is the source port of a locate ticket, or `None` for a plain ping.
    /// The port is written to the store only if the mirror does not already have that value.
    fn ping(
        &self,
        exchange: &mut DatagramExchange<'_>,
        subject: TicketSubject<'_>,
        outside_port: Option<u16>,
    ) -> Result<(), DropReason> {
        exchange.spend(RateLimitKind::VerifiedPings)?;
        let counter = if outside_port.is_some() { &self.locates } else { &self.pings };
        let is_known = |listing: &Listing| {
            listing.registration == subject.registration
                && (outside_port.is_none() || listing.details.outside_port() == outside_port)
        };
        if exchange.renew((subject.game, subject.endpoint), is_known, counter, Pong::Listed.bytes())
        {
            return Ok(());
        }
        // The mirror has no matching listing, so ask the store. The server may have just registered through
        // another front end, or its outside port may have changed.
        let (tracker, target) = (exchange.batch.tracker.clone(), target(subject)?);
        exchange.answer_later(counter, &self.queue, async move {
            let mut patch = Patch::default();
            if outside_port.is_some() {
                patch.outside_port = outside_port;
            }
            answer(
                tracker
                    .registry()
                    .heartbeat(&target, patch.into(), None)
                    .await
                    .map(|_| Pong::Listed),
            )
        })
    }
}

fn target(subject: TicketSubject<'_>) -> Result<WriteTarget, DropReason> {
    let id = ListingId {
        endpoint: subject.endpoint,
        game: subject.game.parse().map_err(|_| DropReason::Malformed)?,
    };
    Ok(WriteTarget {
        id,
        protocol: Protocol::Native.into(),
        proof: OwnershipProof::Registration(subject.registration),
    })
}

fn answer(result: Result<Pong, Refusal>) -> DatagramAnswer<[u8; 5]> {
    match result.map_err(|refusal| refusal.code) {
        Ok(pong) => DatagramAnswer::ok(pong.bytes()),
        // Do not reply for these errors. The pong would tell the server to register again, which would not
        // help and would add to the load on the store.
        Err(
            code @ (ErrorCode::StoreUnavailable
            | ErrorCode::Full
            | ErrorCode::Banned
            | ErrorCode::Internal),
        ) => DatagramAnswer::silent(Some(code)),
        Err(code) => {
            DatagramAnswer { refusal: Some(code), reply: Some(Pong::RegisterAgain.bytes()) }
        }
    }
}
