//! The state that a server's listing tasks share with each other, with their loops and with the game.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use super::hole_puncher::HolePuncher;
use super::{Announcement, Event};
use crate::client::tracker_url::TrackerUrl;
use crate::client::{Client, Fields};

/// How many events may wait for the game to read them.
pub(super) const EVENT_CAPACITY: usize = 256;
/// `Event::Retrying` is dropped once this many events are waiting. A long outage therefore leaves room for the
/// events that the game cannot do without, such as the refusal of a change.
const ROOM_FOR_RETRIES: usize = 16;

/// The state that a server's IPv4 and IPv6 listing tasks share.
pub(super) struct AnnouncerState {
    pub settings: Announcement,
    pub identity: String,
    pub wanted: watch::Sender<WantedState>,
    pub events: mpsc::Sender<Event>,
    pub join_code: watch::Sender<Option<String>>,
    /// This is `Some` only if the server is joinable.
    pub hole_puncher: Option<Arc<HolePuncher>>,
}

impl AnnouncerState {
    pub(super) fn report(&self, event: Event) {
        let waiting = EVENT_CAPACITY - self.events.capacity();
        if waiting < ROOM_FOR_RETRIES || !matches!(event, Event::Retrying { .. }) {
            // The game does not have to read events, so an event is dropped if the channel is full or closed.
            let _ = self.events.try_send(event);
        }
    }
}

/// What the game wants its listing to be. Each task compares this with what the tracker has accepted, so a
/// change stays due until the tracker has either accepted it or refused it.
#[derive(Clone)]
pub(super) struct WantedState {
    pub fields: Fields,
    /// How many times the game has asked for a new join code.
    pub code_requests: u64,
}

impl WantedState {
    /// Applies an update from the game, and returns true if that changed anything.
    pub(super) fn apply(&mut self, mut update: Fields) -> bool {
        let wants_code = update.take_code_request();
        let changes =
            update.filtered(|name, value| !value.is_null() && !self.fields.has(name, value));
        let has_changed = wants_code || !changes.0.is_empty();
        self.code_requests += u64::from(wants_code);
        self.fields.merge(changes);
        has_changed
    }
}

/// What the loops for pings and for hosting need to know about a listing, as of its last successful write.
#[derive(Clone)]
pub(super) struct Registration {
    pub client: Client,
    /// The URL through which the server registered.
    pub url: Arc<TrackerUrl>,
    pub path: String,
    pub key: String,
    pub heartbeat_interval: Duration,
    /// The signed bytes that the server sends as its UDP ping.
    pub ticket: Vec<u8>,
    /// The locate datagram of a joinable server, which the tracker issues anew for each registration.
    pub locate: Option<Vec<u8>>,
    /// The tracker's UDP address, if it is known.
    pub tracker: Option<SocketAddr>,
}
