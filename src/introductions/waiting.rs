//! Tracks the hosts that are waiting on this front end to be told about joining players.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use super::message::{HostEvent, HostNotice, JoinEvent, JoinId};
use crate::metrics::{DeliveryResult, GaugeGuard, Metrics};
use crate::model::{Endpoint, ListingId, RegistrationId, shrink};

/// The maximum number of introductions queued for a host that has stopped reading. Further ones are dropped,
/// and those players send their tickets again.
const MOST_UNREAD: usize = 256;

/// How many of a host's joins are remembered, so that a repeated ticket is not counted as another join.
const JOINS_REMEMBERED: usize = 256;

struct HostChannel {
    events: mpsc::Sender<HostEvent>,
    /// The joins that have been counted, with the newest last.
    counted: VecDeque<JoinId>,
}

/// The table of waiting hosts, with a channel to each one.
pub(super) struct WaitingHosts {
    hosts: Mutex<HashMap<(Endpoint, RegistrationId), HostChannel>>,
    entered: Notify,
    metrics: Arc<Metrics>,
}

/// One host's handle for receiving introductions. Dropping it removes the host from [`WaitingHosts`].
pub(crate) struct WaitingHost {
    pub id: ListingId,
    pub registration: RegistrationId,
    players: mpsc::Receiver<HostEvent>,
    waiting: Arc<WaitingHosts>,
    _counted: GaugeGuard,
}

impl WaitingHosts {
    pub(super) fn new(metrics: Arc<Metrics>) -> Self {
        Self { hosts: Mutex::default(), entered: Notify::new(), metrics }
    }

    pub(super) fn enter(
        self: &Arc<Self>,
        id: ListingId,
        registration: RegistrationId,
    ) -> WaitingHost {
        let (events, players) = mpsc::channel(MOST_UNREAD);
        self.hosts
            .lock()
            .insert((id.endpoint, registration), HostChannel { events, counted: VecDeque::new() });
        self.entered.notify_one();
        let _counted = GaugeGuard::new(&self.metrics.waiting_hosts, 1);
        WaitingHost { id, registration, players, waiting: self.clone(), _counted }
    }

    /// Queues the introduction for its host. Returns false if the host is not waiting on this front end, or
    /// if its queue is full.
    pub(super) fn deliver(
        &self,
        HostNotice { host, registration, join, event }: HostNotice,
    ) -> bool {
        let mut hosts = self.hosts.lock();
        let Some(HostChannel { events, counted }) = hosts.get_mut(&(host, registration)) else {
            return false;
        };
        let HostEvent::Join(JoinEvent { relayed, .. }) = &event else {
            return events.try_send(event).is_ok();
        };
        let is_relayed = relayed.is_some();
        let result = match events.try_send(event) {
            Err(_) => DeliveryResult::Dropped,
            Ok(()) if is_relayed => DeliveryResult::Relayed,
            Ok(()) => DeliveryResult::Delivered,
        };
        if !counted.contains(&join) {
            if counted.len() == JOINS_REMEMBERED {
                counted.pop_front();
            }
            counted.push_back(join);
            self.metrics.introductions[result].inc();
        }
        result != DeliveryResult::Dropped
    }

    pub(super) fn is_empty(&self) -> bool {
        self.hosts.lock().is_empty()
    }

    /// Waits until at least one host is waiting. Only one task may call this, because `enter` wakes only one.
    pub(super) async fn until_any(&self) {
        while self.is_empty() {
            self.entered.notified().await;
        }
    }
}

impl WaitingHost {
    /// Returns the next event, or `None` once a newer wait by the same host has replaced this one.
    pub(crate) async fn next(&mut self) -> Option<HostEvent> {
        self.players.recv().await
    }
}

impl Drop for WaitingHost {
    fn drop(&mut self) {
        let mut hosts = self.waiting.hosts.lock();
        // A closed channel means that a newer wait has replaced this one's table entry, which must then stay.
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
        let waiting = Arc::new(WaitingHosts::new(Metrics::new().unwrap().into()));
        let host = listing("game", "192.0.2.1:7777");
        let enter = || waiting.enter(host.id.clone(), host.registration);
        let (mut first, second) = (enter(), enter());
        assert_eq!(first.next().await, None);
        drop(first);

        let (endpoint, registration) = (host.id.endpoint, host.registration);
        let deliver = |_: &usize| {
            let event = HostEvent::Join(JoinEvent { addresses: Vec::new(), relayed: None });
            waiting.deliver(HostNotice { host: endpoint, registration, join: [0; 8], event })
        };
        assert_eq!((0..1000).filter(deliver).count(), MOST_UNREAD);
        drop(second);
        assert!(waiting.is_empty());
    }
}
