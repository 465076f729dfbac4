//! Sends one query to a game server, and reads its answer.
//!
//! Each query has a socket of its own, which is connected to the server. So only that address can answer, and someone
//! who forges an answer must guess the port.

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};

use super::probe::{ANSWER_TIMEOUT, TRIES, connected_socket};
use super::query::a2s::A2sExchange;
use super::query::bedrock::BedrockExchange;
use super::query::quake3::Quake3Exchange;
use super::query::{Answer, Exchange, Progress, minecraft};
use super::resolver::Resolver;
use crate::config::QueryProtocol;
use crate::gate::Gate;
use crate::model::{Endpoint, Game, Hostname, random_bytes};

/// The longest that one query takes, with all its requests.
pub(crate) const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// The most datagrams that are read in one query, and the size of the largest.
const MOST_DATAGRAMS: usize = 100;
const DATAGRAM_BYTES: usize = 1 << 16;

/// What checks and queries share: their sockets and their look-ups of names.
pub(crate) struct Querier {
    pub resolver: Resolver,
    gate: Arc<Gate>,
    sockets: Semaphore,
    most_at_once: usize,
}

impl Querier {
    /// `most_at_once` is the number of sockets, and so of file descriptors, that may be open.
    pub(crate) fn new(gate: Arc<Gate>, most_at_once: usize) -> Self {
        Self {
            resolver: Resolver::new(gate.clone()),
            gate,
            sockets: Semaphore::new(most_at_once),
            most_at_once,
        }
    }

    pub(crate) fn most_at_once(&self) -> usize {
        self.most_at_once
    }

    pub(super) async fn reserve_socket(&self) -> SemaphorePermit<'_> {
        self.sockets.acquire().await.expect("the semaphore is never closed")
    }

    /// Asks a server of `game` at `target`. [`super::is_miss`] tells whether an error is the server's fault.
    pub(crate) async fn query(
        &self,
        game: &Game,
        protocol: QueryProtocol,
        target: Endpoint,
        hostname: Option<&Hostname>,
    ) -> io::Result<Answer> {
        let _socket = self.reserve_socket().await;
        let (target, nonce) =
            (SocketAddr::new(target.ip.get(), target.port), || u32::from_ne_bytes(random_bytes()));
        match protocol {
            QueryProtocol::A2s => over_udp(target, &mut A2sExchange::default()).await,
            QueryProtocol::Bedrock => {
                over_udp(target, &mut BedrockExchange { nonce: nonce() }).await
            }
            QueryProtocol::Quake3 => {
                let encoding = self.gate.policy().settings.encoding(game);
                over_udp(target, &mut Quake3Exchange { challenge: nonce(), encoding }).await
            }
            QueryProtocol::Minecraft => {
                timeout(QUERY_TIMEOUT, Box::pin(ask_minecraft(target, hostname))).await?
            }
        }
    }
}

async fn over_udp(target: SocketAddr, exchange: &mut (dyn Exchange + Send)) -> io::Result<Answer> {
    let result = run_exchange(target, exchange).await;
    result.or_else(|error| exchange.take_partial().ok_or(error))
}

/// A request that gets no reply is sent again, unless there is already an answer that will do.
async fn run_exchange(
    target: SocketAddr,
    exchange: &mut (dyn Exchange + Send),
) -> io::Result<Answer> {
    let (socket, end) = (connected_socket(target)?, Instant::now() + QUERY_TIMEOUT);
    let (mut silences, mut received) = (0, 0);
    while silences < TRIES && Instant::now() < end {
        // The socket's buffer always has room for a request, so there is no need to wait until it is writable.
        SockRef::from(&socket).send(&exchange.request())?;
        let deadline = end.min(Instant::now() + ANSWER_TIMEOUT);
        loop {
            let Ok(progress) = timeout_at(deadline, receive(&socket, exchange)).await else {
                silences += 1;
                match exchange.take_partial() {
                    Some(answer) => return Ok(answer),
                    None => break,
                }
            };
            received += 1;
            match progress? {
                Progress::Done(answer) => return Ok(*answer),
                _ if received >= MOST_DATAGRAMS => return Err(ErrorKind::InvalidData.into()),
                Progress::Send => break,
                Progress::Wait => {}
            }
        }
    }
    Err(if received > 0 { ErrorKind::InvalidData } else { ErrorKind::TimedOut }.into())
}

/// Passes the next datagram to `exchange`. The queries of a thread share one buffer, because thousands may be waiting.
async fn receive(socket: &UdpSocket, exchange: &mut (dyn Exchange + Send)) -> io::Result<Progress> {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = vec![0; DATAGRAM_BYTES].into());
    let read = || {
        BUFFER.with_borrow_mut(|buffer| {
            let length = (&*SockRef::from(socket)).read(buffer)?;
            Ok(exchange.receive(&buffer[..length]))
        })
    };
    socket.async_io(Interest::READABLE | Interest::ERROR, read).await
}

async fn ask_minecraft(target: SocketAddr, hostname: Option<&Hostname>) -> io::Result<Answer> {
    let host = hostname.map_or_else(|| target.ip().to_string(), Hostname::to_string);
    let mut stream = TcpStream::connect(target).await?;
    stream.write_all(&minecraft::request(&host, target.port())).await?;
    if timeout(ANSWER_TIMEOUT, stream.peek(&mut [0])).await.is_err() {
        stream.write_all(&minecraft::PING).await?;
    }
    let mut received = Vec::with_capacity(4096);
    loop {
        if stream.read_buf(&mut received).await? == 0 {
            return Err(ErrorKind::InvalidData.into());
        }
        if let Some(answer) = minecraft::read(&received)? {
            return Ok(answer);
        }
    }
}
