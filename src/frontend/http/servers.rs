//! Handles a game server's `/v1` writes: register, update, heartbeat and remove.

use std::num::NonZeroU16;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde::{Serialize, Serializer};

use super::fields::{self, WriteBody};
use super::routes::WriteVerb;
use crate::directory::encode::ServerJson;
use crate::metrics::RemovalReason;
use crate::model::{
    Account, Endpoint, ErrorCode, Game, Ip, JoinCode, KeyHash, ListingId, Protocol, Refusal,
    StableId, json,
};
use crate::net::http::body::{BodyLimit, SMALL};
use crate::net::http::reply::{self, Reply};
use crate::net::{ACCOUNT_HEADER, PUBLISHER_HEADER, REPLACE_HEADER, SERVER_IP_HEADER};
use crate::protocols::native;
use crate::registry::{OwnershipProof, WriteResult, WriteTarget};
use crate::tracker::Tracker;

pub(super) const BODY: BodyLimit = BodyLimit { kib: 64, ..SMALL };

/// The reply to a successful write: the server as it is listed, and what it must do to stay listed.
#[derive(Serialize, schemars::JsonSchema)]
#[schemars(rename = "Listed")]
pub(super) struct WriteReply<'a> {
    server: ServerJson<'a>,
    #[serde(flatten)]
    instructions: HeartbeatInstructions,
}

#[derive(Serialize, schemars::JsonSchema)]
struct HeartbeatInstructions {
    /// Seconds until the listing expires, unless it is renewed.
    #[schemars(with = "f64")]
    ttl: Seconds,
    /// Seconds to wait between heartbeats or pings. It is a third of the TTL, so losing one does no harm.
    #[schemars(with = "f64")]
    heartbeat_interval: Seconds,
    /// The bytes to send to the tracker as a UDP ping, in hexadecimal. A ping renews the listing.
    ping: String,
    /// The code that the host gives to friends so that they can find this server. Only a private or joinable
    /// server has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    join_code: Option<JoinCode>,
    /// The bytes, in hexadecimal, that a joinable server sends instead of `ping`, from the game's own socket.
    /// They renew the listing and show the tracker that socket's outside port.
    #[serde(skip_serializing_if = "Option::is_none")]
    locate: Option<String>,
    /// How the tracker checks that this server is reachable: `tcp`, `udp`, `enet`, `a2s`, `minecraft`,
    /// `bedrock` or `quake3`. It is absent if there is no check. The result appears in `server.reachable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<&'static str>,
    /// The names of the fields that the tracker had no room to store. They keep their old values, and the
    /// server may send them again later.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<&'static str>,
}

impl WriteReply<'_> {
    /// Produces the same JSON as `Serialize`, but faster. The members that every reply has are written by
    /// hand, and serde writes the instructions only if they include an optional member.
    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(json::USUAL_BYTES);
        out.extend_from_slice(b"{\"server\":");
        self.server.write(&mut out);
        let HeartbeatInstructions {
            ttl,
            heartbeat_interval,
            ping,
            join_code,
            locate,
            check,
            left_out,
        } = &self.instructions;
        if join_code.is_some() || locate.is_some() || check.is_some() || !left_out.is_empty() {
            let opening_brace = out.len();
            json::write(&mut out, &self.instructions);
            out[opening_brace] = b',';
            return out;
        }
        out.extend_from_slice(b",\"ttl\":");
        json::write(&mut out, ttl);
        out.extend_from_slice(b",\"heartbeat_interval\":");
        json::write(&mut out, heartbeat_interval);
        out.extend_from_slice(b",\"ping\":");
        json::write_text(&mut out, ping);
        out.push(b'}');
        out
    }
}

/// A duration that is serialized as whole seconds, rounded down, so that games can parse it as an integer. A
/// duration under 1 s is written as a fraction instead. That happens only to the heartbeat interval, when the
/// TTL is under 3 s.
struct Seconds(Duration);

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_secs() {
            0 => serializer.serialize_f64(self.0.as_millis() as f64 / 1000.0),
            whole => serializer.serialize_u64(whole),
        }
    }
}

/// The game server that sent a write. Its port and key have a valid format, but the key has not yet been
/// compared with the stored one.
pub(super) struct WritingServer {
    id: ListingId,
    key: KeyHash,
}

impl WritingServer {
    pub(super) fn new(
        tracker: &Tracker,
        client: Ip,
        game: Game,
        port: &str,
        headers: &HeaderMap,
    ) -> Result<Self, Refusal> {
        let (ip, port) = (listed_ip(tracker, client, &game, headers)?, parse_port(port)?);
        let key = reply::bearer(headers).ok_or_else(|| {
            Refusal::new(
                ErrorCode::MissingKey,
                "make up a key of 16 to 256 characters, and send it as `Authorization: Bearer KEY`",
            )
        })?;
        let key =
            fields::key(key).map_err(|why| Refusal::invalid(format_args!("the key {why}")))?;
        Ok(Self { id: ListingId { endpoint: Endpoint { ip, port }, game }, key })
    }

    pub(super) fn into_target(self) -> WriteTarget {
        WriteTarget {
            id: self.id,
            protocol: Protocol::Native.into(),
            proof: OwnershipProof::Key(self.key),
        }
    }

    pub(super) async fn write(
        self,
        verb: WriteVerb,
        tracker: &Tracker,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Reply, Refusal> {
        let (key, target) = (self.key, self.into_target());
        let registry = tracker.registry();
        if verb == WriteVerb::Remove {
            registry.remove(&target, RemovalReason::Unlisted).await?;
            return Ok(reply::empty(StatusCode::NO_CONTENT));
        }
        let fields = registry
            .parse(target.id.endpoint.ip, body.len(), async move { fields::parse(&body, verb) });
        let WriteBody { mut patch, identity, new_key } = fields.await?;
        let WriteResult { listing, is_new, left_out } = match verb {
            WriteVerb::Register => {
                let game = &target.id.game;
                let publisher =
                    |token: &HeaderValue| tracker.gate().policy().publisher(game, token.as_bytes());
                patch.publisher = headers.get(PUBLISHER_HEADER).map(publisher).transpose()?;
                patch.id = identity.map(|identity| StableId::of(game, identity.expose()));
                if let Some(token) = headers.get(ACCOUNT_HEADER) {
                    patch.account = Some(Box::pin(account(tracker, &target.id, key, token)).await?);
                }
                if !may_replace(headers)? {
                    registry.check_replaces_nobody(&target.id, &patch, key)?;
                }
                registry.register(target.id, Protocol::Native, Some(key), *patch).await?
            }
            _ => registry.heartbeat(&target, patch, new_key).await?,
        };
        let (public_listing, ListingId { endpoint, game }) =
            (tracker.directory().show(&listing), &listing.id);
        let (details, signer) = (&listing.details, tracker.gate().signer());
        let locate = || hex::encode(native::codec::locate(&listing, &signer));
        let instructions = HeartbeatInstructions {
            check: tracker
                .gate()
                .policy()
                .reachability_check_for(game, endpoint.ip)
                .map(Into::into),
            ttl: Seconds(listing.ttl()),
            heartbeat_interval: Seconds(listing.heartbeat_interval()),
            ping: hex::encode(native::codec::ticket(&listing, &signer)),
            join_code: details.code_in_use(),
            locate: details.is_joinable().then(locate),
            left_out,
        };
        let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
        Ok(reply::bytes(
            status,
            reply::JSON,
            WriteReply { server: ServerJson::new(&public_listing), instructions }.to_bytes(),
        ))
    }
}

/// Returns the IP that a write is about. That is the client's own, unless a publisher names another.
fn listed_ip(
    tracker: &Tracker,
    client: Ip,
    game: &Game,
    headers: &HeaderMap,
) -> Result<Ip, Refusal> {
    let Some(named) = headers.get(SERVER_IP_HEADER) else { return Ok(client) };
    let token = headers.get(PUBLISHER_HEADER).ok_or_else(|| {
        let detail = "only a publisher may send Muster-Server-Ip; send its token as `Muster-Publisher: TOKEN`";
        Refusal::new(ErrorCode::PublisherRequired, detail)
    })?;
    tracker.gate().policy().publisher(game, token.as_bytes())?;
    let ip = named.to_str().ok().and_then(|text| text.parse::<Ip>().ok());
    ip.filter(|ip| !ip.get().is_unspecified() && !ip.get().is_multicast()).ok_or_else(|| {
        Refusal::invalid("the header Muster-Server-Ip must be one machine's IP, with no port")
    })
}

/// Verifies an account's token. While the keys cannot be had, a server that is already listed keeps its account,
/// so that an outage of the studio's URL unlists nobody.
async fn account(
    tracker: &Tracker,
    id: &ListingId,
    key: KeyHash,
    token: &HeaderValue,
) -> Result<Account, Refusal> {
    match tracker.accounts().verify(&id.game, token.as_bytes(), tracker.now()).await {
        Err(refusal) if refusal.code == ErrorCode::AccountsUnavailable => {
            tracker.registry().account_of(id, key).ok_or(refusal)
        }
        result => result,
    }
}

fn may_replace(headers: &HeaderMap) -> Result<bool, Refusal> {
    match headers.get(REPLACE_HEADER).map(HeaderValue::as_bytes) {
        None | Some(b"true") => Ok(true),
        Some(b"false") => Ok(false),
        Some(_) => Err(Refusal::invalid("the header Muster-Replace must be true or false")),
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
    use crate::directory::PublicListing;
    use crate::model::ServerDetails;

    #[test]
    fn the_quick_writer_gives_what_serialize_does() {
        let details = ServerDetails::blank();
        let public_listing =
            PublicListing { endpoint: Endpoint::LOWEST, second: None, details, location: None };
        for join_code in [None, Some(JoinCode::generate())] {
            let instructions = HeartbeatInstructions {
                ttl: Seconds(Duration::from_secs(2)),
                heartbeat_interval: Seconds(Duration::from_millis(666)),
                ping: "00".into(),
                join_code,
                locate: None,
                check: None,
                left_out: Vec::new(),
            };
            let listed = WriteReply { server: ServerJson::new(&public_listing), instructions };
            assert_eq!(listed.to_bytes(), json::to_bytes(&listed));
        }
    }
}
