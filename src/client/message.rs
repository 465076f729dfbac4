//! What the client's transports have in common.

use std::convert::Infallible;

use std::error::Error;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;

pub(crate) type RequestBody = UnsyncBoxBody<Bytes, Infallible>;
pub(super) type Failure = Box<dyn Error + Send + Sync>;

/// Above the largest reply that a tracker makes, which is an export of full block lists.
pub(super) const MAX_REPLY_BYTES: usize = 1 << 30;

/// The failure, its cause, and so on.
pub(super) fn causes(failure: &Failure) -> impl Iterator<Item = &(dyn Error + 'static)> {
    let first: &dyn Error = &**failure;
    // An I/O error does not give what it wraps as its source.
    std::iter::successors(Some(first), |&cause| match cause.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => cause.source(),
    })
}

/// Whether this client has refused the tracker's certificate.
pub(super) fn is_about_certificate(failure: &Failure) -> bool {
    causes(failure).any(|cause| {
        // QUIC gives TLS's error only as text.
        #[cfg(feature = "http3")]
        if let Some(quinn::ConnectionError::TransportError(error)) = cause.downcast_ref() {
            return error.reason.contains("invalid peer certificate");
        }
        matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
    })
}
