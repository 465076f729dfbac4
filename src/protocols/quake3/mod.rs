//! The UDP master protocol of Quake III and DarkPlaces. This file handles heartbeats, info responses and list
//! queries, and `codec` defines their bytes. `settings` maps heartbeat tags to games, and `fair_order` orders
//! the servers in a list.

pub(crate) mod codec;
mod fair_order;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use self::codec::{
    DARKPLACES, GameDialect, GetServersQuery, InfoResponse, Quake3Request, challenge,
};
use self::settings::{HeartbeatTag, Quake3Settings, all_tags};
use super::datagram::{DatagramAdapter, DatagramAnswer, DatagramExchange};
use super::queue::PendingDatagramLimit;
use super::{AdapterConstructor, ProtocolSpec};
use crate::config::SectionReader;
use crate::directory::{
    self, Filter, FilterAttribute, Freshness, ListFormat, ListRequest, NumericField,
};
use crate::gate::{AccessPolicy, RateLimitKind};
use crate::metrics::{DropReason, Operation, RequestCounter};
use crate::model::{Game, ListingId, Markup, Protocol, Refusal};
use crate::registry::ProtocolRules;
use crate::scheduler::Requester;
use crate::tracker::Tracker;

pub(super) const SPEC: ProtocolSpec = ProtocolSpec {
    rules: ProtocolRules::with_ttl(Duration::from_secs(15 * 60)),
    settings: Some(SectionReader::of::<Quake3Settings>()),
    adapter: AdapterConstructor::Datagram(start),
};

struct Quake3Adapter {
    writes: PendingDatagramLimit,
    lists: PendingDatagramLimit,
    heartbeats: RequestCounter,
    registrations: RequestCounter,
    queries: RequestCounter,
}

fn start(tracker: &Arc<Tracker>) -> Arc<dyn DatagramAdapter> {
    let counter = |operation| tracker.metrics().request_counter("quake3", operation);
    Arc::new(Quake3Adapter {
        writes: PendingDatagramLimit::default(),
        // This queue is small because anyone can send list queries from forged addresses.
        lists: PendingDatagramLimit::new(128),
        heartbeats: counter(Operation::Heartbeat),
        registrations: counter(Operation::Register),
        queries: counter(Operation::List),
    })
}

impl DatagramAdapter for Quake3Adapter {
    fn magic(&self) -> &'static [u8] {
        codec::MAGIC
    }

    fn handle(&self, exchange: &mut DatagramExchange<'_>) -> Result<(), DropReason> {
        match codec::decode(exchange.payload).ok_or(DropReason::Malformed)? {
            Quake3Request::Heartbeat { tag } => self.heartbeat(exchange, tag),
            Quake3Request::Info(info) => self.info(exchange, info),
            Quake3Request::Query(query) => self.list(exchange, query),
        }
    }
}

/// Returns every accepted heartbeat tag, with its settings. The `DarkPlaces` tag has none, because it does
/// not imply a game.
fn tags(policy: &AccessPolicy) -> impl Iterator<Item = (&str, Option<&HeartbeatTag>)> {
    [(DARKPLACES, None)]
        .into_iter()
        .chain(all_tags(&policy.settings).map(|tag| (tag.tag.as_str(), Some(tag))))
}

impl Quake3Adapter {
    /// Answers a heartbeat with a `getinfo` challenge. A heartbeat's source address can be forged, so it
    /// changes no listing. For the same reason, the tags that announce a server's shutdown are ignored.
    fn heartbeat(&self, exchange: &mut DatagramExchange<'_>, tag: &str) -> Result<(), DropReason> {
        let batch = exchange.batch;
        if !tags(batch.policy).any(|(known, _)| known == tag) {
            return Err(DropReason::Malformed);
        }
        exchange.spend(RateLimitKind::UnverifiedPings)?;
        exchange.answer(
            &self.heartbeats,
            &DatagramAnswer::ok(challenge::getinfo(exchange.client, tag, batch.now, batch.signer)),
        );
        Ok(())
    }

    /// Registers or renews a server whose `infoResponse` echoes a valid challenge, which verifies its
    /// address.
    fn info(
        &self,
        exchange: &DatagramExchange<'_>,
        info: InfoResponse<'_>,
    ) -> Result<(), DropReason> {
        let (batch, endpoint) = (exchange.batch, exchange.client);
        let is_answered = |&(tag, _): &(&str, _)| {
            challenge::verify(info.challenge, endpoint, tag, batch.now, batch.signer)
        };
        let (_, tag) = tags(batch.policy).find(is_answered).ok_or(DropReason::Malformed)?;
        exchange.spend(RateLimitKind::VerifiedPings)?;
        let tracker = batch.tracker.clone();
        let game = info.game(tag.map(|it| &it.game), tag.and_then(|it| it.gamename.as_ref()));
        let id = ListingId { endpoint, game: game.ok_or(DropReason::Malformed)? };

        // The game is looked up by its name, because some of its servers may send the `DarkPlaces` tag.
        let of_game = all_tags(&batch.policy.settings).find(|tag| tag.game == id.game);
        let fields = info.fields(GameDialect {
            encoding: batch.policy.settings.encoding(&id.game),
            clients_excludes_bots: tag.is_some_and(|it| it.bots_apart),
            markup: of_game.map_or(Markup::Darkplaces, |tag| tag.markup),
        });
        exchange.answer_later(&self.registrations, &self.writes, async move {
            let result = tracker.registry().register(id, Protocol::Quake3, None, fields).await;
            DatagramAnswer::<[u8; 0]>::silent(result.err().map(|refusal| refusal.code))
        })
    }

    /// Answers a list query. Its source address may be forged, so every byte of the reply is charged to the
    /// byte rate limits, and the list is truncated when one of them is reached.
    fn list(
        &self,
        exchange: &DatagramExchange<'_>,
        query: GetServersQuery,
    ) -> Result<(), DropReason> {
        exchange.spend(RateLimitKind::UnverifiedUdpLists)?;
        let tracker = exchange.batch.tracker.clone();
        let client = exchange.client.ip;
        let reply_path = exchange.reply_path();
        let pay = move |tracker: &Tracker, bytes| {
            let paid = tracker.gate().policy().spend_bytes(client, bytes);
            paid.inspect_err(|&budget| tracker.metrics().lists_cut[budget].inc()).is_ok()
        };
        if !pay(&tracker, query.overhead()) {
            return Err(DropReason::RateLimited);
        }
        let counter = self.queries.clone();
        exchange.spawn(&self.lists, async move {
            let result = servers(&tracker, &query).await;
            counter.count(result.as_ref().err().map(|refusal| refusal.code));
            if let Ok(servers) = result {
                let datagrams =
                    query.answer(fair_order::read(&servers), |bytes| pay(&tracker, bytes));
                reply_path.send(tracker.metrics(), |send| {
                    datagrams.iter().for_each(|datagram| send(datagram))
                });
            }
        })
    }
}

/// Returns the encoded addresses of the servers that match the query. If the query names no game, and no tag
/// lists its protocol number, this tries every tag's game and returns the longest list.
async fn servers(tracker: &Arc<Tracker>, query: &GetServersQuery) -> Result<Bytes, Refusal> {
    let candidates: Vec<_> = {
        let policy = tracker.gate().policy();
        let tags = all_tags(&policy.settings);
        let claimed =
            tags.clone().find(|tag| tag.protocols.contains(&query.protocol)).map(|tag| &tag.game);
        match query.game.as_ref().or(claimed) {
            Some(game) => vec![selection(query, game, tags.clone().find(|tag| tag.game == *game))],
            None => tags.map(|tag| selection(query, &tag.game, Some(tag))).collect(),
        }
    };
    let mut longest = Bytes::new();
    for candidate in candidates {
        let list = tracker
            .directory()
            .encoded(
                &Requester::UNVERIFIED,
                ListRequest::Servers(candidate),
                false,
                Freshness::Recent,
            )
            .await?;
        longest = std::cmp::max_by_key(longest, list.body, Bytes::len);
    }
    Ok(longest)
}

fn selection(
    query: &GetServersQuery,
    game: &Game,
    tag: Option<&HeartbeatTag>,
) -> directory::ListQuery {
    let mut filter = Filter::of_protocol(Protocol::Quake3);
    filter.allow(FilterAttribute::Version, &query.protocol.to_string());
    if let Some(gametype) = &query.gametype {
        filter.allow(FilterAttribute::Mode, gametype);
    }
    let wants_empty = query.wants_empty || tag.is_some_and(|tag| tag.always_empty);
    let wants_full = query.wants_full || tag.is_some_and(|tag| tag.always_full);
    filter.require(NumericField::Players, (!wants_empty).into());
    filter.require(NumericField::FreePlayerSlots, (!wants_full).into());
    directory::ListQuery {
        filter,
        limit: usize::MAX,
        format: ListFormat::Protocol(&fair_order::ENCODER),
        ..directory::ListQuery::new(game.clone())
    }
}
