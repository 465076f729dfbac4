//! A game server's writes.

use std::num::NonZeroU16;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, StatusCode};
use serde::{Serialize, Serializer};

use super::fields::{self, Fields};
use super::routes::Verb;
use crate::directory::encode::Server;
use crate::metrics::Departure;
use crate::model::{
    Code, Endpoint, Game, Ip, JoinCode, KeyHash, Protocol, Refusal, ServerId, StableId, json,
};
use crate::net::PUBLISHER_HEADER;
use crate::net::http::body::{Limit, SMALL};
use crate::net::http::reply::{self, Reply};
use crate::protocols::native;
use crate::registry::{Proof, Registered, Target};
use crate::tracker::Tracker;

pub(super) const BODY: Limit = Limit { kib: 64, ..SMALL };

/// What a listed server is told.
#[derive(Serialize, schemars::JsonSchema)]
pub(super) struct Listed<'a> {
    server: Server<'a>,
    #[serde(flatten)]
    terms: Terms,
}

#[derive(Serialize, schemars::JsonSchema)]
struct Terms {
    /// Seconds until the listing expires, unless it is renewed.
    #[serde(serialize_with = "seconds")]
    #[schemars(with = "f64")]
    ttl: Duration,
    /// Seconds between heartbeats or pings: a third of the TTL, so that one may be lost.
    #[serde(serialize_with = "seconds")]
    #[schemars(with = "f64")]
    heartbeat_interval: Duration,
    /// The bytes of a UDP ping, in hexadecimal.
    ping: String,
    /// For a private or joinable server: what its host gives to friends.
    #[serde(skip_serializing_if = "Option::is_none")]
    join_code: Option<JoinCode>,
    /// For a joinable server: the bytes to send in place of `ping`, from the game's own socket.
    #[serde(skip_serializing_if = "Option::is_none")]
    locate: Option<String>,
    /// How the tracker checks this server, if it does: `tcp`, `udp` or `enet`. The result will be
    /// `server.reachable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<&'static str>,
}

impl Listed<'_> {
    /// What `Serialize` gives, by the server's own quicker writer.
    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(json::USUAL_BYTES);
        out.extend_from_slice(b"{\"server\":");
        self.server.write(&mut out);
        let opening_brace = out.len();
        json::write(&mut out, &self.terms);
        out[opening_brace] = b',';
        out
    }
}

/// Whole seconds, rounded down, so that a game may read them as integers. Only the heartbeat
/// interval of a TTL under 3 s is a fraction.
fn seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    match duration.as_secs() {
        0 => serializer.serialize_f64(duration.as_millis() as f64 / 1000.0),
        whole => serializer.serialize_u64(whole),
    }
}

/// A game server whose path and key are well formed.
pub(super) struct Sender {
    id: ServerId,
    key: KeyHash,
}

impl Sender {
    pub(super) fn new(
        ip: Ip,
        game: Game,
        port: &str,
        headers: &HeaderMap,
    ) -> Result<Self, Refusal> {
        let port = parse_port(port)?;
        let key = reply::bearer(headers).ok_or_else(|| {
            Refusal::new(
                Code::MissingKey,
                "make up a key of 16 to 256 characters, and send it as `Authorization: Bearer KEY`",
            )
        })?;
        let key =
            fields::key(key).map_err(|why| Refusal::invalid(format_args!("the key {why}")))?;
        Ok(Self { id: ServerId { endpoint: Endpoint { ip, port }, game }, key })
    }

    pub(super) fn into_target(self) -> Target {
        Target { id: self.id, protocol: Protocol::Native, proof: Proof::Key(self.key) }
    }

    pub(super) async fn write(
        self,
        verb: Verb,
        tracker: &Tracker,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Reply, Refusal> {
        let (key, target) = (self.key, self.into_target());
        let registry = tracker.registry();
        if verb == Verb::Remove {
            registry.remove(&target, Departure::Unlisted).await?;
            return Ok(reply::empty(StatusCode::NO_CONTENT));
        }
        let Fields { mut patch, identity, new_key } = fields::parse(body, verb)?;
        let Registered { listing, is_new } = match verb {
            Verb::Register => {
                let game = &target.id.game;
                let publisher =
                    |token: &HeaderValue| tracker.gate().policy().publisher(game, token.as_bytes());
                patch.extras.publisher =
                    headers.get(PUBLISHER_HEADER).map(publisher).transpose()?;
                patch.extras.id = identity.map(|identity| StableId::of(game, identity.expose()));
                registry
                    .register(target.id, target.protocol, Some(key), patch.into_details())
                    .await?
            }
            _ => Registered {
                listing: registry.heartbeat(&target, patch, new_key).await?,
                is_new: false,
            },
        };
        let (shown, ServerId { endpoint, game }) =
            (tracker.directory().show(&listing), &listing.id);
        let (joining, signer) = (listing.details.joining(), tracker.gate().signer());
        let locate = || hex::encode(native::codec::locate(&listing, &signer));
        let terms = Terms {
            check: tracker.gate().policy().check_of(game, endpoint.ip).map(Into::into),
            ttl: listing.ttl(),
            heartbeat_interval: listing.heartbeat_interval(),
            ping: hex::encode(native::codec::ticket(&listing, &signer)),
            join_code: joining.code_in_use(),
            locate: joining.is_joinable().then(locate),
        };
        let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
        Ok(reply::bytes(
            status,
            reply::JSON,
            Listed { server: Server::new(&shown), terms }.to_bytes(),
        ))
    }
}

fn parse_port(text: &str) -> Result<u16, Refusal> {
    text.parse()
        .map(NonZeroU16::get)
        .map_err(|_| Refusal::invalid("the port must be a number from 1 to 65535"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::Shown;
    use crate::model::Details;

    #[test]
    fn the_quick_writer_gives_what_serialize_does() {
        let details = Details::blank();
        let shown = Shown { endpoint: Endpoint::LOWEST, second: None, details, place: None };
        let terms = Terms {
            ttl: Duration::from_secs(2),
            heartbeat_interval: Duration::from_millis(666),
            ping: "00".into(),
            join_code: Some(JoinCode::generate()),
            locate: None,
            check: Some("tcp"),
        };
        let listed = Listed { server: Server::new(&shown), terms };
        assert_eq!(listed.to_bytes(), json::to_bytes(&listed));
    }
}
