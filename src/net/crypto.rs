//! Selects the cryptography provider for rustls.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// Returns the aws-lc provider, which supports the post-quantum key exchange that browsers offer first.
/// Muster passes the provider to rustls explicitly, so a program that also links another provider does not
/// have to install a process-wide default.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}
