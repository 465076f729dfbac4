//! Makes one attempt to reach a server over TCP or UDP, as a player would.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use crate::registry::MakeDisconnect;

/// How many times a UDP probe is sent before it times out, in case a datagram is lost.
pub(super) const TRIES: u32 = 3;
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

/// Returns true if the error is the server's fault. Any other means a problem on this machine, such as having no IPv6,
/// and says nothing about the server.
pub(crate) fn is_miss(error: &io::Error) -> bool {
    use ErrorKind::{
        BrokenPipe, ConnectionRefused, ConnectionReset, HostUnreachable, InvalidData, TimedOut,
    };
    // Linux returns EACCES when a remote IPv6 firewall rejects the packet. This machine's own firewall causes a
    // different error number.
    error.raw_os_error() == Some(libc::EACCES)
        || matches!(
            error.kind(),
            TimedOut
                | ConnectionRefused
                | ConnectionReset
                | BrokenPipe
                | HostUnreachable
                | InvalidData
        )
}

pub(super) async fn connect(target: SocketAddr) -> io::Result<()> {
    timeout(TRIES * ANSWER_TIMEOUT, TcpStream::connect(target)).await?.map(drop)
}

/// Sends `question` over UDP and waits for any reply. It sends from a new port, because the server's NAT lets
/// in datagrams from the port that the server pings even when players cannot get in. The socket is connected,
/// so it accepts replies only from `target`.
pub(super) async fn ask(
    target: SocketAddr,
    question: &[u8],
    make_disconnect: MakeDisconnect,
) -> io::Result<()> {
    let socket = connected_socket(target)?;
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

/// Connecting gives the socket a random port.
pub(super) fn connected_socket(target: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(target), Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    socket.connect(&target.into())?;
    UdpSocket::from_std(socket.into())
}
