//! Quake III's and DarkPlaces' heartbeats and lists.

pub(crate) mod codec;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod settings;
mod spread;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use self::codec::{DARKPLACES, Dialect, Info, Query, Request, challenge};
use self::settings::{Settings, Tag, all_tags};
use super::datagram::{Answer, DatagramAdapter, Exchange};
use super::queue::Queue;
use super::{Spec, Start};
use crate::config::SectionReader;
use crate::directory::{self, Attribute, Document, Filter, Format, Freshness, Measure, Unproven};
use crate::gate::{Allowance, Policy};
use crate::metrics::{Dropped, Operation, RequestCounter};
use crate::model::{Extras, Game, Protocol, Refusal, ServerId};
use crate::registry::ListingTerms;
use crate::tracker::Tracker;

pub(super) const SPEC: Spec = Spec {
    terms: ListingTerms::lasting(Duration::from_secs(15 * 60)),
    settings: Some(SectionReader::of::<Settings>()),
    adapter: Start::Datagram(start),
};

struct Quake3 {
    writes: Queue,
    lists: Queue,
    heartbeats: RequestCounter,
    registrations: RequestCounter,
    queries: RequestCounter,
}

fn start(tracker: &Arc<Tracker>) -> Arc<dyn DatagramAdapter> {
    let counter = |operation| tracker.metrics().request_counter("quake3", operation);
    Arc::new(Quake3 {
        writes: Queue::default(),
        // Queries can be forged, so few may wait for the directory at once.
        lists: Queue::new(128),
        heartbeats: counter(Operation::Heartbeat),
        registrations: counter(Operation::Register),
        queries: counter(Operation::List),
    })
}

impl DatagramAdapter for Quake3 {
    fn magic(&self) -> &'static [u8] {
        codec::MAGIC
    }

    fn handle(&self, exchange: &mut Exchange<'_>) -> Result<(), Dropped> {
        match codec::decode(exchange.payload).ok_or(Dropped::Malformed)? {
            Request::Heartbeat { tag } => self.heartbeat(exchange, tag),
            Request::Info(info) => self.info(exchange, info),
            Request::Query(query) => self.list(exchange, query),
        }
    }
}

/// Each tag's word, and what it implies.
fn tags(policy: &Policy) -> impl Iterator<Item = (&str, Option<&Tag>)> {
    [(DARKPLACES, None)]
        .into_iter()
        .chain(all_tags(&policy.settings).map(|tag| (tag.tag.as_str(), Some(tag))))
}

impl Quake3 {
    /// A heartbeat can be forged, so it only earns a challenge. For the same reason the tags with
    /// which servers say that they are shutting down are ignored.
    fn heartbeat(&self, exchange: &mut Exchange<'_>, tag: &str) -> Result<(), Dropped> {
        let batch = exchange.batch;
        if !tags(batch.policy).any(|(known, _)| known == tag) {
            return Err(Dropped::Malformed);
        }
        exchange.spend(Allowance::UnprovenPings)?;
        exchange.answer(
            &self.heartbeats,
            &Answer::ok(challenge::getinfo(exchange.client, tag, batch.now, batch.signer)),
        );
        Ok(())
    }

    fn info(&self, exchange: &Exchange<'_>, info: Info<'_>) -> Result<(), Dropped> {
        let (batch, endpoint) = (exchange.batch, exchange.client);
        let is_answered = |&(tag, _): &(&str, _)| {
            challenge::verify(info.challenge, endpoint, tag, batch.now, batch.signer)
        };
        let (_, tag) = tags(batch.policy).find(is_answered).ok_or(Dropped::Malformed)?;
        exchange.spend(Allowance::ProvenPings)?;
        let tracker = batch.tracker.clone();
        let game = info.game(tag.map(|it| &it.game), tag.and_then(|it| it.gamename.as_ref()));
        let id = ServerId { endpoint, game: game.ok_or(Dropped::Malformed)? };
        let encoding = batch.policy.settings.games.get(&id.game).and_then(|game| game.encoding);
        let mut fields = info.fields(Dialect {
            encoding: encoding.unwrap_or(encoding_rs::UTF_8),
            has_bots_apart: tag.is_some_and(|it| it.bots_apart),
        });
        exchange.answer_later(&self.registrations, &self.writes, async move {
            // During an upgrade, the server is listed without them.
            if tracker.registry().check_format(&fields.extras).await.is_err() {
                fields.extras = Extras::default();
            }
            let result = tracker
                .registry()
                .register(id, Protocol::Quake3, None, fields.into_details())
                .await;
            Answer::<[u8; 0]>::silent(result.err().map(|refusal| refusal.code))
        })
    }

    /// The query proves nothing about its sender, so every byte of the answer is paid from a budget.
    fn list(&self, exchange: &Exchange<'_>, query: Query) -> Result<(), Dropped> {
        exchange.spend(Allowance::UnprovenUdpLists)?;
        let tracker = exchange.batch.tracker.clone();
        let client = exchange.client.ip;
        let reply_path = exchange.reply_path();
        let pay = move |tracker: &Tracker, bytes| {
            let paid = tracker.gate().policy().spend_bytes(client, bytes);
            paid.inspect_err(|&budget| tracker.metrics().lists_cut[budget].inc()).is_ok()
        };
        if !pay(&tracker, query.overhead()) {
            return Err(Dropped::RateLimited);
        }
        let counter = self.queries.clone();
        exchange.later(&self.lists, async move {
            let result = servers(&tracker, &query).await;
            counter.count(result.as_ref().err().map(|refusal| refusal.code));
            if let Ok(servers) = result {
                let datagrams = query.answer(spread::read(&servers), |bytes| pay(&tracker, bytes));
                reply_path.send(tracker.metrics(), |send| {
                    datagrams.iter().for_each(|datagram| send(datagram))
                });
            }
        })
    }
}

/// A protocol that no tag claims means whichever tag's game has the most such servers.
async fn servers(tracker: &Arc<Tracker>, query: &Query) -> Result<Bytes, Refusal> {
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
            .encoded(&Unproven, Document::Servers(candidate), false, Freshness::Recent)
            .await?;
        longest = std::cmp::max_by_key(longest, list.body, Bytes::len);
    }
    Ok(longest)
}

fn selection(query: &Query, game: &Game, tag: Option<&Tag>) -> directory::Query {
    let mut filter = Filter::of_protocol(Protocol::Quake3);
    filter.allow(Attribute::Version, &query.protocol.to_string());
    if let Some(gametype) = &query.gametype {
        filter.allow(Attribute::Mode, gametype);
    }
    let wants_empty = query.wants_empty || tag.is_some_and(|tag| tag.always_empty);
    let wants_full = query.wants_full || tag.is_some_and(|tag| tag.always_full);
    filter.require(Measure::Players, (!wants_empty).into());
    filter.require(Measure::FreePlaces, (!wants_full).into());
    directory::Query {
        filter,
        limit: usize::MAX,
        format: Format::Protocol(&spread::ENCODER),
        ..directory::Query::new(game.clone())
    }
}
