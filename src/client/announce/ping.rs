//! A server's side of the UDP ping.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::client::datagrams::GOOD;

/// Whether the tracker says within `patience` that the server is listed. Whatever else it says, or
/// if it says nothing, the cure is the same: a `PUT`.
pub(super) async fn is_listed(
    ticket: &[u8],
    tracker: SocketAddr,
    local: Option<IpAddr>,
    patience: Duration,
) -> bool {
    let exchange = async {
        let any = if tracker.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        // A new socket each time, so that no late answer is taken for this one's.
        let socket = UdpSocket::bind((local.unwrap_or(any), 0)).await?;
        socket.connect(tracker).await?;
        socket.send(ticket).await?;
        let mut pong = [0; 8];
        socket.recv(&mut pong).await.map(|length| &pong[..length] == GOOD)
    };
    matches!(timeout(patience, exchange).await, Ok(Ok(true)))
}
