//! Sends one HTTP request to the tracker and returns the reply, using HTTP/1.1 over TCP or HTTP/3 over QUIC.

use std::net::IpAddr;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustls::{CertificateError, ClientConfig};

use super::message::{MAX_REPLY_BYTES, RequestBody, TransportError, causes};

pub(super) enum Transport {
    Tcp(Box<Client<HttpsConnector<HttpConnector>, RequestBody>>),
    #[cfg(feature = "http3")]
    Quic(Box<super::http3::Http3Transport>),
}

impl Transport {
    pub(super) fn tcp(tls: ClientConfig, local_address: Option<IpAddr>) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_local_address(local_address);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        Self::Tcp(Client::builder(TokioExecutor::new()).build(connector).into())
    }

    pub(super) async fn send(
        &self,
        request: Request<RequestBody>,
    ) -> Result<Response<ReplyBody>, TransportError> {
        Ok(match self {
            Self::Tcp(client) => client.request(request).await?.map(ReplyBody::Tcp),
            #[cfg(feature = "http3")]
            Self::Quic(client) => client.send(request).await?.map(|it| ReplyBody::Quic(it.into())),
        })
    }
}

pub(super) enum ReplyBody {
    Tcp(Incoming),
    #[cfg(feature = "http3")]
    Quic(Box<super::http3::Http3Stream>),
}

impl ReplyBody {
    pub(super) async fn next_part(&mut self) -> Result<Option<Bytes>, TransportError> {
        Ok(match self {
            Self::Tcp(body) => {
                body.frame().await.transpose()?.and_then(|frame| frame.into_data().ok())
            }
            #[cfg(feature = "http3")]
            Self::Quic(stream) => super::http3::next_part(stream).await?,
        })
    }

    /// Reads the rest of the body into memory. Fails if it is longer than `MAX_REPLY_BYTES`.
    pub(super) async fn read_to_end(mut self) -> Result<Bytes, TransportError> {
        let mut bytes = Vec::new();
        while let Some(part) = self.next_part().await? {
            if bytes.len() + part.len() > MAX_REPLY_BYTES {
                return Err("the reply is too long".into());
            }
            bytes.extend_from_slice(&part);
        }
        Ok(bytes.into())
    }
}

/// Adds a hint to errors caused by common mistakes: an untrusted self-signed certificate, or `http://` and
/// `https://` mixed up. The original TLS or HTTP error does not tell the user what to change.
pub(super) fn with_advice(failure: TransportError) -> TransportError {
    #[derive(Debug, thiserror::Error)]
    #[error("{0}")]
    struct ErrorWithAdvice(&'static str, #[source] TransportError);

    let advice = causes(&failure).find_map(|cause| match cause.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            Some("if the tracker signed its own certificate, trust its cert.pem (--ca)")
        }
        Some(rustls::Error::InvalidMessage(_)) => Some("that port may need http://"),
        _ => cause
            .downcast_ref()
            .is_some_and(hyper::Error::is_parse)
            .then_some("that port may need https://"),
    });
    match advice {
        Some(advice) => ErrorWithAdvice(advice, failure).into(),
        None => failure,
    }
}
