//! The request type, and the size limit and error helpers that the TCP and HTTP/3 transports share.

use std::convert::Infallible;
use std::error::Error;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderName, Method, Request};
use http_body_util::combinators::UnsyncBoxBody;

pub(crate) type RequestBody = UnsyncBoxBody<Bytes, Infallible>;
pub(super) type TransportError = Box<dyn Error + Send + Sync>;

/// The most bytes that the client reads of one reply. This is more than the largest reply that a tracker
/// sends, which is an admin export with full block lists.
pub(super) const MAX_REPLY_BYTES: usize = 1 << 30;

/// A request that does not yet name its URL, so that it can be sent to one URL after another.
pub(super) struct ApiRequest {
    method: Method,
    path: String,
    headers: Vec<(HeaderName, String)>,
    pub body: Bytes,
}

impl ApiRequest {
    pub(super) fn new(method: Method, path: String) -> Self {
        Self { method, path, headers: Vec::new(), body: Bytes::new() }
    }

    pub(super) fn header(mut self, name: HeaderName, value: Option<&str>) -> Self {
        self.headers.extend(value.map(|value| (name, value.into())));
        self
    }

    pub(super) fn bearer(self, token: &str) -> Self {
        self.header(AUTHORIZATION, Some(&format!("Bearer {token}")))
    }

    pub(super) fn json(self, body: &serde_json::Value) -> Self {
        Self { body: body.to_string().into(), ..self }
    }

    pub(super) fn to_http(
        &self,
        base: &str,
        body: RequestBody,
    ) -> Result<Request<RequestBody>, super::Error> {
        let request = Request::builder().method(&self.method).uri(format!("{base}{}", self.path));
        let request = self.headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        request
            .body(body)
            .map_err(|why| super::Error::Invalid(format!("cannot make the request: {why}")))
    }
}

/// Iterates over `failure` and its chain of causes, outermost first.
pub(super) fn causes(failure: &TransportError) -> impl Iterator<Item = &(dyn Error + 'static)> {
    let first: &dyn Error = &**failure;
    // `io::Error::source` skips the error that the I/O error wraps, so `get_ref` is used to reach it.
    std::iter::successors(Some(first), |&cause| match cause.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => cause.source(),
    })
}

/// Returns true if the request failed because this client rejected the tracker's TLS certificate.
pub(super) fn is_about_certificate(failure: &TransportError) -> bool {
    causes(failure).any(|cause| {
        // quinn reports a TLS error only as text, so the message has to be matched.
        #[cfg(feature = "http3")]
        if let Some(quinn::ConnectionError::TransportError(error)) = cause.downcast_ref() {
            return error.reason.contains("invalid peer certificate");
        }
        matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
    })
}
