//! The per-connection state that handlers see: how to identify the client, and when the connection times out.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::activity::ConnectionActivity;
use super::client_closed::ClientClosedFlag;
use crate::metrics::HttpTransport;
use crate::model::Ip;

/// The state of one HTTP connection, which is passed to the handler with each request.
#[derive(Clone)]
pub(crate) struct Peer {
    pub transport: HttpTransport,
    pub origin: PeerOrigin,
    pub idle_deadline: IdleDeadline,
    pub client_closed: ClientClosedFlag,
    pub activity: ConnectionActivity,
    /// True if the client's host is over its connection limit. The connection stays open only long enough to
    /// send the error that says so.
    pub is_over_host_limit: bool,
}

/// Says whether a connection comes from a trusted proxy, and so where to find the client's address.
#[derive(Clone, Copy)]
pub(crate) enum PeerOrigin {
    /// The peer is the client itself. Any forwarding headers that it sends are ignored.
    Direct(Ip),
    /// The peer is a trusted proxy, but the listener has no proxy mode set. The proxy's own IP is used as the
    /// client's, and only its `X-Forwarded-Proto` header is believed.
    Trusted(Ip),
    /// The peer is a trusted proxy that gives each request's client in `X-Forwarded-For`.
    Forwarded,
    /// The peer is a trusted proxy that uses the PROXY protocol. `client` is `None` if the proxy named no
    /// client, as in its own health checks.
    Proxied { client: Option<Ip>, tls: bool },
}

impl Peer {
    pub(crate) fn new(
        transport: HttpTransport,
        origin: PeerOrigin,
        idle_timeout: Duration,
    ) -> Self {
        Self {
            transport,
            origin,
            idle_deadline: IdleDeadline::new(idle_timeout),
            client_closed: ClientClosedFlag::default(),
            activity: ConnectionActivity::default(),
            is_over_host_limit: false,
        }
    }
}

/// The time at which a connection is closed unless it makes progress, such as starting a request or taking
/// more of a reply. In every HTTP version, this one deadline handles idle connections, clients that send
/// headers very slowly, and clients that stop reading.
#[derive(Clone)]
pub(crate) struct IdleDeadline {
    opened: Instant,
    timeout: Duration,
    deadline_ms: Arc<AtomicU64>,
}

impl IdleDeadline {
    /// The time allowed for each opening handshake, and then again for the headers of the first request.
    pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
    const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;

    fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            opened: Instant::now(),
            deadline_ms: Arc::new((Self::HANDSHAKE_TIMEOUT.as_millis() as u64).into()),
        }
    }

    /// Extends the deadline to one idle timeout from now, plus the time to transfer `bytes` at the slowest
    /// accepted speed. It never shortens the deadline.
    pub(crate) fn renew(&self, bytes: u64) {
        let idle_until = (self.opened.elapsed() + self.timeout).as_millis() as u64;
        self.deadline_ms
            .fetch_max(idle_until + bytes * 1000 / Self::SLOWEST_BYTES_PER_SECOND, Relaxed);
    }

    /// Runs `work`, and keeps the deadline from passing meanwhile. A client that waits for its reply is not idle.
    pub(crate) async fn postpone_during<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.renew(0);
            if let Ok(result) = timeout(self.timeout / 2, &mut work).await {
                self.renew(0);
                return result;
            }
        }
    }

    /// Waits until the deadline has passed, allowing for any extensions made in the meantime.
    pub(crate) async fn passed(&self) {
        let deadline = || self.opened + Duration::from_millis(self.deadline_ms.load(Relaxed));
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn progress_and_a_large_reply_buy_time() {
        for (renewal, seconds) in [(None, 10), (Some(0), 65), (Some(320 << 10), 75)] {
            let deadline = IdleDeadline::new(Duration::from_secs(65));
            renewal.inspect(|&bytes| deadline.renew(bytes));
            deadline.passed().await;
            assert_eq!(deadline.opened.elapsed().as_secs(), seconds);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_idle_time_counts_from_the_end_of_long_work() {
        let deadline = IdleDeadline::new(Duration::from_secs(65));
        let work = deadline.postpone_during(tokio::time::sleep(Duration::from_secs(200)));
        let closed_after = async {
            deadline.passed().await;
            deadline.opened.elapsed().as_secs()
        };
        assert_eq!(tokio::join!(work, closed_after), ((), 265));
    }
}
