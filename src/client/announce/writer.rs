//! Sends the HTTP requests for one listing: registering, updating, rotating the key and unlisting.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::hole_puncher::HolePuncher;
use super::keys::ServerKeys;
use super::{Announcement, Event};
use crate::client::{Client, Error, Fields, Problem, datagrams, encode_path_segment, full_body};
use crate::net::PUBLISHER_HEADER;

/// How long to wait after sending a claim, so that the tracker has removed the old listing from its store
/// before the `PUT` is retried.
const AFTER_CLAIM: Duration = Duration::from_millis(500);

/// The state that a server's IPv4 and IPv6 listing tasks share.
pub(super) struct AnnouncerState {
    pub settings: Announcement,
    pub identity: String,
    pub events: mpsc::Sender<Event>,
    pub join_code: watch::Sender<Option<String>>,
    /// This is `Some` only if the server is joinable.
    pub hole_puncher: Option<Arc<HolePuncher>>,
}

impl AnnouncerState {
    pub(super) fn report(&self, event: Event) {
        // The game does not have to read events, so an event is dropped if the channel is full or closed.
        let _ = self.events.try_send(event);
    }
}

pub(super) struct ListingWriter {
    pub shared: Arc<AnnouncerState>,
    /// The client that sends the requests. If the server is listed over both IPv4 and IPv6, `families::run`
    /// replaces it with a client that is bound to one family.
    pub client: watch::Sender<Client>,
    keys: ServerKeys,
    pub path: String,
}

impl ListingWriter {
    pub(super) fn new(shared: Arc<AnnouncerState>, keys: ServerKeys) -> Self {
        let Announcement { client, game, port, .. } = &shared.settings;
        Self {
            client: watch::Sender::new(client.clone()),
            path: format!("/v1/games/{}/servers/{port}", encode_path_segment(game)),
            shared,
            keys,
        }
    }

    /// Registers or updates the listing with a `PUT`. If the tracker answers `address_taken`, the listing
    /// there may be this server's own, under an older key. This then repeats the last key rotation or,
    /// failing that, sends a claim, and retries the `PUT` once.
    pub(super) async fn put(&self, fields: &Fields) -> Result<Response<Bytes>, Error> {
        let reply = self.put_once(fields).await;
        if let Err(taken @ Error::Refused(problem)) = &reply
            && taken.code() == Some("address_taken")
            && (self.send_rotation().await.is_ok() || self.claim(problem).await.is_some())
        {
            return self.put_once(fields).await;
        }
        reply
    }

    async fn put_once(&self, fields: &Fields) -> Result<Response<Bytes>, Error> {
        let mut body = json!(fields);
        body["identity"] = self.shared.identity.as_str().into();
        self.send(Method::PUT, "", &self.keys.current, &body).await
    }

    pub(super) async fn patch(&self, changes: &Fields) -> Result<Response<Bytes>, Error> {
        self.send(Method::PATCH, "", &self.keys.current, &json!(changes)).await
    }

    pub(super) async fn rotate(&mut self) -> Result<(), Error> {
        self.keys.rotate()?;
        self.send_rotation().await
    }

    /// Unlists the server. If the current key is refused, this tries the previous one, because the last
    /// rotation may not have reached the tracker.
    pub(super) async fn delete(&self) -> Result<(), Error> {
        for key in [&self.keys.current, &self.keys.previous] {
            match self.send(Method::DELETE, "", key, &json!({})).await {
                Err(error) if error.code() == Some("wrong_key") => {}
                Err(error) if error.code() != Some("not_registered") => return Err(error),
                _ => break,
            }
        }
        Ok(())
    }

    /// Resolves the tracker's UDP address in the same IP family as `own`. `port` comes from the tracker's
    /// `Muster-Ping-Port` header, and is used unless a ping address is configured.
    pub(super) async fn ping_target(&self, port: Option<u16>, own: IpAddr) -> Option<SocketAddr> {
        let settings = &self.shared.settings;
        let address = settings.ping_address.clone().or_else(|| settings.client.ping_address(port));
        datagrams::resolve(&address?, own).await
    }

    pub(super) fn key(&self) -> &str {
        &self.keys.current
    }

    async fn send_rotation(&self) -> Result<(), Error> {
        let body = json!({ "new_key": self.keys.current });
        self.send(Method::POST, "/heartbeat", &self.keys.previous, &body).await.map(drop)
    }

    /// Sends the claim from an `address_taken` refusal out of the game's socket. That proves to the tracker
    /// that this process owns the port, so it removes the old listing. Returns `None` if there is no game
    /// socket or no claim.
    async fn claim(&self, problem: &Problem) -> Option<()> {
        let socket = self.shared.settings.game_socket.as_ref()?;
        let claim = hex::decode(problem.claim.as_ref()?).ok()?;
        let own = socket.local_addr().ok()?;
        // A dual-stack socket may be listed under IPv4 or IPv6, so the claim is sent over both. The copy that
        // is sent over the wrong family has no effect.
        for family in [Some(own.ip()), own.is_ipv6().then_some(Ipv4Addr::UNSPECIFIED.into())]
            .into_iter()
            .flatten()
        {
            if let Some(target) = self.ping_target(problem.ping_port, family).await {
                let _ = socket.send_to(&claim, datagrams::to_socket_family(own, target));
            }
        }
        sleep(AFTER_CLAIM).await;
        Some(())
    }

    async fn send(
        &self,
        method: Method,
        suffix: &str,
        key: &str,
        body: &Value,
    ) -> Result<Response<Bytes>, Error> {
        let client = self.client.borrow().clone();
        let token = self.shared.settings.publisher_token.as_ref().filter(|_| method == Method::PUT);
        let mut request = client.request(method, &format!("{}{suffix}", self.path), Some(key));
        if let Some(token) = token {
            request = request.header(PUBLISHER_HEADER, token);
        }
        client.exchange(request, full_body(body.to_string())).await
    }
}
