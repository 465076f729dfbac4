//! The HTTP requests of one listing.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};

use super::greeter::Greeter;
use super::keys::Keys;
use super::{Announcement, Event};
use crate::client::{Client, Error, Fields, Problem, datagrams, segment, whole};
use crate::net::PUBLISHER_HEADER;

/// For a claim to reach the store.
const AFTER_CLAIM: Duration = Duration::from_millis(500);
/// Until a tracker that took no identity is offered it again, in case it has been upgraded.
const WITHOUT_IDENTITY: Duration = Duration::from_secs(600);

/// What the listings of both families have in common.
pub(super) struct Shared {
    pub settings: Announcement,
    pub identity: String,
    pub events: mpsc::Sender<Event>,
    pub join_code: watch::Sender<Option<String>>,
    /// If it takes introductions.
    pub greeter: Option<Arc<Greeter>>,
}

impl Shared {
    pub(super) fn report(&self, event: Event) {
        // Nobody has to read them.
        let _ = self.events.try_send(event);
    }
}

pub(super) struct Writer {
    pub shared: Arc<Shared>,
    /// It is replaced if the listing is to keep to one family.
    pub client: watch::Sender<Client>,
    keys: Keys,
    pub path: String,
    offer_identity_at: Instant,
}

impl Writer {
    pub(super) fn new(shared: Arc<Shared>, keys: Keys) -> Self {
        let Announcement { client, game, port, .. } = &shared.settings;
        Self {
            client: watch::Sender::new(client.clone()),
            path: format!("/v1/games/{}/servers/{port}", segment(game)),
            shared,
            keys,
            offer_identity_at: Instant::now(),
        }
    }

    /// Registers, and takes the address back from an earlier self if it must.
    pub(super) async fn put(&mut self, fields: &Fields) -> Result<Response<Bytes>, Error> {
        let reply = self.put_once(fields).await;
        if let Err(taken @ Error::Refused(problem)) = &reply
            && taken.code() == Some("address_taken")
            && (self.send_rotation().await.is_ok() || self.claim(problem).await.is_some())
        {
            return self.put_once(fields).await;
        }
        reply
    }

    async fn put_once(&mut self, fields: &Fields) -> Result<Response<Bytes>, Error> {
        let mut body = json!(fields);
        if Instant::now() >= self.offer_identity_at {
            body["identity"] = self.shared.identity.as_str().into();
            match self.send(Method::PUT, "", &self.keys.current, &body).await {
                Err(error) if error.is_too_old_for_identity() => {}
                reply => return reply,
            }
            self.offer_identity_at = Instant::now() + WITHOUT_IDENTITY;
        }
        self.send(Method::PUT, "", &self.keys.current, &json!(fields)).await
    }

    pub(super) async fn patch(&self, changes: &Fields) -> Result<Response<Bytes>, Error> {
        self.send(Method::PATCH, "", &self.keys.current, &json!(changes)).await
    }

    pub(super) async fn rotate(&mut self) -> Result<(), Error> {
        self.keys.rotate()?;
        self.send_rotation().await
    }

    /// A rotation may have been cut short, so either key may be the tracker's.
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

    /// Where the tracker takes the pings of a server at `own`, given the port that it has named.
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

    async fn claim(&self, problem: &Problem) -> Option<()> {
        let socket = self.shared.settings.game_socket.as_ref()?;
        let claim = hex::decode(problem.claim.as_ref()?).ok()?;
        let own = socket.local_addr().ok()?;
        // Either family may be the listed one if the socket is dual-stack. The other does nothing.
        for family in [Some(own.ip()), own.is_ipv6().then_some(Ipv4Addr::UNSPECIFIED.into())]
            .into_iter()
            .flatten()
        {
            if let Some(target) = self.ping_target(problem.ping_port, family).await {
                let _ = socket.send_to(&claim, datagrams::as_seen_from(own, target));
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
        client.exchange(request, whole(body.to_string())).await
    }
}
