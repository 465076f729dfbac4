//! A simulated network link, which a test can slow down or cut.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::random_loopback_ip;

/// A TCP proxy that forwards each connection from `entrance` to `exit`.
pub struct Link {
    pub entrance: SocketAddr,
    exit: SocketAddr,
    delay: Duration,
    renames: Arc<[[String; 2]]>,
    carrier: JoinSet<()>,
    bytes: Arc<AtomicUsize>,
    connections: Arc<AtomicUsize>,
}

impl Link {
    pub async fn to(exit: SocketAddr) -> Self {
        Self::slow(exit, Duration::ZERO).await
    }

    /// Creates a link that delays the data by at least `delay` in each direction.
    pub async fn slow(exit: SocketAddr, delay: Duration) -> Self {
        Self::new((random_loopback_ip(), 0).into(), exit, delay, Vec::new()).await
    }

    pub async fn at(entrance: SocketAddr, exit: SocketAddr) -> Self {
        Self::new(entrance, exit, Duration::ZERO, Vec::new()).await
    }

    /// In replies, the first text of each of `renames` is replaced by the second, which must be as long.
    pub(crate) async fn new(
        entrance: SocketAddr,
        exit: SocketAddr,
        delay: Duration,
        renames: Vec<[String; 2]>,
    ) -> Self {
        let mut link = Self {
            entrance,
            renames: renames.into(),
            exit,
            delay,
            carrier: JoinSet::new(),
            bytes: Arc::default(),
            connections: Arc::default(),
        };
        link.restore().await;
        link
    }

    /// Returns the number of bytes forwarded so far, in both directions together.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Returns the number of connections accepted so far.
    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub async fn cut(&mut self) {
        self.carrier.shutdown().await;
    }

    /// Closes all connections and forwards new ones to `exit`, like a balancer that switches front ends.
    pub async fn turn_to(&mut self, exit: SocketAddr) {
        self.cut().await;
        self.exit = exit;
        self.restore().await;
    }

    pub async fn restore(&mut self) {
        let (listener, exit) = (TcpListener::bind(self.entrance).await.unwrap(), self.exit);
        let (delay, bytes, accepted) = (self.delay, self.bytes.clone(), self.connections.clone());
        let renames = self.renames.clone();
        self.entrance = listener.local_addr().unwrap();
        self.carrier.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                accepted.fetch_add(1, Relaxed);
                let Ok(mut far) = TcpStream::connect(exit).await else { continue };
                near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
                let (bytes, renames) = (bytes.clone(), renames.clone());
                connections.spawn(async move {
                    let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
                    tokio::select! {
                        () = carry(from_near, to_far, delay, &bytes, &[]) => {}
                        () = carry(from_far, to_near, delay, &bytes, &renames) => {}
                    }
                });
            }
        });
    }
}

async fn carry(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    delay: Duration,
    bytes: &AtomicUsize,
    renames: &[[String; 2]],
) {
    let (sender, mut on_the_way) = tokio::sync::mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            bytes.fetch_add(length, Relaxed);
            for [old, new] in renames {
                while let Some(at) = memchr::memmem::find(&buffer[..length], old.as_bytes()) {
                    buffer[at..][..new.len()].copy_from_slice(new.as_bytes());
                }
            }
            sender.send((Instant::now() + delay, buffer[..length].to_vec())).unwrap();
        }
    };
    let write = async {
        while let Some((due, bytes)) = on_the_way.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            // Ignore a write error. The other direction reads from this socket, and ends the connection.
            let _ = to.write_all(&bytes).await;
        }
    };
    tokio::join!(read, write);
}
