//! The datagram path: a thread and a socket for each worker, and no allocation for a known ping.

mod exchange;
mod mmsg;
mod native;
mod quake3;
mod red_faction;

use std::io;
use std::net::{Shutdown, UdpSocket};
use std::sync::Arc;

use arrayvec::ArrayVec;
use socket2::SockRef;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use self::exchange::{Batch, Exchange};
use self::mmsg::{BATCH, Datagram, Inbox, Outbox};
use crate::metrics::{Carrier, Dropped};
use crate::model::{Endpoint, Protocol};
use crate::tracker::Tracker;

/// Joins one codec in `wire` to the tracker.
trait Adapter: Send + Sync {
    /// The protocol, and the bytes with which its datagrams begin.
    fn speaks(&self) -> (Protocol, &'static [u8]);

    /// The server that the datagram probably renews. It is only a hint, and nothing is checked.
    fn renews(&self, _client: Endpoint, _payload: &[u8]) -> Option<Endpoint> {
        None
    }

    /// Either answers through `exchange`, which counts the datagram, or says why it was dropped.
    fn handle(&self, exchange: &mut Exchange<'_>) -> Result<(), Dropped>;
}

/// The datagram protocols, which every UDP port speaks.
pub(crate) struct Protocols(Vec<(Protocol, &'static [u8], Arc<dyn Adapter>)>);

impl Protocols {
    pub(crate) fn new(tracker: &Arc<Tracker>) -> Arc<Self> {
        let adapters: [Arc<dyn Adapter>; _] = [
            Arc::new(native::Native::default()),
            red_faction::RedFaction::start(tracker),
            Arc::new(quake3::Quake3::default()),
        ];
        Arc::new(Self(
            adapters.map(|adapter| (adapter.speaks().0, adapter.speaks().1, adapter)).into(),
        ))
    }

    /// The datagram's real sender, its payload, and the adapter of its protocol.
    fn route<'a>(
        &self,
        batch: &Batch<'_>,
        datagram: &Datagram<'a>,
    ) -> Result<(Endpoint, &'a [u8], &dyn Adapter), Dropped> {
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
        let Tracker { metrics, mirror, .. } = &**batch.tracker;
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
        routed.retain(|(_, client, ..)| !batch.sanctions.bars(client.ip, batch.policy));
        metrics.udp_dropped[Dropped::Banned].inc_by((admitted - routed.len()) as u64);
        if routed.len() > 1 {
            mirror.roster.warm(
                routed
                    .iter()
                    .filter_map(|&(_, client, payload, adapter)| adapter.renews(client, payload)),
            );
        }
        for (path, client, payload, adapter) in routed {
            if let Err(reason) =
                adapter.handle(&mut Exchange { batch, client, payload, path, outbox })
            {
                metrics.udp_dropped[reason].inc();
            }
        }
    }
}

/// Serves `socket` on a thread of its own until the tracker stops.
pub(crate) async fn serve(
    socket: UdpSocket,
    protocols: Arc<Protocols>,
    tracker: Arc<Tracker>,
) -> anyhow::Result<()> {
    mmsg::configure(&socket)?;
    let socket = Arc::new(socket);
    let stopping = tracker.stopping.clone();
    let (report, mut ended) = oneshot::channel();
    let worker = Worker { socket: socket.clone(), protocols, tracker, runtime: Handle::current() };
    std::thread::Builder::new().name("udp".into()).spawn(move || report.send(worker.run()))?;
    tokio::select! {
        result = &mut ended => Ok(result??),
        () = stopping.cancelled() => {
            // Linux calls the socket unconnected, but wakes the thread all the same.
            let _ = SockRef::from(&*socket).shutdown(Shutdown::Read);
            Ok(ended.await??)
        }
    }
}

struct Worker {
    socket: Arc<UdpSocket>,
    protocols: Arc<Protocols>,
    tracker: Arc<Tracker>,
    runtime: Handle,
}

impl Worker {
    fn run(self) -> io::Result<()> {
        let Self { socket, protocols, tracker, runtime } = &self;
        let metrics = &tracker.metrics;
        let stopping = tracker.stopping.child_token();
        let mut inbox = Inbox::new();
        let mut outbox = Outbox::default();
        loop {
            let drops_before = inbox.kernel_drops;
            let datagrams = match inbox.receive(socket) {
                _ if stopping.is_cancelled() => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            };
            let policy = tracker.gate.policy();
            let signer = tracker.gate.signer();
            let now = tracker.mirror.clock.now();
            let sanctions = tracker.gate.sanctions();
            let batch = Batch {
                tracker,
                policy: &policy,
                sanctions: &sanctions,
                signer: &signer,
                now,
                socket,
                runtime,
            };
            protocols.handle(&batch, datagrams, &mut outbox);
            exchange::flush(&mut outbox, socket, metrics);
            metrics.udp_dropped[Dropped::Kernel]
                .inc_by(inbox.kernel_drops.wrapping_sub(drops_before).into());
        }
    }
}
