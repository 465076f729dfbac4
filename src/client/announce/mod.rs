//! Keeps a server listed.

mod backoff;
mod families;
#[cfg(all(any(test, fuzzing), feature = "server"))]
pub(crate) mod fuzz;
mod greeter;
mod hosting;
mod keys;
mod ping;
mod task;
mod writer;

use std::net::{SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;

use self::greeter::Greeter;
use self::keys::Keys;
use self::task::Task;
use self::writer::Shared;
use super::{Client, Error, Fields, Problem, Server, datagrams};

/// A server that is about to be announced. [`Client::announce`] makes one.
#[must_use]
pub struct Announcement {
    client: Client,
    game: String,
    port: u16,
    fields: Fields,
    key_file: Option<PathBuf>,
    identity: Option<String>,
    publisher_token: Option<String>,
    ping_address: Option<String>,
    game_socket: Option<UdpSocket>,
    is_joinable: bool,
    rotation: Duration,
}

impl Client {
    /// Prepares to list the server that players join on `port`.
    pub fn announce(&self, game: &str, port: u16, fields: Fields) -> Announcement {
        Announcement {
            client: self.clone(),
            game: game.into(),
            port,
            fields,
            key_file: None,
            identity: None,
            publisher_token: None,
            ping_address: None,
            game_socket: None,
            is_joinable: false,
            rotation: Duration::from_secs(600),
        }
    }
}

impl Announcement {
    /// Keeps the key in this file, so that after a crash the server need not wait for its old
    /// listing to expire. The identity is kept beside it, in `PATH.PORT.identity`, so that the server has
    /// the same `id` every time.
    pub fn key_file(self, path: impl Into<PathBuf>) -> Self {
        Self { key_file: Some(path.into()), ..self }
    }

    /// The secret of 16 to 256 characters that gives the server its `id`, for a game that keeps it
    /// itself. No two servers may share one. Without this or a key file, each start has a new one.
    pub fn identity(self, identity: &str) -> Self {
        Self { identity: Some(identity.into()), ..self }
    }

    /// Lists the server as this token's publisher's. Never ship the token to players.
    pub fn publisher_token(self, token: &str) -> Self {
        Self { publisher_token: Some(token.into()), ..self }
    }

    /// The other way to come back at once: a clone of the socket that players join, from which the
    /// old listing is then claimed. The tracker's answer, `MSTR` and one byte, goes to the game.
    pub fn game_socket(self, socket: UdpSocket) -> Self {
        Self { game_socket: Some(socket), ..self }
    }

    /// Lets players in through a router that forwards no port, if they call [`Client::join`]. It takes a
    /// clone of the socket that they join, as [`Self::game_socket`] does. Pass what the game receives
    /// through [`Announcer::intercept`].
    pub fn joinable(self, socket: UdpSocket) -> Self {
        Self { is_joinable: true, ..self.game_socket(socket) }
    }

    /// Where pings go, as `HOST:PORT`, if not to the client's
    /// [`ping_address`](super::Builder::ping_address). If they get no answer, HTTP heartbeats are sent.
    pub fn ping_address(self, address: &str) -> Self {
        Self { ping_address: Some(address.into()), ..self }
    }

    /// How often the key is replaced: every 10 minutes unless it is set.
    pub fn rotate_every(self, rotation: Duration) -> Self {
        Self { rotation, ..self }
    }

    /// Starts a task on the current Tokio runtime. It fails only if the key file or the socket cannot be used.
    pub fn start(mut self) -> Result<Announcer, Error> {
        let greeter = self.prepare_for_joins()?;
        let keys = Keys::open(self.key_file.clone())?;
        let identity = self
            .identity
            .clone()
            .map_or_else(|| keys::identity(self.key_file.as_deref(), self.port), Ok)?;
        let ((report, events), (stop, stopped)) = (mpsc::channel(16), oneshot::channel());
        let (codes, join_code) = watch::channel(None);
        let updates: [watch::Sender<Fields>; 2] = Default::default();
        let shared = Arc::new(Shared {
            settings: self,
            identity,
            events: report,
            join_code: codes,
            greeter: greeter.clone(),
        });
        let first = Task::new(shared.clone(), keys, updates[0].clone());
        let second = Task::new(shared, Keys::open(None)?, updates[1].clone());
        let task = tokio::spawn(families::run(first, second, stopped));
        Ok(Announcer { updates, events, join_code, greeter, stop, task })
    }

    fn prepare_for_joins(&mut self) -> Result<Option<Arc<Greeter>>, Error> {
        let Some(socket) = self.game_socket.as_ref().filter(|_| self.is_joinable) else {
            return Ok(None);
        };
        let greeter =
            Greeter::new(socket).map_err(|why| Error::Invalid(format!("bad socket: {why}")))?;
        if !datagrams::is_dual_stack(greeter.own) {
            self.client = self.client.beside(greeter.own.ip())?;
        }
        self.fields =
            std::mem::take(&mut self.fields).joinable(datagrams::lan_address(greeter.own));
        Ok(Some(greeter.into()))
    }
}

/// Keeps a server listed: it registers, pings, rotates its key, registers again when it is told to,
/// and backs off while the tracker is away. If the tracker's name leads to it over both IPv4 and IPv6,
/// it lists both addresses. Dropping it unlists the server in the background.
pub struct Announcer {
    /// For each family.
    updates: [watch::Sender<Fields>; 2],
    events: mpsc::Receiver<Event>,
    join_code: watch::Receiver<Option<String>>,
    greeter: Option<Arc<Greeter>>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), Error>>,
}

/// News of an [`Announcer`], for a log.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The server is listed, for the first time or again.
    Listed(Box<Server>),
    /// What the host of a private or joinable server gives to friends. A new listing has a new one.
    JoinCode(String),
    /// Something failed, and will be tried again.
    Retrying {
        /// What failed.
        error: Error,
        /// How long until the next attempt.
        wait: Duration,
    },
    /// The tracker refused an update of one field, which keeps its old value.
    Rejected(Problem),
    /// The tracker has checked whether players can get in, for the first time or with a new result.
    #[non_exhaustive]
    Checked {
        /// What it tried.
        address: SocketAddr,
        /// Whether it tried TCP, and not UDP.
        is_tcp: bool,
        /// If not, the port is probably not forwarded.
        reachable: bool,
    },
}

impl Announcer {
    /// Changes the fields given. It never waits, so a game may call it every frame: changes are
    /// merged, and sent at most five times a second.
    pub fn update(&self, fields: Fields) {
        for updates in &self.updates {
            updates.send_modify(|pending| pending.merge(fields.clone()));
        }
    }

    /// The latest of [`Event::JoinCode`], for a game that does not read every event.
    pub fn join_code(&self) -> Option<String> {
        self.join_code.borrow().clone()
    }

    /// Whether a datagram that came to a [joinable](Announcement::joinable) socket is Muster's, and not
    /// the game's. It answers a player who is looking for a way in, and never waits.
    pub fn intercept(&self, datagram: &[u8], sender: SocketAddr) -> bool {
        self.greeter.as_ref().is_some_and(|greeter| greeter.intercept(datagram, sender))
    }

    /// The next event. They need not be read. `None` means that the tracker will never take this
    /// server, and [`Self::stop`] says why.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// Unlists the server.
    pub async fn stop(self) -> Result<(), Error> {
        drop(self.stop);
        self.task
            .await
            .unwrap_or_else(|why| Err(Error::Invalid(format!("the announcer's task ended: {why}"))))
    }
}
