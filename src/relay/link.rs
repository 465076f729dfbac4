//! A front end's connection to one relay. It opens sessions there, follows the relay's list of sessions, and
//! ends those that a ban covers.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::channel::{self, Role};
use super::message::{FromRelay, OpenRefusal, SessionId, SessionLimits, SessionParties, ToRelay};
use crate::config::RelayEntry;
use crate::gate::Gate;
use crate::metrics::Metrics;
use crate::model::{Signer, shrink};
use crate::moderation::Moderation;
use crate::scheduler::cooperatively;

/// A relay reports once a second, so one that is silent for this long is taken to be dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);
const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);
/// How long a join waits for one relay, before it tries the next.
const OPEN_TIMEOUT: Duration = Duration::from_secs(1);
const BAN_CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// The parts of the front end that every link uses.
#[derive(Clone)]
pub(super) struct LinkDependencies {
    pub gate: Arc<Gate>,
    pub moderation: Arc<Moderation>,
    pub metrics: Arc<Metrics>,
}

pub(super) struct RelayLink {
    pub entry: RelayEntry,
    pub signer: Arc<Signer>,
    /// The relay's name in logs and metrics.
    pub name: String,
    dependencies: LinkDependencies,
    state: Mutex<LinkState>,
}

/// A relay, as `muster doctor` is told about it.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct RelayStatus {
    pub name: String,
    /// Why this front end cannot use it, if it cannot.
    pub problem: Option<String>,
    pub free_ports: usize,
    pub public_ips: Vec<crate::model::Ip>,
}

/// What the front end knows through its present connection.
#[derive(Default)]
struct LinkState {
    /// The queue of messages to send. It is `None` while there is no connection.
    outgoing: Option<mpsc::Sender<ToRelay>>,
    free_ports: usize,
    /// Why the last connection ended, until there is a new one.
    problem: Option<String>,
    sessions: HashMap<SessionId, (SessionParties, u16)>,
    /// The sessions that have not yet been checked against the bans.
    unchecked: Vec<SessionId>,
    /// The joins that wait for the relay's answer.
    opening: HashMap<SessionId, oneshot::Sender<Result<u16, OpenRefusal>>>,
}

impl RelayLink {
    pub(super) fn new(entry: RelayEntry, name: String, dependencies: LinkDependencies) -> Self {
        let signer = Signer::new(&entry.secret, &[]).into();
        Self { entry, signer, name, dependencies, state: Mutex::default() }
    }

    /// Returns how many more sessions the relay would take, which is 0 while it is down.
    pub(super) fn free_ports(&self) -> usize {
        self.state.lock().free_ports
    }

    pub(super) fn status(&self) -> RelayStatus {
        let state = self.state.lock();
        let problem = state
            .outgoing
            .is_none()
            .then(|| state.problem.as_deref().unwrap_or("it has not answered yet").into());
        RelayStatus {
            name: self.name.clone(),
            problem,
            free_ports: state.free_ports,
            public_ips: self.entry.public_ips().collect(),
        }
    }

    /// Asks the relay for a session, and returns its port. A relay that does not answer counts as full.
    pub(super) async fn open(
        &self,
        parties: SessionParties,
        limits: SessionLimits,
    ) -> Result<u16, OpenRefusal> {
        let (id, (sender, answer)) = (parties.id, oneshot::channel());
        {
            let mut state = self.state.lock();
            let outgoing = state.outgoing.as_ref().ok_or(OpenRefusal::Full)?;
            outgoing.try_send(ToRelay::Open(parties, limits)).map_err(|_| OpenRefusal::Full)?;
            state.opening.insert(id, sender);
        }
        timeout(OPEN_TIMEOUT, answer)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or(Err(OpenRefusal::Full))
    }

    /// Keeps the connection to the relay open, and never returns.
    pub(super) async fn run(self: Arc<Self>) {
        let mut last_reason = String::new();
        self.dependencies.metrics.relays.set(&self.name, None);
        loop {
            let Err(error) = self.follow().await;
            let was_up = std::mem::take(&mut *self.state.lock()).outgoing.is_some();
            let reason = format!("{error:#}");
            if was_up || reason != last_reason {
                warn!(relay = %self.name, "cannot use the relay: {reason}");
            }
            self.state.lock().problem = Some(reason.clone());
            last_reason = reason;
            self.dependencies.metrics.relays.set(&self.name, None);
            sleep(RECONNECT_INTERVAL).await;
        }
    }

    async fn follow(&self) -> Result<Infallible> {
        let connect = async {
            let stream = TcpStream::connect(self.entry.address).await?;
            stream.set_nodelay(true)?;
            let (mut reader, mut writer) =
                channel::open(stream.into_split(), &self.signer, Role::FrontEnd).await?;
            writer.write(&ToRelay::Hello).await?;
            let first =
                reader.read().await.context("it closed the connection; is its secret the same?")?;
            anyhow::Ok((reader, writer, first))
        };
        let (mut reader, mut writer, first) =
            timeout(LONGEST_SILENCE, connect).await.context("it does not answer")??;
        info!(relay = %self.name, "connected to the relay");
        let (outgoing, mut queued) = mpsc::channel(1024);
        self.state.lock().outgoing = Some(outgoing.clone());
        self.note(first);
        let reading = async {
            loop {
                self.note(
                    timeout(LONGEST_SILENCE, reader.read())
                        .await
                        .context("it has gone silent")??,
                );
            }
        };
        let writing = async {
            loop {
                writer.write(&queued.recv().await.context("the queue has closed")?).await?;
            }
        };
        tokio::select! {
            failure = reading => failure,
            failure = writing => failure,
            failure = self.end_banned_sessions(&outgoing) => failure,
        }
    }

    fn note(&self, message: FromRelay) {
        let state = &mut *self.state.lock();
        // An error in answering means that the join has stopped waiting. Its session then expires unused.
        let mut answer = |id, result| state.opening.remove(&id).map(|join| join.send(result));
        match message {
            FromRelay::Status(figures) => {
                state.free_ports = figures.free_ports;
                self.dependencies.metrics.relays.set(&self.name, Some(&figures));
            }
            FromRelay::Opened(parties, port) => {
                answer(parties.id, Ok(port));
                state.unchecked.push(parties.id);
                state.sessions.insert(parties.id, (parties, port));
            }
            FromRelay::Refused(id, refusal) => drop(answer(id, Err(refusal))),
            FromRelay::Ended(ids) => {
                ids.iter().for_each(|id| drop(state.sessions.remove(id)));
                shrink(&mut state.sessions);
            }
        }
    }

    /// Checks each session against the bans when it is new, and again whenever the bans change.
    async fn end_banned_sessions(&self, outgoing: &mpsc::Sender<ToRelay>) -> Result<Infallible> {
        let mut checked_against = Weak::new();
        loop {
            sleep(BAN_CHECK_INTERVAL).await;
            let restrictions = Arc::downgrade(&self.dependencies.moderation.restrictions());
            let mut due = std::mem::take(&mut self.state.lock().unchecked);
            if !checked_against.ptr_eq(&restrictions) {
                due = self.state.lock().sessions.keys().copied().collect();
                checked_against = restrictions;
            }
            for id in due {
                let session = self.state.lock().sessions.get(&id).cloned();
                if let Some((parties, port)) = session
                    && cooperatively(|| self.is_banned(parties)).await
                {
                    outgoing.send(ToRelay::End { id, port }).await?;
                }
            }
        }
    }

    fn is_banned(&self, parties: SessionParties) -> bool {
        let (gate, host) = (&self.dependencies.gate, parties.host_listing());
        gate.blocked_hosts()(parties.player) || gate.check_server(&host.id, Some(&host)).is_err()
    }
}
