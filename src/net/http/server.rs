//! Serves HTTP/1.1 and HTTP/2 on connections that a listener has let in.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{Method, Request, StatusCode, Version};
use http_body_util::{Either, Full};
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::body::{Body, UNWANTED};
use super::http1_stream::Http1Stream;
use super::reply::{self, Reply};
use super::{MAX_HEADER_BYTES, Peer};
use crate::metrics::Shed;
use crate::model::{Ip, Refusal};

/// How long requests in flight get when their connection is to close.
pub(crate) const CLOSING: Duration = Duration::from_secs(3);
const MAX_STREAMS: u32 = 100;

/// Answers requests whose bodies are of type `B`.
pub(crate) trait Handler<B>: Send + Sync + 'static {
    fn handle(&self, peer: &Peer, request: Request<B>) -> impl Future<Output = Reply> + Send;
}

/// The handler's reply, with what every version of HTTP does around it.
pub(crate) async fn respond<B>(
    handler: &impl Handler<B>,
    peer: &Peer,
    request: Request<B>,
) -> Reply {
    let (is_head, version) = (request.method() == Method::HEAD, request.version());
    peer.idle_deadline.renew(0);
    let reply = AssertUnwindSafe(handler.handle(peer, request)).catch_unwind().await;
    let mut reply = reply.unwrap_or_else(|_| reply::problem(&Refusal::panicked()));
    // The unread body ends the connection, and a client that is not told would use it again.
    if version == Version::HTTP_11 && reply.status() == StatusCode::PAYLOAD_TOO_LARGE {
        reply = reply::with(reply, [(CONNECTION, "close")]);
    }
    let length = reply.body().size_hint().exact();
    if is_head {
        // The length of a 304 would have to be that of the body that it stands for.
        if let Some(length) = length.filter(|_| reply.status() != StatusCode::NOT_MODIFIED) {
            reply.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        *reply.body_mut() = Either::Left(Full::default());
    } else if let Some(length @ 4096..) = length {
        peer.idle_deadline.renew(length);
    }
    reply
}

pub(crate) struct Server<H> {
    handler: Arc<H>,
    stopping: CancellationToken,
}

impl<H: Handler<Incoming>> Server<H> {
    pub(crate) fn new(handler: Arc<H>, stopping: CancellationToken) -> Self {
        Self { handler, stopping }
    }

    /// The next connection and its peer, or `None` once the front end is stopping.
    pub(crate) async fn accept(&self, listener: &TcpListener) -> Option<(TcpStream, Ip)> {
        loop {
            match self.stopping.run_until_cancelled(listener.accept()).await? {
                Ok((stream, peer)) => return Some((stream, peer.ip().into())),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }

    pub(crate) async fn http1(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin + Send,
        peer: Peer,
    ) -> Result<(), Shed> {
        let peer = Arc::new(peer);
        let connection = http1::Builder::new()
            .max_buf_size(MAX_HEADER_BYTES)
            // A game may send its request and close at once, without reading the reply.
            .half_close(true)
            .serve_connection(
                TokioIo::new(Http1Stream::new(&mut stream, peer.hang_up.clone())),
                self.service(&peer),
            );
        self.drive(connection, http1::Connection::graceful_shutdown, &peer).await?;
        // Closing with unread input sends a reset, which would destroy the reply that says why a
        // body was refused.
        let linger = async {
            stream.shutdown().await?;
            tokio::io::copy(&mut stream.take((UNWANTED.kib as u64) << 10), &mut tokio::io::sink())
                .await
        };
        let _ = self.stopping.run_until_cancelled(timeout(UNWANTED.time, linger)).await;
        Ok(())
    }

    pub(crate) async fn http2(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send,
        peer: Peer,
    ) -> Result<(), Shed> {
        let peer = Arc::new(peer);
        let connection = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HEADER_BYTES as u32)
            .max_send_buf_size(32 << 10)
            .initial_stream_window_size(64 << 10)
            .initial_connection_window_size(256 << 10)
            .serve_connection(TokioIo::new(stream), self.service(&peer));
        self.drive(connection, http2::Connection::graceful_shutdown, &peer).await
    }

    fn service(
        &self,
        peer: &Arc<Peer>,
    ) -> impl hyper::service::HttpService<
        Incoming,
        ResBody = Body,
        Error = Infallible,
        Future: Send + 'static,
    > + Send
    + use<H> {
        let handler = self.handler.clone();
        let peer = peer.clone();
        service_fn(move |request| {
            let handler = handler.clone();
            let peer = peer.clone();
            async move { Ok(respond(&*handler, &peer, request).await) }
        })
    }

    /// Runs a connection until it ends, passes its idle deadline, or the front end stops.
    async fn drive<C: Future>(
        &self,
        connection: C,
        close: fn(Pin<&mut C>),
        peer: &Peer,
    ) -> Result<(), Shed> {
        let mut connection = pin!(connection);
        let stopping = self.stopping.child_token();
        let ending = stopping.run_until_cancelled(peer.idle_deadline.passed());
        // In a set, it is polled only when it has been woken, and not for every request.
        let mut ending = FuturesUnordered::from_iter([ending]);
        tokio::select! {
            biased;
            _ = &mut connection => Ok(()),
            idled = ending.next() => match idled.flatten() {
                Some(()) => Err(Shed::Timeout),
                None => {
                    close(connection.as_mut());
                    timeout(CLOSING, connection).await.map(drop).map_err(|_| Shed::Timeout)
                }
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;
    use crate::metrics::Transport;
    use crate::net::http::Origin;

    struct Broken;

    impl Handler<()> for Broken {
        async fn handle(&self, _: &Peer, _: Request<()>) -> Reply {
            panic!("a bug")
        }
    }

    #[tokio::test]
    async fn a_handler_that_panics_answers_internal() {
        let peer = Peer::new(Transport::Http, Origin::Forwarded, CLOSING);
        let reply = respond(&Broken, &peer, Request::new(())).await;
        assert_eq!(reply.status(), 500);
        let body = reply.collect().await.unwrap().to_bytes();
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&body).unwrap()["code"], "internal");
    }

    /// Stops the server while it has a request.
    struct Stopper(CancellationToken);

    impl Handler<Incoming> for Stopper {
        async fn handle(&self, _: &Peer, _: Request<Incoming>) -> Reply {
            self.0.cancel();
            sleep(CLOSING / 2).await;
            reply::empty(StatusCode::NO_CONTENT)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_stop_lets_a_request_finish_and_then_closes_its_connection() {
        let stopping = CancellationToken::new();
        let server = Server::new(Arc::new(Stopper(stopping.clone())), stopping);
        let (mut client, stream) = tokio::io::duplex(1024);
        client.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").await.unwrap();
        let peer = Peer::new(Transport::Http, Origin::Forwarded, 10 * CLOSING);
        assert!(server.http1(stream, peer).await.is_ok());
        let mut reply = String::new();
        client.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with("HTTP/1.1 204"), "{reply}");
    }
}
