//! What an adapter can do with one datagram. Every way to send is here, and each goes to the
//! sender, from the address that it asked.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::queue::Queue;
use crate::gate::{Allowance, Policy};
use crate::metrics::{Carrier, Dropped, Held, Metrics, RequestCounter};
use crate::model::{Code, Endpoint, Listing, Moment, Signer, Timestamp};
use crate::net::udp::{Outbox, Path, Socket};
use crate::registry::Renewal;
use crate::tracker::Tracker;

/// An address that has proved nothing gets at most this many times the bytes that it sent.
const MAX_AMPLIFICATION: usize = 3;

/// Joins a datagram protocol's codec to the tracker.
pub(crate) trait DatagramAdapter: Send + Sync {
    /// The bytes with which its datagrams begin.
    fn magic(&self) -> &'static [u8];

    /// The server that the datagram probably renews and the allowance that it spends, so that both
    /// can be prefetched. Nothing need be checked: a wrong guess costs only time.
    fn renews(&self, _client: Endpoint, _payload: &[u8]) -> Option<(Endpoint, Allowance)> {
        None
    }

    /// Either answers through `exchange`, which counts the datagram, or says why it was dropped. It
    /// runs on a UDP worker, so it must not wait.
    fn handle(&self, exchange: &mut Exchange<'_>) -> Result<(), Dropped>;
}

/// What the datagrams of one batch share.
pub(crate) struct Batch<'a> {
    pub tracker: &'a Arc<Tracker>,
    pub policy: &'a Policy,
    pub signer: &'a Signer,
    pub now: Timestamp,
    pub moment: Moment,
    pub socket: &'a Arc<Socket>,
    pub runtime: &'a Handle,
}

pub(crate) struct Exchange<'a> {
    pub batch: &'a Batch<'a>,
    /// The real sender, which behind a proxy is not the peer.
    pub client: Endpoint,
    pub payload: &'a [u8],
    path: Path,
    outbox: &'a mut Outbox,
}

/// How a datagram ended.
pub(crate) struct Answer<Reply> {
    pub refusal: Option<Code>,
    pub reply: Option<Reply>,
}

impl<Reply: AsRef<[u8]>> Answer<Reply> {
    pub(crate) fn ok(reply: Reply) -> Self {
        Self { refusal: None, reply: Some(reply) }
    }

    pub(crate) fn silent(refusal: Option<Code>) -> Self {
        Self { refusal, reply: None }
    }

    /// Counts the datagram, and gives the reply unless it would make Muster an amplifier.
    fn settle(&self, counter: &RequestCounter, request_length: usize) -> Option<&[u8]> {
        counter.count(self.refusal);
        self.reply
            .as_ref()
            .map(Reply::as_ref)
            .filter(|reply| reply.len() <= request_length * MAX_AMPLIFICATION)
    }
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(
        batch: &'a Batch<'a>,
        client: Endpoint,
        payload: &'a [u8],
        path: Path,
        outbox: &'a mut Outbox,
    ) -> Self {
        Self { batch, client, payload, path, outbox }
    }

    pub(crate) fn spend(&self, allowance: Allowance) -> Result<(), Dropped> {
        self.batch.policy.spend(allowance, self.client.ip).map_err(|_| Dropped::RateLimited)
    }

    pub(crate) fn answer(&mut self, counter: &RequestCounter, answer: &Answer<impl AsRef<[u8]>>) {
        if let Some(reply) = answer.settle(counter, self.payload.len()) {
            self.outbox.push(self.path, reply);
        }
    }

    /// Renews the listing if this front end knows it and the sender `owns` it, and then answers with
    /// `pong` if that would be true. After `false`, nothing is answered or counted: ask the store.
    pub(crate) fn renew(
        &mut self,
        (game, endpoint): (&str, Endpoint),
        owns: impl FnOnce(&Listing) -> bool,
        counter: &RequestCounter,
        pong: impl AsRef<[u8]>,
    ) -> bool {
        let answer =
            match self.batch.tracker.registry().renew(game, endpoint, self.batch.moment, owns) {
                Renewal::Listed => Answer::ok(pong),
                Renewal::InDoubt => Answer::silent(Some(Code::StoreUnavailable)),
                Renewal::Unknown => return false,
            };
        self.answer(counter, &answer);
        true
    }

    /// Answers once `work` has been to the store, without holding up the batch.
    pub(crate) fn answer_later<Reply: AsRef<[u8]>>(
        &self,
        counter: &RequestCounter,
        queue: &Queue,
        work: impl Future<Output = Answer<Reply>> + Send + 'static,
    ) -> Result<(), Dropped> {
        let (tracker, counter) = (self.batch.tracker.clone(), counter.clone());
        let reply_path = self.reply_path();
        let request_length = self.payload.len();
        let (own_queue, came_at) = (queue.clone(), self.batch.moment);
        self.later(queue, async move {
            let answer = work.await;
            if answer.refusal == Some(Code::StoreUnavailable) {
                own_queue.shorten(came_at);
            }
            if let Some(reply) = answer.settle(&counter, request_length) {
                reply_path.send(tracker.metrics(), |send| send(reply));
            }
        })
    }

    /// Runs `work` off this thread, if the queue has room. It must count the datagram.
    pub(crate) fn later(
        &self,
        queue: &Queue,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), Dropped> {
        let permit = queue.enter(self.batch.moment).ok_or(Dropped::Overloaded)?;
        let pending = Held::new(&self.batch.tracker.metrics().udp_writes_pending, 1);
        let task = async move {
            work.await;
            drop((permit, pending));
        };
        self.batch.tracker.work().spawn_on(task, self.batch.runtime);
        Ok(())
    }

    pub(crate) fn reply_path(&self) -> ReplyPath {
        ReplyPath { socket: self.batch.socket.clone(), path: self.path }
    }
}

/// The way to a datagram's sender, for use after its batch has gone.
pub(crate) struct ReplyPath {
    socket: Arc<Socket>,
    path: Path,
}

impl ReplyPath {
    /// Sends every datagram that `write` passes to its argument, without the limit on
    /// amplification. The caller must have proof of the address, or have charged the bytes to a budget.
    pub(crate) fn send(&self, metrics: &Metrics, write: impl FnOnce(&mut dyn FnMut(&[u8]))) {
        let mut outbox = Outbox::default();
        write(&mut |datagram| outbox.push(self.path, datagram));
        flush(&mut outbox, &self.socket, metrics);
    }
}

pub(crate) fn flush(outbox: &mut Outbox, socket: &Socket, metrics: &Metrics) {
    metrics.sent_bytes[Carrier::Udp].inc_by(outbox.bytes() as u64);
    let failed = outbox.flush(socket);
    if failed > 0 {
        metrics.udp_dropped[Dropped::Unsendable].inc_by(failed as u64);
    }
}
