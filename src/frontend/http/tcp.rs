//! Accepts TCP connections and serves HTTP/1.1 and HTTP/2 on them.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use proxy_header::ParseConfig;
use proxy_header::io::ProxiedStream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::peer::Patience;
use super::{Handler, MAX_HEADER_BYTES, Origin, Peer};
use crate::config::ProxyMode;
use crate::gate::Place;
use crate::metrics::{Held, Shed, Transport};
use crate::model::Ip;
use crate::tracker::Tracker;

/// How long requests in flight get when their connection is to close.
pub(crate) const CLOSING: Duration = Duration::from_secs(3);
const MAX_ADMIN_CONNECTIONS: usize = 256;
const MAX_STREAMS: u32 = 100;

pub(crate) enum Kind {
    Http,
    Https(TlsAcceptor),
    /// Outside the gate, so that no flood and no ban can lock the operator out.
    Admin,
}

pub(crate) struct Server<H> {
    pub kind: Kind,
    pub handler: Arc<H>,
    pub tracker: Arc<Tracker>,
}

impl<H: Handler> Server<H> {
    /// Accepts connections until the tracker stops.
    pub(crate) async fn serve(self, listener: std::net::TcpListener) -> anyhow::Result<()> {
        let server = Arc::new(self);
        let listener = TcpListener::from_std(listener)?;
        let Tracker { gate, metrics, stopping, work, .. } = &*server.tracker;
        let admin_places = Arc::new(Semaphore::new(MAX_ADMIN_CONNECTIONS));
        while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
            let (stream, peer) = match accepted {
                Ok((stream, peer)) => (stream, Ip::from(peer.ip())),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(50)).await;
                    continue;
                }
            };
            let task = server.clone();
            let admitted = match server.kind {
                Kind::Admin => {
                    admin_places.clone().try_acquire_owned().map_err(|_| Shed::Full).map(|place| {
                        work.spawn(async move {
                            task.note(
                                task.http1(
                                    stream,
                                    Peer::new(Transport::Http, Origin::Direct(peer)),
                                )
                                .await,
                            );
                            drop(place);
                        })
                    })
                }
                _ => gate.connections.admit(&gate.policy()).map(|place| {
                    work.spawn(async move { task.note(task.public(stream, peer, place).await) })
                }),
            };
            if let Err(reason) = admitted {
                metrics.connections_shed[reason].inc();
            }
        }
        Ok(())
    }

    fn note(&self, ending: Result<(), Shed>) {
        if let Err(reason) = ending {
            self.tracker.metrics.connections_shed[reason].inc();
        }
    }

    async fn public(&self, stream: TcpStream, peer: Ip, mut place: Place) -> Result<(), Shed> {
        let Tracker { gate, metrics, .. } = &*self.tracker;
        let transport =
            if let Kind::Https(_) = self.kind { Transport::Https } else { Transport::Http };
        let _open = Held::new(&metrics.connections[transport], 1);
        let (stream, origin) = self.opening(self.identify(stream, peer, transport)).await?;
        if let Origin::Direct(client) | Origin::Proxied { client: Some(client), .. } = origin {
            place.assign(client, &gate.policy())?;
        }
        let Kind::Https(acceptor) = &self.kind else {
            return self.http1(stream, Peer::new(transport, origin)).await;
        };
        // Boxed, so that a plain connection does not carry room for TLS and HTTP/2.
        Box::pin(async {
            let stream = self.opening(acceptor.accept(stream)).await?;
            let peer = Peer::new(transport, origin);
            match stream.get_ref().1.alpn_protocol() {
                Some(b"h2") => self.http2(stream, peer).await,
                _ => self.http1(stream, peer).await,
            }
        })
        .await
    }

    async fn opening<T>(
        &self,
        handshake: impl Future<Output = std::io::Result<T>>,
    ) -> Result<T, Shed> {
        let handshake =
            self.tracker.stopping.run_until_cancelled(timeout(Patience::OPENING, handshake));
        handshake.await.and_then(Result::ok).ok_or(Shed::Timeout)?.map_err(|_| Shed::Handshake)
    }

    async fn identify(
        &self,
        stream: TcpStream,
        peer: Ip,
        transport: Transport,
    ) -> std::io::Result<(ProxiedStream<TcpStream>, Origin)> {
        let mode = {
            let policy = self.tracker.gate.policy();
            let modes = &policy.settings.proxy;
            policy.proxies.trusts(peer).then_some(if transport == Transport::Https {
                modes.https
            } else {
                modes.http
            })
        };
        let origin = match mode {
            None => Origin::Direct(peer),
            Some(ProxyMode::None) => Origin::Trusted(peer),
            Some(ProxyMode::XForwardedFor) => Origin::Forwarded,
            Some(ProxyMode::ProxyProtocol) if starts_like_a_proxy_header(&stream).await? => {
                let stream =
                    ProxiedStream::create_from_tokio(stream, ParseConfig::default()).await?;
                let header = stream.proxy_header();
                let client = header.proxied_address().map(|address| address.source.ip().into());
                let tls = header.ssl().is_some_and(|ssl| ssl.client_ssl());
                return Ok((stream, Origin::Proxied { client, tls }));
            }
            // Some health checks come without a header.
            Some(ProxyMode::ProxyProtocol) => Origin::Proxied { client: None, tls: false },
        };
        Ok((ProxiedStream::unproxied(stream), origin))
    }

    async fn http1(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin + Send,
        peer: Peer,
    ) -> Result<(), Shed> {
        let peer = Arc::new(peer);
        let connection = http1::Builder::new()
            .max_buf_size(MAX_HEADER_BYTES)
            // A game may send its request and close at once, without reading the reply.
            .half_close(true)
            .serve_connection(TokioIo::new(&mut stream), self.service(&peer));
        self.drive(connection, http1::Connection::graceful_shutdown, &peer).await?;
        // Closing with unread input sends a reset, which would destroy the reply that says why a
        // body was refused.
        let linger = async {
            stream.shutdown().await?;
            tokio::io::copy(&mut stream.take(16 << 20), &mut tokio::io::sink()).await
        };
        let _ = self
            .tracker
            .stopping
            .run_until_cancelled(timeout(Duration::from_secs(1), linger))
            .await;
        Ok(())
    }

    async fn http2(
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
        hyper::body::Incoming,
        ResBody = super::body::Body,
        Error = Infallible,
        Future: Send + 'static,
    > + Send
    + use<H> {
        let handler = self.handler.clone();
        let peer = peer.clone();
        service_fn(move |request| {
            let handler = handler.clone();
            let peer = peer.clone();
            async move { Ok(super::reply::respond(&*handler, &peer, request).await) }
        })
    }

    /// Runs a connection until it ends, outstays its patience, or the tracker stops.
    async fn drive<C: Future>(
        &self,
        connection: C,
        close: fn(Pin<&mut C>),
        peer: &Peer,
    ) -> Result<(), Shed> {
        let mut connection = pin!(connection);
        let stopping = self.tracker.stopping.child_token();
        tokio::select! {
            biased;
            _ = &mut connection => Ok(()),
            () = peer.patience.run_out() => Err(Shed::Timeout),
            () = stopping.cancelled() => {
                close(connection.as_mut());
                timeout(CLOSING, connection).await.map(drop).map_err(|_| Shed::Timeout)
            }
        }
    }
}

async fn starts_like_a_proxy_header(stream: &TcpStream) -> std::io::Result<bool> {
    let mut start = [0; 2];
    let length = stream.peek(&mut start).await?;
    Ok([b"PR", b"\r\n"].iter().any(|signature| signature.starts_with(&start[..length])))
}
