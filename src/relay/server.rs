//! A running relay: its forwarding thread, and the connections on which front ends command it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::channel::{self, MessageReader, MessageWriter, Role};
use super::forwarder::{Command, Forwarder, ForwarderHandle};
use super::message::ToRelay;
use crate::config::RelaySettings;
use crate::model::{Secret, Signer};
use crate::net::sockets;
use crate::scheduler::TaskSupervisor;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
/// The most connections that have not yet shown the secret. A new one closes the oldest, so strangers who hold
/// connections open cannot keep a front end out.
const MOST_HANDSHAKES: usize = 128;

type FrontEndChannel = (MessageReader<OwnedReadHalf>, MessageWriter<OwnedWriteHalf>);

pub(crate) struct Relay {
    pub address: SocketAddr,
    /// The most sessions that the relay takes. Each needs a file descriptor.
    pub capacity: usize,
    drain: Duration,
    forwarder: ForwarderHandle,
}

impl Relay {
    /// Starts a relay that has at most `files` sessions. `tasks` reports it if the relay fails.
    pub(crate) fn start(
        settings: &RelaySettings,
        secret: &Secret,
        files: usize,
        tasks: &mut TaskSupervisor,
    ) -> Result<Self> {
        let &RelaySettings { listen, ports, drain, .. } = settings;
        let listener =
            sockets::tcp(listen).with_context(|| format!("the relay cannot listen on {listen}"))?;
        let (address, capacity) = (listener.local_addr()?, ports.count().min(files));
        if capacity < ports.count() {
            warn!(
                sessions = capacity,
                "the limit on open files allows the relay fewer sessions than it has ports"
            );
        }
        let signer = Arc::new(Signer::new(secret, &[]));
        let (forwarder, handle) = Forwarder::new(listen.ip(), ports, capacity, signer.clone())?;
        let (report, ended) = oneshot::channel();
        std::thread::Builder::new()
            .name("relay".into())
            .spawn(move || report.send(forwarder.run()))?;
        tasks.start("the relay's forwarder", async { Ok(ended.await??) });
        tasks.start(
            "the relay's listener",
            listen_for_front_ends(TcpListener::from_std(listener)?, signer, handle.clone()),
        );
        info!(protocol = %"relay", %address, "listening");
        Ok(Self { address, capacity, drain, forwarder: handle })
    }

    /// Refuses new sessions, and waits until the open ones have ended or the drain time has passed.
    pub(crate) async fn drain(&self) {
        let mut sessions = self.forwarder.sessions.clone();
        if self.forwarder.send(Command::Drain).await.is_ok() {
            let (open, limit) = (*sessions.borrow(), humantime::format_duration(self.drain));
            info!(
                sessions = open,
                "the relay is draining, for up to {limit}; signal again to stop now"
            );
            let _ = timeout(self.drain, sessions.wait_for(|&sessions| sessions == 0)).await;
        }
    }
}

async fn listen_for_front_ends(
    listener: TcpListener,
    signer: Arc<Signer>,
    forwarder: ForwarderHandle,
) -> Result<()> {
    let (mut handshakes, mut oldest_first) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    let mut front_ends = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let Ok((stream, peer)) = accepted else {
                    // The process has no free file descriptor, or the connection has already been reset.
                    sleep(Duration::from_millis(50)).await;
                    continue;
                };
                oldest_first.retain(|handshake| !handshake.is_finished());
                if oldest_first.len() >= MOST_HANDSHAKES {
                    oldest_first.pop_front().inspect(|oldest| oldest.abort());
                }
                let handshake = timeout(HANDSHAKE_TIMEOUT, shake_hands(stream, signer.clone()));
                oldest_first.push_back(handshakes.spawn(async move { (peer, handshake.await) }));
            }
            Some(ended) = handshakes.join_next() => match ended {
                Ok((peer, Ok(Ok(channel)))) => {
                    info!(%peer, "a front end has connected to the relay");
                    front_ends.spawn(serve(channel, forwarder.clone()));
                }
                Ok((peer, Ok(Err(error)))) => warn!(%peer, "the relay refused a connection: {error}"),
                _ => {}
            },
            Some(_) = front_ends.join_next() => {}
        }
    }
}

async fn shake_hands(stream: TcpStream, signer: Arc<Signer>) -> Result<FrontEndChannel> {
    let (mut reader, writer) = channel::open(stream.into_split(), &signer, Role::Relay).await?;
    ensure!(reader.read::<ToRelay>().await? == ToRelay::Hello, "it did not begin with a greeting");
    Ok((reader, writer))
}

/// Passes one front end's commands to the forwarder, and the forwarder's messages back, until either fails.
async fn serve(
    (mut reader, mut writer): FrontEndChannel,
    forwarder: ForwarderHandle,
) -> Result<Infallible> {
    let (subscriber, subscription) = oneshot::channel();
    forwarder.send(Command::Subscribe(subscriber)).await?;
    let (present, mut later) = subscription.await?;
    let commands = async {
        loop {
            match reader.read().await? {
                ToRelay::Hello => {}
                ToRelay::Open(parties, limits) => {
                    forwarder.send(Command::Open(parties, limits)).await?
                }
                ToRelay::End { id, port } => forwarder.send(Command::End { id, port }).await?,
            }
        }
    };
    let messages = async {
        for message in present {
            writer.write(&message).await?;
        }
        loop {
            writer.write(&*later.recv().await?).await?;
        }
    };
    tokio::select! {
        failure = commands => failure,
        failure = messages => failure,
    }
}
