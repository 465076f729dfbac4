//! A simulated HTTP load balancer. It sends requests to the front ends in round-robin order, with no session
//! affinity, and retries a failed request on the next one.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::time::sleep;

use crate::http1::{self, Connection};

const TRIES: usize = 2;
const UNAVAILABLE: u16 = 503;
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Balancer {
    pub front_ends: RefCell<Vec<SocketAddr>>,
    idle: RefCell<HashMap<SocketAddr, Vec<Connection>>>,
    turn: Cell<usize>,
}

/// Encodes a request as a proxy would forward it for the client at `from`. Each line in `headers` must end
/// with `\r\n`.
pub(super) fn request(
    from: IpAddr,
    method: &str,
    path: &str,
    headers: &str,
    body: &str,
) -> Vec<u8> {
    http1::request(method, path, &format!("X-Forwarded-For: {from}\r\n{headers}"), body)
}

impl Balancer {
    /// Sends `request` and returns the reply's status and body. The status is 503 if every try failed or got
    /// a 503.
    pub(super) async fn ask(&self, request: &[u8]) -> (u16, Vec<u8>) {
        for _ in 0..TRIES {
            match self.ask_next(request).await {
                Ok((UNAVAILABLE, _)) | Err(_) => {}
                Ok(reply) => return reply,
            }
        }
        (UNAVAILABLE, Vec::new())
    }

    /// Like [`Self::ask`], but retries after a 503, as a client would during an outage. Fails after
    /// [`RETRY_TIMEOUT`].
    pub(super) async fn ask_with_retries(&self, request: &[u8]) -> Result<(u16, Vec<u8>)> {
        let deadline = Instant::now() + RETRY_TIMEOUT;
        while Instant::now() < deadline {
            match self.ask(request).await {
                (UNAVAILABLE, _) => sleep(Duration::from_millis(500)).await,
                reply => return Ok(reply),
            }
        }
        bail!("no front end took a request for {RETRY_TIMEOUT:?}")
    }

    async fn ask_next(&self, request: &[u8]) -> Result<(u16, Vec<u8>)> {
        self.turn.update(|turn| turn + 1);
        let number = self.turn.get().checked_rem(self.front_ends.borrow().len());
        let address = self.front_ends.borrow()[number.context("there is no front end")?];
        // The front end may have closed the idle connection, so if it fails, retry on a new connection.
        let idle = self.idle.borrow_mut().get_mut(&address).and_then(Vec::pop);
        if let Some(connection) = idle
            && let Ok(reply) = self.exchange(address, connection, request).await
        {
            return Ok(reply);
        }
        self.exchange(address, Connection::open(address).await?, request).await
    }

    async fn exchange(
        &self,
        address: SocketAddr,
        mut connection: Connection,
        request: &[u8],
    ) -> Result<(u16, Vec<u8>)> {
        let reply = connection.ask(request).await.map(|(status, body)| (status, body.into()))?;
        self.idle.borrow_mut().entry(address).or_default().push(connection);
        Ok(reply)
    }
}
