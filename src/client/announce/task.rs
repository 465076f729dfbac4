//! The loop that keeps the fields of one listing (one address of a server) up to date.
//!
//! While the task knows what the tracker holds, it sends only the differences, with a `PATCH`. After any
//! failure it cannot know that, so it sends a `PUT` with all the fields, which also registers the server again
//! if its listing has gone.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::backoff::Backoff;
use super::keys::ServerKeys;
use super::shared::{AnnouncerState, WantedState};
use super::writer::{ListingWriter, WriteReply};
use super::{Event, hosting, ping};
use crate::client::{Client, Error, Fields, Problem};

/// The minimum delay between updates. Five a second is half of the tracker's default rate limit for writes.
const UPDATE_SPACING: Duration = Duration::from_millis(200);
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

/// The state of the loop that maintains a server's listing in one IP family.
pub(super) struct ListingTask {
    shared: Arc<AnnouncerState>,
    writer: ListingWriter,
    /// The fields that the tracker has accepted, or the initial fields before it has accepted any.
    accepted: Fields,
    /// The last value of each field that the tracker refused. It is not sent again.
    refused: Fields,
    /// How many of the game's requests for a new join code have been carried out.
    code_requests: u64,
    /// True if the last write succeeded, so that the tracker holds `accepted` and a `PATCH` will do.
    can_patch: bool,
    /// When the key was last replaced. `None` means that it came from a file, and is due at once, because
    /// another server may have a copy of that file.
    rotated_at: Option<Instant>,
    /// When to send every field again, because the tracker has left some out.
    resend_at: Option<Instant>,
    /// How long to wait before writing again to learn the result of the reachability check.
    result_poll: Duration,
    /// The IP under which the server is listed. It stays `None` until the tracker has given the listing an
    /// id.
    listed_at: watch::Sender<Option<IpAddr>>,
    /// When `Event::Listed` was last reported, or `None` if a failure has been reported since.
    listed_since: Option<Instant>,
    /// True for the task that started first, which is the only one to report rejected fields and join codes.
    /// The other family's task gets the same rejections, and either listing's join code finds the server.
    is_first: bool,
    reachable: Option<bool>,
}

impl ListingTask {
    pub(super) fn new(shared: Arc<AnnouncerState>, keys: ServerKeys) -> Self {
        Self {
            accepted: shared.settings.fields.clone(),
            refused: Fields::new(),
            code_requests: 0,
            can_patch: false,
            rotated_at: (!keys.were_loaded).then(Instant::now),
            resend_at: None,
            result_poll: Duration::MAX,
            listed_at: watch::Sender::default(),
            listed_since: None,
            is_first: true,
            reachable: None,
            writer: ListingWriter::new(shared.clone(), keys),
            shared,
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
        if self.writer.has_registered() { result } else { Ok(()) }
    }

    pub(super) async fn stay_listed(&mut self, is_first: bool) -> Result<Infallible, Error> {
        self.is_first = is_first;
        let (shared, registration) = (self.shared.clone(), self.writer.registration.clone());
        let unconfirmed = Notify::new();
        tokio::select! {
            result = self.keep_writing(&unconfirmed) => result,
            never = ping::run(&registration, &unconfirmed) => match never {},
            never = hosting::run(&shared, registration.subscribe(), &unconfirmed) => match never {},
        }
    }

    async fn keep_writing(&mut self, unconfirmed: &Notify) -> Result<Infallible, Error> {
        let mut backoff = Backoff::new();
        loop {
            match self.write().await {
                Ok(()) => {
                    backoff = Backoff::new();
                    self.until_write_is_due(unconfirmed).await;
                }
                Err(error) if error.is_permanent() && !self.writer.has_registered() => {
                    return Err(error);
                }
                Err(error) => {
                    let wait = backoff.after(&error);
                    (self.can_patch, self.listed_since) = (false, None);
                    self.shared.report(Event::Retrying { error, wait });
                    sleep(wait).await;
                }
            }
        }
    }

    /// Waits until the game has changed something or a ping has gone `unconfirmed`, or until a key rotation, a
    /// resend or a poll for the check's result is due.
    async fn until_write_is_due(&self, unconfirmed: &Notify) {
        sleep(UPDATE_SPACING).await;
        let until_resend = self.resend_at.map_or(Duration::MAX, |at| at - Instant::now());
        let limit = self.result_poll.min(until_resend).min(self.until_rotation());
        let mut wanted = self.shared.wanted.subscribe();
        let differs = |wanted: &WantedState| {
            wanted.code_requests != self.code_requests || !self.unsent(wanted).0.is_empty()
        };
        tokio::select! {
            () = async { drop(timeout(limit, wanted.wait_for(differs)).await) } => {}
            () = unconfirmed.notified() => {}
        }
    }

    fn until_rotation(&self) -> Duration {
        let rotation = self.shared.settings.rotation;
        self.rotated_at.map_or(Duration::ZERO, |at| rotation.saturating_sub(at.elapsed()))
    }

    /// Returns the wanted values that the tracker has neither accepted nor refused.
    fn unsent(&self, wanted: &WantedState) -> Fields {
        let is_settled =
            |name: &str, value: &_| self.accepted.has(name, value) || self.refused.has(name, value);
        wanted.fields.filtered(|name, value| !is_settled(name, value))
    }

    /// Sends all that is due. Even if nothing has changed, this renews the listing.
    async fn write(&mut self) -> Result<(), Error> {
        let wanted = self.shared.wanted.borrow().clone();
        self.refused = self.refused.filtered(|name, value| wanted.fields.has(name, value));
        if self.resend_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.can_patch = false;
        }
        let changes = self.unsent(&wanted);
        match self.send(&changes).await {
            Err(error) if error.may_be_about_fields() && !changes.0.is_empty() => {
                self.send_one_by_one(changes).await?;
            }
            result => result?,
        }
        if self.code_requests != wanted.code_requests {
            let reply = self.writer.patch(&Fields::code_request()).await?;
            self.code_requests = wanted.code_requests;
            self.handle_reply(reply);
        }
        if self.until_rotation().is_zero() {
            self.rotated_at = Some(Instant::now());
            self.writer.rotate().await?;
        }
        Ok(())
    }

    /// Sends changes that the tracker has refused together, so that one bad field does not block the others.
    async fn send_one_by_one(&mut self, changes: Fields) -> Result<(), Error> {
        // The first write has no change, except one that hides the server, which must not be public for even a
        // moment longer. If this write is refused too, the changes are not the cause, and they stay due.
        self.send(&changes.request_for_privacy()).await?;
        let mut result = Ok(());
        for change in changes.one_by_one() {
            sleep(UPDATE_SPACING).await;
            match self.send(&change).await {
                Err(ref error @ Error::Refused(ref problem)) if error.is_about_fields() => {
                    self.report_once(Event::Rejected(problem.clone()));
                    self.refused.merge(change);
                }
                // The tracker has no room for this change now. It stays due, and the others are still sent.
                Err(error) if error.may_be_about_fields() => result = Err(error),
                other => other?,
            }
        }
        result
    }

    async fn send(&mut self, changes: &Fields) -> Result<(), Error> {
        let mut fields = self.accepted.clone();
        fields.merge(changes.clone());
        // Fields that would be too large for a `PUT` must be refused now, and only a `PUT` shows that. If they
        // were accepted in parts, the task could not recover from its next failure.
        let fits = json!(fields).to_string().len() <= LARGEST_PUT;
        let needs_put = |error: &Error| {
            matches!(error.code(), Some("not_registered" | "wrong_key"))
                || self.writer.prefers_other_url()
        };
        let reply = if self.can_patch && fits && !self.writer.prefers_other_url() {
            match self.writer.patch(changes).await {
                Err(error) if needs_put(&error) => self.writer.put(&fields).await?,
                reply => reply?,
            }
        } else {
            self.writer.put(&fields).await?
        };
        (self.accepted, self.can_patch) = (fields, true);
        self.handle_reply(reply);
        Ok(())
    }

    /// Updates the task's state from the reply to a write, and reports an event for each thing that changed.
    fn handle_reply(&mut self, reply: WriteReply) {
        let WriteReply { server, check, join_code, left_out, is_new, .. } = reply;
        if self.listed_since.is_none() || is_new {
            self.listed_since = Some(Instant::now());
            self.shared.report(Event::Listed(server.clone().into()));
        }
        if self.is_first
            && self.shared.join_code.send_replace(join_code.clone()) != join_code
            && let Some(code) = join_code
        {
            self.shared.report(Event::JoinCode(code));
        }
        if !left_out.is_empty() && self.resend_at.is_none() {
            self.resend_at = Some(Instant::now() + RESEND_INTERVAL);
            self.report_once(Event::Rejected(Problem::left_out(&left_out, RESEND_INTERVAL)));
        }
        self.listed_at.send_replace(server.id.as_ref().map(|_| server.ip));
        if let Some(reachable) = server.reachable
            && self.reachable.replace(reachable) != Some(reachable)
        {
            let is_tcp = check.as_deref() == Some("tcp");
            self.shared.report(Event::Checked { address: server.address(), is_tcp, reachable });
        }
        // While a check has no result, the delay grows with the time already waited.
        let waited = self.listed_since.map_or(Duration::ZERO, |since| since.elapsed());
        self.result_poll = match check.map(|_| server.reachable) {
            Some(None) => FIRST_RESULT_POLL.max(waited / 4),
            Some(Some(false)) => BAD_RESULT_POLL,
            Some(Some(true)) | None => Duration::MAX,
        };
    }

    /// Reports an event that the tasks of both families have.
    fn report_once(&self, event: Event) {
        if self.is_first {
            self.shared.report(event);
        }
    }
}
