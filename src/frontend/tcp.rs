//! The public HTTP and HTTPS listeners. They apply the connection limits, identify each connection's client,
//! and perform the TLS handshake.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use proxy_header::ParseConfig;
use proxy_header::io::ProxiedStream;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::yield_now;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::admission::assign;
use super::http::PublicApi;
use crate::config::ProxyMode;
use crate::gate::{ConnectionPermit, RateLimitKind};
use crate::metrics::{CloseReason, GaugeGuard, HttpTransport};
use crate::model::Ip;
use crate::net::http::server::HttpServer;
use crate::net::http::{IdleDeadline, Peer, PeerOrigin};
use crate::net::tls::ACME_PROTOCOL;
use crate::tracker::Tracker;

/// How long a connection that exceeds its host's limit stays open, so that its request can get an error
/// reply.
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(1);

/// Accepts connections until the tracker stops. It serves HTTPS if `tls` is given, and plain HTTP otherwise.
pub(crate) async fn serve(
    socket: std::net::TcpListener,
    tls: Option<TlsAcceptor>,
    api: Arc<PublicApi>,
) -> anyhow::Result<()> {
    let socket = TcpListener::from_std(socket)?;
    let tracker = api.tracker().clone();
    let server = HttpServer::new(api, tracker.stopping().clone());
    let listener = Arc::new(PublicListener { server, tls, tracker: tracker.clone() });
    while let Some((stream, peer)) = listener.server.accept(&socket).await {
        match tracker.gate().admit_connection() {
            Ok(permit) => {
                let listener = listener.clone();
                tracker.work().spawn(async move { listener.serve(stream, peer, permit).await });
                // Admitting this connection may have evicted an idle one. Yield, so that the evicted
                // connection's task can close its socket before we accept more.
                yield_now().await;
            }
            Err(reason) => tracker.metrics().connections_shed[reason].inc(),
        }
    }
    Ok(())
}

struct PublicListener {
    server: HttpServer<PublicApi>,
    tls: Option<TlsAcceptor>,
    tracker: Arc<Tracker>,
}

impl PublicListener {
    async fn serve(&self, mut stream: TcpStream, peer: Ip, permit: ConnectionPermit) {
        let ending = tokio::select! {
            biased;
            reason = permit.activity().until_closed() => Err(reason),
            ending = self.run(&mut stream, peer, &permit) => ending,
        };
        if let Err(reason) = ending {
            self.tracker.metrics().connections_shed[reason].inc();
        }
        if ending == Err(CloseReason::FellBehind) {
            // A linger time of zero closes with a TCP reset. After a normal close, the kernel would keep the
            // slow reader's unsent data for several minutes.
            let _ = SockRef::from(&stream).set_linger(Some(Duration::ZERO));
        }
    }

    async fn run(
        &self,
        stream: &mut TcpStream,
        peer: Ip,
        permit: &ConnectionPermit,
    ) -> Result<(), CloseReason> {
        let transport = if self.tls.is_some() { HttpTransport::Https } else { HttpTransport::Http };
        let _open = GaugeGuard::new(&self.tracker.metrics().connections[transport], 1);
        let (stream, origin) = self.opening(self.identify(stream, peer, transport)).await?;
        let mut is_over_host_limit = false;
        if let PeerOrigin::Direct(client) | PeerOrigin::Proxied { client: Some(client), .. } =
            origin
            && let Err(reason) = assign(permit, client, &self.tracker)
        {
            // Sending the error keeps the connection open briefly, so it counts against the client's `lists`
            // rate limit. If that limit is used up too, the connection is closed without a reply.
            self.tracker.gate().policy().spend(RateLimitKind::Lists, client).map_err(|_| reason)?;
            is_over_host_limit = true;
        }
        let peer = || {
            let activity = permit.activity().clone();
            Peer { activity, is_over_host_limit, ..self.tracker.gate().peer(transport, origin) }
        };
        let speak = pin!(async {
            let Some(acceptor) = &self.tls else { return self.server.http1(stream, peer()).await };
            // The future is boxed, so that plain HTTP connections do not reserve memory for TLS and HTTP/2
            // state.
            Box::pin(async {
                let stream = self.opening(acceptor.accept(stream)).await?;
                match stream.get_ref().1.alpn_protocol() {
                    // The handshake itself has answered the certificate authority.
                    Some(protocol) if protocol == ACME_PROTOCOL.as_bytes() => Ok(()),
                    Some(b"h2") => self.server.http2(stream, peer()).await,
                    _ => self.server.http1(stream, peer()).await,
                }
            })
            .await
        });
        if is_over_host_limit {
            let _ = timeout(TIME_TO_EXPLAIN, speak).await;
            return Err(CloseReason::PerHost);
        }
        speak.await
    }

    /// Runs a PROXY or TLS handshake, and gives up after [`IdleDeadline::HANDSHAKE_TIMEOUT`] or at shutdown.
    async fn opening<T>(
        &self,
        handshake: impl Future<Output = std::io::Result<T>>,
    ) -> Result<T, CloseReason> {
        let handshake = self
            .tracker
            .stopping()
            .run_until_cancelled(timeout(IdleDeadline::HANDSHAKE_TIMEOUT, handshake));
        handshake
            .await
            .and_then(Result::ok)
            .ok_or(CloseReason::Timeout)?
            .map_err(|_| CloseReason::Handshake)
    }

    /// Determines whether the peer is a trusted proxy, and reads its PROXY header if the settings expect one.
    async fn identify<'a>(
        &self,
        stream: &'a mut TcpStream,
        peer: Ip,
        transport: HttpTransport,
    ) -> std::io::Result<(ProxiedStream<&'a mut TcpStream>, PeerOrigin)> {
        let mode = {
            let policy = self.tracker.gate().policy();
            let modes = &policy.settings.proxy;
            policy.proxies.trusts(peer).then_some(if transport == HttpTransport::Https {
                modes.https
            } else {
                modes.http
            })
        };
        let origin = match mode {
            None => PeerOrigin::Direct(peer),
            Some(ProxyMode::None) => PeerOrigin::Trusted(peer),
            Some(ProxyMode::XForwardedFor) => PeerOrigin::Forwarded,
            Some(ProxyMode::ProxyProtocol) if starts_like_a_proxy_header(stream).await? => {
                let stream =
                    ProxiedStream::create_from_tokio(stream, ParseConfig::default()).await?;
                let header = stream.proxy_header();
                let client = header.proxied_address().map(|address| address.source.ip().into());
                let tls = header.ssl().is_some_and(|ssl| ssl.client_ssl());
                return Ok((stream, PeerOrigin::Proxied { client, tls }));
            }
            // Some proxies send their health checks without a PROXY header, so accept the connection.
            Some(ProxyMode::ProxyProtocol) => PeerOrigin::Proxied { client: None, tls: false },
        };
        Ok((ProxiedStream::unproxied(stream), origin))
    }
}

async fn starts_like_a_proxy_header(stream: &TcpStream) -> std::io::Result<bool> {
    let mut start = [0; 2];
    let length = stream.peek(&mut start).await?;
    Ok([b"PR", b"\r\n"].iter().any(|signature| signature.starts_with(&start[..length])))
}
