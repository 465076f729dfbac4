//! Keeps a game server listed on a tracker.
//!
//! This file has the public API: `Announcement` collects the settings and starts a background task, and
//! `Announcer` is the game's handle to that task. `families` runs one `ListingTask` (in `task`) for each IP
//! family, and the tasks have the state in `shared` in common.
//!
//! A task runs three loops side by side, so that none can hold up another. Its own loop sends the game's
//! changes through `writer`, with the secrets in `keys`, and retries with `backoff`. `ping` renews the listing
//! over UDP. For a joinable server, `hosting` receives players' addresses from the tracker, and has
//! `hole_puncher` send datagrams to them from the game's socket.

mod backoff;
mod families;
#[cfg(all(any(test, fuzzing), feature = "server"))]
pub(crate) mod fuzz;
mod hole_puncher;
mod hosting;
mod keys;
mod ping;
mod shared;
mod task;
mod writer;

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;

use self::hole_puncher::HolePuncher;
use self::keys::ServerKeys;
use self::shared::{AnnouncerState, EVENT_CAPACITY, WantedState};
use self::task::ListingTask;
use super::message::{ApiRequest, TransportError};
use super::{Client, Error, Fields, Problem, Server, datagrams};
use crate::net::{PUBLISHER_HEADER, SERVER_IP_HEADER};

type TokenFuture = Pin<Box<dyn Future<Output = Result<String, TransportError>> + Send>>;

/// A builder with the settings for listing a server. [`Client::announce`] creates it, and [`Self::start`]
/// begins announcing.
#[must_use]
pub struct Announcement {
    client: Client,
    game: String,
    port: u16,
    fields: Fields,
    key_file: Option<PathBuf>,
    identity: Option<String>,
    publisher_token: Option<String>,
    server_ip: Option<IpAddr>,
    account_token: Option<Box<dyn Fn() -> TokenFuture + Send + Sync>>,
    wants_reservations: bool,
    ping_address: Option<String>,
    game_socket: Option<UdpSocket>,
    is_joinable: bool,
    rotation: Duration,
}

impl Client {
    /// Prepares to list a server that players join on `port`. Nothing is sent until [`Announcement::start`].
    pub fn announce(&self, game: &str, port: u16, fields: Fields) -> Announcement {
        Announcement {
            client: self.clone(),
            game: game.into(),
            port,
            fields,
            key_file: None,
            identity: None,
            publisher_token: None,
            server_ip: None,
            account_token: None,
            wants_reservations: false,
            ping_address: None,
            game_socket: None,
            is_joinable: false,
            rotation: Duration::from_secs(600),
        }
    }
}

impl Announcement {
    /// Saves the server's key, the secret that authorizes changes to its listing, in this file. After a
    /// crash, the server can then register again at once instead of waiting for its old listing to expire.
    ///
    /// The identity is saved next to the key, in `PATH.PORT.identity`, so that the server has the same `id`
    /// after every restart.
    pub fn key_file(self, path: impl Into<PathBuf>) -> Self {
        Self { key_file: Some(path.into()), ..self }
    }

    /// Sets the server's identity, a secret of 16 to 256 characters from which the tracker derives its `id`.
    /// Use this if the game stores the identity itself. Without this or a key file, the server gets a new
    /// identity, and so a new `id`, each time it starts.
    ///
    /// If two running servers share an identity, the one that started last stays listed. The other reports
    /// [`Event::Retrying`] with the code `identity_in_use`.
    pub fn identity(self, identity: &str) -> Self {
        Self { identity: Some(identity.into()), ..self }
    }

    /// Lists the server under the name of the publisher that owns this token. Never ship the token to
    /// players.
    pub fn publisher_token(self, token: &str) -> Self {
        Self { publisher_token: Some(token.into()), ..self }
    }

    /// Lists the server under this IP, instead of the one that its requests come from. It needs a
    /// [publisher's token](Self::publisher_token).
    pub fn server_ip(self, ip: IpAddr) -> Self {
        Self { server_ip: Some(ip), ..self }
    }

    /// Lists the server under the host's account. The announcer calls `fetch` before each registration, and it
    /// must return a token that has not expired.
    pub fn account_token<Fetching, Failure>(
        self,
        fetch: impl Fn() -> Fetching + Send + Sync + 'static,
    ) -> Self
    where
        Fetching: Future<Output = Result<String, Failure>> + Send + 'static,
        Failure: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let fetch = move || -> TokenFuture {
            let fetching = fetch();
            Box::pin(async { fetching.await.map_err(Into::into) })
        };
        Self { account_token: Some(Box::new(fetch)), ..self }
    }

    /// Reports each reservation of seats on this server as an [`Event::Reserved`]. A [joinable](Self::joinable)
    /// server gets those events anyway.
    pub fn report_reservations(self) -> Self {
        Self { wants_reservations: true, ..self }
    }

    /// Gives the announcer a clone of the UDP socket that players connect to. This is an alternative to
    /// [`Self::key_file`] for registering again at once after a crash: the announcer removes the old listing
    /// by sending a signed datagram (a claim) from the game's port. The tracker's answer, `MSTR` plus one
    /// byte, arrives on that socket, so the game will receive it.
    pub fn game_socket(self, socket: UdpSocket) -> Self {
        Self { game_socket: Some(socket), ..self }
    }

    /// Lets players who call [`Client::join`] reach this server even if its router forwards no port. `socket`
    /// is a clone of the UDP socket that players connect to, as for [`Self::game_socket`]. The game must pass
    /// each datagram that it receives to [`Announcer::intercept`].
    pub fn joinable(self, socket: UdpSocket) -> Self {
        Self { is_joinable: true, ..self.game_socket(socket) }
    }

    /// Sets the `HOST:PORT` to which UDP pings are sent, overriding the client's
    /// [`ping_address`](super::Builder::ping_address). If pings get no answer, the announcer sends its
    /// heartbeats over HTTP instead.
    pub fn ping_address(self, address: &str) -> Self {
        Self { ping_address: Some(address.into()), ..self }
    }

    /// Sets how often the server's key is replaced with a new one. The default is every 10 minutes.
    pub fn rotate_every(self, rotation: Duration) -> Self {
        Self { rotation, ..self }
    }

    /// Starts announcing, in a task on the current Tokio runtime. This fails only if the key file or the
    /// socket cannot be used.
    pub fn start(mut self) -> Result<Announcer, Error> {
        let hole_puncher = self.prepare_for_joins()?;
        let keys = ServerKeys::open(self.key_file.clone())?;
        let identity = self
            .identity
            .clone()
            .map_or_else(|| keys::identity(self.key_file.as_deref(), self.port), Ok)?;
        let ((report, events), (stop, stopped)) =
            (mpsc::channel(EVENT_CAPACITY), oneshot::channel());
        let (codes, join_code) = watch::channel(None);
        let wanted =
            watch::Sender::new(WantedState { fields: self.fields.clone(), code_requests: 0 });
        let shared = Arc::new(AnnouncerState {
            settings: self,
            identity,
            wanted: wanted.clone(),
            events: report,
            join_code: codes,
            hole_puncher: hole_puncher.clone(),
        });
        let (first, has_one_ip) =
            (ListingTask::new(shared.clone(), keys), shared.settings.server_ip.is_some());
        let second = ListingTask::new(shared, ServerKeys::open(None)?);
        let task = tokio::spawn(families::run(first, second, has_one_ip, stopped));
        Ok(Announcer { wanted, events, join_code, hole_puncher, stop, task })
    }

    /// Returns a write for this server's listing. A server that is listed under another IP than its own must say
    /// so in every write.
    fn request(&self, method: Method, path: String, key: &str) -> ApiRequest {
        let is_registration = method == Method::PUT;
        let token =
            self.publisher_token.as_deref().filter(|_| is_registration || self.server_ip.is_some());
        (ApiRequest::new(method, path).bearer(key).header(PUBLISHER_HEADER, token))
            .header(SERVER_IP_HEADER, self.server_ip.map(|ip| ip.to_string()).as_deref())
    }

    /// If the server is joinable, creates its `HolePuncher`, adds the `joinable` and `lan` fields, and makes
    /// HTTP requests come from the game socket's IP unless that socket is dual-stack.
    fn prepare_for_joins(&mut self) -> Result<Option<Arc<HolePuncher>>, Error> {
        let Some(socket) = self.game_socket.as_ref().filter(|_| self.is_joinable) else {
            return Ok(None);
        };
        let hole_puncher =
            HolePuncher::new(socket).map_err(|why| Error::Invalid(format!("bad socket: {why}")))?;
        if !datagrams::is_dual_stack(hole_puncher.own) {
            self.client = self.client.bound_to(hole_puncher.own.ip());
        }
        self.fields =
            std::mem::take(&mut self.fields).joinable(datagrams::lan_address(hole_puncher.own));
        Ok(Some(hole_puncher.into()))
    }
}

/// A handle to the background task that keeps a server listed.
///
/// The task registers the server, sends pings, rotates the key, registers again if the tracker has lost the
/// listing, and retries with backoff while the tracker is unreachable. Pings go on while HTTP fails, so the
/// server stays listed meanwhile. If the tracker's host name is reachable over both IPv4 and IPv6, the task
/// lists both of the server's addresses.
///
/// Dropping the handle unlists the server in the background.
pub struct Announcer {
    wanted: watch::Sender<WantedState>,
    events: mpsc::Receiver<Event>,
    join_code: watch::Receiver<Option<String>>,
    hole_puncher: Option<Arc<HolePuncher>>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), Error>>,
}

/// A status report from an [`Announcer`], which a game can log or show to the host.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The server has been listed, either for the first time or again after a failure.
    Listed(Box<Server>),
    /// The join code of a private or joinable server, which its host gives to friends. The code stays the
    /// same when the server's IP changes, but a server that has been unlisted gets a new one.
    JoinCode(String),
    /// A request failed, and the announcer will retry it.
    Retrying {
        /// The reason for the failure.
        error: Error,
        /// The delay before the next attempt.
        wait: Duration,
    },
    /// The tracker refused an update of one field, which keeps its old value. If the code is `full`, the
    /// tracker had no room for the field, and the announcer will send it again.
    Rejected(Problem),
    /// The tracker holds seats on this server for a party that is on its way. The game may still refuse them.
    #[non_exhaustive]
    Reserved {
        /// The reservation's id, which the party also knows.
        id: String,
        /// The number of players in the party.
        seats: u16,
        /// The party's own text for the host.
        note: String,
    },
    /// The tracker has checked whether players can reach the server. This is sent for the first result, and
    /// whenever the result changes.
    #[non_exhaustive]
    Checked {
        /// The address that the tracker tried to reach.
        address: SocketAddr,
        /// True if the check used TCP, and false if it used UDP.
        is_tcp: bool,
        /// Whether the server answered. If it did not, its port is probably not forwarded.
        reachable: bool,
    },
}

impl Announcer {
    /// Updates the given fields and leaves the others unchanged. This never blocks, so a game may call it
    /// every frame. Only values that differ from the listed ones are sent, at most five times a second.
    pub fn update(&self, fields: Fields) {
        self.wanted.send_if_modified(|wanted| wanted.apply(fields));
    }

    /// Returns the code from the latest [`Event::JoinCode`], for a game that does not read every event.
    pub fn join_code(&self) -> Option<String> {
        self.join_code.borrow().clone()
    }

    /// Asks the tracker for a new join code, which makes the old one stop working. The new code arrives as an
    /// [`Event::JoinCode`].
    pub fn replace_join_code(&self) {
        self.update(Fields::code_request());
    }

    /// Returns true if a datagram received on a [joinable](Announcement::joinable) socket belongs to Muster,
    /// in which case the game should ignore it. If the datagram comes from a player who is trying to join,
    /// this also sends the reply. It never blocks.
    pub fn intercept(&self, datagram: &[u8], sender: SocketAddr) -> bool {
        self.hole_puncher
            .as_ref()
            .is_some_and(|hole_puncher| hole_puncher.intercept(datagram, sender))
    }

    /// Returns the IP of the player whose datagrams come from `sender`. That is the sender's own IP, unless the
    /// sender is a port on a relay. Use this for the game's bans, because all of a relay's players share its IP.
    pub fn player_ip(&self, sender: SocketAddr) -> IpAddr {
        let relayed = self.hole_puncher.as_ref().and_then(|it| it.relayed_player(sender));
        relayed.unwrap_or_else(|| sender.ip().to_canonical())
    }

    /// Waits for the next event. Reading events is optional. `None` means that the announcer has given up
    /// because the tracker will never accept this server, and [`Self::stop`] then returns the reason.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// Stops the background task and unlists the server.
    pub async fn stop(self) -> Result<(), Error> {
        drop(self.stop);
        self.task
            .await
            .unwrap_or_else(|why| Err(Error::Invalid(format!("the announcer's task ended: {why}"))))
    }
}
