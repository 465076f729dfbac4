//! What an adapter can do with one datagram. Every way to send is here, and each goes to the
//! sender, from the address that it asked.

use std::net::UdpSocket;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::mmsg::{Outbox, Path};
use crate::gate::{Allowance, Policy, Sanctions};
use crate::metrics::{Carrier, Dropped, Held, Message, Metrics};
use crate::model::{Code, Endpoint, Timestamp};
use crate::tracker::Tracker;
use crate::wire::Signer;

/// An address that has proved nothing gets at most this many times the bytes that it sent.
const MAX_AMPLIFICATION: usize = 3;

/// What the datagrams of one batch share.
pub(super) struct Batch<'a> {
    pub tracker: &'a Arc<Tracker>,
    pub policy: &'a Policy,
    pub sanctions: &'a Sanctions,
    pub signer: &'a Signer,
    pub now: Timestamp,
    pub socket: &'a Arc<UdpSocket>,
    pub runtime: &'a Handle,
}

pub(super) struct Exchange<'a> {
    pub batch: &'a Batch<'a>,
    /// The real sender, which behind a proxy is not the peer.
    pub client: Endpoint,
    pub payload: &'a [u8],
    pub(super) path: Path,
    pub(super) outbox: &'a mut Outbox,
}

/// How a datagram ended.
pub(super) struct Answer<Reply> {
    pub refusal: Option<Code>,
    pub reply: Option<Reply>,
}

impl<Reply: AsRef<[u8]>> Answer<Reply> {
    pub(super) fn ok(reply: Reply) -> Self {
        Self { refusal: None, reply: Some(reply) }
    }

    pub(super) fn silent(refusal: Option<Code>) -> Self {
        Self { refusal, reply: None }
    }

    /// Counts the datagram, and gives the reply unless it would make Muster an amplifier.
    fn settle(&self, message: Message, request_length: usize, metrics: &Metrics) -> Option<&[u8]> {
        metrics.count(message, self.refusal);
        self.reply
            .as_ref()
            .map(Reply::as_ref)
            .filter(|reply| reply.len() <= request_length * MAX_AMPLIFICATION)
    }
}

/// Bounds the datagrams that wait for the store. Each protocol has its own, so that a flood of one
/// cannot shut out another.
pub(super) struct Queue(Arc<Semaphore>);

impl Queue {
    pub(super) fn new(length: usize) -> Self {
        Self(Arc::new(Semaphore::new(length)))
    }
}

impl Default for Queue {
    fn default() -> Self {
        Self::new(4096)
    }
}

impl Exchange<'_> {
    pub(super) fn spend(&self, allowance: Allowance) -> Result<(), Dropped> {
        self.batch.policy.spend(allowance, self.client.ip).map_err(|_| Dropped::RateLimited)
    }

    pub(super) fn answer(&mut self, message: Message, answer: &Answer<impl AsRef<[u8]>>) {
        if let Some(reply) = answer.settle(message, self.payload.len(), &self.batch.tracker.metrics)
        {
            self.outbox.push(self.path, reply);
        }
    }

    /// Answers once `work` has been to the store, without holding up the batch.
    pub(super) fn answer_later<Reply: AsRef<[u8]>>(
        &self,
        message: Message,
        queue: &Queue,
        work: impl Future<Output = Answer<Reply>> + Send + 'static,
    ) -> Result<(), Dropped> {
        let metrics = self.batch.tracker.metrics.clone();
        let back = self.way_back();
        let request_length = self.payload.len();
        self.later(queue, async move {
            if let Some(reply) = work.await.settle(message, request_length, &metrics) {
                back.send(&metrics, |send| send(reply));
            }
        })
    }

    /// Runs `work` off this thread, if the queue has room. It must count the datagram.
    pub(super) fn later(
        &self,
        queue: &Queue,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), Dropped> {
        let place = queue.0.clone().try_acquire_owned().map_err(|_| Dropped::Overloaded)?;
        let pending = Held::new(&self.batch.tracker.metrics.udp_writes_pending, 1);
        let task = async move {
            work.await;
            drop((place, pending));
        };
        self.batch.tracker.work.spawn_on(task, self.batch.runtime);
        Ok(())
    }

    /// Sends without the limit on amplification. The caller must have proof of the address, or
    /// have charged the bytes to a budget.
    pub(super) fn send_unbounded(&mut self, datagram: &[u8]) {
        self.outbox.push(self.path, datagram);
    }

    pub(super) fn way_back(&self) -> WayBack {
        WayBack { socket: self.batch.socket.clone(), path: self.path }
    }
}

/// The way to a datagram's sender, for use after its batch has gone.
pub(super) struct WayBack {
    socket: Arc<UdpSocket>,
    path: Path,
}

impl WayBack {
    /// Sends every datagram that `write` passes to its argument, as `send_unbounded` does.
    pub(super) fn send(&self, metrics: &Metrics, write: impl FnOnce(&mut dyn FnMut(&[u8]))) {
        let mut outbox = Outbox::default();
        write(&mut |datagram| outbox.push(self.path, datagram));
        flush(&mut outbox, &self.socket, metrics);
    }
}

pub(super) fn flush(outbox: &mut Outbox, socket: &UdpSocket, metrics: &Metrics) {
    metrics.sent_bytes[Carrier::Udp].inc_by(outbox.bytes() as u64);
    let failed = outbox.flush(socket);
    if failed > 0 {
        metrics.udp_dropped[Dropped::Unsendable].inc_by(failed as u64);
    }
}
