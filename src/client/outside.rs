//! The tracker's own requests to the other services that its settings name.

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use http::header::USER_AGENT;
use http::{HeaderValue, Request, Response};
use rustls::ClientConfig;

use super::full_body;
use super::message::{TransportError, causes};
use super::tls::TlsSettings;
use super::transport::Transport;

/// An HTTP client for any URL. It follows no redirect.
pub(crate) struct OutsideClient(Transport);

impl OutsideClient {
    /// `trusted_pem` has the authorities to trust in place of the system's.
    pub(crate) async fn new(trusted_pem: Option<&[u8]>) -> Result<Self> {
        Ok(Self(Transport::tcp(tls_config(trusted_pem, true).await?, None)))
    }

    /// Sends a request, and reads a reply whose body may have at most `limit` bytes.
    pub(crate) async fn send(
        &self,
        mut request: Request<Bytes>,
        limit: usize,
    ) -> Result<Response<Bytes>> {
        let agent = HeaderValue::from_static(concat!("muster/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(USER_AGENT, agent);
        let (head, mut body) =
            self.0.send(request.map(full_body)).await.map_err(explain)?.into_parts();
        let mut bytes = Vec::new();
        while let Some(part) = body.next_part().await.map_err(explain)? {
            bytes.extend(part);
            ensure!(bytes.len() <= limit, "it is longer than {limit} bytes");
        }
        Ok(Response::from_parts(head, bytes.into()))
    }
}

/// Returns the body at `url`, which may have at most `limit` bytes.
pub(crate) async fn download(url: &str, limit: usize) -> Result<Bytes> {
    let request = Request::get(url).body(Bytes::new())?;
    let reply = OutsideClient::new(None).await?.send(request, limit).await?;
    ensure!(reply.status().is_success(), "it answered {}", reply.status());
    Ok(reply.into_body())
}

/// Succeeds if a plain HTTP URL answers with a success. It needs none of the system's certificates.
pub(crate) async fn check_answers(url: &str) -> Result<()> {
    let client = OutsideClient(Transport::tcp(tls_config(None, false).await?, None));
    let reply = client.send(Request::get(url).body(Bytes::new())?, 1 << 16).await?;
    ensure!(reply.status().is_success(), "it answered {}", reply.status());
    Ok(())
}

/// Returns the TLS settings for a connection to another service. If `uses_tls` is false, they trust nobody.
pub(crate) async fn tls_config(trusted_pem: Option<&[u8]>, uses_tls: bool) -> Result<ClientConfig> {
    TlsSettings::new(trusted_pem)?.config(uses_tls).await.map_err(explain)
}

/// Keeps the innermost cause, because the outer ones say only that a request failed.
fn explain(failure: TransportError) -> anyhow::Error {
    anyhow!("{}", causes(&failure).last().map(ToString::to_string).unwrap_or_default())
}
