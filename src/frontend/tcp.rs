//! The public TCP listeners: counts each connection, and learns who its client is.

use std::sync::Arc;

use proxy_header::ParseConfig;
use proxy_header::io::ProxiedStream;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::http::Api;
use crate::config::ProxyMode;
use crate::gate::Permit;
use crate::metrics::{Held, Shed, Transport};
use crate::model::Ip;
use crate::net::http::server::Server;
use crate::net::http::{IdleDeadline, Origin};
use crate::tracker::Tracker;

/// Accepts connections until the tracker stops. With `tls`, they are HTTPS.
pub(crate) async fn serve(
    socket: std::net::TcpListener,
    tls: Option<TlsAcceptor>,
    api: Arc<Api>,
) -> anyhow::Result<()> {
    let socket = TcpListener::from_std(socket)?;
    let tracker = api.tracker().clone();
    let server = Server::new(api, tracker.stopping().clone());
    let listener = Arc::new(Listener { server, tls, tracker: tracker.clone() });
    while let Some((stream, peer)) = listener.server.accept(&socket).await {
        match tracker.gate().admit_connection() {
            Ok(permit) => {
                let listener = listener.clone();
                tracker.work().spawn(async move {
                    if let Err(reason) = listener.run(stream, peer, permit).await {
                        listener.tracker.metrics().connections_shed[reason].inc();
                    }
                });
            }
            Err(reason) => tracker.metrics().connections_shed[reason].inc(),
        }
    }
    Ok(())
}

struct Listener {
    server: Server<Api>,
    tls: Option<TlsAcceptor>,
    tracker: Arc<Tracker>,
}

impl Listener {
    async fn run(&self, stream: TcpStream, peer: Ip, mut permit: Permit) -> Result<(), Shed> {
        let transport = if self.tls.is_some() { Transport::Https } else { Transport::Http };
        let _open = Held::new(&self.tracker.metrics().connections[transport], 1);
        let (stream, origin) = self.opening(self.identify(stream, peer, transport)).await?;
        if let Origin::Direct(client) | Origin::Proxied { client: Some(client), .. } = origin {
            permit.assign(client, &self.tracker.gate().policy())?;
        }
        let peer = || self.tracker.gate().peer(transport, origin);
        let Some(acceptor) = &self.tls else {
            return self.server.http1(stream, peer()).await;
        };
        // Boxed, so that a plain connection does not carry room for TLS and HTTP/2.
        Box::pin(async {
            let stream = self.opening(acceptor.accept(stream)).await?;
            let peer = peer();
            match stream.get_ref().1.alpn_protocol() {
                Some(b"h2") => self.server.http2(stream, peer).await,
                _ => self.server.http1(stream, peer).await,
            }
        })
        .await
    }

    async fn opening<T>(
        &self,
        handshake: impl Future<Output = std::io::Result<T>>,
    ) -> Result<T, Shed> {
        let handshake =
            self.tracker.stopping().run_until_cancelled(timeout(IdleDeadline::OPENING, handshake));
        handshake.await.and_then(Result::ok).ok_or(Shed::Timeout)?.map_err(|_| Shed::Handshake)
    }

    async fn identify(
        &self,
        stream: TcpStream,
        peer: Ip,
        transport: Transport,
    ) -> std::io::Result<(ProxiedStream<TcpStream>, Origin)> {
        let mode = {
            let policy = self.tracker.gate().policy();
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
}

async fn starts_like_a_proxy_header(stream: &TcpStream) -> std::io::Result<bool> {
    let mut start = [0; 2];
    let length = stream.peek(&mut start).await?;
    Ok([b"PR", b"\r\n"].iter().any(|signature| signature.starts_with(&start[..length])))
}
