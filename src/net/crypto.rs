//! The cryptography under TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// Always passed by name: a game that links the client may enable a second provider.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but quinn and rcgen are built on it"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    use rustls::crypto::ring::{default_provider, kx_group};
    // The default puts P-384 first, which would then be two thirds of what a new connection costs.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..default_provider() })
}
