//! A server's side of the UDP ping.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::client::datagrams::GOOD;
use crate::net::source_for;

/// Whether the tracker says within `patience` that the server is listed. Whatever else it says, or
/// if it says nothing, the cure is the same: a `PUT`.
pub(super) async fn is_listed(
    ticket: &[u8],
    tracker: SocketAddr,
    local: Option<IpAddr>,
    patience: Duration,
) -> bool {
    let exchange = async {
        // A new socket each time, so that no late answer is taken for this one's.
        let socket = UdpSocket::bind(source_for(tracker, local)).await?;
        socket.connect(tracker).await?;
        socket.send(ticket).await?;
        let mut pong = [0; 8];
        socket.recv(&mut pong).await.map(|length| &pong[..length] == GOOD)
    };
    matches!(timeout(patience, exchange).await, Ok(Ok(true)))
}
