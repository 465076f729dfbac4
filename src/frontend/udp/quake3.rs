//! Quake III's and DarkPlaces' heartbeats and lists.

use std::sync::Arc;

use bytes::Bytes;

use super::Adapter;
use super::exchange::{Answer, Exchange, Queue};
use crate::config::{Quake3 as Settings, Tag};
use crate::directory::{self, Document, Filter, Format, Freshness, encode};
use crate::gate::Allowance;
use crate::metrics::{Dropped, Message};
use crate::model::{Game, Protocol, Refusal, ServerId};
use crate::tracker::Tracker;
use crate::wire::quake3::{self, DARKPLACES, Info, Query, Request, challenge};

pub(super) struct Quake3 {
    writes: Queue,
    lists: Queue,
}

impl Default for Quake3 {
    fn default() -> Self {
        // Queries can be forged, so few may wait for the directory at once.
        Self { writes: Queue::default(), lists: Queue::new(128) }
    }
}

impl Adapter for Quake3 {
    fn speaks(&self) -> (Protocol, &'static [u8]) {
        (Protocol::Quake3, quake3::MAGIC)
    }

    fn handle(&self, exchange: &mut Exchange<'_>) -> Result<(), Dropped> {
        match quake3::decode(exchange.payload).ok_or(Dropped::Malformed)? {
            Request::Heartbeat { tag } => heartbeat(exchange, tag),
            Request::Info(info) => self.info(exchange, info),
            Request::Query(query) => self.list(exchange, query),
        }
    }
}

/// Each tag, and the game that it implies.
fn tags(settings: &Settings) -> impl Iterator<Item = (&str, Option<&Game>)> {
    [(DARKPLACES, None)]
        .into_iter()
        .chain(settings.all_tags().map(|tag| (tag.tag.as_str(), Some(&tag.game))))
}

/// A heartbeat can be forged, so it changes nothing, and a shutdown tag is as any unknown one.
fn heartbeat(exchange: &mut Exchange<'_>, tag: &str) -> Result<(), Dropped> {
    let batch = exchange.batch;
    if !tags(&batch.policy.settings.quake3).any(|(known, _)| known == tag) {
        return Err(Dropped::Malformed);
    }
    exchange.spend(Allowance::UnprovenPings)?;
    exchange.answer(
        Message::Quake3Heartbeat,
        &Answer::ok(challenge::getinfo(exchange.client, tag, batch.now, batch.signer)),
    );
    Ok(())
}

impl Quake3 {
    fn info(&self, exchange: &Exchange<'_>, info: Info<'_>) -> Result<(), Dropped> {
        let (batch, endpoint) = (exchange.batch, exchange.client);
        let is_answered = |&(tag, _): &(&str, _)| {
            challenge::verify(info.challenge, endpoint, tag, batch.now, batch.signer)
        };
        let (_, implied) =
            tags(&batch.policy.settings.quake3).find(is_answered).ok_or(Dropped::Malformed)?;
        exchange.spend(Allowance::ProvenPings)?;
        let tracker = batch.tracker.clone();
        let id = ServerId { endpoint, game: info.game(implied).ok_or(Dropped::Malformed)? };
        let fields = info.fields;
        exchange.answer_later(Message::Quake3Info, &self.writes, async move {
            let result =
                tracker.registry.register(id, Protocol::Quake3, None, fields.into_details()).await;
            Answer::<[u8; 0]>::silent(result.err().map(|refusal| refusal.code))
        })
    }

    /// The query proves nothing about its sender, so every byte of the answer is paid from a budget.
    fn list(&self, exchange: &Exchange<'_>, query: Query) -> Result<(), Dropped> {
        exchange.spend(Allowance::UnprovenUdpLists)?;
        let tracker = exchange.batch.tracker.clone();
        let client = exchange.client.ip;
        let back = exchange.way_back();
        let pay = move |tracker: &Tracker, bytes| {
            let paid = tracker.gate.policy().spend_bytes(client, bytes);
            paid.inspect_err(|&budget| tracker.metrics.lists_cut[budget].inc()).is_ok()
        };
        if !pay(&tracker, query.overhead()) {
            return Err(Dropped::RateLimited);
        }
        exchange.later(&self.lists, async move {
            let result = servers(&tracker, &query).await;
            tracker
                .metrics
                .count(Message::Quake3List, result.as_ref().err().map(|refusal| refusal.code));
            if let Ok(servers) = result {
                let datagrams =
                    query.answer(encode::read_spread(&servers), |bytes| pay(&tracker, bytes));
                back.send(&tracker.metrics, |send| {
                    datagrams.iter().for_each(|datagram| send(datagram))
                });
            }
        })
    }
}

/// A protocol that no tag claims means whichever tag's game has the most such servers.
async fn servers(tracker: &Arc<Tracker>, query: &Query) -> Result<Bytes, Refusal> {
    let candidates: Vec<_> = {
        let policy = tracker.gate.policy();
        let tags = policy.settings.quake3.all_tags();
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
            .directory
            .encoded(Document::Servers(candidate), false, Freshness::Recent)
            .await?;
        longest = std::cmp::max_by_key(longest, list.body, Bytes::len);
    }
    Ok(longest)
}

fn selection(query: &Query, game: &Game, tag: Option<&Tag>) -> directory::Query {
    let filter = Filter {
        protocol: Some(Protocol::Quake3),
        version: Some(query.protocol.to_string().into()),
        mode: query.gametype.as_deref().map(Into::into),
        not_empty: !query.wants_empty && !tag.is_some_and(|tag| tag.always_empty),
        not_full: !query.wants_full && !tag.is_some_and(|tag| tag.always_full),
        ..Filter::default()
    };
    directory::Query {
        filter,
        limit: usize::MAX,
        format: Format::Spread,
        ..directory::Query::new(game.clone())
    }
}
