//! The UDP listener. Each worker has its own thread and socket, and handles datagrams in batches. A ping from
//! a server that is already listed is handled without allocating memory.

use std::io;
use std::net::{Shutdown, UdpSocket};
use std::sync::Arc;

use arrayvec::ArrayVec;
use socket2::SockRef;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::metrics::{DropReason, TrafficProtocol};
use crate::model::{Endpoint, Protocol};
use crate::net::udp::{self, BATCH, Datagram, Inbox, Outbox, Socket};
use crate::protocols::datagram::{self, BatchContext, DatagramAdapter, DatagramExchange};
use crate::tracker::Tracker;

/// Passes each datagram to the adapter for its protocol, which is recognized by the datagram's first (magic)
/// bytes. Every UDP port accepts all enabled protocols.
pub(crate) struct DatagramDispatcher(Vec<(Protocol, &'static [u8], Arc<dyn DatagramAdapter>)>);

impl DatagramDispatcher {
    pub(crate) fn new(adapters: Vec<(Protocol, Arc<dyn DatagramAdapter>)>) -> Arc<Self> {
        let with_magic = |(protocol, adapter): (_, Arc<dyn DatagramAdapter>)| {
            (protocol, adapter.magic(), adapter)
        };
        Arc::new(Self(adapters.into_iter().map(with_magic).collect()))
    }

    /// Returns the datagram's real sender, its payload without any PROXY header, and its protocol's adapter.
    fn route<'a>(
        &self,
        batch: &BatchContext<'_>,
        datagram: &Datagram<'a>,
    ) -> Result<(Endpoint, &'a [u8], &dyn DatagramAdapter), DropReason> {
        let peer = datagram.path.peer.into();
        let payload = datagram.payload.ok_or(DropReason::Malformed)?;
        let (client, payload) =
            batch.policy.proxies.unwrap_datagram(peer, payload).ok_or(DropReason::ProxyHeader)?;
        let matched = self.0.iter().find(|(_, magic, _)| payload.starts_with(magic));
        let (protocol, _, adapter) =
            matched.filter(|_| client.port != 0).ok_or(DropReason::Malformed)?;
        batch
            .policy
            .is_enabled(*protocol)
            .then_some((client, payload, &**adapter))
            .ok_or(DropReason::Disabled)
    }

    fn handle<'a>(
        &self,
        batch: &BatchContext<'_>,
        datagrams: impl Iterator<Item = Datagram<'a>>,
        outbox: &mut Outbox,
    ) {
        let metrics = batch.tracker.metrics();
        let mut routed = ArrayVec::<_, BATCH>::new();
        let mut bytes = 0;
        for datagram in datagrams {
            bytes += datagram.payload.map_or(0, <[u8]>::len);
            match self.route(batch, &datagram) {
                Ok((client, payload, adapter)) => {
                    routed.push((datagram.path, client, payload, adapter))
                }
                Err(reason) => metrics.udp_dropped[reason].inc(),
            }
        }
        metrics.received_bytes[TrafficProtocol::Udp].inc_by(bytes as u64);

        // Each step below (ban check, prefetch, handling) runs over the whole batch before the next starts.
        // The CPU can then overlap the cache misses of different datagrams.
        let admitted = routed.len();
        let is_blocked = batch.tracker.gate().blocked_hosts();
        routed.retain(|(_, client, ..)| !is_blocked(client.ip));
        metrics.udp_dropped[DropReason::Banned].inc_by((admitted - routed.len()) as u64);
        if routed.len() > 1 {
            let renewals: ArrayVec<_, BATCH> = routed
                .iter()
                .filter_map(|&(_, client, payload, adapter)| adapter.prefetch_hint(client, payload))
                .collect();
            for &(server, limit_kind) in &renewals {
                batch.policy.prefetch(limit_kind, server.ip);
            }
            batch.tracker.registry().prefetch(renewals.iter().map(|&(server, _)| server));
        }
        for (path, client, payload, adapter) in routed {
            if let Err(reason) =
                adapter.handle(&mut DatagramExchange::new(batch, client, payload, path, outbox))
            {
                metrics.udp_dropped[reason].inc();
            }
        }
    }
}

/// Serves `socket` on a dedicated thread until the tracker stops.
pub(crate) async fn serve(
    socket: UdpSocket,
    dispatcher: Arc<DatagramDispatcher>,
    tracker: Arc<Tracker>,
) -> anyhow::Result<()> {
    let socket = Arc::new(udp::prepare(socket)?);
    let stopping = tracker.stopping().clone();
    let (report, mut ended) = oneshot::channel();
    let worker =
        UdpWorker { socket: socket.clone(), dispatcher, tracker, runtime: Handle::current() };
    std::thread::Builder::new().name("udp".into()).spawn(move || report.send(worker.run()))?;
    tokio::select! {
        result = &mut ended => Ok(result??),
        () = stopping.cancelled() => {
            // Shutting down the socket wakes the worker from its blocking read. On a UDP socket, Linux
            // returns a "not connected" error but still wakes the reader, so the error is ignored.
            let socket: &UdpSocket = &socket;
            let _ = SockRef::from(socket).shutdown(Shutdown::Read);
            Ok(ended.await??)
        }
    }
}

struct UdpWorker {
    socket: Arc<Socket>,
    dispatcher: Arc<DatagramDispatcher>,
    tracker: Arc<Tracker>,
    runtime: Handle,
}

impl UdpWorker {
    fn run(self) -> io::Result<()> {
        let Self { socket, dispatcher, tracker, runtime } = &self;
        let metrics = tracker.metrics();
        let stopping = tracker.stopping().child_token();
        let mut inbox = Inbox::new();
        let mut outbox = Outbox::default();
        loop {
            let drops_before = inbox.kernel_drops;
            let datagrams = match inbox.receive(socket) {
                _ if stopping.is_cancelled() => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            };
            let policy = tracker.gate().policy();
            let signer = tracker.gate().signer();
            let (now, monotonic_now) = (tracker.now(), tracker.monotonic_now());
            let batch = BatchContext {
                tracker,
                policy: &policy,
                signer: &signer,
                now,
                monotonic_now,
                socket,
                runtime,
            };
            dispatcher.handle(&batch, datagrams, &mut outbox);
            datagram::flush(&mut outbox, socket, metrics);
            metrics.udp_dropped[DropReason::Kernel]
                .inc_by(inbox.kernel_drops.wrapping_sub(drops_before).into());
        }
    }
}
