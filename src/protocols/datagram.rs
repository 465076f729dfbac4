//! The interface between the UDP workers and the adapters of the datagram protocols. Adapters can send only
//! through the types in this file, which always send to the datagram's sender, from the local address at
//! which the datagram arrived.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::runtime::Handle;

use super::queue::PendingDatagramLimit;
use crate::gate::{AccessPolicy, RateLimitKind};
use crate::metrics::{DropReason, GaugeGuard, Metrics, RequestCounter, TrafficProtocol};
use crate::model::{Endpoint, ErrorCode, Listing, MonotonicTime, Signer, Timestamp};
use crate::net::udp::{DatagramPath, Outbox, Socket};
use crate::registry::RenewalResult;
use crate::tracker::Tracker;

/// A reply to an unverified address may be at most this many times the size of the request. This limits
/// amplification attacks that use forged source addresses.
const MAX_AMPLIFICATION: usize = 3;

/// The handler of one datagram protocol. It decodes datagrams with the protocol's codec and calls the
/// tracker.
pub(crate) trait DatagramAdapter: Send + Sync {
    /// Returns the bytes with which every datagram of this protocol begins.
    fn magic(&self) -> &'static [u8];

    /// Guesses which server the datagram renews and which rate limit it is charged to, so that the worker can
    /// prefetch both into the CPU cache. The guess need not be verified, because a wrong one only wastes
    /// time.
    fn prefetch_hint(
        &self,
        _client: Endpoint,
        _payload: &[u8],
    ) -> Option<(Endpoint, RateLimitKind)> {
        None
    }

    /// Handles one datagram. It either answers through `exchange`, which also counts the datagram in the
    /// metrics, or returns the reason for dropping it. It runs on a UDP worker thread, so it must not block.
    fn handle(&self, exchange: &mut DatagramExchange<'_>) -> Result<(), DropReason>;
}

/// The state that is shared by all the datagrams that a worker received in one batch.
pub(crate) struct BatchContext<'a> {
    pub tracker: &'a Arc<Tracker>,
    pub policy: &'a AccessPolicy,
    pub signer: &'a Signer,
    pub now: Timestamp,
    pub monotonic_now: MonotonicTime,
    pub socket: &'a Arc<Socket>,
    pub runtime: &'a Handle,
}

/// One received datagram, with the means to reply to it.
pub(crate) struct DatagramExchange<'a> {
    pub batch: &'a BatchContext<'a>,
    /// The address of the real sender. Behind a proxy, it comes from the PROXY header and not from the
    /// socket.
    pub client: Endpoint,
    pub payload: &'a [u8],
    path: DatagramPath,
    outbox: &'a mut Outbox,
}

/// The outcome of handling a datagram: the error code to count, if it was refused, and the reply to send, if
/// any.
pub(crate) struct DatagramAnswer<Reply> {
    pub refusal: Option<ErrorCode>,
    pub reply: Option<Reply>,
}

impl<Reply: AsRef<[u8]>> DatagramAnswer<Reply> {
    pub(crate) fn ok(reply: Reply) -> Self {
        Self { refusal: None, reply: Some(reply) }
    }

    pub(crate) fn silent(refusal: Option<ErrorCode>) -> Self {
        Self { refusal, reply: None }
    }

    /// Counts the datagram, and returns the reply unless it is over [`MAX_AMPLIFICATION`] times the request's
    /// size.
    fn count_and_limit_reply(
        &self,
        counter: &RequestCounter,
        request_length: usize,
    ) -> Option<&[u8]> {
        counter.count(self.refusal);
        self.reply
            .as_ref()
            .map(Reply::as_ref)
            .filter(|reply| reply.len() <= request_length * MAX_AMPLIFICATION)
    }
}

impl<'a> DatagramExchange<'a> {
    pub(crate) fn new(
        batch: &'a BatchContext<'a>,
        client: Endpoint,
        payload: &'a [u8],
        path: DatagramPath,
        outbox: &'a mut Outbox,
    ) -> Self {
        Self { batch, client, payload, path, outbox }
    }

    /// Charges the datagram to one of the sender's rate limits, and fails if that limit is exceeded.
    pub(crate) fn spend(&self, limit_kind: RateLimitKind) -> Result<(), DropReason> {
        self.batch.policy.spend(limit_kind, self.client.ip).map_err(|_| DropReason::RateLimited)
    }

    pub(crate) fn answer(
        &mut self,
        counter: &RequestCounter,
        answer: &DatagramAnswer<impl AsRef<[u8]>>,
    ) {
        if let Some(reply) = answer.count_and_limit_reply(counter, self.payload.len()) {
            self.outbox.push(self.path, reply);
        }
    }

    /// Renews a listing without waiting for the store, if this front end has it and `owns` confirms that it
    /// is the sender's. Replies with `pong`, unless the store is unreachable and may have expired the
    /// listing.
    ///
    /// Returns false if there is no such listing. Nothing has then been sent or counted, and the caller
    /// should ask the store.
    pub(crate) fn renew(
        &mut self,
        (game, endpoint): (&str, Endpoint),
        owns: impl FnOnce(&Listing) -> bool,
        counter: &RequestCounter,
        pong: impl AsRef<[u8]>,
    ) -> bool {
        let answer = match self.batch.tracker.registry().renew(
            game,
            endpoint,
            self.batch.monotonic_now,
            owns,
        ) {
            RenewalResult::Listed => DatagramAnswer::ok(pong),
            RenewalResult::Unconfirmed => DatagramAnswer::silent(Some(ErrorCode::StoreUnavailable)),
            RenewalResult::Unknown => return false,
        };
        self.answer(counter, &answer);
        true
    }

    /// Runs `work`, which may wait for the store, in its own task and then sends its answer. The rest of the
    /// batch does not wait for it.
    pub(crate) fn answer_later<Reply: AsRef<[u8]>>(
        &self,
        counter: &RequestCounter,
        queue: &PendingDatagramLimit,
        work: impl Future<Output = DatagramAnswer<Reply>> + Send + 'static,
    ) -> Result<(), DropReason> {
        let (tracker, counter) = (self.batch.tracker.clone(), counter.clone());
        let reply_path = self.reply_path();
        let request_length = self.payload.len();
        let (own_queue, came_at) = (queue.clone(), self.batch.monotonic_now);
        let send = move |answer: DatagramAnswer<Reply>| {
            if answer.refusal == Some(ErrorCode::StoreUnavailable) {
                own_queue.shorten(came_at);
            }
            if let Some(reply) = answer.count_and_limit_reply(&counter, request_length) {
                reply_path.send(tracker.metrics(), |send| send(reply));
            }
        };
        self.spawn(queue, work.map(send))
    }

    /// Runs `work` on the async runtime, or drops the datagram if `queue` is full. `work` itself must count
    /// the datagram in the metrics.
    pub(crate) fn spawn(
        &self,
        queue: &PendingDatagramLimit,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), DropReason> {
        let permit = queue.enter(self.batch.monotonic_now).ok_or(DropReason::Overloaded)?;
        let pending = GaugeGuard::new(&self.batch.tracker.metrics().udp_writes_pending, 1);
        // An `async` block that awaited `work` would hold two copies of it, in each of thousands of tasks.
        let task = work.map(|()| drop((permit, pending)));
        self.batch.tracker.work().spawn_on(task, self.batch.runtime);
        Ok(())
    }

    pub(crate) fn reply_path(&self) -> ReplyPath {
        ReplyPath { socket: self.batch.socket.clone(), path: self.path }
    }
}

/// The socket and addresses that are needed to reply to a datagram after its batch has been processed.
pub(crate) struct ReplyPath {
    socket: Arc<Socket>,
    path: DatagramPath,
}

impl ReplyPath {
    /// Calls `write` with a callback, and sends every datagram that is passed to that callback. The
    /// amplification limit is not applied here, so the caller must have verified the address or charged the
    /// bytes to a byte rate limit.
    pub(crate) fn send(&self, metrics: &Metrics, write: impl FnOnce(&mut dyn FnMut(&[u8]))) {
        let mut outbox = Outbox::default();
        write(&mut |datagram| outbox.push(self.path, datagram));
        flush(&mut outbox, &self.socket, metrics);
    }
}

pub(crate) fn flush(outbox: &mut Outbox, socket: &Socket, metrics: &Metrics) {
    metrics.sent_bytes[TrafficProtocol::Udp].inc_by(outbox.bytes() as u64);
    let failed = outbox.flush(socket);
    if failed > 0 {
        metrics.udp_dropped[DropReason::Unsendable].inc_by(failed as u64);
    }
}
