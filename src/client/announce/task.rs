//! The loop behind an announcer.
//!
//! A `PUT` of every field registers, updates and renews alike, and is safe to repeat. So it is the
//! answer to every doubt, and pings only save its cost while all is well.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::keys::Keys;
use super::{Announcement, Event, ping};
use crate::client::{Error, Fields, Server, parse, segment, whole};
use crate::net::PING_PORT_HEADER;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// Half the default rate of writes.
const UPDATE_SPACING: Duration = Duration::from_millis(200);
const PING_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Listed {
    server: Server,
    heartbeat_interval: f64,
    ping: String,
}

pub(super) struct Task {
    /// Its fields are the ones that the tracker has accepted.
    settings: Announcement,
    path: String,
    keys: Keys,
    rotated_at: Instant,
    pending: watch::Sender<Fields>,
    events: mpsc::Sender<Event>,
    is_listed: bool,
    was_listed: bool,
}

impl Task {
    pub(super) fn new(
        settings: Announcement,
        keys: Keys,
        pending: watch::Sender<Fields>,
        events: mpsc::Sender<Event>,
    ) -> Self {
        let path = format!("/v1/games/{}/servers/{}", segment(&settings.game), settings.port);
        Self {
            settings,
            path,
            keys,
            rotated_at: Instant::now(),
            pending,
            events,
            is_listed: false,
            was_listed: false,
        }
    }

    pub(super) async fn run(mut self, stopped: oneshot::Receiver<()>) -> Result<(), Error> {
        tokio::select! {
            Err(error) = self.stay_listed() => return Err(error),
            _ = stopped => {}
        }
        // A rotation may have been cut short, so either key may be the tracker's.
        for key in [&self.keys.current, &self.keys.previous] {
            match self.send(Method::DELETE, "", key, &json!({})).await {
                Err(error) if error.code() == Some("wrong_key") => {}
                Err(error) if self.was_listed && error.code() != Some("not_registered") => {
                    return Err(error);
                }
                _ => break,
            }
        }
        Ok(())
    }

    async fn stay_listed(&mut self) -> Result<Infallible, Error> {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let error = match self.write_and_ping().await {
                Ok(()) => {
                    backoff = FIRST_BACKOFF;
                    continue;
                }
                Err(error) if error.is_permanent() && !self.was_listed => return Err(error),
                Err(error) => error,
            };
            // With jitter, or every server would come back in the same instant.
            let wait = error.retry_after().unwrap_or_default()
                + backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
            self.is_listed = false;
            self.report(Event::Retrying { error, wait });
            sleep(wait).await;
            backoff = LONGEST_BACKOFF.min(backoff * 2);
        }
    }

    /// Writes the fields, and then pings until there is a reason to write again.
    async fn write_and_ping(&mut self) -> Result<(), Error> {
        let reply = self.write().await?;
        let listed: Listed = parse(reply.body())?;
        if !std::mem::replace(&mut self.is_listed, true) || reply.status() == StatusCode::CREATED {
            self.report(Event::Listed(listed.server.clone().into()));
        }
        self.was_listed = true;
        if self.rotated_at.elapsed() >= self.settings.rotation {
            self.rotated_at = Instant::now();
            self.keys.rotate()?;
            self.send_rotation().await?;
        }

        let interval = Duration::try_from_secs_f64(listed.heartbeat_interval)
            .map_err(|why| Error::BadReply(why.to_string()))?;
        let ticket = hex::decode(&listed.ping).unwrap_or_default();
        let mut updates = self.pending.subscribe();
        let target = self.ping_target(&reply, listed.server.ip).await;
        let local = self.settings.client.local_address;
        sleep(UPDATE_SPACING).await;
        while timeout(
            interval.saturating_sub(UPDATE_SPACING),
            updates.wait_for(|fields| !fields.0.is_empty()),
        )
        .await
        .is_err()
            && self.rotated_at.elapsed() < self.settings.rotation
            && let Some(target) = target
            && ping::is_listed(&ticket, target, local, PING_PATIENCE.min(interval)).await
        {}
        Ok(())
    }

    /// Sends the accepted fields with the pending changes. One bad field does not take the rest
    /// with it, and nothing is lost while the tracker is away.
    async fn write(&mut self) -> Result<Response<Bytes>, Error> {
        let changes = self.pending.borrow().clone();
        match self.put(&changes).await {
            Err(error) if error.is_about_fields() && !changes.0.is_empty() => {
                // If the accepted fields are refused too, the changes are not to blame.
                let mut reply = self.put(&Fields::new()).await?;
                for change in
                    changes.0.into_iter().map(|field| Fields([field].into_iter().collect()))
                {
                    sleep(UPDATE_SPACING).await;
                    match self.put(&change).await {
                        Err(ref error @ Error::Refused(ref problem)) if error.is_about_fields() => {
                            self.report(Event::Rejected(problem.clone()));
                            self.settle(&change);
                        }
                        result => reply = result?,
                    }
                }
                Ok(reply)
            }
            result => result,
        }
    }

    async fn put(&mut self, changes: &Fields) -> Result<Response<Bytes>, Error> {
        let mut fields = self.settings.fields.clone();
        fields.merge(changes.clone());
        let body = json!(fields);
        let mut reply = self.send(Method::PUT, "", &self.keys.current, &body).await;
        if let Err(taken @ Error::Refused(problem)) = &reply
            && taken.code() == Some("address_taken")
            && (self.send_rotation().await.is_ok() || self.claim(problem).await.is_some())
        {
            reply = self.send(Method::PUT, "", &self.keys.current, &body).await;
        }
        if reply.is_ok() {
            self.settings.fields = fields;
            self.settle(changes);
        }
        reply
    }

    /// Forgets these pending changes, but not later ones to the same fields.
    fn settle(&self, changes: &Fields) {
        self.pending.send_modify(|pending| {
            pending.0.retain(|name, value| changes.0.get(name) != Some(value))
        });
    }

    async fn send_rotation(&self) -> Result<(), Error> {
        self.send(
            Method::POST,
            "/heartbeat",
            &self.keys.previous,
            &json!({ "new_key": self.keys.current }),
        )
        .await
        .map(drop)
    }

    async fn claim(&self, problem: &crate::client::Problem) -> Option<()> {
        let socket = self.settings.game_socket.as_ref()?;
        let claim = hex::decode(problem.claim.as_ref()?).ok()?;
        let address = self.ping_address(problem.ping_port)?;
        let own = socket.local_addr().ok()?.ip();
        // Either family may be the listed one if the socket is dual-stack. The other does nothing.
        let ipv4 = ping::resolve(&address, Ipv4Addr::UNSPECIFIED.into()).await;
        for target in [ping::resolve(&address, own).await, ipv4.filter(|_| own.is_ipv6())]
            .into_iter()
            .flatten()
        {
            let _ = socket.send_to(&claim, target);
        }
        sleep(PING_PATIENCE / 2).await;
        Some(())
    }

    async fn ping_target(
        &self,
        reply: &Response<Bytes>,
        own: std::net::IpAddr,
    ) -> Option<SocketAddr> {
        ping::resolve(
            &self.ping_address(crate::client::number(reply.headers(), PING_PORT_HEADER))?,
            own,
        )
        .await
    }

    fn ping_address(&self, port: Option<u16>) -> Option<String> {
        self.settings
            .ping_address
            .clone()
            .or_else(|| Some(format!("{}:{}", self.settings.client.host, port?)))
    }

    async fn send(
        &self,
        method: Method,
        suffix: &str,
        key: &str,
        body: &Value,
    ) -> Result<Response<Bytes>, Error> {
        self.settings
            .client
            .send(method, &format!("{}{suffix}", self.path), Some(key), whole(body.to_string()))
            .await
    }

    fn report(&self, event: Event) {
        // Nobody has to read them.
        let _ = self.events.try_send(event);
    }
}
