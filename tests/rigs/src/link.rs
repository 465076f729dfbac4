//! A network link that can be cut.

use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::private_host;

/// Carries TCP connections from its entrance to an exit.
pub struct Link {
    pub entrance: SocketAddr,
    exit: SocketAddr,
    carrier: JoinSet<()>,
}

impl Link {
    pub async fn to(exit: SocketAddr) -> Self {
        let mut link = Self { entrance: (private_host(), 0).into(), exit, carrier: JoinSet::new() };
        link.mend().await;
        link
    }

    pub async fn cut(&mut self) {
        self.carrier.shutdown().await;
    }

    pub async fn mend(&mut self) {
        let (listener, exit) = (TcpListener::bind(self.entrance).await.unwrap(), self.exit);
        self.entrance = listener.local_addr().unwrap();
        self.carrier.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                let mut far = TcpStream::connect(exit).await.unwrap();
                near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
                connections
                    .spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
            }
        });
    }
}
