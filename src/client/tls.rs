//! The certificates that a client trusts. All of the client's connections share them.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::Error;
use super::message::TransportError;

pub(super) struct TlsSettings {
    /// The trusted certificates. Unless the user has given some, the system's are read at the first HTTPS
    /// request.
    roots: OnceCell<RootCertStore>,
}

impl TlsSettings {
    pub(super) fn new(trusted_pem: Option<&[u8]>) -> Result<Self, Error> {
        let roots = trusted_pem.map(|pem| store_of(CertificateDer::pem_slice_iter(pem).flatten()));
        if roots.as_ref().is_some_and(RootCertStore::is_empty) {
            return Err(Error::Invalid("the certificate to trust is not in PEM format".into()));
        }
        Ok(Self { roots: OnceCell::new_with(roots) })
    }

    pub(super) async fn config(&self, is_https: bool) -> Result<ClientConfig, TransportError> {
        // Reading the system's certificates takes tens of milliseconds, which would stall the game's other
        // tasks, so it runs on a thread for blocking work.
        let read = || spawn_blocking(|| store_of(rustls_native_certs::load_native_certs().certs));
        let roots = match is_https {
            true => self.roots.get_or_try_init(read).await?.clone(),
            false => RootCertStore::empty(),
        };
        let config = ClientConfig::builder_with_provider(crate::net::crypto::provider());
        let config = config.with_safe_default_protocol_versions()?;
        Ok(config.with_root_certificates(roots).with_no_client_auth())
    }
}

fn store_of<'a>(certificates: impl IntoIterator<Item = CertificateDer<'a>>) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    roots
}
