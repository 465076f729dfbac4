//! An HTTP client that sends requests from a chosen source address.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderName, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use quinn::crypto::rustls::QuicClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::Events;

pub(crate) type Chunks = BoxStream<'static, Result<Bytes, Failure>>;
type Failure = Box<dyn Error + Send + Sync>;
type Http3Stream = h3::client::RequestStream<h3_quinn::BidiStream<Bytes>, Bytes>;
pub(crate) type Http3 = h3::client::SendRequest<h3_quinn::OpenStreams, Bytes>;

/// The transport of a request: HTTP/1.1 without TLS, HTTP/1.1 with TLS, HTTP/2 or HTTP/3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Http,
    Https,
    Http2,
    Http3,
}

impl Via {
    pub const ALL: [Self; 4] = [Self::Http, Self::Https, Self::Http2, Self::Http3];
}

/// A tracker's address and host name, and the TLS settings that trust its certificate.
#[derive(Clone)]
pub struct Site {
    address: SocketAddr,
    name: String,
    tls: ClientConfig,
}

impl Site {
    pub fn new(address: SocketAddr, name: &str, trusted_pem: &[u8]) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(trusted_pem).flatten());
        // Like a browser, this provider offers both X25519MLKEM768 and X25519 in its first message.
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let tls = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions();
        let tls = tls.unwrap().with_root_certificates(roots).with_no_client_auth();
        Self { address, name: name.into(), tls }
    }
}

/// An HTTP client with a fixed source IP and transport. Its connections stay open, and clones share them.
#[derive(Clone)]
pub struct Caller {
    source: IpAddr,
    target: SocketAddr,
    name: String,
    via: Via,
    tls: ClientConfig,
    headers: HeaderMap,
    tcp: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    http3: Arc<OnceCell<Http3>>,
}

impl Caller {
    pub fn plain(source: IpAddr, target: SocketAddr) -> Self {
        Self::new(source, &Site::new(target, &target.ip().to_string(), &[]), Via::Http)
    }

    /// Returns a TLS caller that expects the name `localhost`, and trusts every certificate in
    /// `certificates`.
    pub fn secure(source: IpAddr, target: SocketAddr, via: Via, certificates: &Path) -> Self {
        Self::new(
            source,
            &Site::new(target, "localhost", &std::fs::read(certificates).unwrap()),
            via,
        )
    }

    pub fn new(source: IpAddr, site: &Site, via: Via) -> Self {
        let (Site { address: target, name, tls }, mut headers) = (site.clone(), HeaderMap::new());
        if matches!(via, Via::Http | Via::Https) {
            headers.insert("host", format!("{name}:{}", target.port()).parse().unwrap());
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_local_address(Some(source));
        let resolver = hyper_rustls::FixedServerNameResolver::new(name.clone().try_into().unwrap());
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls.clone())
            .https_or_http()
            .with_server_name_resolver(resolver);
        let connector = match via {
            Via::Http2 => connector.enable_http2().wrap_connector(tcp),
            _ => connector.enable_http1().wrap_connector(tcp),
        };
        let tcp =
            Client::builder(TokioExecutor::new()).http2_only(via == Via::Http2).build(connector);
        Self { source, target, via, tls, name, headers, tcp, http3: Arc::default() }
    }

    /// Returns a clone of this caller that also sends this header.
    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut caller = self.clone();
        caller.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        caller
    }

    pub fn key(&self, key: &str) -> Self {
        self.header("authorization", &format!("Bearer {key}"))
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "").await
    }

    pub async fn send(&self, method: &str, path: &str, body: impl ToString) -> Reply {
        self.try_send(method, path, body.to_string()).await.unwrap()
    }

    pub async fn try_send(
        &self,
        method: &str,
        path: &str,
        body: impl Into<Bytes>,
    ) -> Result<Reply, Failure> {
        let exchange = async {
            let (head, mut chunks) = self.open(method, path, body.into()).await?.into_parts();
            let mut body = Vec::new();
            while let Some(chunk) = chunks.try_next().await? {
                body.put(chunk);
            }
            Ok(Reply { status: head.status.as_u16(), headers: head.headers, body: body.into() })
        };
        tokio::time::timeout(crate::WAIT_TIMEOUT, exchange).await?
    }

    pub async fn events(&self, path: &str) -> Events {
        let reply = self.open("GET", path, Bytes::new()).await.unwrap();
        assert_eq!(reply.headers()["content-type"], "text/event-stream");
        Events::new(reply.into_body())
    }

    /// Sends a request's headers over HTTP/3, and returns the stream on which to send the body.
    pub async fn start_http3(&self, method: &str, path: &str) -> Result<Http3Stream, Failure> {
        Ok(self.http3().await?.send_request(self.request(method, path)?).await?)
    }

    fn request(&self, method: &str, path: &str) -> Result<Request<()>, Failure> {
        let scheme = if self.via == Via::Http { "http" } else { "https" };
        let url = format!("{scheme}://{}{path}", self.target);
        let mut request = Request::builder().method(method).uri(url).body(())?;
        *request.headers_mut() = self.headers.clone();
        Ok(request)
    }

    async fn open(
        &self,
        method: &str,
        path: &str,
        body: Bytes,
    ) -> Result<Response<Chunks>, Failure> {
        if self.via != Via::Http3 {
            let reply =
                self.tcp.request(self.request(method, path)?.map(|()| Full::new(body))).await?;
            return Ok(reply.map(|body| body.into_data_stream().err_into().boxed()));
        }
        // The connection closes when its last sender is dropped, so the reply's body keeps a sender alive.
        let sender = self.http3().await?;
        let mut stream = self.start_http3(method, path).await?;
        // Sending may fail, because the tracker can reply and stop the stream before it has the full body.
        if body.is_empty() || stream.send_data(body).await.is_ok() {
            let _ = stream.finish().await;
        }
        let reply = stream.recv_response().await?;
        let chunks = stream::poll_fn(move |context| {
            let _ = &sender;
            let data = stream.poll_recv_data(context).map(Result::transpose);
            data.map_ok(|mut data| data.copy_to_bytes(data.remaining()))
        });
        Ok(reply.map(|()| chunks.err_into().boxed()))
    }

    async fn http3(&self) -> Result<Http3, Failure> {
        let connect = async || {
            let (mut driver, sender) =
                h3::client::new(h3_quinn::Connection::new(self.quic().await?)).await?;
            tokio::spawn(async move { driver.wait_idle().await });
            Ok::<_, Failure>(sender)
        };
        self.http3.get_or_try_init(connect).await.cloned()
    }

    /// Opens a new QUIC connection, and sends no HTTP/3 frames on it.
    pub async fn quic(&self) -> Result<quinn::Connection, Failure> {
        let mut tls = self.tls.clone();
        tls.alpn_protocols = vec![b"h3".to_vec()];
        let config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));
        Ok(quinn::Endpoint::client((self.source, 0).into())?
            .connect_with(config, self.target, &self.name)?
            .await?)
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8(self.body.to_vec()).unwrap()
    }

    /// Returns the body as JSON, or `null` if it is not valid JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} in {self:?}")).to_str().unwrap()
    }

    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        self.json()
    }

    /// Asserts that the reply is an API error with this status and code, and returns its `detail`.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> String {
        let problem = self.expect(status);
        assert_eq!(
            (self.header("content-type"), &problem["code"]),
            ("application/problem+json", &code.into())
        );
        problem["detail"].as_str().unwrap().to_owned()
    }

    /// Decodes a member of the JSON body that is a hexadecimal string.
    #[track_caller]
    pub fn bytes_of(&self, member: &str) -> Vec<u8> {
        hex::decode(
            self.json()[member].as_str().unwrap_or_else(|| panic!("no {member} in {self:?}")),
        )
        .unwrap()
    }
}
