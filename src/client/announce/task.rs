//! The loop that keeps one listing (one address of a server) registered and up to date.
//!
//! A `PUT` with all fields registers, updates or renews the listing as needed, and is safe to repeat. So the
//! task sends one whenever it is unsure of the listing's state. UDP pings are only a cheaper way to renew the
//! listing while nothing changes or fails.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::backoff::Backoff;
use super::hosting::{self, HostRegistration};
use super::keys::ServerKeys;
use super::writer::{AnnouncerState, ListingWriter};
use super::{Event, ping};
use crate::client::{Client, Error, Fields, Problem, Server, numeric_header, parse};
use crate::net::PING_PORT_HEADER;

/// The minimum delay between updates. Five a second is half of the tracker's default rate limit for writes.
const UPDATE_SPACING: Duration = Duration::from_millis(200);
const PING_TIMEOUT: Duration = Duration::from_secs(1);
/// The most bytes of JSON that the fields may take and still be sure to fit in a `PUT`. The tracker accepts a
/// body of 64 KiB, and the identity takes up part of that.
const LARGEST_PUT: usize = 62 << 10;
/// The shortest delay between HTTP writes that poll for the first result of the tracker's reachability check.
/// Only the reply to a write contains the result; the answer to a ping does not.
const FIRST_RESULT_POLL: Duration = Duration::from_secs(2);
/// The delay between HTTP writes that poll for a new result after a reachability check has failed.
const BAD_RESULT_POLL: Duration = Duration::from_secs(30);
/// The delay before resending fields that the tracker left out because it had no room for them.
const RESEND_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct WriteReply {
    server: Server,
    heartbeat_interval: f64,
    /// The ticket, in hex: the signed bytes that the server sends as its UDP ping.
    ping: String,
    /// The kind of reachability check that the tracker runs on this server, if any.
    check: Option<String>,
    join_code: Option<String>,
    locate: Option<String>,
    /// The names of the fields that the tracker had no room to store.
    #[serde(default)]
    left_out: Vec<String>,
}

/// The state of the loop that maintains a server's listing in one IP family.
pub(super) struct ListingTask {
    writer: ListingWriter,
    /// The fields that the tracker has accepted.
    fields: Fields,
    /// The changes that the game has made and the tracker has not yet accepted.
    pending: watch::Sender<Fields>,
    rotated_at: Instant,
    ping_port: Option<u16>,
    /// The IP under which the server is listed. It stays `None` until the tracker has given the listing an
    /// id.
    listed_at: watch::Sender<Option<IpAddr>>,
    /// When `Event::Listed` was last reported, or `None` if the server has never been listed.
    listed_since: Option<Instant>,
    is_listed: bool,
    /// True if the next write is prompted by a field change or a timer, so that the server is presumably
    /// still listed and a `PATCH` will do. False if the listing may be gone, which calls for a full `PUT`.
    can_patch: bool,
    /// True for the task that started first, which is the only one to report rejected fields and join codes.
    /// The other family's task gets the same rejections, and either listing's join code finds the server.
    is_first: bool,
    reachable: Option<bool>,
    /// When to send every field again, because the tracker has left some out.
    resend_at: Option<Instant>,
    registration: watch::Sender<Option<HostRegistration>>,
}

impl ListingTask {
    pub(super) fn new(
        shared: Arc<AnnouncerState>,
        keys: ServerKeys,
        pending: watch::Sender<Fields>,
    ) -> Self {
        Self {
            fields: shared.settings.fields.clone(),
            writer: ListingWriter::new(shared, keys),
            pending,
            rotated_at: Instant::now(),
            ping_port: None,
            listed_at: watch::Sender::default(),
            listed_since: None,
            is_listed: false,
            can_patch: false,
            is_first: true,
            reachable: None,
            resend_at: None,
            registration: watch::Sender::default(),
        }
    }

    pub(super) fn client(&self) -> watch::Sender<Client> {
        self.writer.client.clone()
    }

    pub(super) fn listed_at(&self) -> watch::Receiver<Option<IpAddr>> {
        self.listed_at.subscribe()
    }

    /// Unlists the server. The `DELETE` is sent even if no registration was ever confirmed, because the reply
    /// may have been lost. In that case an error is ignored.
    pub(super) async fn unlist(&self) -> Result<(), Error> {
        let result = self.writer.delete().await;
        if self.listed_since.is_some() { result } else { Ok(()) }
    }

    pub(super) async fn stay_listed(&mut self, is_first: bool) -> Result<Infallible, Error> {
        self.is_first = is_first;
        let (shared, registration) = (self.writer.shared.clone(), self.registration.subscribe());
        tokio::select! {
            result = self.keep_writing() => result,
            never = hosting::run(&shared, registration) => match never {},
        }
    }

    async fn keep_writing(&mut self) -> Result<Infallible, Error> {
        let mut backoff = Backoff::new();
        loop {
            let error = match self.write_and_ping().await {
                Ok(()) => {
                    backoff = Backoff::new();
                    continue;
                }
                Err(error) if error.is_permanent() && self.listed_since.is_none() => {
                    return Err(error);
                }
                Err(error) => error,
            };
            let wait = backoff.after(&error);
            self.is_listed = false;
            self.report(Event::Retrying { error, wait });
            sleep(wait).await;
        }
    }

    /// Writes the fields over HTTP, and then sends UDP pings until another write is needed: a field changes,
    /// a ping fails, or a key rotation, a resend or a poll for the check's result is due.
    async fn write_and_ping(&mut self) -> Result<(), Error> {
        let reply = self.write().await?;
        let listed: WriteReply = parse(reply.body())?;
        self.ping_port = numeric_header(reply.headers(), PING_PORT_HEADER).or(self.ping_port);
        self.handle_reply(&listed, reply.status() == StatusCode::CREATED);
        let rotation = self.writer.shared.settings.rotation;
        if self.rotated_at.elapsed() >= rotation {
            self.rotated_at = Instant::now();
            self.writer.rotate().await?;
        }

        let interval = Duration::try_from_secs_f64(listed.heartbeat_interval)
            .map_err(|why| Error::BadReply(why.to_string()))?;
        let until_resend = self.resend_at.map_or(Duration::MAX, |at| at - Instant::now());
        let poll = self.result_poll(&listed).min(until_resend);
        let ticket = hex::decode(&listed.ping).unwrap_or_default();
        let mut updates = self.pending.subscribe();
        let target = self.writer.ping_target(self.ping_port, listed.server.ip).await;
        let client = self.writer.client.borrow().clone();
        let local = client.settings.local_address;
        self.registration.send_replace(listed.locate.map(|locate| HostRegistration {
            client,
            path: self.writer.path.clone(),
            key: self.writer.key().into(),
            locate: hex::decode(locate).unwrap_or_default(),
            tracker: target,
        }));
        let pings = async {
            loop {
                sleep(interval).await;
                let Some(target) = target.filter(|_| self.rotated_at.elapsed() < rotation) else {
                    break;
                };
                if !ping::is_listed(&ticket, target, local, PING_TIMEOUT.min(interval)).await {
                    break;
                }
            }
        };
        let changes_arrive = async {
            sleep(UPDATE_SPACING).await;
            let _ = timeout(poll, updates.wait_for(|fields| !fields.0.is_empty())).await;
        };
        self.can_patch = tokio::select! {
            () = pings => false,
            () = changes_arrive => true,
        };
        Ok(())
    }

    /// Updates the task's state from the reply to a write, and reports an event for each thing that changed.
    fn handle_reply(
        &mut self,
        WriteReply { server, check, join_code, left_out, .. }: &WriteReply,
        is_new: bool,
    ) {
        if !std::mem::replace(&mut self.is_listed, true) || is_new {
            self.listed_since = Some(Instant::now());
            self.report(Event::Listed(server.clone().into()));
        }
        if self.is_first
            && self.writer.shared.join_code.send_replace(join_code.clone()) != *join_code
            && let Some(code) = join_code
        {
            self.report(Event::JoinCode(code.clone()));
        }
        if !left_out.is_empty() && self.resend_at.is_none() {
            self.resend_at = Some(Instant::now() + RESEND_INTERVAL);
            if self.is_first {
                self.report(Event::Rejected(Problem::left_out(left_out, RESEND_INTERVAL)));
            }
        }
        self.listed_at.send_replace(server.id.as_ref().map(|_| server.ip));
        if let Some(reachable) = server.reachable
            && self.reachable.replace(reachable) != Some(reachable)
        {
            let is_tcp = check.as_deref() == Some("tcp");
            self.report(Event::Checked { address: server.address(), is_tcp, reachable });
        }
    }

    /// Returns how long to wait before writing again to learn the result of the reachability check. While
    /// there is no result, the delay grows with the time already waited. `Duration::MAX` means no polling.
    fn result_poll(&self, listed: &WriteReply) -> Duration {
        let waited = self.listed_since.map_or(Duration::ZERO, |since| since.elapsed());
        match listed.check.as_ref().map(|_| listed.server.reachable) {
            Some(None) => FIRST_RESULT_POLL.max(waited / 4),
            Some(Some(false)) => BAD_RESULT_POLL,
            Some(Some(true)) | None => Duration::MAX,
        }
    }

    /// Sends the accepted fields together with the pending changes. If the tracker refuses the changes, they
    /// are retried one at a time, so that one invalid field does not block the others. If the tracker is
    /// unreachable, the changes stay pending.
    async fn write(&mut self) -> Result<Response<Bytes>, Error> {
        let mut changes = self.pending.borrow().clone();
        if let Some(request) = changes.take_code_request() {
            self.replace_code(&request).await;
        }
        let must_resend = self.resend_at.take_if(|at| *at <= Instant::now()).is_some();
        // Use a `PATCH` if there are large fields, so that they are not resent with every change of
        // `players`. Do so only if all the fields together would still fit in one `PUT`, because the task
        // needs a `PUT` to recover from any failure.
        if std::mem::take(&mut self.can_patch)
            && !must_resend
            && self.fields.has_large()
            && json!(self.fields_with(&changes)).to_string().len() <= LARGEST_PUT
            && let Ok(reply) = self.writer.patch(&changes).await
        {
            self.accept(&changes);
            return Ok(reply);
        }
        match self.put(&changes).await {
            Err(error) if error.may_be_about_fields() && !changes.0.is_empty() => {
                // First send only the fields that were already accepted. If even those are refused, the
                // changes are not the cause, so they stay pending and the error is returned.
                let mut reply = self.put(&Fields::new()).await?;
                for change in
                    changes.0.into_iter().map(|field| Fields([field].into_iter().collect()))
                {
                    sleep(UPDATE_SPACING).await;
                    match self.put(&change).await {
                        Err(ref error @ Error::Refused(ref problem))
                            if error.may_be_about_fields() =>
                        {
                            self.reject(&change, problem);
                        }
                        result => reply = result?,
                    }
                }
                Ok(reply)
            }
            result => result,
        }
    }

    async fn replace_code(&self, request: &Fields) {
        match self.writer.patch(request).await {
            Ok(_) => self.forget_pending(request),
            Err(ref error @ Error::Refused(ref problem)) if error.may_be_about_fields() => {
                self.reject(request, problem);
            }
            // The request stays pending. The write that follows will either report the same failure or
            // register the server again.
            Err(_) => {}
        }
    }

    fn reject(&self, change: &Fields, problem: &Problem) {
        if self.is_first {
            self.report(Event::Rejected(problem.clone()));
        }
        self.forget_pending(change);
    }

    async fn put(&mut self, changes: &Fields) -> Result<Response<Bytes>, Error> {
        let reply = self.writer.put(&self.fields_with(changes)).await?;
        self.accept(changes);
        Ok(reply)
    }

    fn fields_with(&self, changes: &Fields) -> Fields {
        let mut fields = self.fields.clone();
        fields.merge(changes.clone());
        fields
    }

    fn accept(&mut self, changes: &Fields) {
        self.fields.merge(changes.clone());
        self.forget_pending(changes);
    }

    /// Removes `changes` from the pending changes. A field that the game has since set to a different value
    /// stays pending.
    fn forget_pending(&self, changes: &Fields) {
        self.pending.send_modify(|pending| {
            pending.0.retain(|name, value| changes.0.get(name) != Some(value))
        });
    }

    fn report(&self, event: Event) {
        self.writer.shared.report(event);
    }
}
