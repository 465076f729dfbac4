//! The loop that renews a listing with UDP pings. It never waits for HTTP, so a server that has a good ticket
//! stays listed while its writes fail.

use std::convert::Infallible;
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::shared::Registration;
use crate::client::datagrams::ACCEPTED;
use crate::net::source_for;

const PING_TIMEOUT: Duration = Duration::from_secs(1);

/// Sends a ping whenever a heartbeat interval passes with no write and no other ping. If the tracker does not
/// confirm that the server is listed, this notifies `unconfirmed`, which asks for a heartbeat over HTTP.
pub(super) async fn run(
    registration: &watch::Sender<Option<Registration>>,
    unconfirmed: &Notify,
) -> Infallible {
    let mut writes = registration.subscribe();
    loop {
        let latest = writes.borrow_and_update().clone();
        let interval = latest.as_ref().map_or(Duration::MAX, |it| it.heartbeat_interval);
        if timeout(interval, writes.changed()).await.is_err()
            && let Some(latest) = latest
            && !is_listed(&latest).await
        {
            unconfirmed.notify_one();
        }
    }
}

/// Sends one ping, and returns true if the tracker answers in time that the server is listed.
async fn is_listed(registration: &Registration) -> bool {
    let Some(tracker) = registration.tracker else { return false };
    let exchange = async {
        // Each ping uses a new socket, so that a late answer to an earlier ping is not mistaken for the
        // answer to this one.
        let socket =
            UdpSocket::bind(source_for(tracker, registration.client.local_address)).await?;
        socket.connect(tracker).await?;
        socket.send(&registration.ticket).await?;
        let mut pong = [0; 8];
        socket.recv(&mut pong).await.map(|length| &pong[..length] == ACCEPTED)
    };
    let wait = PING_TIMEOUT.min(registration.heartbeat_interval / 2);
    matches!(timeout(wait, exchange).await, Ok(Ok(true)))
}
