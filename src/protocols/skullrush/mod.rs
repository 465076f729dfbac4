//! The HTTP protocol of SkullRush's master server. This file handles the requests, and `codec` parses their
//! URLs and encodes the list.
//!
//! The game registers once, ignores every reply and never retries. Invalid text is therefore cleaned up
//! instead of refused, and a pulse (the game's heartbeat) registers the server again if its listing is gone.
//! After a lost pulse, the next one is accepted without the right key.

pub(crate) mod codec;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::{StatusCode, Uri};
use percent_encoding::percent_decode_str;

use self::codec::SkullrushRequest;
use super::http::{HttpAdapter, HttpAnswer, HttpRequest, HttpRoute};
use super::{AdapterConstructor, ProtocolSpec};
use crate::directory::query::MAX_LIMIT;
use crate::directory::{Filter, ListFormat, ListQuery};
use crate::gate::RateLimitKind;
use crate::metrics::{Operation, RequestCounter};
use crate::model::{
    BoundedText, Endpoint, ErrorCode, Game, KeyHash, Listing, ListingId, Patch, Protocol, Refusal,
    Timestamp,
};
use crate::net::http::reply::{self, TEXT};
use crate::registry::{OwnershipProof, ProtocolRules, Registry, WriteTarget};
use crate::tracker::Tracker;

pub(super) const SPEC: ProtocolSpec = ProtocolSpec {
    rules: ProtocolRules::with_ttl(Duration::from_secs(60)),
    settings: None,
    adapter: AdapterConstructor::Http(start),
};

const GAME: Game = Game::built_in(arcstr::literal!("skullrush"));
const PORT: u16 = 6666;
const PLACEHOLDER_NAME: &str = "SkullRush server";
/// The game sends a pulse every 35 s, so if none has arrived for this long, one was lost.
const PULSE_OVERDUE: Duration = Duration::from_secs(45);
/// The delays between retries of an update whose server is not yet listed. The game sends `setmapgm` right
/// after `new`, on another connection, so the update can arrive first.
const WAITS_FOR_NEW: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(80), Duration::from_millis(400)];

struct SkullrushAdapter {
    tracker: Arc<Tracker>,
    registrations: RequestCounter,
    updates: RequestCounter,
    heartbeats: RequestCounter,
    lists: RequestCounter,
}

fn start(tracker: &Arc<Tracker>) -> Box<dyn HttpAdapter> {
    let counter = |operation| tracker.metrics().request_counter("skullrush", operation);
    Box::new(SkullrushAdapter {
        tracker: tracker.clone(),
        registrations: counter(Operation::Register),
        updates: counter(Operation::Update),
        heartbeats: counter(Operation::Heartbeat),
        lists: counter(Operation::List),
    })
}

#[async_trait]
impl HttpAdapter for SkullrushAdapter {
    fn route(&self, uri: &Uri) -> Option<HttpRoute<'_>> {
        let (limit_kind, counter) = match SkullrushRequest::parse(uri)? {
            SkullrushRequest::New { .. } => (RateLimitKind::Writes, &self.registrations),
            SkullrushRequest::SetMap { .. } | SkullrushRequest::SetPlayers { .. } => {
                (RateLimitKind::Writes, &self.updates)
            }
            SkullrushRequest::Pulse { .. } => (RateLimitKind::Writes, &self.heartbeats),
            SkullrushRequest::List => (RateLimitKind::Lists, &self.lists),
        };
        Some(HttpRoute { limit_kind, counter, has_body: false })
    }

    async fn answer(&self, request: HttpRequest<'_>) -> Result<HttpAnswer, Refusal> {
        let id = ListingId { endpoint: Endpoint { ip: request.client, port: PORT }, game: GAME };
        let server = SkullrushWriter { registry: self.tracker.registry(), id };
        match SkullrushRequest::parse(&request.head.uri).ok_or_else(reply::not_found)? {
            SkullrushRequest::List => return Ok(HttpAnswer::List(list().into())),
            SkullrushRequest::New { name, key } => {
                server.register(initial(text(name)), hash(key)?).await?
            }
            SkullrushRequest::SetMap { map, mode, key } => {
                let patch =
                    Patch { map: Some(text(map)), mode: Some(text(mode)), ..Patch::default() };
                server.set(patch, hash(key)?).await?;
            }
            SkullrushRequest::SetPlayers { players, max, key } => {
                let (players, max_players) = (Some(count(players)?), Some(count(max)?));
                server.set(Patch { players, max_players, ..Patch::default() }, hash(key)?).await?;
            }
            SkullrushRequest::Pulse { key, new_key } => {
                server.pulse(hash(key)?, hash(new_key)?, self.tracker.now()).await?;
            }
        }
        Ok(HttpAnswer::Reply(reply::bytes(StatusCode::OK, TEXT, "ok\n")))
    }
}

fn list() -> ListQuery {
    ListQuery {
        filter: Filter::of_protocol(Protocol::Skullrush),
        limit: MAX_LIMIT,
        format: ListFormat::Protocol(&codec::ENCODER),
        ..ListQuery::new(GAME)
    }
}

/// Performs the writes to one SkullRush server's listing.
struct SkullrushWriter<'a> {
    registry: &'a Registry,
    id: ListingId,
}

impl SkullrushWriter<'_> {
    async fn register(&self, fields: Patch, key: KeyHash) -> Result<(), Refusal> {
        self.registry
            .register(self.id.clone(), Protocol::Skullrush, Some(key), fields)
            .await
            .map(drop)
    }

    async fn set(&self, patch: Patch, key: KeyHash) -> Result<(), Refusal> {
        let target = self.target(key);
        let mut waits = WAITS_FOR_NEW.into_iter();
        loop {
            match (self.registry.patch_fields(&target, patch.clone()).await, waits.next()) {
                (Err(Refusal { code: ErrorCode::NotRegistered, .. }), Some(wait)) => {
                    tokio::time::sleep(wait).await
                }
                (result, _) => return result.map(drop),
            }
        }
    }

    /// Renews the listing and replaces its key with `new_key`. The game switches to the new key even if the
    /// pulse was lost, or was refused during an outage, and its later pulses then carry keys that the tracker
    /// has never seen. So once a pulse is overdue, the next one is accepted on the sender's IP alone.
    async fn pulse(&self, key: KeyHash, new_key: KeyHash, now: Timestamp) -> Result<(), Refusal> {
        let has_lost_a_pulse = |listing: &Listing| {
            let last = listing.details.last_pulse().unwrap_or(listing.registered_at);
            listing.protocol == Protocol::Skullrush
                && now - last > PULSE_OVERDUE.min(listing.ttl() * 3 / 4)
        };
        let overdue = self.registry.listing(&self.id).filter(has_lost_a_pulse);
        let target = overdue.as_ref().map_or_else(|| self.target(key), WriteTarget::of);
        let patch = Patch { last_pulse: Some(now), ..Patch::default() };
        match self.registry.heartbeat(&target, patch.into(), Some(new_key)).await {
            Err(Refusal { code: ErrorCode::NotRegistered, .. }) => {
                self.register(initial(text(PLACEHOLDER_NAME)), new_key).await
            }
            result => result.map(drop),
        }
    }

    fn target(&self, key: KeyHash) -> WriteTarget {
        WriteTarget {
            id: self.id.clone(),
            protocol: Protocol::Skullrush.into(),
            proof: OwnershipProof::Key(key),
        }
    }
}

fn initial(name: BoundedText<128>) -> Patch {
    Patch {
        name: Some(name),
        map: Some(text("test_map")),
        mode: Some(text("FFA")),
        max_players: Some(12),
        ..Patch::default()
    }
}

fn text<const MAX: usize>(encoded: &str) -> BoundedText<MAX> {
    BoundedText::cleaned(&percent_decode_str(encoded).collect::<Vec<_>>())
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
