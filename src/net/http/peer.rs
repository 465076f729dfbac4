//! The other end of a connection: who it speaks for, and how long it may take.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::hang_up::HangUp;
use crate::metrics::Transport;
use crate::model::Ip;

#[derive(Clone)]
pub(crate) struct Peer {
    pub transport: Transport,
    pub origin: Origin,
    pub idle_deadline: IdleDeadline,
    pub hang_up: HangUp,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// The peer is the client, and nothing that it claims is believed.
    Direct(Ip),
    /// A trusted proxy on a listener with no mode, which is believed only about TLS.
    Trusted(Ip),
    /// A trusted proxy, which names each request's client in `X-Forwarded-For`.
    Forwarded,
    /// A trusted proxy, which has sent a PROXY header. A health check names no client.
    Proxied { client: Option<Ip>, tls: bool },
}

impl Peer {
    pub(crate) fn new(transport: Transport, origin: Origin, idle_timeout: Duration) -> Self {
        Self {
            transport,
            origin,
            idle_deadline: IdleDeadline::new(idle_timeout),
            hang_up: HangUp::default(),
        }
    }
}

/// A connection's deadline, which only progress moves. This one rule ends idle connections,
/// dribbled headers and stalled readers in every version of HTTP.
#[derive(Clone)]
pub(crate) struct IdleDeadline {
    opened: Instant,
    timeout: Duration,
    deadline_ms: Arc<AtomicU64>,
}

impl IdleDeadline {
    /// For the handshakes, and again for the first request's headers.
    pub(crate) const OPENING: Duration = Duration::from_secs(10);
    const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;

    fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            opened: Instant::now(),
            deadline_ms: Arc::new((Self::OPENING.as_millis() as u64).into()),
        }
    }

    /// Notes progress, and allows time for `bytes` more to be read.
    pub(crate) fn renew(&self, bytes: u64) {
        let idle_until = (self.opened.elapsed() + self.timeout).as_millis() as u64;
        self.deadline_ms
            .fetch_max(idle_until + bytes * 1000 / Self::SLOWEST_BYTES_PER_SECOND, Relaxed);
    }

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
}
