//! Sends the HTTP requests for one listing: registering, updating, rotating the key and unlisting.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::keys::ServerKeys;
use super::shared::{AnnouncerState, Registration};
use crate::client::message::ApiRequest;
use crate::client::tracker_url::TrackerUrl;
use crate::client::{Answer, Client, Error, Fields, Problem, Server, datagrams, game_path};
use crate::net::{ACCOUNT_HEADER, REPLACE_HEADER};

/// How long to wait after sending a claim, so that the tracker has removed the old listing from its store
/// before the `PUT` is retried.
const AFTER_CLAIM: Duration = Duration::from_millis(500);
/// The bounds on a reply's `heartbeat_interval`, in seconds. They keep a wrong reply from causing a flood of
/// pings, or none at all.
const SHORTEST_INTERVAL: f64 = 0.1;
const LONGEST_INTERVAL: f64 = 3600.0;

#[derive(Deserialize)]
pub(super) struct WriteReply {
    pub server: Server,
    heartbeat_interval: f64,
    ping: String,
    /// The kind of reachability check that the tracker runs on this server, if any.
    pub check: Option<String>,
    pub join_code: Option<String>,
    locate: Option<String>,
    /// The names of the fields that the tracker had no room to store.
    #[serde(default)]
    pub left_out: Vec<String>,
    /// True if the write created the listing.
    #[serde(skip)]
    pub is_new: bool,
}

pub(super) struct ListingWriter {
    shared: Arc<AnnouncerState>,
    /// The client that sends the requests. If the server is listed over both IPv4 and IPv6, `families::run`
    /// replaces it with a client that is bound to one family.
    pub client: watch::Sender<Client>,
    /// The result of the last successful write, which the loops for pings and for hosting watch.
    pub registration: watch::Sender<Option<Registration>>,
    keys: ServerKeys,
    path: String,
}

impl ListingWriter {
    pub(super) fn new(shared: Arc<AnnouncerState>, keys: ServerKeys) -> Self {
        let settings = &shared.settings;
        Self {
            client: watch::Sender::new(settings.client.clone()),
            registration: watch::Sender::default(),
            path: game_path(&settings.game, &format!("servers/{}", settings.port)),
            shared,
            keys,
        }
    }

    pub(super) fn has_registered(&self) -> bool {
        self.registration.borrow().is_some()
    }

    /// Registers the server or replaces its fields, through whichever URL answers. If another key holds the
    /// address or the identity, that may be an older key of this server's. This then repeats the last key
    /// rotation or, failing that, sends a claim, and retries the `PUT` once.
    pub(super) async fn put(&self, fields: &Fields) -> Result<WriteReply, Error> {
        let mut body = json!(fields);
        body["identity"] = self.shared.identity.as_str().into();
        // Only the first registration may replace a listing with this identity, which is normally left from an
        // earlier run. Otherwise two servers with a copy of one identity would replace each other for ever.
        let request = (self.request(Method::PUT, "", &self.keys.current).json(&body))
            .header(ACCOUNT_HEADER, self.account_token().await?.as_deref())
            .header(REPLACE_HEADER, self.has_registered().then_some("false"));
        let client = self.client.borrow().clone();
        let mut answer = client.ask::<WriteReply>(&request).await;
        if let Err(Error::Refused(problem)) = &answer
            && matches!(problem.code.as_str(), "address_taken" | "identity_in_use")
            && (client.ask::<WriteReply>(&self.rotation()).await.is_ok()
                || self.claim(problem).await.is_some())
        {
            answer = client.ask(&request).await;
        }
        let answer = answer?;
        let named = answer.url.ping_address(&answer.head.headers);
        let tracker = self.ping_target(named, answer.body.server.ip).await;
        Ok(self.note_write(answer, tracker))
    }

    async fn account_token(&self) -> Result<Option<String>, Error> {
        let settings = &self.shared.settings;
        let Some(fetch) = &settings.account_token else { return Ok(None) };
        let token =
            timeout(settings.client.timeout, fetch()).await.unwrap_or_else(|late| Err(late.into()));
        token.map(|token| Some(token.trim().into())).map_err(Error::Account)
    }

    /// Changes some fields, or with none only renews the listing.
    pub(super) async fn patch(&self, changes: &Fields) -> Result<WriteReply, Error> {
        let request = self.request(Method::PATCH, "", &self.keys.current).json(&json!(changes));
        Ok(self.note_write(self.ask_where_listed(&request).await?, None))
    }

    pub(super) async fn rotate(&mut self) -> Result<(), Error> {
        self.keys.rotate()?;
        self.note_write(self.ask_where_listed(&self.rotation()).await?, None);
        Ok(())
    }

    /// Unlists the server. If the current key is refused, this tries the previous one, because the last
    /// rotation may not have reached the tracker.
    pub(super) async fn delete(&self) -> Result<(), Error> {
        let client = self.client.borrow().clone();
        for key in [&self.keys.current, &self.keys.previous] {
            let request = self.request(Method::DELETE, "", key);
            let answer = match self.ask_where_listed::<()>(&request).await {
                Err(error) if error.is_failure_of_url() && client.urls.len() > 1 => {
                    client.ask(&request).await
                }
                answer => answer,
            };
            match answer {
                Err(error) if error.code() == Some("wrong_key") => {}
                Err(error) if error.code() != Some("not_registered") => return Err(error),
                _ => break,
            }
        }
        Ok(())
    }

    /// Returns true if a `PUT` would now go to another URL than the last one did. That is so when the last URL
    /// has failed, or when an earlier one is due to be tried again.
    pub(super) fn prefers_other_url(&self) -> bool {
        let client = self.client.borrow();
        let preferred = client.urls.iter().find(|url| !url.has_failed_lately(client.local_address));
        preferred.zip(self.listed_through()).is_some_and(|(new, old)| !Arc::ptr_eq(new, &old))
    }

    fn listed_through(&self) -> Option<Arc<TrackerUrl>> {
        self.registration.borrow().as_ref().map(|registration| registration.url.clone())
    }

    /// Sends a request through the URL of the last `PUT` alone. Another URL may lead to a separate tracker,
    /// which has older fields or none.
    async fn ask_where_listed<T: DeserializeOwned>(
        &self,
        request: &ApiRequest,
    ) -> Result<Answer<T>, Error> {
        let client = self.client.borrow().clone();
        let client = self.listed_through().map_or(client.clone(), |url| client.limited_to(url));
        client.ask(request).await
    }

    /// Publishes the result of a write to the other loops. If `tracker` is `None`, they keep the UDP address
    /// that they have, so a failed DNS look-up does not stop the pings.
    fn note_write(&self, answer: Answer<WriteReply>, tracker: Option<SocketAddr>) -> WriteReply {
        let Answer { body: reply, head, url } = answer;
        let interval = reply.heartbeat_interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        let client = self.client.borrow().clone();
        self.registration.send_modify(|registration| {
            *registration = Some(Registration {
                client,
                url,
                path: self.path.clone(),
                key: self.keys.current.clone(),
                heartbeat_interval: Duration::from_secs_f64(interval),
                ticket: hex::decode(&reply.ping).unwrap_or_default(),
                locate: reply.locate.as_ref().and_then(|locate| hex::decode(locate).ok()),
                tracker: tracker.or(registration.as_ref().and_then(|old| old.tracker)),
            });
        });
        WriteReply { is_new: head.status == StatusCode::CREATED, ..reply }
    }

    /// Resolves the tracker's UDP address in the same IP family as `own`. `named` is the address that the
    /// tracker's reply gave, and is used unless the user has set one.
    async fn ping_target(&self, named: Option<String>, own: IpAddr) -> Option<SocketAddr> {
        let settings = &self.shared.settings;
        let address = settings.ping_address.clone().or_else(|| settings.client.ping_address(named));
        datagrams::resolve(&address?, own).await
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
            if let Some(target) = self.ping_target(problem.ping_address.clone(), family).await {
                let _ = socket.send_to(&claim, datagrams::to_socket_family(own, target));
            }
        }
        sleep(AFTER_CLAIM).await;
        Some(())
    }

    fn rotation(&self) -> ApiRequest {
        let body = json!({ "new_key": self.keys.current });
        self.request(Method::POST, "/heartbeat", &self.keys.previous).json(&body)
    }

    fn request(&self, method: Method, suffix: &str, key: &str) -> ApiRequest {
        self.shared.settings.request(method, format!("{}{suffix}", self.path), key)
    }
}
