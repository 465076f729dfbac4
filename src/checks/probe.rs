//! Makes one attempt to reach a server over TCP or UDP, as a player would.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::enet;
use crate::config::CheckMethod;
use crate::model::Endpoint;
use crate::net::source_for;
use crate::registry::MakeDisconnect;

/// How many times a UDP probe is sent before it times out, in case a datagram is lost.
const TRIES: u32 = 3;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

/// Returns whether the server answered. An `Err` means a problem on this machine, such as having no IPv6, and
/// says nothing about the server.
pub(super) async fn probe(
    check: &CheckMethod,
    endpoint: Endpoint,
    make_disconnect: MakeDisconnect,
) -> io::Result<bool> {
    let target = SocketAddr::new(endpoint.ip.get(), endpoint.port);
    let result = match check {
        CheckMethod::Tcp => connect(target).await,
        CheckMethod::Udp(payload) => ask(target, &payload.0, make_disconnect).await,
        CheckMethod::Enet => ask(target, &enet::connect(), enet::disconnect).await,
    };
    // Linux returns EACCES when a remote IPv6 firewall rejects the packet, so the server is unreachable. This
    // machine's own firewall causes a different error number, which stays an error.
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
    timeout(TRIES * ANSWER_TIMEOUT, TcpStream::connect(target)).await?.map(drop)
}

/// Sends `question` over UDP and waits for any reply. It sends from a new port, because the server's NAT lets
/// in datagrams from the port that the server pings even when players cannot get in. The socket is connected,
/// so it accepts replies only from `target`.
async fn ask(
    target: SocketAddr,
    question: &[u8],
    make_disconnect: MakeDisconnect,
) -> io::Result<()> {
    let socket = UdpSocket::bind(source_for(target, None)).await?;
    socket.connect(target).await?;
    // The buffer is large because Windows returns an error for a datagram that does not fit in it.
    let mut answer = vec![0; 2048];
    for _ in 0..TRIES {
        socket.send(question).await?;
        if let Ok(received) = timeout(ANSWER_TIMEOUT, socket.recv(&mut answer)).await {
            if let Some(disconnect) = make_disconnect(&answer[..received?]) {
                let _ = socket.send(&disconnect).await;
            }
            return Ok(());
        }
    }
    Err(ErrorKind::TimedOut.into())
}
