//! Sends the UDP ping with which a registered server renews its listing.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::client::datagrams::ACCEPTED;
use crate::net::source_for;

/// Sends `ticket` as a ping, and returns true if the tracker answers within `wait` that the server is listed.
/// Any other answer, or none, returns false, because the caller handles them all by sending a `PUT`.
pub(super) async fn is_listed(
    ticket: &[u8],
    tracker: SocketAddr,
    local: Option<IpAddr>,
    wait: Duration,
) -> bool {
    let exchange = async {
        // Each ping uses a new socket, so that a late answer to an earlier ping is not mistaken for the
        // answer to this one.
        let socket = UdpSocket::bind(source_for(tracker, local)).await?;
        socket.connect(tracker).await?;
        socket.send(ticket).await?;
        let mut pong = [0; 8];
        socket.recv(&mut pong).await.map(|length| &pong[..length] == ACCEPTED)
    };
    matches!(timeout(wait, exchange).await, Ok(Ok(true)))
}
