//! The loop that keeps one listing.
//!
//! A `PUT` of every field registers, updates and renews alike, and is safe to repeat. So it is the
//! answer to every doubt, and pings only save its cost while all is well.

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
use super::hosting::{self, Standing};
use super::keys::Keys;
use super::writer::{Shared, Writer};
use super::{Event, ping};
use crate::client::{Client, Error, Fields, Server, number, parse};
use crate::net::PING_PORT_HEADER;

/// Half the default rate of writes.
const UPDATE_SPACING: Duration = Duration::from_millis(200);
const PING_PATIENCE: Duration = Duration::from_secs(1);
/// A body may be 64 KiB, and the identity needs some of that.
const LARGEST_PUT: usize = 62 << 10;
/// A pong does not tell the result of a check, so while the host waits for one, the task writes.
const FIRST_RESULT_POLL: Duration = Duration::from_secs(2);
const BAD_RESULT_POLL: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Listed {
    server: Server,
    heartbeat_interval: f64,
    ping: String,
    check: Option<String>,
    join_code: Option<String>,
    locate: Option<String>,
}

pub(super) struct Task {
    writer: Writer,
    /// The fields that the tracker has accepted.
    fields: Fields,
    pending: watch::Sender<Fields>,
    rotated_at: Instant,
    ping_port: Option<u16>,
    /// Its address, once the tracker has given it an id.
    listed_at: watch::Sender<Option<IpAddr>>,
    /// When it was last listed anew, if it has ever been.
    listed_since: Option<Instant>,
    is_listed: bool,
    /// Whether the next write is for a change, and not for a doubt.
    is_sure: bool,
    /// The other family's task meets the same refusals, and either's join code finds the server.
    is_first: bool,
    reachable: Option<bool>,
    standing: watch::Sender<Option<Standing>>,
}

impl Task {
    pub(super) fn new(shared: Arc<Shared>, keys: Keys, pending: watch::Sender<Fields>) -> Self {
        Self {
            fields: shared.settings.fields.clone(),
            writer: Writer::new(shared, keys),
            pending,
            rotated_at: Instant::now(),
            ping_port: None,
            listed_at: watch::Sender::default(),
            listed_since: None,
            is_listed: false,
            is_sure: false,
            is_first: true,
            reachable: None,
            standing: watch::Sender::default(),
        }
    }

    pub(super) fn client(&self) -> watch::Sender<Client> {
        self.writer.client.clone()
    }

    pub(super) fn listed_at(&self) -> watch::Receiver<Option<IpAddr>> {
        self.listed_at.subscribe()
    }

    /// It tries even if no reply ever said that the server is listed, since one may have been lost.
    pub(super) async fn unlist(&self) -> Result<(), Error> {
        let result = self.writer.delete().await;
        if self.listed_since.is_some() { result } else { Ok(()) }
    }

    pub(super) async fn stay_listed(&mut self, is_first: bool) -> Result<Infallible, Error> {
        self.is_first = is_first;
        let (shared, standing) = (self.writer.shared.clone(), self.standing.subscribe());
        tokio::select! {
            result = self.keep_writing() => result,
            never = hosting::run(&shared, standing) => match never {},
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

    /// Writes the fields, and then pings until there is a reason to write again.
    async fn write_and_ping(&mut self) -> Result<(), Error> {
        let reply = self.write().await?;
        let listed: Listed = parse(reply.body())?;
        self.ping_port = number(reply.headers(), PING_PORT_HEADER).or(self.ping_port);
        self.note(&listed, reply.status() == StatusCode::CREATED);
        let rotation = self.writer.shared.settings.rotation;
        if self.rotated_at.elapsed() >= rotation {
            self.rotated_at = Instant::now();
            self.writer.rotate().await?;
        }

        let interval = Duration::try_from_secs_f64(listed.heartbeat_interval)
            .map_err(|why| Error::BadReply(why.to_string()))?;
        let poll = self.result_poll(&listed);
        let ticket = hex::decode(&listed.ping).unwrap_or_default();
        let mut updates = self.pending.subscribe();
        let target = self.writer.ping_target(self.ping_port, listed.server.ip).await;
        let client = self.writer.client.borrow().clone();
        let local = client.settings.local_address;
        self.standing.send_replace(listed.locate.map(|locate| Standing {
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
                if !ping::is_listed(&ticket, target, local, PING_PATIENCE.min(interval)).await {
                    break;
                }
            }
        };
        let news = async {
            sleep(UPDATE_SPACING).await;
            let _ = timeout(poll, updates.wait_for(|fields| !fields.0.is_empty())).await;
        };
        self.is_sure = tokio::select! {
            () = pings => false,
            () = news => true,
        };
        Ok(())
    }

    /// Reports what is new in a reply.
    fn note(&mut self, Listed { server, check, join_code, .. }: &Listed, is_new: bool) {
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
        self.listed_at.send_replace(server.id.as_ref().map(|_| server.ip));
        if let Some(reachable) = server.reachable
            && self.reachable.replace(reachable) != Some(reachable)
        {
            let is_tcp = check.as_deref() == Some("tcp");
            self.report(Event::Checked { address: server.address(), is_tcp, reachable });
        }
    }

    /// How soon to ask for the result of a check. It asks ever less often for one that does not come.
    fn result_poll(&self, listed: &Listed) -> Duration {
        let waited = self.listed_since.map_or(Duration::ZERO, |since| since.elapsed());
        match listed.check.as_ref().map(|_| listed.server.reachable) {
            Some(None) => FIRST_RESULT_POLL.max(waited / 4),
            Some(Some(false)) => BAD_RESULT_POLL,
            Some(Some(true)) | None => Duration::MAX,
        }
    }

    /// Sends the accepted fields with the pending changes. One bad field does not take the rest
    /// with it, and nothing is lost while the tracker is away.
    async fn write(&mut self) -> Result<Response<Bytes>, Error> {
        let changes = self.pending.borrow().clone();
        // Large fields are not sent again with every change of `players`. But nothing is accepted that
        // could not be, since any doubt calls for a `PUT`.
        if std::mem::take(&mut self.is_sure)
            && self.fields.has_large()
            && json!(self.with(&changes)).to_string().len() <= LARGEST_PUT
            && let Ok(reply) = self.writer.patch(&changes).await
        {
            self.accept(&changes);
            return Ok(reply);
        }
        match self.put(&changes).await {
            Err(error) if error.may_be_about_fields() && !changes.0.is_empty() => {
                // If the accepted fields are refused too, the changes are not to blame.
                let mut reply = self.put(&Fields::new()).await?;
                for change in
                    changes.0.into_iter().map(|field| Fields([field].into_iter().collect()))
                {
                    sleep(UPDATE_SPACING).await;
                    match self.put(&change).await {
                        Err(ref error @ Error::Refused(ref problem))
                            if error.may_be_about_fields() =>
                        {
                            if self.is_first {
                                self.report(Event::Rejected(problem.clone()));
                            }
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
        let reply = self.writer.put(&self.with(changes)).await?;
        self.accept(changes);
        Ok(reply)
    }

    fn with(&self, changes: &Fields) -> Fields {
        let mut fields = self.fields.clone();
        fields.merge(changes.clone());
        fields
    }

    fn accept(&mut self, changes: &Fields) {
        self.fields.merge(changes.clone());
        self.settle(changes);
    }

    /// Forgets these pending changes, but not later ones to the same fields.
    fn settle(&self, changes: &Fields) {
        self.pending.send_modify(|pending| {
            pending.0.retain(|name, value| changes.0.get(name) != Some(value))
        });
    }

    fn report(&self, event: Event) {
        self.writer.shared.report(event);
    }
}
