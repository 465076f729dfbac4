//! One attempt to reach a server, as a player would.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::enet;
use crate::config::Check;
use crate::model::Endpoint;
use crate::net::source_for;
use crate::registry::Farewell;

/// A datagram is sent this often, in case one is lost.
const TRIES: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(1);

/// An error is this machine's own trouble, such as having no IPv6, and says nothing of the server.
pub(super) async fn probe(
    check: &Check,
    endpoint: Endpoint,
    farewell: Farewell,
) -> io::Result<bool> {
    let target = SocketAddr::new(endpoint.ip.get(), endpoint.port);
    let result = match check {
        Check::Tcp => connect(target).await,
        Check::Udp(payload) => ask(target, &payload.0, farewell).await,
        Check::Enet => ask(target, &enet::connect(), enet::disconnect).await,
    };
    // How Linux reports that an IPv6 firewall has said no. This machine's own gives another number.
    if result.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EACCES)) {
        return Ok(false);
    }
    match result.as_ref().map_err(io::Error::kind) {
        Err(
            ErrorKind::TimedOut
            | ErrorKind::ConnectionRefused
            | ErrorKind::ConnectionReset
            | ErrorKind::HostUnreachable,
        ) => Ok(false),
        _ => result.map(|()| true),
    }
}

async fn connect(target: SocketAddr) -> io::Result<()> {
    timeout(TRIES * PATIENCE, TcpStream::connect(target)).await?.map(drop)
}

/// From a new port, because a NAT lets in whatever comes from the one that the server pings. Being
/// connected, the socket takes an answer only from the target.
async fn ask(target: SocketAddr, question: &[u8], farewell: Farewell) -> io::Result<()> {
    let socket = UdpSocket::bind(source_for(target, None)).await?;
    socket.connect(target).await?;
    // Windows makes an error of a datagram that does not fit.
    let mut answer = vec![0; 2048];
    for _ in 0..TRIES {
        socket.send(question).await?;
        if let Ok(received) = timeout(PATIENCE, socket.recv(&mut answer)).await {
            if let Some(farewell) = farewell(&answer[..received?]) {
                let _ = socket.send(&farewell).await;
            }
            return Ok(());
        }
    }
    Err(ErrorKind::TimedOut.into())
}
