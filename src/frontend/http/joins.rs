//! The HTTP routes for introductions, which tell a player and a game server behind NAT each other's
//! addresses. `ask` handles the player's request, and `wait` opens the event stream on which the game server
//! is told.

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
use crate::directory::encode::{ServerJson, event};
use crate::gate::ConnectionPermit;
use crate::introductions::{IntroductionOffer, WaitingHost};
use crate::model::json::{self, without_bom};
use crate::model::{Endpoint, Game, LanAddress, Refusal};
use crate::net::http::Peer;
use crate::net::http::reply::{self, Reply};
use crate::protocols::native;
use crate::registry::WriteTarget;
use crate::relay::RelayPort;
use crate::tracker::Tracker;

/// The interval between keep-alives once the game server has closed its sending side. Only a failed write
/// shows that it has disconnected completely, so keep-alives are sent more often than usual.
const AFTER_HANG_UP: Duration = Duration::from_millis(500);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct JoinRequest {
    /// The server to join, given as its `id`, its join code or its `IP:PORT`.
    server: String,
    /// The player's `IP:PORT` on its local network, in a private range. The host is told it only if both are
    /// behind the same router.
    lan: Option<String>,
    /// `true` also opens a port on a relay, for a player who has failed to reach the host directly.
    relay: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct JoinOffer<'a> {
    server: ServerJson<'a>,
    /// The join ticket, in hexadecimal. Within 30 s, send its bytes to the tracker from the game's UDP
    /// socket. It is empty if `addresses` is.
    ticket: String,
    /// The addresses at which to try the host: its listed port, its outside port as the tracker saw it, and
    /// its `lan` address if the player is behind the same router. There are none if only a relay can reach it.
    addresses: Vec<Endpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    relay: Option<RelayPort>,
}

/// Parses the body of a join request. Returns the request, and the player's LAN address in it.
pub(super) fn read(body: &[u8]) -> Result<(JoinRequest, Option<LanAddress>), Refusal> {
    let request: JoinRequest = serde_json::from_slice(without_bom(body)).map_err(|why| {
        let why = json::explain(&why);
        Refusal::invalid(format_args!("the body must be as {{\"server\": \"K7QM2XWD\"}}: {why}"))
    })?;
    let lan = LanAddress::parse(request.lan.as_deref().unwrap_or_default())
        .map_err(|why| Refusal::invalid(format_args!("the field \"lan\" {why}")))?;
    Ok((request, lan))
}

pub(super) async fn ask(player: &Player<'_>, game: Game, body: &[u8]) -> Result<Reply, Refusal> {
    let (JoinRequest { server, relay, .. }, lan) = read(body)?;
    let (tracker, host) = (player.tracker, player.find(&game, &server).await?);
    let IntroductionOffer { host, addresses, lan, relay } =
        tracker.introductions().offer(host, player.ip, lan, relay == Some(true)).await?;

    // A ticket holds the host's address, so a player who may not be told that address gets none.
    let sign = || {
        native::codec::join_ticket(&host, player.ip, lan, tracker.now(), &tracker.gate().signer())
    };
    let ticket = if addresses.is_empty() { String::new() } else { hex::encode(sign()) };
    let public_listing = tracker.directory().show_to_player(&host);
    let server = ServerJson::new(&public_listing);
    Ok(reply::json(StatusCode::CREATED, &JoinOffer { server, ticket, addresses, relay }))
}

#[derive(Deserialize)]
struct WaitParameters {
    #[serde(default)]
    reservations: bool,
}

pub(super) async fn wait(
    tracker: &Arc<Tracker>,
    target: WriteTarget,
    peer: &Peer,
    parameters: Option<&str>,
) -> Result<Reply, Refusal> {
    let _permit = sse::admit(tracker, target.id.endpoint.ip, peer)?;
    let WaitParameters { reservations: wants_reservations } =
        serde_urlencoded::from_str(parameters.unwrap_or_default()).map_err(|_| {
            Refusal::invalid("the parameter \"reservations\" must be true or false")
        })?;
    let wait = tracker.introductions().wait(&target, wants_reservations).await?;
    let host = JoinEventStream {
        tracker: tracker.clone(),
        wait,
        wants_reservations,
        peer: peer.clone(),
        _permit,
    };
    let joins = stream::unfold(host, async |mut host| Some((host.next().await?, host)));
    // Start with an SSE comment, because some proxies do not forward the headers until the body has begun.
    Ok(sse::reply(tracker, peer, stream::iter([sse::COMMENT]).chain(joins)))
}

struct JoinEventStream {
    tracker: Arc<Tracker>,
    wait: WaitingHost,
    wants_reservations: bool,
    peer: Peer,
    _permit: ConnectionPermit,
}

impl JoinEventStream {
    /// Returns the next event or keep-alive, or `None` to end the stream. There may be many waiting
    /// servers, so an idle stream does not poll. It checks that its server is still joinable only when a
    /// keep-alive is due.
    async fn next(&mut self) -> Option<Bytes> {
        let Self { tracker, wait, wants_reservations, peer, .. } = self;
        // This method is called only when the connection can take more data, which shows that the client is
        // reading. That counts as progress, so extend the idle deadline.
        peer.idle_deadline.renew(0);
        let has_hung_up = async {
            peer.client_closed.until_seen().await;
            sleep(AFTER_HANG_UP).await;
        };
        tokio::select! {
            next = wait.next() => return next.map(|it| event((&it).into(), &it).into()),
            () = tracker.stopping().cancelled() => return None,
            () = sleep(sse::keep_alive(peer)) => {}
            () = has_hung_up => {}
        }
        tracker
            .introductions()
            .may_wait(&wait.id, wait.registration, *wants_reservations)
            .then_some(sse::COMMENT)
    }
}
