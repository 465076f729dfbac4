//! The types, the size limit and the error helpers that the TCP and HTTP/3 transports share.

use std::convert::Infallible;

use std::error::Error;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;

pub(crate) type RequestBody = UnsyncBoxBody<Bytes, Infallible>;
pub(super) type TransportError = Box<dyn Error + Send + Sync>;

/// The most bytes that the client reads of one reply. This is more than the largest reply that a tracker
/// sends, which is an admin export with full block lists.
pub(super) const MAX_REPLY_BYTES: usize = 1 << 30;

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
