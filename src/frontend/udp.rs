//! The datagram path: a thread and a socket for each worker, and no allocation for a known ping.

use std::io;
use std::net::{Shutdown, UdpSocket};
use std::sync::Arc;

use arrayvec::ArrayVec;
use socket2::SockRef;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::metrics::{Carrier, Dropped};
use crate::model::{Endpoint, Protocol};
use crate::net::udp::{self, BATCH, Datagram, Inbox, Outbox, Socket};
use crate::protocols::datagram::{self, Batch, DatagramAdapter, Exchange};
use crate::tracker::Tracker;

/// Takes each datagram to the adapter of its protocol. Every UDP port speaks them all.
pub(crate) struct Dispatcher(Vec<(Protocol, &'static [u8], Arc<dyn DatagramAdapter>)>);

impl Dispatcher {
    pub(crate) fn new(adapters: Vec<(Protocol, Arc<dyn DatagramAdapter>)>) -> Arc<Self> {
        let with_magic = |(protocol, adapter): (_, Arc<dyn DatagramAdapter>)| {
            (protocol, adapter.magic(), adapter)
        };
        Arc::new(Self(adapters.into_iter().map(with_magic).collect()))
    }

    /// The datagram's real sender, its payload, and the adapter of its protocol.
    fn route<'a>(
        &self,
        batch: &Batch<'_>,
        datagram: &Datagram<'a>,
    ) -> Result<(Endpoint, &'a [u8], &dyn DatagramAdapter), Dropped> {
        let peer = datagram.path.peer.into();
        let payload = datagram.payload.ok_or(Dropped::Malformed)?;
        let (client, payload) =
            batch.policy.proxies.unwrap_datagram(peer, payload).ok_or(Dropped::ProxyHeader)?;
        let speaker = self.0.iter().find(|(_, magic, _)| payload.starts_with(magic));
        let (protocol, _, adapter) =
            speaker.filter(|_| client.port != 0).ok_or(Dropped::Malformed)?;
        batch
            .policy
            .speaks(*protocol)
            .then_some((client, payload, &**adapter))
            .ok_or(Dropped::Disabled)
    }

    fn handle<'a>(
        &self,
        batch: &Batch<'_>,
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
        metrics.received_bytes[Carrier::Udp].inc_by(bytes as u64);

        // Each step runs over the whole batch, so that its waits for memory overlap.
        let admitted = routed.len();
        let is_barred = batch.tracker.gate().barred_hosts();
        routed.retain(|(_, client, ..)| !is_barred(client.ip));
        metrics.udp_dropped[Dropped::Banned].inc_by((admitted - routed.len()) as u64);
        if routed.len() > 1 {
            let renewals: ArrayVec<_, BATCH> = routed
                .iter()
                .filter_map(|&(_, client, payload, adapter)| adapter.renews(client, payload))
                .collect();
            for &(server, allowance) in &renewals {
                batch.policy.prefetch(allowance, server.ip);
            }
            batch.tracker.registry().prefetch(renewals.iter().map(|&(server, _)| server));
        }
        for (path, client, payload, adapter) in routed {
            if let Err(reason) =
                adapter.handle(&mut Exchange::new(batch, client, payload, path, outbox))
            {
                metrics.udp_dropped[reason].inc();
            }
        }
    }
}

/// Serves `socket` on a thread of its own until the tracker stops.
pub(crate) async fn serve(
    socket: UdpSocket,
    dispatcher: Arc<Dispatcher>,
    tracker: Arc<Tracker>,
) -> anyhow::Result<()> {
    let socket = Arc::new(udp::prepare(socket)?);
    let stopping = tracker.stopping().clone();
    let (report, mut ended) = oneshot::channel();
    let worker = Worker { socket: socket.clone(), dispatcher, tracker, runtime: Handle::current() };
    std::thread::Builder::new().name("udp".into()).spawn(move || report.send(worker.run()))?;
    tokio::select! {
        result = &mut ended => Ok(result??),
        () = stopping.cancelled() => {
            // This wakes the thread from its blocking read. Linux returns "not connected" for a UDP
            // socket, but does it all the same.
            let socket: &UdpSocket = &socket;
            let _ = SockRef::from(socket).shutdown(Shutdown::Read);
            Ok(ended.await??)
        }
    }
}

struct Worker {
    socket: Arc<Socket>,
    dispatcher: Arc<Dispatcher>,
    tracker: Arc<Tracker>,
    runtime: Handle,
}

impl Worker {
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
            let (now, moment) = (tracker.now(), tracker.moment());
            let batch =
                Batch { tracker, policy: &policy, signer: &signer, now, moment, socket, runtime };
            dispatcher.handle(&batch, datagrams, &mut outbox);
            datagram::flush(&mut outbox, socket, metrics);
            metrics.udp_dropped[Dropped::Kernel]
                .inc_by(inbox.kernel_drops.wrapping_sub(drops_before).into());
        }
    }
}
