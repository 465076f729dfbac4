//! The cryptography under TLS. Muster passes it by name, since a program may link two providers.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// It has the post-quantum key exchange that browsers offer first. With ring, rustls would ask them to
/// start again with P-384, which costs a round trip and triples a handshake's work.
#[cfg(feature = "server")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

#[cfg(not(feature = "server"))]
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but a game builds it quickly")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
