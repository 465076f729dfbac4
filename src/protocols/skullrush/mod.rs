//! The routes of SkullRush's master server.
//!
//! The game registers once, ignores every reply and never retries. So its text is cleaned rather
//! than refused, and a pulse lists a server that has gone missing.

pub(crate) mod codec;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::{StatusCode, Uri};
use percent_encoding::percent_decode_str;

use self::codec::Request;
use super::http::{HttpAdapter, HttpAnswer, HttpRequest, HttpRoute};
use super::{Spec, Start};
use crate::directory::query::MAX_LIMIT;
use crate::directory::{Filter, Format, Query};
use crate::gate::Allowance;
use crate::metrics::{Operation, RequestCounter};
use crate::model::{Code, Endpoint, Game, KeyHash, Patch, Protocol, Refusal, ServerId, Text};
use crate::net::http::reply::{self, TEXT};
use crate::registry::{ListingTerms, Proof, Registry, Target};
use crate::tracker::Tracker;

pub(super) const SPEC: Spec = Spec {
    terms: ListingTerms::lasting(Duration::from_secs(60)),
    settings: None,
    adapter: Start::Http(start),
};

const GAME: Game = Game::built_in(arcstr::literal!("skullrush"));
const PORT: u16 = 6666;
const PLACEHOLDER_NAME: &str = "SkullRush server";
/// The game sends `setmapgm` right after `new` on another connection, so it can arrive first.
const WAITS_FOR_NEW: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(80), Duration::from_millis(400)];

struct Skullrush {
    tracker: Arc<Tracker>,
    registrations: RequestCounter,
    updates: RequestCounter,
    heartbeats: RequestCounter,
    lists: RequestCounter,
}

fn start(tracker: &Arc<Tracker>) -> Box<dyn HttpAdapter> {
    let counter = |operation| tracker.metrics().request_counter("skullrush", operation);
    Box::new(Skullrush {
        tracker: tracker.clone(),
        registrations: counter(Operation::Register),
        updates: counter(Operation::Update),
        heartbeats: counter(Operation::Heartbeat),
        lists: counter(Operation::List),
    })
}

#[async_trait]
impl HttpAdapter for Skullrush {
    fn route(&self, uri: &Uri) -> Option<HttpRoute<'_>> {
        let (allowance, counter) = match Request::parse(uri)? {
            Request::New { .. } => (Allowance::Writes, &self.registrations),
            Request::SetMap { .. } | Request::SetPlayers { .. } => {
                (Allowance::Writes, &self.updates)
            }
            Request::Pulse { .. } => (Allowance::Writes, &self.heartbeats),
            Request::List => (Allowance::Lists, &self.lists),
        };
        Some(HttpRoute { allowance, counter, has_body: false })
    }

    async fn answer(&self, request: HttpRequest<'_>) -> Result<HttpAnswer, Refusal> {
        let id = ServerId { endpoint: Endpoint { ip: request.client, port: PORT }, game: GAME };
        let server = Server { registry: self.tracker.registry(), id };
        match Request::parse(&request.head.uri).ok_or_else(reply::not_found)? {
            Request::List => return Ok(HttpAnswer::List(list())),
            Request::New { name, key } => server.register(initial(text(name)), hash(key)?).await?,
            Request::SetMap { map, mode, key } => {
                let patch =
                    Patch { map: Some(text(map)), mode: Some(text(mode)), ..Patch::default() };
                server.set(patch, hash(key)?).await?;
            }
            Request::SetPlayers { players, max, key } => {
                let (players, max_players) = (Some(count(players)?), Some(count(max)?));
                server.set(Patch { players, max_players, ..Patch::default() }, hash(key)?).await?;
            }
            Request::Pulse { key, new_key } => server.pulse(hash(key)?, hash(new_key)?).await?,
        }
        Ok(HttpAnswer::Reply(reply::bytes(StatusCode::OK, TEXT, "ok\n")))
    }
}

fn list() -> Query {
    Query {
        filter: Filter::of_protocol(Protocol::Skullrush),
        limit: MAX_LIMIT,
        format: Format::Protocol(&codec::ENCODER),
        ..Query::new(GAME)
    }
}

struct Server<'a> {
    registry: &'a Registry,
    id: ServerId,
}

impl Server<'_> {
    async fn register(&self, fields: Patch, key: KeyHash) -> Result<(), Refusal> {
        self.registry
            .register(self.id.clone(), Protocol::Skullrush, Some(key), fields.into_details())
            .await
            .map(drop)
    }

    async fn set(&self, patch: Patch, key: KeyHash) -> Result<(), Refusal> {
        let target = self.target(key);
        let mut waits = WAITS_FOR_NEW.into_iter();
        loop {
            match (self.registry.amend(&target, patch.clone()).await, waits.next()) {
                (Err(Refusal { code: Code::NotRegistered, .. }), Some(wait)) => {
                    tokio::time::sleep(wait).await
                }
                (result, _) => return result.map(drop),
            }
        }
    }

    async fn pulse(&self, key: KeyHash, new_key: KeyHash) -> Result<(), Refusal> {
        match self.registry.heartbeat(&self.target(key), Patch::default(), Some(new_key)).await {
            Err(Refusal { code: Code::NotRegistered, .. }) => {
                // If the store has lost the listing, this front end may still know its fields.
                let known = self
                    .registry
                    .listing(&self.id)
                    .filter(|listing| listing.protocol == Protocol::Skullrush);
                let fields = known.map_or_else(
                    || initial(text(PLACEHOLDER_NAME)),
                    |listing| listing.details.to_patch(),
                );
                self.register(fields, new_key).await
            }
            result => result.map(drop),
        }
    }

    fn target(&self, key: KeyHash) -> Target {
        Target { id: self.id.clone(), protocol: Protocol::Skullrush, proof: Proof::Key(key) }
    }
}

fn initial(name: Text<128>) -> Patch {
    Patch {
        name: Some(name),
        map: Some(text("test_map")),
        mode: Some(text("FFA")),
        max_players: Some(12),
        ..Patch::default()
    }
}

fn text<const MAX: usize>(encoded: &str) -> Text<MAX> {
    Text::cleaned(&percent_decode_str(encoded).collect::<Vec<_>>())
}

fn count(text: &str) -> Result<u16, Refusal> {
    text.parse()
        .map_err(|_| Refusal::invalid("the player counts must be whole numbers from 0 to 65535"))
}

fn hash(key: &str) -> Result<KeyHash, Refusal> {
    match key.len() {
        1..=256 => Ok(KeyHash::of(key.as_bytes())),
        _ => Err(Refusal::invalid("a key must be 1 to 256 characters long")),
    }
}
