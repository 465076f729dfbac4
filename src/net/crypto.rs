//! The cryptography under TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// Always passed by name: a game that links the client may enable a second provider.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but quinn and rcgen are built on it"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
