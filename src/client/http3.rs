//! The client's HTTP/3 transport. It keeps one QUIC connection, and opens a new one when that has closed.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use h3::client::{RequestStream, SendRequest};
use h3::quic::OpenStreams;
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Connection, Endpoint};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::message::{MAX_REPLY_BYTES, RequestBody, TransportError};
use crate::net::guarded_quic::GuardedQuic;
use crate::net::source_for;

type StreamOpener = GuardedQuic<h3_quinn::OpenStreams>;
type RequestSender = SendRequest<StreamOpener, Bytes>;
pub(super) type Http3Stream =
    RequestStream<<StreamOpener as OpenStreams<Bytes>>::BidiStream, Bytes>;

pub(super) struct Http3Transport {
    host: String,
    port: u16,
    local_address: Option<IpAddr>,
    config: ClientConfig,
    open: Mutex<Option<(Connection, RequestSender)>>,
}

impl Http3Transport {
    pub(super) fn new(
        uri: &Uri,
        mut tls: rustls::ClientConfig,
        local_address: Option<IpAddr>,
    ) -> Result<Self, TransportError> {
        tls.alpn_protocols = vec![b"h3".to_vec()];
        let tls = QuicClientConfig::try_from(tls)?;
        Ok(Self {
            host: uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
            port: uri.port_u16().unwrap_or(443),
            local_address,
            config: ClientConfig::new(Arc::new(tls)),
            open: Mutex::default(),
        })
    }

    pub(super) async fn send(
        &self,
        request: Request<RequestBody>,
    ) -> Result<Response<Http3Stream>, TransportError> {
        let (head, body) = request.into_parts();
        let mut stream = self.sender().await?.send_request(Request::from_parts(head, ())).await?;
        // The tracker may stop reading the body once it has enough to reply, which makes sending fail. That
        // error is ignored, because the reply gives the reason.
        let body = body.collect().await?.to_bytes();
        if body.is_empty() || stream.send_data(body).await.is_ok() {
            let _ = stream.finish().await;
        }
        Ok(stream.recv_response().await?.map(|()| stream))
    }

    async fn sender(&self) -> Result<RequestSender, TransportError> {
        let mut open = self.open.lock().await;
        if let Some((_, sender)) =
            open.as_ref().filter(|(connection, _)| connection.close_reason().is_none())
        {
            return Ok(sender.clone());
        }
        let connection = self.connect().await?;
        let (transport, overflowed) =
            GuardedQuic::new(h3_quinn::Connection::new(connection.clone()), MAX_REPLY_BYTES);
        let (mut driver, sender) = h3::client::new(transport).await?;
        let quic = connection.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = driver.wait_idle() => {}
                () = overflowed.notified() => quic.close(0u8.into(), b"the reply is too long"),
            }
        });
        *open = Some((connection, sender.clone()));
        Ok(sender)
    }

    /// Connects to all of the host's addresses in parallel, and returns the result of the first attempt to
    /// finish. An address where nothing listens does not answer, so trying each in turn would wait for
    /// timeouts.
    async fn connect(&self) -> Result<Connection, TransportError> {
        let mut attempts = JoinSet::new();
        let mut failure: TransportError = "the host has no address".into();
        for address in tokio::net::lookup_host((self.host.as_str(), self.port)).await? {
            match self.start(address) {
                Ok(connecting) => drop(attempts.spawn(connecting)),
                Err(error) => failure = error,
            }
        }
        Ok(attempts.join_next().await.ok_or(failure)???)
    }

    fn start(&self, address: SocketAddr) -> Result<quinn::Connecting, TransportError> {
        let endpoint = Endpoint::client(source_for(address, self.local_address))?;
        Ok(endpoint.connect_with(self.config.clone(), address, &self.host)?)
    }
}

pub(super) async fn next_part(stream: &mut Http3Stream) -> Result<Option<Bytes>, TransportError> {
    Ok(stream.recv_data().await?.map(|mut data| data.copy_to_bytes(data.remaining())))
}
