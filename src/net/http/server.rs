//! Serves HTTP/1.1 and HTTP/2 on accepted connections, with timeouts and graceful shutdown.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{Method, Request, StatusCode, Version};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::{HttpService, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::body::{DRAIN_LIMIT, ReplyBody};
use super::http1_stream::Http1Stream;
use super::reply::{self, Reply};
use super::{MAX_HEADER_BYTES, Peer};
use crate::metrics::CloseReason;
use crate::model::{Ip, Refusal, with_guard};

/// The time that requests in progress get to finish when their connection is shut down.
pub(crate) const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);
const MAX_STREAMS: u32 = 100;
/// A reply with fewer bytes than this is assumed to be sent at once, so it gets no extra time to be read.
const SHORT_REPLY: u64 = 4096;

/// Answers requests whose bodies are of type `B`.
pub(crate) trait Handler<B>: Send + Sync + 'static {
    fn handle(&self, peer: &Peer, request: Request<B>) -> impl Future<Output = Reply> + Send;
}

/// Calls the handler, and does the work common to all HTTP versions: it turns a panic into a 500, removes the
/// body for HEAD, extends the idle deadline and marks the connection as in use.
pub(crate) async fn respond<B>(
    handler: &impl Handler<B>,
    peer: &Peer,
    request: Request<B>,
) -> Reply {
    let (is_head, version) = (request.method() == Method::HEAD, request.version());
    peer.idle_deadline.renew(0);
    let in_use = peer.activity.begin_request();
    let reply = AssertUnwindSafe(handler.handle(peer, request)).catch_unwind().await;
    let mut reply = reply.unwrap_or_else(|_| reply::problem(&Refusal::panicked()));
    // After a 413, the unread request body forces the connection to close. Tell the client, or it would try
    // to reuse the connection.
    if version == Version::HTTP_11 && reply.status() == StatusCode::PAYLOAD_TOO_LARGE {
        reply = reply::with(reply, [(CONNECTION, "close")]);
    }
    let length = reply.body().size_hint().exact();
    if is_head {
        // A 304 gets no `Content-Length`, because the header would have to give the length of the full 200
        // reply.
        if let Some(length) = length.filter(|_| reply.status() != StatusCode::NOT_MODIFIED) {
            reply.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        *reply.body_mut() = Either::Left(Full::default());
    } else if let Some(length @ SHORT_REPLY..) = length {
        peer.idle_deadline.renew(length);
    }
    // A short reply is written at once, so `in_use` can be dropped here. A longer or streamed body takes
    // ownership of `in_use`, so that the connection does not count as idle until the body has been sent.
    if length.is_some_and(|length| length < SHORT_REPLY) {
        return reply;
    }
    reply.map(|body| match body {
        Either::Left(bytes) => {
            Either::Left(Full::new(with_guard(bytes.into_inner().unwrap_or_default(), in_use)))
        }
        Either::Right(frames) => {
            let frames = frames.inspect(move |_| {
                let _in_use = &in_use;
            });
            Either::Right(StreamBody::new(frames.boxed()))
        }
    })
}

/// What the requests of one connection share, so that each of them clones only one `Arc`.
struct ConnectionContext<H> {
    handler: Arc<H>,
    peer: Peer,
}

/// Returns the hyper service for one connection.
fn service<H: Handler<Incoming>>(
    context: Arc<ConnectionContext<H>>,
) -> impl HttpService<Incoming, ResBody = ReplyBody, Error = Infallible, Future: Send + 'static> + Send
{
    service_fn(move |request| {
        let context = context.clone();
        async move { Ok(respond(&*context.handler, &context.peer, request).await) }
    })
}

pub(crate) struct HttpServer<H> {
    handler: Arc<H>,
    stopping: CancellationToken,
}

impl<H: Handler<Incoming>> HttpServer<H> {
    pub(crate) fn new(handler: Arc<H>, stopping: CancellationToken) -> Self {
        Self { handler, stopping }
    }

    /// Returns the next connection and its peer's IP, or `None` once the front end is shutting down.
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
    ) -> Result<(), CloseReason> {
        let context = Arc::new(ConnectionContext { handler: self.handler.clone(), peer });
        let peer = &context.peer;
        let connection = http1::Builder::new()
            .max_buf_size(MAX_HEADER_BYTES)
            // Keep serving after end-of-file: a game may send its request and close at once without reading
            // the reply, and the request must still be handled.
            .half_close(true)
            .serve_connection(
                TokioIo::new(Http1Stream::new(&mut stream, peer.client_closed.clone())),
                service(context.clone()),
            );
        self.drive(connection, http1::Connection::graceful_shutdown, peer).await?;
        // Closing a socket that has unread input sends a TCP reset, which can make the client lose the reply
        // that explains why its body was refused. So shut down the write side, and drain the input first.
        let linger = async {
            stream.shutdown().await?;
            tokio::io::copy(
                &mut stream.take((DRAIN_LIMIT.kib as u64) << 10),
                &mut tokio::io::sink(),
            )
            .await
        };
        let _ = self.stopping.run_until_cancelled(timeout(DRAIN_LIMIT.time, linger)).await;
        Ok(())
    }

    pub(crate) async fn http2(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send,
        peer: Peer,
    ) -> Result<(), CloseReason> {
        let context = Arc::new(ConnectionContext { handler: self.handler.clone(), peer });
        let peer = &context.peer;
        let connection = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HEADER_BYTES as u32)
            .max_send_buf_size(32 << 10)
            .initial_stream_window_size(64 << 10)
            .initial_connection_window_size(256 << 10)
            .serve_connection(TokioIo::new(stream), service(context.clone()));
        self.drive(connection, http2::Connection::graceful_shutdown, peer).await
    }

    /// Runs a connection until it ends, its idle deadline passes, or the front end shuts down. On shutdown it
    /// calls `close`, and gives requests in progress [`SHUTDOWN_GRACE`] to finish.
    async fn drive<C: Future>(
        &self,
        connection: C,
        close: fn(Pin<&mut C>),
        peer: &Peer,
    ) -> Result<(), CloseReason> {
        let mut connection = pin!(connection);
        let stopping = self.stopping.child_token();
        let ending = stopping.run_until_cancelled(peer.idle_deadline.passed());
        // `FuturesUnordered` polls the future only when the future's own waker fires. Without it, `select!`
        // would poll the timer and the cancellation token again on every request.
        let mut ending = FuturesUnordered::from_iter([ending]);
        tokio::select! {
            biased;
            _ = &mut connection => Ok(()),
            idled = ending.next() => match idled.flatten() {
                Some(()) => Err(CloseReason::Timeout),
                None => {
                    close(connection.as_mut());
                    timeout(SHUTDOWN_GRACE, connection).await.map(drop).map_err(|_| CloseReason::Timeout)
                }
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;
    use crate::metrics::HttpTransport;
    use crate::net::http::PeerOrigin;

    struct Broken;

    impl Handler<()> for Broken {
        async fn handle(&self, _: &Peer, _: Request<()>) -> Reply {
            panic!("a bug")
        }
    }

    #[tokio::test]
    async fn a_handler_that_panics_answers_internal() {
        let peer = Peer::new(HttpTransport::Http, PeerOrigin::Forwarded, SHUTDOWN_GRACE);
        let reply = respond(&Broken, &peer, Request::new(())).await;
        assert_eq!(reply.status(), 500);
        let body = reply.collect().await.unwrap().to_bytes();
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&body).unwrap()["code"], "internal");
    }

    /// A handler that triggers the server's shutdown in the middle of handling a request.
    struct Stopper(CancellationToken);

    impl Handler<Incoming> for Stopper {
        async fn handle(&self, _: &Peer, _: Request<Incoming>) -> Reply {
            self.0.cancel();
            sleep(SHUTDOWN_GRACE / 2).await;
            reply::empty(StatusCode::NO_CONTENT)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_stop_lets_a_request_finish_and_then_closes_its_connection() {
        let stopping = CancellationToken::new();
        let server = HttpServer::new(Arc::new(Stopper(stopping.clone())), stopping);
        let (mut client, stream) = tokio::io::duplex(1024);
        client.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").await.unwrap();
        let peer = Peer::new(HttpTransport::Http, PeerOrigin::Forwarded, 10 * SHUTDOWN_GRACE);
        assert!(server.http1(stream, peer).await.is_ok());
        let mut reply = String::new();
        client.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with("HTTP/1.1 204"), "{reply}");
    }
}
