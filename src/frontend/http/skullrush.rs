//! The routes of SkullRush's master server.
//!
//! The game registers once, ignores every reply and never retries. So its text is cleaned rather
//! than refused, and a pulse lists a server that has gone missing.

use std::time::Duration;

use http::request::Parts;
use http::{StatusCode, Uri};
use percent_encoding::percent_decode_str;

use super::lists;
use super::reply::{self, Reply, TEXT};
use crate::directory::{Document, Query};
use crate::metrics::Message;
use crate::model::{Code, Endpoint, Game, Ip, KeyHash, Patch, Protocol, Refusal, ServerId, Text};
use crate::registry::{Proof, Target};
use crate::tracker::Tracker;

const PORT: u16 = 6666;
const PLACEHOLDER_NAME: &str = "SkullRush server";
/// The game sends `setmapgm` right after `new` on another connection, so it can arrive first.
const WAITS_FOR_NEW: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(80), Duration::from_millis(400)];

/// The texts are still percent-encoded.
#[derive(Clone, Copy)]
pub(crate) enum Call<'a> {
    New { name: &'a str, key: &'a str },
    SetMap { map: &'a str, mode: &'a str, key: &'a str },
    SetPlayers { players: &'a str, max: &'a str, key: &'a str },
    Pulse { key: &'a str, new_key: &'a str },
    List,
}

impl<'a> Call<'a> {
    pub(crate) fn parse(uri: &'a Uri) -> Option<Self> {
        if uri.path().trim_matches('/') == "jsoned" {
            return Some(Self::List);
        }
        // From both ends and past the query, because a name may hold a bare `/` or `?`.
        let (verb, rest) =
            uri.path_and_query()?.as_str().trim_matches('/').strip_prefix("s/")?.split_once('/')?;
        let (rest, last) = rest.rsplit_once('/')?;
        let key = last.split('?').next()?;
        match verb {
            "new" => Some(Self::New { name: rest, key }),
            "setmapgm" => rest.rsplit_once('/').map(|(map, mode)| Self::SetMap { map, mode, key }),
            "setplayers" => {
                rest.split_once('/').map(|(players, max)| Self::SetPlayers { players, max, key })
            }
            "pulse" => Some(Self::Pulse { key: rest, new_key: key }),
            _ => None,
        }
    }

    pub(crate) fn message(self) -> Message {
        match self {
            Self::New { .. } => Message::SkullrushRegister,
            Self::SetMap { .. } | Self::SetPlayers { .. } => Message::SkullrushUpdate,
            Self::Pulse { .. } => Message::SkullrushHeartbeat,
            Self::List => Message::SkullrushList,
        }
    }
}

pub(crate) async fn answer(
    tracker: &Tracker,
    call: Call<'_>,
    ip: Ip,
    head: &Parts,
) -> Result<Reply, Refusal> {
    let server = Server {
        tracker,
        id: ServerId { endpoint: Endpoint { ip, port: PORT }, game: Game::SKULLRUSH },
    };
    match call {
        Call::List => {
            return lists::send(tracker, Document::Servers(Query::skullrush()), &head.headers)
                .await;
        }
        Call::New { name, key } => server.register(initial(text(name)), hash(key)?).await?,
        Call::SetMap { map, mode, key } => {
            server
                .set(
                    Patch { map: Some(text(map)), mode: Some(text(mode)), ..Patch::default() },
                    hash(key)?,
                )
                .await?;
        }
        Call::SetPlayers { players, max, key } => {
            let patch = Patch {
                players: Some(count(players)?),
                max_players: Some(count(max)?),
                ..Patch::default()
            };
            server.set(patch, hash(key)?).await?;
        }
        Call::Pulse { key, new_key } => server.pulse(hash(key)?, hash(new_key)?).await?,
    }
    Ok(reply::bytes(StatusCode::OK, TEXT, "ok\n"))
}

struct Server<'a> {
    tracker: &'a Tracker,
    id: ServerId,
}

impl Server<'_> {
    async fn register(&self, fields: Patch, key: KeyHash) -> Result<(), Refusal> {
        let registry = &self.tracker.registry;
        registry
            .register(self.id.clone(), Protocol::Skullrush, Some(key), fields.into_details())
            .await
            .map(drop)
    }

    async fn set(&self, patch: Patch, key: KeyHash) -> Result<(), Refusal> {
        let target = self.target(key);
        let mut waits = WAITS_FOR_NEW.into_iter();
        loop {
            match (self.tracker.registry.amend(&target, patch.clone()).await, waits.next()) {
                (Err(Refusal { code: Code::NotRegistered, .. }), Some(wait)) => {
                    tokio::time::sleep(wait).await
                }
                (result, _) => return result.map(drop),
            }
        }
    }

    async fn pulse(&self, key: KeyHash, new_key: KeyHash) -> Result<(), Refusal> {
        match self
            .tracker
            .registry
            .heartbeat(&self.target(key), Patch::default(), Some(new_key))
            .await
        {
            Err(Refusal { code: Code::NotRegistered, .. }) => {
                // If the store has lost the listing, this front end may still know its fields.
                let known = self
                    .tracker
                    .mirror
                    .roster
                    .get(&self.id)
                    .filter(|entry| entry.listing.protocol == Protocol::Skullrush);
                let fields = known.map_or_else(
                    || initial(text(PLACEHOLDER_NAME)),
                    |entry| entry.listing.details.to_patch(),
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
