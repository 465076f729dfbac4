//! Introductions: a player's request, and a host's stream.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::player::Player;
use super::sse;
use crate::directory::encode::{Server, event};
use crate::gate::Permit;
use crate::introductions::Wait;
use crate::model::json::{self, without_bom};
use crate::model::{Endpoint, Game, Lan, Refusal};
use crate::net::http::Peer;
use crate::net::http::reply::{self, Reply};
use crate::protocols::native;
use crate::registry::Target;
use crate::tracker::Tracker;

/// Between the writes that find out whether a host which has closed its side has gone.
const AFTER_HANG_UP: Duration = Duration::from_millis(500);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct JoinRequest {
    /// Its `id`, its join code or its `IP:PORT`.
    server: String,
    /// The player's `IP:PORT` in a private range, for a host behind the same router.
    lan: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct JoinOffer<'a> {
    server: Server<'a>,
    /// In hexadecimal. Send these bytes from the game's socket within 30 s.
    ticket: String,
    /// Where to try the host: the listed port, the outside one, and behind one router, its `lan`.
    addresses: Vec<Endpoint>,
}

/// The event `join`.
#[derive(Serialize)]
struct Join {
    addresses: Vec<Endpoint>,
}

/// The server that a request names, and the player's `lan`.
pub(super) fn read(body: &[u8]) -> Result<(String, Option<Lan>), Refusal> {
    let request: JoinRequest = serde_json::from_slice(without_bom(body)).map_err(|why| {
        let why = json::explain(&why);
        Refusal::invalid(format_args!("the body must be as {{\"server\": \"K7QM2XWD\"}}: {why}"))
    })?;
    let lan = Lan::parse(&request.lan.unwrap_or_default())
        .map_err(|why| Refusal::invalid(format_args!("the field \"lan\" {why}")))?;
    Ok((request.server, lan))
}

pub(super) async fn ask(player: &Player<'_>, game: Game, body: &[u8]) -> Result<Reply, Refusal> {
    let (server, lan) = read(body)?;
    let (tracker, sought) = (player.tracker, player.seek(&server)?);
    let offer = tracker.introductions().offer(&game, sought, player.ip, lan).await?;

    let signer = tracker.gate().signer();
    let ticket =
        native::codec::join_ticket(&offer.host, player.ip, offer.lan, tracker.now(), &signer);
    let shown = tracker.directory().show(&offer.host);
    let (server, addresses) = (Server::new(&shown), offer.addresses);
    Ok(reply::json(
        StatusCode::CREATED,
        &JoinOffer { server, ticket: hex::encode(ticket), addresses },
    ))
}

pub(super) async fn wait(
    tracker: &Arc<Tracker>,
    target: Target,
    peer: &Peer,
) -> Result<Reply, Refusal> {
    let _permit = sse::admit(tracker, target.id.endpoint.ip)?;
    let wait = tracker.introductions().wait(&target).await?;
    let host = Host { tracker: tracker.clone(), wait, peer: peer.clone(), _permit };
    let joins = stream::unfold(host, async |mut host| Some((host.next().await?, host)));
    // Some proxies pass on no headers until a part of the body has come.
    Ok(sse::reply(tracker, peer, stream::iter([sse::COMMENT]).chain(joins)))
}

struct Host {
    tracker: Arc<Tracker>,
    wait: Wait,
    peer: Peer,
    _permit: Permit,
}

impl Host {
    /// `None` ends the stream. A waiting host wakes only for its keep-alives, since there may be many.
    async fn next(&mut self) -> Option<Bytes> {
        let Self { tracker, wait, peer, .. } = self;
        // This is called only when the connection has room for more, which is progress.
        peer.idle_deadline.renew(0);
        let has_hung_up = async {
            peer.hang_up.until_seen().await;
            sleep(AFTER_HANG_UP).await;
        };
        tokio::select! {
            player = wait.next() => return Some(event("join", &Join { addresses: player? }).into()),
            () = tracker.stopping().cancelled() => return None,
            () = sleep(sse::keep_alive(peer)) => {}
            () = has_hung_up => {}
        }
        tracker.introductions().is_joinable(&wait.id, wait.registration).then_some(sse::COMMENT)
    }
}
