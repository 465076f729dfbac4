//! The hosts that wait for players at this front end.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use super::message::Introduction;
use crate::metrics::{Delivery, Held, Metrics};
use crate::model::{Endpoint, Registration, ServerId, shrink};

/// For a host that has stopped reading. Past it they are dropped, and each player sends its ticket again.
const MOST_UNREAD: usize = 256;

/// Takes each player's addresses to one host.
type Players = mpsc::Sender<Vec<Endpoint>>;

pub(super) struct Waiting {
    hosts: Mutex<HashMap<(Endpoint, Registration), Players>>,
    entered: Notify,
    metrics: Arc<Metrics>,
}

/// One host's place, given up when it is dropped.
pub(crate) struct Wait {
    pub id: ServerId,
    pub registration: Registration,
    players: mpsc::Receiver<Vec<Endpoint>>,
    waiting: Arc<Waiting>,
    _counted: Held,
}

impl Waiting {
    pub(super) fn new(metrics: Arc<Metrics>) -> Self {
        Self { hosts: Mutex::default(), entered: Notify::new(), metrics }
    }

    pub(super) fn enter(self: &Arc<Self>, id: ServerId, registration: Registration) -> Wait {
        let (sender, players) = mpsc::channel(MOST_UNREAD);
        self.hosts.lock().insert((id.endpoint, registration), sender);
        self.entered.notify_one();
        let _counted = Held::new(&self.metrics.waiting_hosts, 1);
        Wait { id, registration, players, waiting: self.clone(), _counted }
    }

    /// Returns whether the host waits here, and had room.
    pub(super) fn deliver(
        &self,
        Introduction { host, registration, addresses }: Introduction,
    ) -> bool {
        let hosts = self.hosts.lock();
        let Some(host) = hosts.get(&(host, registration)) else { return false };
        let has_room = host.try_send(addresses).is_ok();
        self.metrics.introductions[if has_room { Delivery::Delivered } else { Delivery::Dropped }]
            .inc();
        has_room
    }

    pub(super) fn is_empty(&self) -> bool {
        self.hosts.lock().is_empty()
    }

    /// Only one task may wait here.
    pub(super) async fn until_any(&self) {
        while self.is_empty() {
            self.entered.notified().await;
        }
    }
}

impl Wait {
    /// The next player's addresses, or `None` once a later wait has taken this one's place.
    pub(crate) async fn next(&mut self) -> Option<Vec<Endpoint>> {
        self.players.recv().await
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        let mut hosts = self.waiting.hosts.lock();
        // It is closed if its sender has been replaced, and the place is then another's.
        if !self.players.is_closed() {
            hosts.remove(&(self.id.endpoint, self.registration));
        }
        shrink(&mut hosts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::listing;

    #[tokio::test]
    async fn a_later_wait_takes_the_place_and_holds_only_so_many() {
        let waiting = Arc::new(Waiting::new(Metrics::new().unwrap().into()));
        let host = listing("game", "192.0.2.1:7777");
        let enter = || waiting.enter(host.id.clone(), host.registration);
        let (mut first, second) = (enter(), enter());
        assert_eq!(first.next().await, None);
        drop(first);

        let (endpoint, registration) = (host.id.endpoint, host.registration);
        let deliver = |_: &usize| {
            waiting.deliver(Introduction { host: endpoint, registration, addresses: Vec::new() })
        };
        assert_eq!((0..1000).filter(deliver).count(), MOST_UNREAD);
        drop(second);
        assert!(waiting.is_empty());
    }
}
